"""`recbench compare A B [--json]`"""

import argparse
import json

from recbench.console import note, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = "a study (STUDY:CELL for one cell), an lm-eval samples file, an Inspect log, or a table of id and score"
    parser.add_argument("a", metavar="A", help=kinds)
    parser.add_argument("b", metavar="B", help="the same")
    parser.add_argument("--score", metavar="NAME", help="the metric, scorer or column, where a file has several")
    parser.add_argument("--filter", metavar="NAME", help="the lm-eval filter, where a file has several")
    parser.add_argument("--json", action="store_true", help="print one comparison object")


def run(arguments: argparse.Namespace) -> int:
    from recbench.compare.pairs import compare_sets
    from recbench.compare.sources import read_results

    sets = [read_results(each, arguments.score, arguments.filter) for each in (arguments.a, arguments.b)]
    result = compare_sets(*sets)
    for side in ("a", "b"):
        if ids := result[f"unpaired_{side}"]:
            note(f"Only in {result[side]}, so left out ({len(ids)}): {', '.join(ids)}")
    if arguments.json:
        print(json.dumps(result))
        return 0
    say(f"A: {result['a']}\nB: {result['b']}")
    say(f"{result['n']} paired items. Only A is right on {result['a_only']}, only B on {result['b_only']}.")
    say(
        f"Difference {result['difference'] * 100:+.1f} points (95% interval {result['low'] * 100:+.1f} to "
        f"{result['high'] * 100:+.1f}), exact two-sided p = {result['p_exact']:.4g}."
    )
    return 0
