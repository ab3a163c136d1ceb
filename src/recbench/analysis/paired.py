"""The test and the intervals of one comparison, from each group's mean lead and its tokens."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import pvariance
from typing import NamedTuple

from recbench.analysis import betting, unconditional
from recbench.analysis.betting import Horizon
from recbench.formats.study import Method
from recbench.stats import mcnemar, tango

_MOST_DEGREES_OF_FREEDOM = 1000
_LEAST_LEVEL = 1e-9
_JUST_ABOVE, _JUST_BELOW = 1e-6, 1e-3


class Test(NamedTuple):
    method: Method
    margin: float | None
    level: float
    """Two-sided, like a threshold."""
    weights: tuple[float, ...] = (1.0,)
    """For planning, a sample of the groups' weights."""

    @property
    def bound(self) -> float:
        """The lead that a has to be shown to exceed."""
        return -(self.margin or 0.0)

    @property
    def confidence(self) -> float:
        return 1 - max(self.level, _LEAST_LEVEL)


def choose_method(margin: float | None, *, is_simple: bool) -> Method:
    """`is_simple` means independent items, each asked once and right or wrong, in a number that was fixed before."""
    if not is_simple:
        return "betting"
    return "mcnemar" if margin is None else "unconditional"


def as_two_sided(p: float, margin: float | None) -> float:
    """Puts a p on the scale of the threshold, of which each side has half."""
    return p if margin is None else min(1.0, 2 * p)


class Leads(NamedTuple):
    """One side's mean lead in each group, in the order in which the groups are played."""

    values: Sequence[float]
    sizes: Sequence[int]
    horizon: Horizon

    @property
    def bets(self) -> list[tuple[float, float]]:
        return list(zip(map(self.horizon.weight, self.sizes), self.values, strict=True))

    def mean(self, power: int = 1) -> float:
        bets = self.bets
        return math.fsum(weight * lead**power for weight, lead in bets) / math.fsum(weight for weight, _ in bets)

    def gambler(self, bound: float, test: Test) -> betting.Gambler:
        return betting.gambler_for(bound, test.level / 2, self.horizon, self.bets)

    def p_value(self, bound: float, test: Test) -> float:
        """One-sided, against a true mean of `bound` or less."""
        if test.method == "betting":
            return self.gambler(bound, test).p_value
        wins, losses, n = self._counts()
        if bound:
            return unconditional.p_value(wins, losses, n, -bound)
        return mcnemar(wins, losses) / 2 if wins > losses else 1.0

    def lowest_mean(self, bound: float, test: Test, *, passes: bool) -> float:
        """Returns the lower end of the interval. It lies above `bound` exactly if the test against that `passes`."""
        if test.method == "betting":
            low = betting.lowest_mean(Counter(self.bets), (1 - test.confidence) / 2)
        else:
            low = tango(*self._counts(), test.confidence)[0]
        return max(low, bound + _JUST_ABOVE) if passes else max(min(low, bound - _JUST_BELOW), -1.0)

    def _counts(self) -> tuple[int, int, int]:
        return self.values.count(1.0), self.values.count(-1.0), len(self.values)


def p_value(of_a: Leads, of_b: Leads, test: Test) -> float:
    """Two-sided for a difference. With a margin it is one-sided, against a being worse by that much."""
    if test.margin is not None:
        return of_a.p_value(test.bound, test)
    return min(1.0, 2 * (of_a if of_a.mean() > 0 else of_b).p_value(0.0, test))


def interval(of_a: Leads, of_b: Leads, test: Test, *, passes: bool) -> tuple[float, float]:
    """Returns the interval of a's lead. It agrees with `passes`, which says whether the comparison is significant."""
    if test.margin is None:
        a_passes, b_passes = passes and of_a.mean() > 0, passes and of_b.mean() > 0
    else:
        a_passes, b_passes = passes, of_b.p_value(0.0, test) <= test.level / 2
    return of_a.lowest_mean(test.bound, test, passes=a_passes), -of_b.lowest_mean(0.0, test, passes=b_passes)


def ratio_interval(a: Sequence[float], b: Sequence[float]) -> tuple[float, float] | None:
    """Returns an approximate 95% interval for `sum(a) / sum(b)`, or None if a side has under two groups that count.

    `a` and `b` have each group's total. A few long documents can hold most of the tokens, and the usual intervals are
    then too narrow. So this is the jackknife's on the logarithm, widened by the skewness of the groups.
    """
    from scipy.special import stdtrit

    n, total_a, total_b = len(b), math.fsum(a), math.fsum(b)
    if not n or max(a) >= total_a or max(b) >= total_b:
        return None
    ratio, groups = total_a / total_b, list(zip(a, b, strict=True))
    error = math.sqrt((n - 1) * pvariance([math.log((total_a - own) / (total_b - other)) for own, other in groups]))
    squares, cubes = (math.fsum((own - ratio * other) ** power for own, other in groups) for power in (2, 3))
    t = float(stdtrit(min(n - 1, _MOST_DEGREES_OF_FREEDOM), 0.975))
    reach = error * (t + (abs(cubes) / squares**1.5 if squares else 0.0) * (2 * t**2 + 1) / 3)
    return ratio * math.exp(-reach), ratio * math.exp(reach)
