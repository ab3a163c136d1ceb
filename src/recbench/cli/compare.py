"""`recbench compare A B [--margin M] [--json]`"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from recbench.console import note, say
from recbench.core.errors import UsageError

if TYPE_CHECKING:
    from recbench.compare.comparison import Comparison


def run(arguments: argparse.Namespace) -> int:
    from recbench.compare.comparison import compare
    from recbench.compare.options import Options, Side

    _validate(arguments)
    result = compare(
        Side(arguments.a, "a", arguments.score_a, arguments.filter_a),
        Side(arguments.b, "b", arguments.score_b, arguments.filter_b),
        Options(
            score=arguments.score or None,
            filter=arguments.filter,
            margin=arguments.margin,
            group=arguments.group,
            independent=arguments.independent,
            errors=arguments.errors,
            id_offset=arguments.id_offset,
            trust_ids=arguments.trust_ids,
        ),
    )
    for text in result.notes:
        note(text)
    for name, ids in ((result.a, result.unpaired_a), (result.b, result.unpaired_b)):
        if ids:
            note(f"Only in {name}, so left out ({len(ids)}): {', '.join(ids)}")
    if arguments.json:
        print(json.dumps(asdict(result)))
    else:
        say("\n".join(_lines(result)))
    return 0


def _validate(arguments: argparse.Namespace) -> None:
    if arguments.margin is not None and not 0 < arguments.margin < 1:
        raise UsageError(f"--margin {arguments.margin:g} is not between 0 and 1.", "Give a fraction: 0.05 is 5 points.")
    given = vars(arguments)
    for option in ("score", "filter"):
        for_one_side = [given[f"{option}_a"], given[f"{option}_b"]]
        if "" in for_one_side:
            raise UsageError(f"--{option}-a or --{option}-b is empty.", "Give a name, or leave it out.")
        if given[option] is not None and any(for_one_side):
            raise UsageError(f"--{option} is for both sides.", f"Give it alone, or use --{option}-a and --{option}-b.")


def _lines(result: "Comparison") -> Iterator[str]:
    yield f"A: {result.a}\nB: {result.b}"
    if result.score_a != result.score_b:
        yield f"Scores: {result.score_a} of A, and {result.score_b} of B."
    if result.method != "betting":
        yield f"{result.n} paired items. Only A is right on {result.a_only}, only B on {result.b_only}."
    else:
        groups = f" in {result.groups} group{'s' if result.groups > 1 else ''}" if result.groups < result.n else ""
        yield f"{result.n} paired items{groups}. A scores higher on {result.a_only}, and B on {result.b_only}."
    test = "betting test's" if result.method == "betting" else "exact"
    difference = (
        f"Difference {_points(result.difference)} points (95% interval {_points(result.low)} to {_points(result.high)})"
    )
    yield f"{difference}, {test} two-sided p = {result.p_exact:.4g}." if result.margin is None else f"{difference}."
    if result.groups < result.n:
        yield "Every group weighs the same."
        if _points(result.item_difference) != _points(result.difference):
            yield f"If every item weighed the same, the difference would be {_points(result.item_difference)} points."
    if result.margin is not None:
        margin = "1 point" if result.margin == 0.01 else f"{result.margin * 100:g} points"
        verdict = "rule out" if result.p_exact <= 0.025 else "do not rule out"
        yield (
            f"At 0.025, the data {verdict} that A is worse than B by {margin} or more: "
            f"{test} one-sided p = {result.p_exact:.4g}."
        )


def _points(fraction: float) -> str:
    return f"{fraction * 100:+.1f}"
