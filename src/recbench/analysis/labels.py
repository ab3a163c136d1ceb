"""Which replies a person has to mark, in which order, and the study's test on those marks alone.

The person may stop anywhere, so the test is the betting test, also where the study used an exact one. Its horizon is
the planned one: where a study stopped early depends on the checker, so stakes that aimed there would not be fair.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from recbench.analysis import paired
from recbench.analysis.betting import Horizon, gambler_for
from recbench.analysis.conclusions import claimant_first
from recbench.analysis.evidence import Outcome, SideEvidence, beats_chance, paired_groups
from recbench.core.errors import UsageError
from recbench.core.messages import Stop
from recbench.core.row import Row
from recbench.core.values import sha256_json, sha256_text
from recbench.data.base import meaning_of
from recbench.formats.protocol import Protocol
from recbench.formats.reading import read_rows, rules_of
from recbench.formats.study import Comparison, StoredStudy
from recbench.scorers.text import without_reasoning

Marks = Mapping[str, float]
"""1 for a right reply and 0 for a wrong one, by the reply's key."""


class Said(NamedTuple):
    """What one side replied to an item, in one repeat."""

    key: str | None
    """The hashes of the task and of the text, joined by a dash. It is None where a failure left nothing to mark."""
    score: float | None
    """The checker's, or None if it gave no verdict."""
    is_unknown_if_wrong: bool = False
    text: str = ""


class Asked(NamedTuple):
    """One item in one cell."""

    group: int
    item: str
    """The item's hash."""
    repeats: list[Said]
    cell: str = ""
    question: str = ""


Group = list[tuple[Asked, Asked]]


class SheetRow(NamedTuple):
    id: str
    asked: Asked
    replies: dict[str, Said]
    """There are two, by their keys, or one if the item has an odd number to mark."""


class LabelResult(NamedTuple):
    """The figures are for the side that would claim. Unknown outcomes make the difference a range."""

    groups: int
    items: int
    unknown: int
    least: float
    most: float
    low: float
    high: float
    p: float
    """Adjusted, to be held against the study's threshold."""
    checkers_difference: float
    scores: tuple[float, float]
    """Those of this side and of the other. Equal replies have no marks, so there the checker's score stands."""
    is_near_chance: bool
    """True if the other side is so seldom right that no loss could have shown."""
    holds: bool
    """True if the marks show that the side is better, or with a margin no worse."""
    fails: bool
    """True if they show the opposite. With too few marks, neither is true."""


class LabelTest:
    """One comparison, with the side that would claim first in each pair."""

    def __init__(self, result: Comparison, groups: Sequence[Group]) -> None:
        assert result.level and result.planned_groups and result.planned_items and result.largest_group
        self.is_turned = claimant_first(result)[0] != result.a
        self.groups = [[(b, a) if self.is_turned else (a, b) for a, b in group] for group in groups]
        self.test = paired.Test("betting", result.margin, result.level)
        self._chance = result.chance_level or 0.0
        self._adjustment = result.threshold / result.level
        self._horizon = Horizon(result.planned_groups, result.planned_items, result.largest_group, result.weigh)
        self.to_mark = [list(_to_mark(group)) for group in self.groups]
        """The replies of each group that need a mark."""
        self.checkers_marks = {
            key: said.score for own in self.to_mark for _, key, said in own if said.score is not None
        }
        self._checkers_leads = self._sides(self.checkers_marks, len(groups))[0].leads

    def result(self, marks: Marks, groups: int) -> LabelResult:
        """Tests the first `groups` groups."""
        a, b = self._sides(marks, groups)
        of_a, of_b = self._leads(a.worst_leads), self._leads(b.worst_leads)
        p = paired.as_two_sided(paired.p_value(of_a, of_b, self.test), self.test.margin)
        low, high = paired.interval(of_a, of_b, self.test, passes=p <= self.test.level)
        own, others = (self._score(side, marks, groups) for side in (0, 1))
        margin = self.test.margin
        is_near_chance = margin is not None and not beats_chance(others, self._chance, margin, groups)
        return LabelResult(
            groups=groups,
            items=sum(of_a.sizes),
            unknown=a.unknown + b.unknown,
            least=of_a.mean(),
            most=-of_b.mean(),
            low=low,
            high=high,
            p=min(p * self._adjustment, 1.0),
            checkers_difference=self._leads(self._checkers_leads[:groups]).mean(),
            scores=(own, others),
            is_near_chance=is_near_chance,
            holds=low > self.test.bound and not is_near_chance,
            fails=high < self.test.bound,
        )

    def groups_needed(self, marks: Marks) -> int | None:
        """Returns after how many groups these marks pass the test, or None if they never do."""
        gambler = gambler_for(self.test.bound, self.test.level / 2, self._horizon)
        for count, (weight, lead) in enumerate(self._leads(self._sides(marks, len(self.groups))[0].worst_leads).bets):
            gambler.bet(weight, {lead: 1})
            if gambler.has_won:
                return count + 1
        return None

    def _sides(self, marks: Marks, groups: int) -> tuple[SideEvidence, SideEvidence]:
        of_a, of_b = SideEvidence(), SideEvidence()
        for group in self.groups[:groups]:
            pairs = [(_outcome(a, b, marks), _outcome(b, a, marks)) for a, b in group]
            of_a.add(pairs, 1.0)
            of_b.add([(b, a) for a, b in pairs], 1.0)
        return of_a, of_b

    def _score(self, side: int, marks: Marks, groups: int) -> float:
        scores = [
            fmean(
                marks.get(str(said.key), (said.score or 0.0) if said.key == rival.key else 0.0)
                for pair in group
                for said, rival in zip(pair[side].repeats, pair[1 - side].repeats, strict=True)
            )
            for group in self.groups[:groups]
        ]
        return self._leads(scores).mean()

    def _leads(self, values: Sequence[float]) -> paired.Leads:
        return paired.Leads(values, list(map(len, self.groups[: len(values)])), self._horizon)


def _to_mark(group: Group) -> Iterator[tuple[Asked, str, Said]]:
    for a, b in group:
        for pair in zip(a.repeats, b.repeats, strict=True):
            yield from ((a, said.key, said) for said in pair if said.key and pair[0].key != pair[1].key)


def _outcome(own: Asked, other: Asked, marks: Marks) -> Outcome:
    """Only leads are tested, so both sides of a tie get 0."""
    scores = []
    for said, rival in zip(own.repeats, other.repeats, strict=True):
        if said.key in (None, rival.key):
            scores.append((0.0, float(said.is_unknown_if_wrong and said.score != 1)))
        elif (mark := marks.get(str(said.key))) is None:
            scores.append((0.0, 1.0))
        else:
            scores.append((mark, 1.0 if said.is_unknown_if_wrong else mark))
    score, best_score = map(fmean, zip(*scores, strict=True))
    return Outcome(hash(own.item), own.group, score, best_score)


class Labelling:
    """One sheet serves all comparisons. It has each reply once, since one that recurred would be the reference's."""

    def __init__(self, tests: Sequence[LabelTest], secret: str) -> None:
        """`secret` sets the shuffle and the ids. Nothing in the sheet gives it away."""
        self.tests = tests
        found = {key: (asked, said) for test in tests for own in test.to_mark for asked, key, said in own}
        by_item: defaultdict[tuple[int, str, str], list[str]] = defaultdict(list)
        for key, (asked, _) in sorted(found.items(), key=lambda each: each[1][0].group):
            by_item[asked.group, asked.item, key.partition("-")[0]].append(key)
        self.rows: list[SheetRow] = []
        for keys in by_item.values():
            keys.sort(key=lambda key: sha256_text(secret + key))
            for pair in (keys[at : at + 2] for at in range(0, len(keys), 2)):
                name = f"row{len(self.rows) + 1:04}-{sha256_json([secret, pair])[:8]}"
                self.rows.append(SheetRow(name, found[pair[0]][0], {key: found[key][1] for key in pair}))
        self._numbers = {key: number for number, row in enumerate(self.rows, 1) for key in row.replies}

    def last_row(self, marks: Marks) -> int:
        """Returns the number of the last row that has a mark."""
        return max((self._numbers.get(key, 0) for key in marks), default=0)

    def result(self, test: LabelTest, marks: Marks) -> LabelResult | None:
        """Tests the whole groups down to the last marked row. It is None if there is no such group."""
        last = self.last_row(marks)
        groups = sum(1 for _ in takewhile(lambda end: end <= last, self._ends(test)))
        return test.result(marks, groups) if groups else None

    def rows_needed(self, test: LabelTest, marks: Marks) -> int | None:
        groups = test.groups_needed(marks)
        return groups and max(self._ends(test)[:groups])

    def _ends(self, test: LabelTest) -> list[int]:
        """Returns the number of each group's last row, which is 0 for a group of ties."""
        return [max((self._numbers[key] for _, key, _ in own), default=0) for own in test.to_mark]


def labelling_of(study: StoredStudy, folder: Path) -> Labelling:
    protocol = study.protocol
    if not rules_of(study).KNOWS_THE_HORIZON:
        cause = f"An earlier release wrote this study ({study.format}), and its test cannot be run on labels."
        raise UsageError(cause, "Run it again with `recbench rerun STUDY`, and label the new study.")
    if not study.comparisons:
        raise UsageError("The study has nothing to compare.", "Run one with two sides, as in system=raw,bm25.")
    cells: defaultdict[str, list[Asked]] = defaultdict(list)
    for row in read_rows(folder, study):
        if row.repeat == 0:
            cells[row.cell].append(Asked(protocol.group_rank(row.group), row.item_sha256, [], row.cell, row.question))
        cells[row.cell][-1].repeats.append(_said(protocol, row))
    tests = []
    for pairing, result in zip(protocol.comparisons, study.comparisons, strict=True):
        first: dict[str, Asked] = {}  # as in the study, an item counts only where it first appears
        groups = [
            [(a, b) for a, b in pairs if first.setdefault(a.item, a) is a] for _, pairs in paired_groups(pairing, cells)
        ]
        tests.append(LabelTest(result, list(filter(None, groups))))
    return Labelling(tests, study.rows_sha256)


def _said(protocol: Protocol, row: Row) -> Said:
    """The text is the part that a checker judges. Calls are written in one way, whichever provider made them."""
    if not row.has_output:
        return Said(None, row.score, row.is_unknown)
    answer = protocol.prompt(protocol.cell[row.cell]).final_answer(without_reasoning(row.reply))
    text = "\n".join([answer.strip(), *("{}({})".format(*meaning_of(call)) for call in row.tool_calls)]).strip()
    task = [row.item_sha256, row.targets, protocol.families[row.family].rubric]
    has_verdict = not row.error_in_scorer and row.no_verdict is None
    is_at_limit = any(call.stop is Stop.LENGTH for call in row.calls)
    key = f"{sha256_json(task)[:16]}-{sha256_text(text)[:16]}"
    return Said(key, row.score if has_verdict else None, is_at_limit, text)
