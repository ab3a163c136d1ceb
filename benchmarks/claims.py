"""How often simulated studies make a claim, through the engine's own decisions: `python -m benchmarks.claims`"""

import argparse
import csv
import math
import random
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from statistics import fmean
from typing import NamedTuple

from recbench.analysis.betting import Horizon
from recbench.analysis.conclusions import compare
from recbench.analysis.evidence import Outcome, Pair, evidence_for
from recbench.config.plan import plan_study
from recbench.config.sweep import sweep_beside_any_application
from recbench.console import collected_notices
from recbench.data.items import cell_items
from recbench.engine.pinning import pin
from recbench.formats.protocol import Protocol
from recbench.formats.study import Comparison
from recbench.process import scratch_folder


class Drawn(NamedTuple):
    """The scores and the tokens of a system and of raw on one item."""

    score: float
    raws_score: float
    tokens: int = 1
    raws_tokens: int = 1
    answer: int | None = None
    """Unset, the item has an answer of its own."""


Draw = Callable[[random.Random, int], list[list[Drawn]]]
"""Makes that many groups."""


def _item(rng: random.Random, gain: float, loss: float) -> Drawn:
    luck = rng.random()
    return Drawn(1, 0) if luck < gain else Drawn(0, 1) if luck < gain + loss else Drawn(1, 1)


def items(gain: float, loss: float, in_a_group: int = 1) -> Draw:
    """The system alone is right on a share `gain` of the items, and raw alone on a share `loss`."""
    return lambda rng, groups: [[_item(rng, gain, loss) for _ in range(in_a_group)] for _ in range(groups)]


def whole_documents(gain: float, loss: float) -> Draw:
    return lambda rng, groups: [[_item(rng, gain, loss)] * 5 for _ in range(groups)]


def only_large_documents(loss: float) -> Draw:
    """Documents have 1 to 40 questions. Only those with over 30 are lost, and they take a share `loss` of the items."""
    chance = loss * sum(range(1, 41)) / sum(range(31, 41))

    def draw(rng: random.Random, groups: int) -> list[list[Drawn]]:
        sizes = [rng.randint(1, 40) for _ in range(groups)]
        return [[_item(rng, 0, chance if size > 30 else 0)] * size for size in sizes]

    return draw


def near_duplicates(gain: float, loss: float) -> Draw:
    """Five requests share each text and its fate. Which of them form a group is for recbench's reader to find."""

    def draw(rng: random.Random, groups: int) -> list[list[Drawn]]:
        fates = [_item(rng, gain, loss) for _ in range(groups)]
        return [[fates[text] for text in group] for group in _groups_of_copies(groups)]

    return draw


def graded(gain: float, loss: float) -> Draw:
    """A gain or a loss is of any size from 0.5 to 1."""

    def draw(rng: random.Random, groups: int) -> list[list[Drawn]]:
        drawn = (_item(rng, gain / 0.75, loss / 0.75) for _ in range(groups))
        return [[Drawn(*(each or rng.uniform(0, 0.5) for each in item[:2]))] for item in drawn]

    return draw


def classes(commonest: float, accuracy: float) -> Draw:
    """The two sides tie on items of two classes, and are right on a share `accuracy` of each."""

    def draw(rng: random.Random, groups: int) -> list[list[Drawn]]:
        scores = (float(rng.random() < accuracy) for _ in range(groups))
        return [[Drawn(score, score, answer=int(rng.random() < commonest))] for score in scores]

    return draw


_BUDGET, _MEDIAN_TOKENS = 300, 1000


def skewed_tokens(sigma: float) -> Draw:
    """The systems are equal. One always takes its budget, and the tokens of raw are log-normal."""

    def draw(rng: random.Random, groups: int) -> list[list[Drawn]]:
        lengths = (round(rng.lognormvariate(math.log(_MEDIAN_TOKENS), sigma)) for _ in range(groups))
        return [[_item(rng, 0.05, 0.05)._replace(tokens=_BUDGET, raws_tokens=length)] for length in lengths]

    return draw


Study = Sequence[Comparison]


def any_claim(study: Study) -> float:
    return any(not result.withheld for result in study)


def groups_used(study: Study) -> float:
    return fmean(result.groups or 0 for result in study)


def covers_the_saving(sigma: float) -> Callable[[Study], float]:
    truth = _BUDGET / _MEDIAN_TOKENS / math.exp(sigma**2 / 2)
    return lambda study: (study[0].token_ratio_low or 0) <= truth <= (study[0].token_ratio_high or 0)


def covers(truth: float) -> Callable[[Study], float]:
    return lambda study: all(result.low <= truth <= result.high for result in study)


@dataclass(frozen=True)
class Design:
    truth: str
    groups: int
    draw: Draw
    margin: float | None = None
    stops_early: bool = True
    systems: int = 1
    weigh: str = "items"
    measure: Callable[[Study], float] = any_claim


def _both_ways(design: Design) -> list[Design]:
    return [replace(design, stops_early=False), design]


TABLES = {
    "A false *no worse*": [
        *_both_ways(Design("Independent items", 200, items(0.05, 0.15), 0.1)),
        *_both_ways(Design("Documents of five, lost whole", 200, whole_documents(0, 0.05), 0.05)),
        Design("Documents of 1 to 40, only those over 30 lost", 100, only_large_documents(0.1), 0.1),
        Design("The same with `policy.weigh=groups`", 100, only_large_documents(0.1), 0.1, weigh="groups"),
        Design("Near-duplicates, five of each text", 100, near_duplicates(0.05, 0.15), 0.1),
        *_both_ways(Design("Graded scores", 200, graded(0.05, 0.15), 0.1)),
        *_both_ways(Design("Ten comparisons", 200, items(0.05, 0.15), 0.1, systems=10)),
    ],
    "A false *better*": [
        *_both_ways(Design("Equal, independent items", 200, items(0.25, 0.25))),
        Design("Equal, documents of five", 60, whole_documents(0.25, 0.25)),
        Design("Equal, ten comparisons", 100, items(0.25, 0.25), systems=10),
    ],
    "A claim near chance": [
        *_both_ways(Design("One class has 90%, and the reference gets 97%", 400, classes(0.9, 0.97), 0.1)),
        Design("One class has 70%, and the reference gets 70%", 400, classes(0.7, 0.7), 0.05),
    ],
    "A true claim": [
        Design("Equal, 10% discordant", 341, items(0.05, 0.05), 0.05),
        Design("The same in groups of six", 100, items(0.05, 0.05, in_a_group=6), 0.05),
        Design("Always tied", 75, items(0, 0), 0.05),
        Design("One class has 70%, and the reference gets 85%", 400, classes(0.7, 0.85), 0.1),
        Design("25 points better", 400, items(0.3, 0.05)),
    ],
    "The interval covers the truth": [
        Design("The difference, just beyond the margin", 200, items(0.05, 0.152), 0.1, measure=covers(-0.102)),
        *(
            Design(f"The saving, σ = {sigma:g}", 341, skewed_tokens(sigma), 0.05, measure=covers_the_saving(sigma))
            for sigma in (1, 1.5)
        ),
        Design("The same, on fewer groups", 130, skewed_tokens(1.5), 0.1, measure=covers_the_saving(1.5)),
    ],
}


def simulate(design: Design, studies: int) -> tuple[float, float]:
    """Returns the mean of the design's measure, and of the groups that were used."""
    rng = random.Random(f"{design.truth} {design.stops_early}")
    protocol = holdout_protocol(design.systems, design.margin, design.stops_early, design.weigh)
    results = [
        study_of(protocol, [design.draw(rng, design.groups) for _ in protocol.comparisons]) for _ in range(studies)
    ]
    return fmean(map(design.measure, results)), fmean(map(groups_used, results))


def study_of(protocol: Protocol, drawn: list[list[list[Drawn]]]) -> Study:
    """`drawn` has the groups of each comparison."""
    evidence = []
    for pairing, groups in zip(protocol.comparisons, drawn, strict=True):
        horizon = Horizon.of(list(map(len, groups)), protocol.policy.weigh)
        evidence.append(evidence_for(protocol, pairing, horizon, ledger=()))
        evidence[-1].add_all(_numbered(groups))
    return compare(protocol, evidence, gates=(), ledger=(), summary={})


def _numbered(groups: list[list[Drawn]]) -> Iterator[tuple[int, list[Pair]]]:
    numbers = count()
    for rank, group in enumerate(groups):
        pairs = []
        for (own, raws, tokens, raws_tokens, answer), item in zip(group, numbers, strict=False):
            answers = (item if answer is None else answer,)
            raw = Outcome(item, rank, raws, raws, raws_tokens, answers=answers)
            pairs.append((Outcome(item, rank, own, own, tokens, answers=answers), raw))
        yield rank, pairs


@cache
def holdout_protocol(systems: int, margin: float | None, stops_early: bool, weigh: str) -> Protocol:
    """Returns that of a real holdout, with each system against raw."""
    overrides = [
        "phase=holdout",
        "system=raw,bm25",
        f"system.bm25.chunk_tokens={','.join(str(20 + number) for number in range(systems))}",
        "comparisons=[{a: bm25, b: raw}]" if margin is None else f"policy.margin={margin}",
        f"policy.stop_early={str(stops_early).lower()}",
        f"policy.weigh={weigh}",
    ]
    plan = plan_study(sweep_beside_any_application(overrides, []))
    with scratch_folder() as scratch:
        protocol = pin(plan.design, plan.config, scratch, with_weights=False)
    assert len(protocol.comparisons) == systems
    return protocol


@cache
def _groups_of_copies(texts: int) -> list[list[int]]:
    """Reads a file with five requests for each text, and returns the texts of each group that recbench finds."""
    rng, words = random.Random(0), [f"{start}{end}" for start in "bcdfghklmnprst" for end in ("ad", "en", "ill", "op")]
    with scratch_folder() as scratch, collected_notices():
        with (path := scratch / "requests.csv").open("w", newline="") as file:
            rows = csv.writer(file)
            rows.writerow(["context", "question", "answer"])
            for text in range(texts):
                body = " ".join(rng.choices(words, k=80))
                for _ in range(5):
                    stamp = f"2026-03-{rng.randint(10, 28)}T{rng.randint(10, 23)}:{rng.randint(10, 59)}:00Z"
                    request = uuid.UUID(int=rng.getrandbits(128), version=4)
                    rows.writerow([f"request {request} at {stamp}\n{body}", "Which text is it?", text])
        plan = plan_study(sweep_beside_any_application(["family=records", f"family.path={path}"], []))
        protocol = pin(plan.design, plan.config, scratch, with_weights=False)
        [cell], groups = protocol.cells, dict[int, list[int]]()
        for item in cell_items(plan.design.families[cell.family], protocol, cell, scratch, calibration=False):
            groups.setdefault(protocol.group_rank(item.group_name), []).append(int(item.expected))
    return [groups[rank] for rank in sorted(groups)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000, help="for each row (2000)")
    studies = parser.parse_args().studies
    print("| Measure | Truth | Groups | Margin | Share of studies | Groups used |\n|---|---|---|---|---|---|")
    for measure, designs in TABLES.items():
        for design in designs:
            share, used = simulate(design, studies)
            columns = [measure if design is designs[0] else "", design.truth, design.groups, design.margin or ""]
            columns += [f"{share:.1%}", f"{used:.0f}" if design.stops_early else "all"]
            print(f"| {' | '.join(map(str, columns))} |", flush=True)


if __name__ == "__main__":
    main()
