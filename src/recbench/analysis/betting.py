"""The betting test of Waudby-Smith and Ramdas, with the stakes of Voráček and Orabona, on groups' leads from -1 to 1.

A gambler starts with 1 and bets on each group that its lead is above some bound. If the true mean is no higher, the
bets are fair at best, so the wealth ever reaches 1/p with a chance of at most p. That holds wherever the run stops, and
for any stakes that are chosen before their group is seen. `Gambler._stake` has the rule by which they are.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

from recbench.formats.config import Weigh

_PRIOR_GROUPS = 4
_USUAL_CAP, _HIGHEST_STAKE = 0.9, 0.999
_OVERSHOOT = 1e-6  # ties are staked to end just past the goal, so that no verdict rests on rounding
_ROUNDING = 1e-9
_HOPELESS = -2.5  # an outlook with a chance of under 1%
_FLOATS = SimpleNamespace(maximum=max, minimum=min, sqrt=math.sqrt, expm1=math.expm1, log1p=math.log1p)


class Horizon(NamedTuple):
    """The groups that a comparison may use, which are known before any is run."""

    groups: int
    items: int
    largest: int
    weigh: Weigh

    @classmethod
    def of(cls, sizes: Collection[int], weigh: Weigh) -> "Horizon":
        return cls(len(sizes), sum(sizes), max(sizes), weigh)

    def weight(self, size: int) -> float:
        """Returns the weight of a group of that many items. The largest has 1."""
        return size / self.largest if self.weigh == "items" else 1.0

    @property
    def total_weight(self) -> float:
        return self.items / self.largest if self.weigh == "items" else self.groups


class Gambler:
    """Bets that the weighted mean lead is above `bound`, just enough to reach 1/`alpha` by the last planned group.

    With numpy as `maths`, it plays many studies at once.
    """

    def __init__(self, bound: float, alpha: float, groups: int, total_weight: float, maths: Any = _FLOATS) -> None:
        self._bound, self._goal, self._maths = bound, -math.log(alpha), maths
        self._groups_left, self._weight_left = groups, total_weight
        self._tie, usual_weight = -bound / (1 + bound), total_weight / groups
        self._prior = _PRIOR_GROUPS * usual_weight * self._tie
        self._seen = _PRIOR_GROUPS
        self._payoffs: Any = 0.0
        self._squares: Any = _PRIOR_GROUPS * (usual_weight / 2) ** 2
        self._log_wealth: Any = 0.0
        self._highest: Any = 0.0
        self._staked: Any = 0.0

    def bet(self, weight: float, groups_by_lead: Mapping[float, Any], groups: int = 1) -> None:
        """Plays `groups` groups of this weight at one stake. Only a simulation plays more than one at a time."""
        stake = self._stake()
        for lead, count in groups_by_lead.items():
            payoff = weight * (lead - self._bound) / (1 + self._bound)
            self._log_wealth += count * self._maths.log1p(stake * payoff)
            self._payoffs += count * payoff
            self._squares += count * payoff**2
        self._highest = self._maths.maximum(self._highest, self._log_wealth)
        self._staked += stake * groups
        self._seen += groups
        self._groups_left -= groups
        self._weight_left -= weight * groups

    @property
    def has_won(self) -> Any:
        """An early streak does not count if the leads as a whole do not bear it out."""
        return (self._highest >= self._goal) & (self._payoffs > _ROUNDING)

    @property
    def p_value(self) -> float:
        """One-sided."""
        return math.exp(-self._highest) if self._payoffs > _ROUNDING else 1.0

    @property
    def mean_stake(self) -> float:
        return float(self._staked / (self._seen - _PRIOR_GROUPS))

    @property
    def outlook(self) -> float:
        """What the groups that are left should pay beyond what a win needs, in standard deviations."""
        left, (mean, square) = self._groups_left, self._moments()
        needed = math.sqrt(2 * self._shortfall() * left * square)
        return float(left * mean - needed) / math.sqrt(left * square * (1 + left / self._seen))

    def _moments(self) -> tuple[Any, Any]:
        return (self._prior + self._payoffs) / self._seen, self._squares / self._seen

    def _shortfall(self) -> Any:
        return self._maths.maximum(self._goal + _OVERSHOOT - self._log_wealth, 0.0)

    def _stake(self) -> Any:
        maths, shortfall, (mean, square) = self._maths, self._shortfall(), self._moments()
        to_arrive_in_time = 0.8 * maths.sqrt(2 * shortfall / (self._groups_left * square))
        on_a_clear_lead = (mean - maths.sqrt(square / self._seen)) / square
        stake = maths.minimum(maths.maximum(to_arrive_in_time, on_a_clear_lead), _USUAL_CAP)
        if not self._tie:
            return stake
        growth = maths.minimum(shortfall / self._weight_left, math.log1p(_HIGHEST_STAKE * self._tie))
        return maths.maximum(stake, maths.expm1(growth) / self._tie)  # that arrives if all the others tie


def gambler_for(bound: float, alpha: float, horizon: Horizon, bets: Iterable[tuple[float, float]] = ()) -> Gambler:
    """Returns a gambler who has played `bets`, of which each is a group's weight and lead."""
    gambler = Gambler(bound, alpha, horizon.groups, horizon.total_weight)
    for weight, lead in bets:
        gambler.bet(weight, {lead: 1})
    return gambler


def ties_needed(margin: float, alpha: float, weights: Collection[float]) -> int:
    """Returns how many tied groups with such weights show the margin."""
    growth = math.fsum(math.log1p(_HIGHEST_STAKE * weight * margin / (1 - margin)) for weight in weights)
    return math.ceil((_OVERSHOOT - math.log(alpha)) * len(weights) / growth)


class StoppingRule:
    """Says when a comparison that runs group by group has seen enough."""

    def __init__(self, margin: float | None, alpha: float, horizon: Horizon) -> None:
        self.groups_left = horizon.groups
        self._for_a, self._for_b = gambler_for(-(margin or 0.0), alpha, horizon), gambler_for(0.0, alpha, horizon)
        self._claimants = [self._for_a] if margin else [self._for_a, self._for_b]

    def add(self, weight: float, lead_of_a: float, lead_of_b: float) -> None:
        """The two leads are opposites, unless outcomes are unknown."""
        self._for_a.bet(weight, {lead_of_a: 1})
        self._for_b.bet(weight, {lead_of_b: 1})
        self.groups_left -= 1

    def is_over(self, *, awaits_the_reference: bool) -> bool:
        """`awaits_the_reference` says that it is not yet clear whether b is far enough ahead of a constant reply."""
        if not self.groups_left:
            return True
        if any(each.has_won for each in self._claimants):
            return not awaits_the_reference
        # A lost cause goes on while it is likely to be shown worse, so that the study can say so.
        awaits_worse = not self._for_b.has_won and self._for_b.outlook > 0
        return not awaits_worse and all(each.outlook < _HOPELESS for each in self._claimants)


_SPREAD_STAKES = {0.01: 0.005, 0.03: 0.005, **{tenths / 10: 0.11 for tenths in range(1, 10)}}
"""An interval has no one bound to aim at, so it plays each of these stakes with that part of the capital.

Without the two small ones, it would stop narrowing after some thousand groups.
"""


def lowest_mean(bets: Mapping[tuple[float, float], int], alpha: float) -> float:
    """Returns the lower end of the interval, from the number of groups with each weight and lead."""
    import numpy as np
    from scipy.optimize import brentq

    (weights, leads), counts = np.array(list(bets)).T, np.array(list(bets.values()))
    stakes, capital = np.array(list(_SPREAD_STAKES.items())).T

    def surplus(mean: float) -> float:
        logs = np.log1p(np.outer(stakes, weights * (leads - mean) / (1 + mean))) @ counts
        return float(np.logaddexp.reduce(logs + np.log(capital * alpha)))

    least = -1 + 1e-12  # a bet against a mean of -1 has no odds
    return -1.0 if surplus(least) <= 0 else float(brentq(surplus, least, 1.0, xtol=1e-13))
