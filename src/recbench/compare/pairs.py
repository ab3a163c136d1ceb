"""Pairs results by id."""

from itertools import product
from typing import Any

from recbench.compare.results import ResultSet, named, outcome
from recbench.core.errors import UsageError
from recbench.stats import mcnemar, tango


def compare_sets(a: ResultSet, b: ResultSet) -> dict[str, Any]:
    """A `comparisons` entry, with the ids that only one side has."""
    a.validate()
    b.validate()
    readings = product(*([side.by_id(), side.by_id(other=True)] for side in (a, b)))
    left, right = max(readings, key=lambda pair: len(pair[0].keys() & pair[1].keys()))
    shared = [key for key in left if key in right]
    if not shared:
        raise UsageError(
            f"The two sides share no id. {a.name} starts with {named(list(left)[:3])}, "
            f"and {b.name} with {named(list(right)[:3])}.",
            "Run both on the same items.",
        )
    differing = [
        f"{key} ({part})"
        for key in shared
        for part in sorted(left[key].content.keys() & right[key].content.keys())
        if left[key].content[part] != right[key].content[part]
    ]
    if differing:
        raise UsageError(
            f"These ids match, but their content differs: {named(differing)}.", "Run both on the same items."
        )
    outcomes = [(outcome(left[key].score), outcome(right[key].score)) for key in shared]
    a_only, b_only, n = outcomes.count((True, False)), outcomes.count((False, True)), len(shared)
    p, (low, high) = mcnemar(a_only, b_only), tango(a_only, b_only, n)
    return {
        "a": a.name,
        "b": b.name,
        "n": n,
        "a_only": a_only,
        "b_only": b_only,
        "p_exact": p,
        "p_adjusted": p,
        "difference": (a_only - b_only) / n,
        "low": low,
        "high": high,
        "unpaired_a": [key for key in left if key not in right],
        "unpaired_b": [key for key in right if key not in left],
    }
