"""The exact test of a margin. The runner sums over b's wins, and this over the items on which the sides disagree."""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import cache, lru_cache

from recbench.verify.arithmetic import score_variance

_GRID = [(1 - math.cos(math.pi * step / 200)) / 2 for step in range(201)]


@lru_cache(maxsize=256)
def exact_p(wins: int, losses: int, n: int, margin: float) -> float:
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
    """That the wins reach their bar. Its tail is carried from one number of disagreements to the next."""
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
