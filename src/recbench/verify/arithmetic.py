"""The verifier's own statistics, by other methods than the runner's and with no library."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from statistics import NormalDist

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
    """Of wins minus losses, at the likeliest rates that have this true difference."""
    b = -(wins + losses) + (2 * n - wins + losses) * difference
    c = -losses * difference * (1 - difference)
    loss_rate = (math.sqrt(max(b * b - 8 * n * c, 0)) - b) / (4 * n)
    return n * (2 * loss_rate + difference * (1 - difference))


def paired_interval(wins: int, losses: int, n: int, confidence: float = 0.95) -> tuple[float, float]:
    """The differences that Tango's score test does not reject."""
    z = NormalDist().inv_cdf(0.5 + confidence / 2)

    def rejects(difference: float) -> bool:
        return (wins - losses - n * difference) ** 2 > z**2 * score_variance(wins, losses, n, difference)

    estimate = (wins - losses) / n
    return boundary(rejects, estimate, -1.0), boundary(rejects, estimate, 1.0)


def fieller_interval(a: Sequence[int], b: Sequence[int], confidence: float) -> tuple[float, float] | None:
    """The ratios r at which a t-test does not reject that a - r b has a mean of 0. In fractions, so nothing cancels."""
    n = len(b)
    if n < 2:
        return None
    scale = Fraction(_student_quantile(min(n - 1, 1000), confidence)) ** 2 / (n - 1)

    def coefficient(x: Sequence[int], y: Sequence[int]) -> Fraction:
        products = sum(one * other for one, other in zip(x, y, strict=True))
        return sum(x) * sum(y) - scale * (n * products - sum(x) * sum(y))

    if (square := coefficient(b, b)) <= 0:
        return None
    centre = coefficient(a, b) / square
    half = math.sqrt(max(float(centre**2 - coefficient(a, a) / square), 0.0))
    return max(0.0, float(centre) - half), float(centre) + half


@cache
def _student_quantile(freedom: int, confidence: float) -> float:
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
    ascending = sorted(ps)
    return [min(1.0, max(q * (len(ps) - rank) for rank, q in enumerate(ascending) if q <= p)) for p in ps]


def percentile(values: Sequence[float], share: float) -> float | None:
    if not values:
        return None
    ordered, position = sorted(values), share * (len(values) - 1)
    below = math.floor(position)
    return ordered[below] + (ordered[math.ceil(position)] - ordered[below]) * (position - below)


def boundary(rejects: Callable[[float], bool], inside: float, outside: float) -> float:
    """By bisection, the point nearest to `outside` that `rejects` still accepts."""
    for _ in range(60):
        middle = (inside + outside) / 2
        inside, outside = (inside, middle) if rejects(middle) else (middle, outside)
    return inside
