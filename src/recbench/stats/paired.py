"""The test and the interval of one comparison, from each group's mean difference of a minus b."""

import math
from itertools import count

from recbench.formats.study import Method
from recbench.stats import betting, mcnemar, tango, unconditional
from recbench.stats.betting import Differences


def choose_method(margin: float | None, *, is_simple: bool) -> Method:
    """`is_simple` means independent items, each asked once and right or wrong, in a number that was fixed before."""
    if not is_simple:
        return "betting"
    return "mcnemar" if margin is None else "unconditional"


def p_value(differences: Differences, method: Method, margin: float | None) -> float:
    """Two-sided for a difference. With a margin it is one-sided, against a being worse by that much."""
    a_only, b_only, n = _counts(differences)
    if margin is not None:
        if method == "betting":
            return betting.p_value(differences, -margin)
        return unconditional.p_value(a_only, b_only, n, margin)
    if method == "betting":
        return min(1.0, 2 * min(betting.p_value(side, 0.0) for side in (differences, betting.mirrored(differences))))
    return mcnemar(a_only, b_only)


def as_two_sided(p: float, margin: float | None) -> float:
    """On the scale of the threshold, of which each side has half."""
    return p if margin is None else min(1.0, 2 * p)


def interval(differences: Differences, method: Method, margin: float | None, confidence: float) -> tuple[float, float]:
    if method == "betting":
        return betting.interval(differences, confidence)
    low, high = tango(*_counts(differences), confidence)
    if margin is None:
        return low, high
    # Tango's interval is approximate. Where it and the exact test disagree about the margin, the test decides.
    alpha = (1 - confidence) / 2
    if p_value(differences, method, margin) <= alpha:
        return max(low, -margin), high
    if low < -margin:
        return low, high
    for step in count(1):
        wider = margin + step / 1000
        if wider >= 1:
            break
        if p_value(differences, method, wider) <= alpha:
            return -wider, high
    return -1.0, high


def mean(differences: Differences, power: int = 1) -> float:
    return math.fsum(each**power * groups for each, groups in differences.items()) / sum(differences.values())


def _counts(differences: Differences) -> tuple[int, int, int]:
    return differences.get(1.0, 0), differences.get(-1.0, 0), sum(differences.values())
