"""The commands that answer a statistical question without a study: `compare` and `power`."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict, fields
from typing import TYPE_CHECKING

from recbench.analysis import paired, sizing
from recbench.analysis.paired import Test
from recbench.analysis.sizing import Rates
from recbench.console import note, say
from recbench.core.errors import UsageError
from recbench.data.base import MAX_ITEMS
from recbench.formats.sides import counted, points, signed_points

if TYPE_CHECKING:
    from recbench.compare.comparison import PairedResult


def compare_command(arguments: argparse.Namespace) -> int:
    from recbench.compare.comparison import compare
    from recbench.compare.sides import Options, SideOptions

    _check_compare_options(arguments)
    options = {field.name: getattr(arguments, field.name) for field in fields(Options)}
    options["score"] = arguments.score or None
    result = compare(
        SideOptions(arguments.a, "a", arguments.score_a, arguments.filter_a),
        SideOptions(arguments.b, "b", arguments.score_b, arguments.filter_b),
        Options(**options),
    )
    for text in result.notes:
        note(text)
    for name, ids in ((result.a, result.unpaired_a), (result.b, result.unpaired_b)):
        if ids:
            note(f"Only in {name}, so left out ({len(ids)}): {', '.join(ids)}")
    if arguments.json:
        print(json.dumps(asdict(result)))
    else:
        say("\n".join(_comparison_lines(result)))
    return 0


def _check_compare_options(arguments: argparse.Namespace) -> None:
    if arguments.margin is not None and not 0 < arguments.margin < 1:
        raise UsageError(f"--margin {arguments.margin:g} is not between 0 and 1.", "Give a fraction: 0.05 is 5 points.")
    given = vars(arguments)
    for option in ("score", "filter"):
        for_one_side = [given[f"{option}_a"], given[f"{option}_b"]]
        if "" in for_one_side:
            raise UsageError(f"--{option}-a or --{option}-b is empty.", "Give a name, or leave it out.")
        if given[option] is not None and any(for_one_side):
            raise UsageError(f"--{option} is for both sides.", f"Give it alone, or use --{option}-a and --{option}-b.")


def _comparison_lines(result: "PairedResult") -> Iterator[str]:
    yield f"A: {result.a}\nB: {result.b}"
    if result.score_a != result.score_b:
        yield f"Scores: {result.score_a} of A, and {result.score_b} of B."
    if result.method != "betting":
        yield f"{result.n} paired items. Only A is right on {result.a_only}, only B on {result.b_only}."
    else:
        groups = f" in {counted(result.groups, 'group')}" if result.groups < result.n else ""
        yield f"{result.n} paired items{groups}. A scores higher on {result.a_only}, and B on {result.b_only}."
    test = "betting test's" if result.method == "betting" else "exact"
    interval = f"95% interval {signed_points(result.low)} to {signed_points(result.high)}"
    difference = f"Difference {signed_points(result.difference)} points ({interval})"
    yield f"{difference}, {test} two-sided p = {result.p_exact:.4g}." if result.margin is None else f"{difference}."
    if result.groups < result.n:
        yield f"Every {result.weigh.removesuffix('s')} weighs the same."
        if signed_points(result.item_difference) != signed_points(result.difference):
            by_item = signed_points(result.item_difference)
            yield f"If every item weighed the same, the difference would be {by_item} points."
    if result.margin is not None:
        verdict = "rule out" if result.p_exact <= 0.025 else "do not rule out"
        yield (
            f"At 0.025, the data {verdict} that A is worse than B by {points(result.margin)} or more: "
            f"{test} one-sided p = {result.p_exact:.4g}."
        )


def power_command(arguments: argparse.Namespace) -> int:
    effect, margin, n, power = arguments.effect, arguments.margin, arguments.n, arguments.power
    against = arguments.against
    if against is None:
        against = 0.0 if margin is None else sizing.USUAL_AGAINST
    _check_power_options(arguments, against)
    method = paired.choose_method(margin, is_simple=not arguments.grouped)
    test = Test(method, margin, arguments.threshold / arguments.comparisons)
    unit = "groups" if arguments.grouped else "items"
    rates = Rates(against + max(effect or 0.0, 0.0), against + max(-(effect or 0.0), 0.0))
    if margin is None:
        goal, verb = f"an effect of {effect or 0:g}", "detect"
        terms = f"at p <= {test.level:.4g}, when the worse side alone is right on {against:.0%} of {unit}"
    else:
        goal, verb = f"a margin of {margin:g}", "show"
        terms = (
            f"at a one-sided p <= {test.level / 2:.4g}, when a alone is right on {rates.wins * 100:g}% of {unit} "
            f"and b alone on {rates.losses * 100:g}%"
        )

    if n is None:
        size = sizing.groups_needed(rates, test, power)
        say(f"{goal.capitalize()} needs {sizing.as_text(size)} {unit} for power {power:g} {terms}.")
    elif effect is None and margin is None:
        size, smallest = n, sizing.smallest_effect(n, against, test, power)
        found = f"an effect of {smallest:g} or more" if smallest else "no effect"
        say(f"{n} {unit} detect {found} with power {power:g} {terms}.")
    else:
        size = n
        say(f"{n} {unit} {verb} {goal} with power {sizing.power_of(n, rates, test):.3f} {terms}.")
    if size and not sizing.is_exact(size, test):
        say("This is an approximation.")
    if margin is not None:
        say(f"If the two sides always tie, it takes {sizing.as_text(sizing.fewest_groups(test))} {unit}.")
    return 0


def _check_power_options(arguments: argparse.Namespace, against: float) -> None:
    effect, margin, n = arguments.effect, arguments.margin, arguments.n
    least_effect = "0" if margin is None else "minus --margin"
    rules = {
        "Give --effect, --margin or --n": (effect, margin, n) != (None, None, None),
        "--margin must be between 0 and 1": margin is None or 0 < margin < 1,
        "--against must be at least 0 and below 0.5": 0 <= against < 0.5,
        f"--effect must be above {least_effect}, and with twice --against at most 1": effect is None
        or (effect > -(margin or 0.0) and abs(effect) <= 1 - 2 * against),
        f"--n must be from 1 to {MAX_ITEMS}": n is None or 1 <= n <= MAX_ITEMS,
        "--power and --threshold must be between 0 and 1": 0 < arguments.power < 1 and 0 < arguments.threshold < 1,
        "--comparisons must be at least 1": arguments.comparisons >= 1,
    }
    for rule, holds in rules.items():
        if not holds:
            raise UsageError(f"{rule}.", "For example: recbench power --effect 0.25")
