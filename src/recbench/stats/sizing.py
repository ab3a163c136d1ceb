"""How many items an effect needs, and what a number of items can show."""

from bisect import bisect_left

from recbench.stats import mcnemar_power

MAX_ITEMS = 1_000_000


def items_needed(effect: float, against: float, power: float, alpha: float) -> int | None:
    """The fewest items that reach `power` when a alone is right `effect` more often than b alone."""

    def enough(n: int) -> bool:
        return mcnemar_power(n, against + effect, against, alpha) >= power

    high = 8
    while not enough(high):
        if (high := high * 2) > 2 * MAX_ITEMS:
            return None
    found = 1 + bisect_left(range(1, high + 1), True, key=enough)
    # Exact power has a saw-tooth, so a few sizes below the crossing may reach it too.
    return min(n for n in range(max(found - 20, 1), found + 1) if enough(n))


def smallest_effect(n: int, against: float, power: float, alpha: float) -> float | None:
    """The least difference in accuracy, to a hundredth of a point, that `n` items detect with `power`."""
    steps = range(1, int((1 - 2 * against) * 10_000) + 1)
    at = bisect_left(steps, True, key=lambda step: mcnemar_power(n, against + step / 10_000, against, alpha) >= power)
    return steps[at] / 10_000 if at < len(steps) else None
