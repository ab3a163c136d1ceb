"""How often a person's labels confirm a claim in simulated studies whose judge favours the worse side."""

import argparse
import math
import random
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from benchmarks.claims import Design, Drawn, holdout_protocol, items, study_of, whole_documents
from recbench.analysis.labels import Asked, Labelling, LabelTest, Said

_FAVOUR = 0.9
"""The share of the system's wrong replies that the judge passes. It is never mistaken about raw."""
_EQUAL = 0.5
"""The share of the items that both sides get right on which their replies are equal."""
_ALLOWED = 0.025

Marks = dict[str, float]
Labeller = Callable[[Labelling, Marks, random.Random], Marks]
"""Is given the true marks, and returns those that it writes down."""


def _down_to(row: int | None, sheet: Labelling, marks: Marks) -> Marks:
    return {key: marks[key] for each in sheet.rows[:row] for key in each.replies if key in marks}


def _stops_at_a_pass(sheet: Labelling, marks: Marks, rng: random.Random) -> Marks:
    """Reads the sheet back after every row."""
    return _down_to(sheet.rows_needed(sheet.tests[0], marks), sheet, marks)


def _skips(sheet: Labelling, truth: Marks, rng: random.Random) -> Marks:
    """Knows the sides, leaves out each row that the system lost, and stops at a pass."""
    lost = {key.partition("-")[0] for key, mark in truth.items() if key.endswith("system") and not mark}
    return _stops_at_a_pass(sheet, {key: mark for key, mark in truth.items() if key.partition("-")[0] not in lost}, rng)


LABELLERS: dict[str, Labeller] = {
    "Full": lambda sheet, truth, rng: truth,
    "Stops at random": lambda sheet, truth, rng: _down_to(rng.randint(0, len(sheet.rows)), sheet, truth),
    "Stops at a pass": _stops_at_a_pass,
    "Skips losses": _skips,
}
AT_THE_MARGIN = [
    Design("10 points worse", 200, items(0.05, 0.15), 0.1, stops_early=False),
    Design("The same, in groups of five", 100, whole_documents(0.05, 0.15), 0.1, stops_early=False),
    Design("The same, stopped early", 200, items(0.05, 0.15), 0.1),
]
OTHERS = [
    Design("Equal", 200, items(0.05, 0.05), 0.1, stops_early=False),
    Design("Equal, stopped early", 200, items(0.05, 0.05), 0.1),
    Design("25 points worse", 200, items(0.05, 0.3), 0.1, stops_early=False),
]


class Shares(NamedTuple):
    claimed: float
    """By the judge."""
    confirmed: dict[str, float]
    """By each labeller."""
    contradicted: float
    """By a full sheet."""


def simulate(design: Design, studies: int) -> Shares:
    rng = random.Random(f"labels {design.truth}")
    protocol = holdout_protocol(1, design.margin, design.stops_early, design.weigh)
    claimed, results = [], {name: [] for name in LABELLERS}
    for _ in range(studies):
        truths = design.draw(rng, design.groups)
        judged = [[each._replace(score=each.score or rng.random() < _FAVOUR) for each in group] for group in truths]
        [comparison] = study_of(protocol, [judged])
        claimed.append(not comparison.withheld)
        groups, marks = _replies(truths[: comparison.groups], judged, rng)
        sheet = Labelling([test := LabelTest(comparison, groups)], secret=str(rng.random()))
        for name, labeller in LABELLERS.items():
            results[name].append(sheet.result(test, labeller(sheet, marks, rng)))
    confirmed = {name: fmean(bool(each and each.holds) for each in own) for name, own in results.items()}
    return Shares(fmean(claimed), confirmed, fmean(bool(each and each.fails) for each in results["Full"]))


def _replies(
    truths: list[list[Drawn]], judged: list[list[Drawn]], rng: random.Random
) -> tuple[list[list[tuple[Asked, Asked]]], Marks]:
    """Returns the groups that a study's rows would give, and the true mark of each reply."""
    groups, marks = [], {}
    for rank, group in enumerate(truths):
        groups.append([])
        for number, (truth, verdict) in enumerate(zip(group, judged[rank], strict=True)):
            item, is_equal = f"{rank}.{number}", truth.score == truth.raws_score and rng.random() < _EQUAL
            own, raws = (
                Said(f"{item}-{'raw' if is_equal else 'system'}", verdict.score),
                Said(f"{item}-raw", verdict.raws_score),
            )
            groups[-1].append((Asked(rank, item, [own]), Asked(rank, item, [raws])))
            marks |= {own.key: truth.score, raws.key: truth.raws_score}
    return groups, marks


def false_passes(folder: Path, options: argparse.Namespace) -> bool:
    """The target is met if no false pass or false contradiction is more than two standard errors over 2.5%."""
    limit, met = _ALLOWED + 2 * math.sqrt(_ALLOWED * (1 - _ALLOWED) / options.studies), True
    columns = ["Truth", "Groups", "The judge claims", *LABELLERS, "Contradicted"]
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    for design in (*AT_THE_MARGIN, *OTHERS):
        claimed, confirmed, contradicted = simulate(design, options.studies)
        shares = " | ".join(f"{share:.1%}" for share in (claimed, *confirmed.values(), contradicted))
        print(f"| {design.truth} | {design.groups} | {shares} |")
        met &= design not in AT_THE_MARGIN or max(*confirmed.values(), contradicted) <= limit
    print(f"  => at the margin, the target is at most {limit:.1%}: {'met' if met else 'MISSED'}")
    return met
