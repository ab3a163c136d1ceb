"""The betting test, its interval and its stopping point, as docs/statistics.md defines them."""

import math
from collections import Counter
from collections.abc import Sequence

from recbench.verify.arithmetic import boundary

_STAKES = (0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_CAPITAL = (0.005, 0.005, *[0.11] * 9)


class Gambler:
    """Bets that the leads are above `mean`."""

    def __init__(self, mean: float) -> None:
        self._mean = mean
        self._logs = [math.log(capital) for capital in _CAPITAL]

    def play(self, lead: float, times: int = 1) -> None:
        self._logs = self._after(lead, times)

    def p(self, wins_to_come: int = 0) -> float:
        logs = self._after(1.0, wins_to_come) if wins_to_come else self._logs
        top = max(logs)
        return math.exp(min(0.0, -top - math.log(math.fsum(math.exp(log - top) for log in logs))))

    def _after(self, lead: float, times: int) -> list[float]:
        payout = (1 + lead) / (1 + self._mean)
        return [
            log + times * math.log(1 - stake + stake * payout) for log, stake in zip(self._logs, _STAKES, strict=True)
        ]


def one_sided_p(leads: Counter[float], mean: float) -> float:
    gambler = Gambler(mean)
    for lead, times in leads.items():
        gambler.play(lead, times)
    return gambler.p()


def lowest_mean(leads: Counter[float], confidence: float) -> float:
    return boundary(lambda mean: mean <= -1 or one_sided_p(leads, mean) <= (1 - confidence) / 2, 1.0, -1.0)


def groups_until_stop(
    leads: Sequence[tuple[float, float] | None], planned: int, margin: float | None, threshold: float, comparisons: int
) -> int | None:
    """`leads` has a's and b's in each group that both ran, or None where no item is new. None if they end too soon."""
    for_a, for_b = Gambler(-(margin or 0.0)), Gambler(margin or 0.0)
    for used, both in enumerate(leads, 1):
        if both:
            for_a.play(both[0])
            for_b.play(both[1])
        left = planned - used
        is_decided = 2 * comparisons * min(for_a.p(), for_b.p()) <= threshold
        best_hope = for_a.p(left) if margin else min(for_a.p(left), for_b.p(left))
        if left <= 0 or is_decided or 2 * best_hope > threshold:
            return used
    return None
