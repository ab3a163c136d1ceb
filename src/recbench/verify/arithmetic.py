"""The verifier's own statistics, by other methods than the runner's and with no library."""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)


def wilson_interval(right: int, n: int) -> tuple[float, float]:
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
    return min(1.0, 2 * tail / (1 << wins + losses))


def paired_interval(wins: int, losses: int, n: int) -> tuple[float, float]:
    """The differences that Tango's score test does not reject."""

    def rejects(difference: float) -> bool:
        b = -(wins + losses) + (2 * n - wins + losses) * difference
        c = -losses * difference * (1 - difference)
        loss_rate = (math.sqrt(max(b * b - 8 * n * c, 0)) - b) / (4 * n)
        return (wins - losses - n * difference) ** 2 > _Z**2 * n * (2 * loss_rate + difference * (1 - difference))

    estimate = (wins - losses) / n
    return _boundary(rejects, estimate, -1.0), _boundary(rejects, estimate, 1.0)


def step_down(ps: Sequence[float]) -> list[float]:
    """Holm: each p becomes the largest scaled p among those that are not above it."""
    ascending = sorted(ps)
    return [min(1.0, max(q * (len(ps) - rank) for rank, q in enumerate(ascending) if q <= p)) for p in ps]


def percentile(values: Sequence[float], share: float) -> float | None:
    if not values:
        return None
    ordered, position = sorted(values), share * (len(values) - 1)
    below = math.floor(position)
    return ordered[below] + (ordered[math.ceil(position)] - ordered[below]) * (position - below)


def _boundary(rejects: Callable[[float], bool], inside: float, outside: float) -> float:
    for _ in range(70):
        middle = (inside + outside) / 2
        inside, outside = (inside, middle) if rejects(middle) else (middle, outside)
    return inside
