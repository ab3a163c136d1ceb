"""How many items or groups an effect needs, and what a number of them can show."""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache
from itertools import cycle, islice
from statistics import NormalDist
from typing import NamedTuple

from recbench.analysis import betting, unconditional
from recbench.analysis.paired import Test
from recbench.stats import mcnemar, mcnemar_power

MAX_GROUPS = 1_000_000
USUAL_AGAINST = 0.05
"""For planning: the share of items that each of two equally good systems alone gets right."""
USUAL_POWER = 0.8
"""For planning: the chance of a claim that a study's size should give."""
_MOST_FOR_EXACT_MARGIN = 2000  # beyond it the exact power is slow, and the approximation is close
_SIMULATED_STUDIES, _MOST_STEPS = 2000, 200
_ROUND_SIZES = sorted({digits * 10**zeros for digits in range(1, 101) for zeros in range(5)})
"""They have two significant digits, and end at `MAX_GROUPS`."""


class Rates(NamedTuple):
    """The shares of groups that a and that b win, each by `step`. The others tie."""

    wins: float
    losses: float
    step: float = 1.0

    @classmethod
    def with_moments(cls, mean: float, mean_square: float) -> "Rates":
        if mean_square >= abs(mean):
            return cls((mean_square + mean) / 2, (mean_square - mean) / 2)
        step = max(mean_square / abs(mean), abs(mean))
        return cls(max(mean, 0) / step, max(-mean, 0) / step, step)


USUAL_RATES = Rates(USUAL_AGAINST, USUAL_AGAINST)


def as_text(size: int | None) -> str:
    return f"more than {MAX_GROUPS}" if size is None else str(size)


def is_exact(n: int, test: Test) -> bool:
    """Whether `power_of` gives the exact power, and not an approximation."""
    return test.method == "mcnemar" or (test.method == "unconditional" and n <= _MOST_FOR_EXACT_MARGIN)


def power_of(n: int, rates: Rates, test: Test) -> float:
    if test.method == "betting":
        return _simulated_power(n, rates, test)
    if not is_exact(n, test):
        thousandths = range(1, 1000)
        return bisect_left(thousandths, True, key=lambda each: not _roughly_reaches(n, rates, test, each / 1000)) / 1000
    if test.margin is None:
        return mcnemar_power(n, rates.wins, rates.losses, test.level)
    return unconditional.power(n, rates.wins, rates.losses, test.margin, test.level / 2)


def groups_needed(rates: Rates, test: Test, power: float) -> int | None:
    """The fewest that reach `power`. None if more than `MAX_GROUPS` would not."""
    if test.method == "betting":  # a simulation does not tell more digits
        return round_size(rates, test, power, at_least=1)
    return _fewest(lambda n: _reaches(n, rates, test, power))


def round_size(rates: Rates, test: Test, power: float, *, at_least: int) -> int | None:
    """A size of two significant digits that reaches `power`. It is found faster than the fewest."""
    if test.method == "betting":
        first = bisect_left(_ROUND_SIZES, True, key=lambda n: n >= at_least and _reaches(n, rates, test, power))
    else:
        roughly = _fewest(lambda n: _roughly_reaches(n, rates, test, power)) or MAX_GROUPS + 1
        first = bisect_left(_ROUND_SIZES, max(roughly, at_least))
    return next((n for n in _ROUND_SIZES[first:] if _reaches(n, rates, test, power)), None)


def smallest_effect(n: int, against: float, test: Test, power: float) -> float | None:
    """The least lead, to a hundredth of a point, that `n` groups detect when the other side wins a share `against`."""
    steps = range(1, int((1 - 2 * against) * 10_000) + 1)
    at = bisect_left(steps, True, key=lambda step: _reaches(n, Rates(against + step / 10_000, against), test, power))
    return steps[at] / 10_000 if at < len(steps) else None


@lru_cache(maxsize=64)
def fewest_groups(test: Test) -> int | None:
    """If one side wins them all or, with a margin, if all tie. None if that is more than `MAX_GROUPS`."""
    if test.method == "betting" and test.margin:
        needed = betting.ties_needed(test.margin, test.level / 2, test.weights)
        return needed if needed <= MAX_GROUPS else None

    def enough(n: int) -> bool:
        if test.method == "betting":
            return _simulated_power(n, Rates(1.0, 0.0), test, studies=1) == 1
        if test.margin is None:
            return mcnemar(n, 0) <= test.level
        if n > _MOST_FOR_EXACT_MARGIN:
            return (1 - test.margin) ** n <= test.level / 2
        return unconditional.p_value(0, 0, n, test.margin) <= test.level / 2

    return _fewest(enough)


@lru_cache(maxsize=1024)
def _simulated_power(n: int, rates: Rates, test: Test, studies: int = _SIMULATED_STUDIES) -> float:
    """Plays seeded studies with the test's own stakes. Those of a large study change only every few groups."""
    import numpy as np

    steps = min(n, _MOST_STEPS)
    sizes = np.diff(np.linspace(0, n, steps + 1).round().astype(int))
    weights = list(islice(cycle(test.weights), steps))
    gambler = betting.Gambler(test.bound, test.level / 2, n, float(sizes @ weights), np)
    generator, chances = np.random.default_rng(0), np.array([rates.wins, rates.losses]).clip(0)
    for size, weight in zip(sizes.tolist(), weights, strict=True):
        wins, losses, ties = generator.multinomial(size, [*chances / max(chances.sum(), 1), 0], studies).T
        gambler.bet(weight, {rates.step: wins, -rates.step: losses, 0.0: ties}, size)
    return float(gambler.has_won.mean())


def _fewest(enough: Callable[[int], bool]) -> int | None:
    high = 8
    while not enough(high):
        if high == MAX_GROUPS:
            return None
        high = min(2 * high, MAX_GROUPS)
    found = 1 + bisect_left(range(1, high + 1), True, key=enough)
    # Exact tests have a saw-tooth, so a few sizes below the crossing may be enough too.
    return next(n for n in range(max(found - 20, 1), found + 1) if enough(n))


def _reaches(n: int, rates: Rates, test: Test, power: float) -> bool:
    if test.method == "betting" or is_exact(n, test):
        return power_of(n, rates, test) >= power
    return _roughly_reaches(n, rates, test, power)


def _roughly_reaches(n: int, rates: Rates, test: Test, power: float) -> bool:
    """Whether a study makes its claim when it is luckier than only a share `1 - power` of studies."""
    mean = rates.wins - rates.losses
    spread = math.sqrt(max(rates.wins + rates.losses - mean**2, 0.0) * n)
    tilt = NormalDist().inv_cdf(power) / spread if spread else 0.0
    wins = n * rates.wins * max(0.0, 1 - tilt * (1 - mean))
    losses = n * rates.losses * max(0.0, 1 + tilt * (1 + mean))
    losses = min(losses, n)
    wins = min(wins, n - losses)
    z = -NormalDist().inv_cdf(test.level / 2)
    if test.margin is None:
        return wins - losses - 1 >= z * math.sqrt(wins + losses)
    return bool(unconditional.statistic(wins, losses, n, test.margin) >= z)
