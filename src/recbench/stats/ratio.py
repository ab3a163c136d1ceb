"""Fieller's interval for a ratio of totals. It is approximate, and takes no account of an early stop."""

import math
from collections.abc import Sequence

_MOST_DEGREES_OF_FREEDOM = 1000


def ratio_interval(a: Sequence[float], b: Sequence[float], confidence: float) -> tuple[float, float] | None:
    """For `sum(a) / sum(b)`, from each group's totals. None where the groups are too few to bound it."""
    import numpy as np
    from scipy.special import stdtrit

    n = len(b)
    if n < 2 or not sum(b):
        return None
    ratio = sum(a) / sum(b)
    t = stdtrit(min(n - 1, _MOST_DEGREES_OF_FREEDOM), (1 + confidence) / 2)
    residuals = np.array(a) - ratio * np.array(b)
    [[of_residuals, of_both], [_, of_b]] = np.cov(residuals, b) * t**2 / n
    # The distances x from `ratio` at which the t-test of a - (ratio + x) b is just significant.
    leading = (sum(b) / n) ** 2 - of_b
    if leading <= 0:
        return None
    root = math.sqrt(of_both**2 + leading * of_residuals)
    return max(0.0, float(ratio - (of_both + root) / leading)), float(ratio - (of_both - root) / leading)
