"""The verifier's own statistics, by other methods than the runner's and with no library."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import accumulate
from statistics import NormalDist
from typing import NamedTuple

_Z = NormalDist().inv_cdf(0.975)


def wilson_interval(right: float, n: float) -> tuple[float, float]:
    """The two roots of n (p - rate)^2 = z^2 p (1 - p)."""
    a, b, c = n + _Z**2, 2 * right + _Z**2, right**2 / n
    root = math.sqrt(b * b - 4 * a * c)
    return 2 * c / (b + root), (b + root) / (2 * a)


def sign_test(wins: int, losses: int) -> float:
    """Twice the binomial tail, summed in integers."""
    term = tail = 1
    for k in range(min(wins, losses)):
        term = term * (wins + losses - k) // (k + 1)
        tail += term
    return min(1.0, 2 * tail / 2 ** (wins + losses))


def score_variance(wins: int, losses: int, n: int, difference: float) -> float:
    """Returns the variance of wins minus losses, at the likeliest rates that have this true difference."""
    b = -(wins + losses) + (2 * n - wins + losses) * difference
    c = -losses * difference * (1 - difference)
    loss_rate = (math.sqrt(max(b * b - 8 * n * c, 0)) - b) / (4 * n)
    return n * (2 * loss_rate + difference * (1 - difference))


@lru_cache(maxsize=4096)
def paired_interval(wins: int, losses: int, n: int, confidence: float = 0.95) -> tuple[float, float]:
    """The differences that Tango's score test does not reject."""
    z = NormalDist().inv_cdf(0.5 + confidence / 2)

    def rejects(difference: float) -> bool:
        return (wins - losses - n * difference) ** 2 > z**2 * score_variance(wins, losses, n, difference)

    estimate = (wins - losses) / n
    return boundary(rejects, estimate, -1.0), boundary(rejects, estimate, 1.0)


def jackknife_interval(a: Sequence[float], b: Sequence[float]) -> tuple[float, float] | None:
    """The 95% interval of the ratio of two totals, from how far each group moves its logarithm."""
    n, sum_a, sum_b = len(b), math.fsum(a), math.fsum(b)
    if not n or any(own >= sum_a or other >= sum_b for own, other in zip(a, b, strict=True)):
        return None
    moves = [math.log1p(-own / sum_a) - math.log1p(-other / sum_b) for own, other in zip(a, b, strict=True)]
    centre = math.fsum(moves) / n
    error = math.sqrt(math.fsum((move - centre) ** 2 for move in moves) * (n - 1) / n)
    residuals = [own / sum_a - other / sum_b for own, other in zip(a, b, strict=True)]
    spread = math.hypot(*residuals)
    skewness = abs(math.fsum((each / spread) ** 3 for each in residuals)) if spread else 0.0
    t = student_quantile(min(n - 1, 1000), 0.95)
    factor = math.exp(error * (t + skewness * (2 * t * t + 1) / 3))
    return sum_a / sum_b / factor, sum_a / sum_b * factor


@cache
def student_quantile(freedom: int, confidence: float) -> float:
    """Two-sided. The chance within it is a finite series in an angle (Abramowitz and Stegun, 26.7.3 and 26.7.4)."""

    def is_too_wide(angle: float) -> bool:
        is_odd, total = freedom % 2, 0.0
        term = math.cos(angle) if is_odd else 1.0
        for power in range(is_odd, freedom - 1, 2):
            total += term
            term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
        within = (angle + math.sin(angle) * total) * 2 / math.pi if is_odd else math.sin(angle) * total
        return within > confidence

    return math.sqrt(freedom) * math.tan(boundary(is_too_wide, 0.0, math.pi / 2))


def step_down(ps: Sequence[float]) -> list[float]:
    """Holm: each p becomes the largest scaled p among those that are not above it."""
    scaled = accumulate((q * (len(ps) - rank) for rank, q in enumerate(sorted(ps))), max)
    largest = dict(zip(sorted(ps), scaled, strict=True))
    return [min(1.0, largest[p]) for p in ps]


def boundary(rejects: Callable[[float], bool], inside: float, outside: float) -> float:
    """By bisection, the point nearest to `outside` that `rejects` still accepts."""
    for _ in range(60):
        middle = (inside + outside) / 2
        inside, outside = (inside, middle) if rejects(middle) else (middle, outside)
    return inside


class Bettor:
    """Bets that the leads are above `mean`, on `planned` groups whose weights add up to `total`."""

    def __init__(self, mean: float, alpha: float, planned: int, total: float) -> None:
        self._mean, self._alpha, self._planned, self._total = mean, alpha, planned, total
        self.stakes: list[float] = []
        self._weight = self._gains = self._squared_gains = self._log = self._best_log = 0.0

    def play(self, weight: float, lead: float) -> None:
        left, count, average, square, shortfall = self._state()
        stake = min(0.9, max(math.sqrt(1.28 * shortfall / left / square), average / square - (count * square) ** -0.5))
        if self._mean:
            a_tie = 1 / (1 + self._mean) - 1
            for_ties = (math.exp(min(shortfall / max(self._total - self._weight, weight), 700)) - 1) / a_tie
            stake = max(stake, min(for_ties, 0.999))
        gain = weight * ((1 + lead) / (1 + self._mean) - 1)
        self.stakes.append(stake)
        self._weight += weight
        self._gains += gain
        self._squared_gains += gain * gain
        self._log += math.log(1 + stake * gain)
        self._best_log = max(self._best_log, self._log)

    def p(self) -> float:
        return math.exp(-self._best_log) if self._gains > 1e-9 else 1.0

    def has_won(self) -> bool:
        return self.p() <= self._alpha

    def outlook(self) -> float:
        left, count, average, square, shortfall = self._state()
        return (average * math.sqrt(left / square) - math.sqrt(2 * shortfall)) * math.sqrt(count / (count + left))

    def _state(self) -> tuple[int, int, float, float, float]:
        """Four imagined groups of the usual weight start the two averages."""
        played, usual = len(self.stakes), self._total / self._planned
        average = (self._gains - 4 * usual * self._mean / (1 + self._mean)) / (played + 4)
        square = (self._squared_gains + usual * usual) / (played + 4)
        shortfall = max(math.log(1 / self._alpha) - self._log + 1e-6, 0.0)
        return max(self._planned - played, 1), played + 4, average, square, shortfall


_STAKES = (0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_CAPITAL = (0.005, 0.005, *[0.11] * 9)
Bets = Counter[tuple[float, float]]
"""The number of groups with each weight and lead."""


class FixedStakes(NamedTuple):
    """A gambler who bets that the leads are above `mean`, with the capital spread over stakes that never change."""

    mean: float
    logs: tuple[float, ...] = tuple(map(math.log, _CAPITAL))

    def after(self, bets: Mapping[tuple[float, float], int]) -> "FixedStakes":
        gains = [(weight * ((1 + lead) / (1 + self.mean) - 1), times) for (weight, lead), times in bets.items()]
        logs = (
            log + math.fsum(times * math.log(1 + stake * gain) for gain, times in gains)
            for stake, log in zip(_STAKES, self.logs, strict=True)
        )
        return FixedStakes(self.mean, tuple(logs))

    def p(self) -> float:
        """One-sided."""
        top = max(self.logs)
        return math.exp(min(0.0, -top - math.log(math.fsum(math.exp(log - top) for log in self.logs))))


def lowest_mean(bets: Bets, confidence: float) -> float:
    return boundary(lambda mean: mean <= -1 or FixedStakes(mean).after(bets).p() <= (1 - confidence) / 2, 1.0, -1.0)


_GRID = [(1 - math.cos(math.pi * step / 200)) / 2 for step in range(201)]


@lru_cache(maxsize=256)
def exact_p(wins: int, losses: int, n: int, margin: float) -> float:
    """Tests a margin exactly. The runner sums over b's wins, and this over the items on which the sides disagree."""

    def score(own: int, others: int) -> float:
        return (own - others + n * margin) / math.sqrt(score_variance(own, others, n, -margin))

    observed = score(wins, losses) - 1e-9

    @cache
    def least_wins(discordant: int) -> int:
        return bisect_left(range(discordant + 1), True, key=lambda own: score(own, discordant - own) >= observed)

    rates = (margin + share * (1 - margin) for share in _GRID)
    largest = max(_chance(least_wins, n, min(rate, 1.0), (1 - margin / rate) / 2) for rate in rates)
    return min(max(largest, 1e-9), 1.0)


def _chance(least_wins: Callable[[int], int], n: int, disagreement: float, share_won: float) -> float:
    """Returns the chance that the wins reach their bar, carried from one number of disagreements to the next."""
    counts = _likely_counts(n, disagreement)
    bar = least_wins(counts[0])
    tail = sum(_binomial(each, counts[0], share_won) for each in _likely_counts(counts[0], share_won) if each >= bar)
    total = 0.0
    for discordant in counts:
        while bar < least_wins(discordant):
            tail -= _binomial(bar, discordant, share_won)
            bar += 1
        while bar > least_wins(discordant):
            bar -= 1
            tail += _binomial(bar, discordant, share_won)
        total += _binomial(discordant, n, disagreement) * tail
        tail += share_won * _binomial(bar - 1, discordant, share_won)
    return total


def _likely_counts(n: int, rate: float) -> range:
    reach = 8 * math.sqrt(n * rate * (1 - rate)) + 20
    return range(max(0, math.floor(n * rate - reach)), min(n, math.ceil(n * rate + reach)) + 1)


def _binomial(k: int, n: int, rate: float) -> float:
    if not 0 <= k <= n:
        return 0.0
    if rate in (0, 1):
        return float(k == n * rate)
    ways = math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
    return math.exp(ways + k * math.log(rate) + (n - k) * math.log1p(-rate))
