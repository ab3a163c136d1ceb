"""What each comparison has seen, group by group, and so which groups each cell still has to run."""

import math
import typing
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

from recbench.analysis.betting import Horizon, StoppingRule
from recbench.analysis.bill import Bill
from recbench.analysis.ledger import standing
from recbench.analysis.paired import Leads
from recbench.core.item import Item
from recbench.core.row import Row
from recbench.formats.ledger import Entry
from recbench.formats.protocol import Cell, Pairing, Protocol
from recbench.formats.study import JudgeTest
from recbench.scorers.text import canonical

_ROUNDING = 1e-9
_CLEAR = 2.5  # in standard errors. A run looks after every group, so the usual two would often be met by luck.
_SEVERAL = -1  # stands for the replies of repeats that differ; no hash has this value


class Outcome(NamedTuple):
    """What comparisons need to know of one item in one cell, over its repeats."""

    item: int
    group: int
    """The rank of its group."""
    score: float
    best_score: float
    """The score if each unknown outcome had been a right answer."""
    tokens: int = 0
    cost: float = 0.0
    cost_without_cache: float = 0.0
    errors: int = 0
    document: int = 0
    """0 for an item without a context."""
    family: int = 0
    reply: int = _SEVERAL
    """The hash of its reply."""
    answers: tuple[int, ...] = ()
    """The hashes of its right answers."""


class Outcomes(Sequence[Outcome]):
    """The outcomes of one cell. They are kept in columns, since a study may have millions."""

    def __init__(self, protocol: Protocol) -> None:
        self._protocol = protocol
        codes = {int: "q", float: "d"}
        self._columns: list[array[Any] | list[Any]] = [
            array(codes[kind]) if kind in codes else [] for kind in Outcome.__annotations__.values()
        ]
        self._repeats: list[tuple[Row, Bill]] = []

    def add(self, row: Row, bill: Bill) -> None:
        """An item's repeats come one after the other."""
        self._repeats.append((row, bill))
        if len(self._repeats) == self._protocol.repeats:
            for column, value in zip(self._columns, self._outcome(self._repeats), strict=True):
                column.append(value)
            self._repeats = []

    def __len__(self) -> int:
        return len(self._columns[0])

    def __getitem__(self, index: int) -> Outcome:  # type: ignore[override]
        return Outcome._make(column[index] for column in self._columns)

    def __iter__(self) -> Iterator[Outcome]:
        return map(Outcome._make, zip(*self._columns, strict=True))

    def _outcome(self, repeats: list[tuple[Row, Bill]]) -> Outcome:
        rows, bills = zip(*repeats, strict=True)
        first, count = rows[0], len(rows)
        replies = {canonical(row.message.text_with_calls) for row in rows}
        return Outcome(
            item=int(first.item_sha256[:15], 16),
            group=self._protocol.group_rank(first.group),
            score=math.fsum(row.score for row in rows) / count,
            best_score=math.fsum(1 if row.is_unknown else row.score for row in rows) / count,
            tokens=sum(each.tokens for each in bills),
            cost=sum(each.cost for each in bills),
            cost_without_cache=sum(each.cost_without_cache for each in bills),
            errors=sum(row.error is not None for row in rows),
            document=int(first.source_sha256[:15], 16) if first.input_tokens else 0,
            family=hash(first.family),
            reply=hash(replies.pop()) if len(replies) == 1 else _SEVERAL,
            answers=tuple(hash(canonical(target)) for target in first.targets if target),
        )


class ConstantReply:
    """Finds what the best constant reply to each family would score, as far as the rows show.

    A reply scores 1 where it is a right answer, and elsewhere what a side got that gave it. So no scorer is asked.
    """

    def __init__(self, least: float) -> None:
        """`least` is what a judge is known to give to wrong replies."""
        self._least = least
        self._totals: defaultdict[tuple[int, int], float] = defaultdict(float)
        self._best: dict[int, float] = {}
        self._weight = 0.0

    def add(self, outcomes: Sequence[Outcome], weight: float = 1.0) -> None:
        """Takes the outcomes of one item."""
        scores = {
            each.reply: each.score for each in sorted(outcomes, key=lambda each: each.score) if each.reply != _SEVERAL
        }
        family = outcomes[0].family
        for reply, score in (scores | dict.fromkeys(outcomes[0].answers, 1.0)).items():
            self._totals[family, reply] += weight * score
            self._best[family] = max(self._best.get(family, 0.0), self._totals[family, reply])
        self._weight += weight

    @property
    def score(self) -> float:
        return min(max(sum(self._best.values()) / self._weight, self._least), 1.0)

    def forget_the_replies(self) -> None:
        self._totals.clear()


def beats_chance(score: float, chance: float, margin: float, groups: int) -> bool:
    """True if a reference is so far ahead of a constant reply that a loss could show, and not by luck."""
    return score - chance > max(margin, 2 * math.sqrt(chance * (1 - chance) / groups)) + _ROUNDING


Pair = tuple[Outcome, Outcome]
"""The outcomes of a and of b on one item."""


class SideEvidence:
    def __init__(self) -> None:
        self.wins = self.unknown = 0
        self.weighted_score = self.item_score = 0.0
        """These are sums over the items."""
        # For each group, its mean lead as scored, and with the other side's unknown outcomes taken as right.
        self.leads, self.worst_leads = array("d"), array("d")
        # For each group that has items without an error, the weighted totals of those.
        self.tokens, self.costs, self.costs_without_cache = array("d"), array("d"), array("d")

    def add(self, pairs: Sequence[Pair], item_weight: float) -> None:
        """Takes the items of a group. Each pair has this side first."""
        for own, other in pairs:
            self.wins += own.score > other.score
            self.unknown += own.best_score > own.score
            self.item_score += own.score
            self.weighted_score += item_weight * own.score
        self.leads.append(fmean([own.score - other.score for own, other in pairs]))
        self.worst_leads.append(fmean([own.score - other.best_score for own, other in pairs]))

    def add_bill(self, outcomes: Sequence[Outcome], item_weight: float) -> None:
        self.tokens.append(item_weight * sum(each.tokens for each in outcomes))
        self.costs.append(item_weight * math.fsum(each.cost for each in outcomes))
        self.costs_without_cache.append(item_weight * math.fsum(each.cost_without_cache for each in outcomes))


class Evidence:
    def __init__(
        self, margin: float | None, horizon: Horizon, rule: StoppingRule | None = None, least_chance: float = 0.0
    ) -> None:
        """Without a rule, it takes every group."""
        self.a, self.b, self.horizon = SideEvidence(), SideEvidence(), horizon
        self._margin, self._rule = margin, rule
        self.sizes = array("q")
        self.weight = self.billed_weight = 0.0
        """The sums of the weights of all items, and of those without an error."""
        self.billed_items = 0
        self._squared_weights = self._squared_scores = 0.0
        self.constant = ConstantReply(least_chance)
        self.is_graded = self.has_divided_document = False
        self.last_group: int | None = None
        """The rank of the group that ended it."""
        self._items: set[int] = set()
        self._group_of_document: dict[int, int] = {}

    def leads(self, values: Sequence[float]) -> Leads:
        return Leads(values, self.sizes, self.horizon)

    def takes(self, group: int) -> bool:
        return self.last_group is None or group <= self.last_group

    def add(self, group: int, pairs: Iterable[Pair]) -> None:
        """Groups come in the order of their ranks. An item counts once, where it first appears."""
        new = []
        for a, b in pairs:
            if a.item not in self._items:
                self._items.add(a.item)
                new.append((a, b))
                self.is_graded |= a.score not in (0, 1) or b.score not in (0, 1)
                if a.document and self._group_of_document.setdefault(a.document, group) != group:
                    self.has_divided_document = True
        if not new:
            return
        self._add_items(new, 1.0 if self.horizon.weigh == "items" else 1 / len(new))
        if self._rule:
            self._rule.add(self.horizon.weight(len(new)), self.a.worst_leads[-1], self.b.worst_leads[-1])
            if self._rule.is_over(awaits_the_reference=self._awaits_the_reference()):
                self.last_group = group

    def add_all(self, groups: Iterable[tuple[int, Iterable[Pair]]]) -> None:
        for group, pairs in groups:
            if not self.takes(group):
                break
            self.add(group, pairs)
        self._items, self._group_of_document = set(), {}  # a study may have thousands of comparisons
        self.constant.forget_the_replies()

    def _add_items(self, pairs: list[Pair], item_weight: float) -> None:
        self.sizes.append(len(pairs))
        weight = item_weight * len(pairs)
        self.weight += weight
        self._squared_weights += weight**2
        self._squared_scores += weight * fmean([b.score for _, b in pairs]) ** 2
        self.a.add(pairs, item_weight)
        self.b.add([(b, a) for a, b in pairs], item_weight)
        for pair in pairs if self._margin else ():
            self.constant.add(pair, item_weight)
        # A call that failed costs little, which must not pass for a saving.
        if billed := [(a, b) for a, b in pairs if not (a.errors or b.errors)]:
            self.a.add_bill([a for a, _ in billed], item_weight)
            self.b.add_bill([b for _, b in billed], item_weight)
            self.billed_items += len(billed)
            self.billed_weight += item_weight * len(billed)

    def _awaits_the_reference(self) -> bool:
        """True while further groups could well change whether b beats a constant reply by the margin."""
        if self._margin is None:
            return False
        score, chance = self.b.weighted_score / self.weight, self.constant.score
        variance = max(self._squared_scores / self.weight - score**2, 0.0) + chance * (1 - chance)
        error = math.sqrt(variance * self._squared_weights) / self.weight
        return abs(score - chance - self._margin) < _CLEAR * error


class _InAGroup(typing.Protocol):
    @property
    def group(self) -> int: ...


T = TypeVar("T", bound=_InAGroup)


def paired_groups(pairing: Pairing, outcomes: Mapping[str, Sequence[T]]) -> Iterator[tuple[int, list[tuple[T, T]]]]:
    """Each group's rank and pairs, in order, as far as both sides ran."""
    sides = [(outcomes[a], outcomes[b]) for a, b in zip(pairing.a_cells, pairing.b_cells, strict=True)]
    places = sorted(
        (outcome.group, cell, index)
        for cell, (a, b) in enumerate(sides)
        for index, outcome in zip(range(len(b)), a, strict=False)
    )
    for group, own in groupby(places, key=itemgetter(0)):
        yield group, [(sides[cell][0][index], sides[cell][1][index]) for _, cell, index in own]


class PlannedGroups:
    """The groups that a study has, which are known before any is run."""

    def __init__(self, protocol: Protocol) -> None:
        self._protocol = protocol
        self._sizes: dict[tuple[str, int], Counter[int]] = {}
        self._first_groups: dict[tuple[str, int], dict[int, int]] = {}
        """For each item, the rank of the first group that has it."""
        self._answers: dict[tuple[str, int], Counter[int]] = {}
        self._distinct_sizes: dict[tuple[tuple[str, int], ...], list[int]] = {}
        self.judge_tests: tuple[JudgeTest, ...] = ()
        """The engine sets these once it has tested the judge."""

    def least_chance(self, cells: Iterable[Cell]) -> float:
        families = {cell.family for cell in cells}
        return max((test.least_chance for test in self.judge_tests if test.family in families), default=0.0)

    def evidence_for(self, pairing: Pairing, ledger: Sequence[Entry]) -> Evidence:
        least_chance = self.least_chance(self._protocol.sides(pairing)[0])
        return evidence_for(self._protocol, pairing, self.horizon(pairing), ledger, least_chance)

    def add(self, cell: Cell, item: Item) -> None:
        """An item is added once for all cells with that family and seed."""
        key, group = (cell.family, cell.seed), self._protocol.group_rank(item.group_name)
        self._sizes.setdefault(key, Counter())[group] += 1
        _keep_the_first(self._first_groups.setdefault(key, {}), hash(item.sha256), group)
        self._answers.setdefault(key, Counter()).update({hash(canonical(target)) for target in item.targets if target})

    def sizes(self, cell: Cell) -> Counter[int]:
        """The number of items, by each group's rank."""
        return self._sizes[cell.family, cell.seed]

    def distinct_sizes(self, pairing: Pairing) -> list[int]:
        """Returns the size of each of the comparison's groups in order, with each item counted once."""
        keys = tuple((cell.family, cell.seed) for cell in self._protocol.sides(pairing)[0])
        if keys not in self._distinct_sizes:
            first_groups: dict[int, int] = {}
            for key in keys:
                for item, group in self._first_groups[key].items():
                    _keep_the_first(first_groups, item, group)
            self._distinct_sizes[keys] = [size for _, size in sorted(Counter(first_groups.values()).items())]
        return self._distinct_sizes[keys]

    def commonest_answer(self, pairing: Pairing) -> float:
        """Returns the share of the items that have their family's commonest answer."""
        keys = [(cell.family, cell.seed) for cell in self._protocol.sides(pairing)[0]]
        return sum(max(self._answers[key].values(), default=0) for key in keys) / sum(
            self._sizes[key].total() for key in keys
        )

    def horizon(self, pairing: Pairing) -> Horizon:
        return Horizon.of(self.distinct_sizes(pairing), self._protocol.policy.weigh)

    def groups_in_several_families(self, pairing: Pairing) -> int:
        by_family: dict[str, set[int]] = {}
        for cell in (self._protocol.cell[name] for name in pairing.a_cells):
            by_family.setdefault(cell.family, set()).update(self.sizes(cell))
        families_of = Counter(group for groups in by_family.values() for group in groups)
        return sum(count > 1 for count in families_of.values())


def _keep_the_first(groups: dict[int, int], item: int, group: int) -> None:
    groups[item] = min(group, groups.get(item, group))


def evidence_for(
    protocol: Protocol, pairing: Pairing, horizon: Horizon, ledger: Sequence[Entry], least_chance: float = 0.0
) -> Evidence:
    """Returns a comparison that has seen nothing yet."""
    if not protocol.stops_early:
        return Evidence(pairing.margin, horizon, None, least_chance)
    rule = StoppingRule(pairing.margin, standing(protocol, pairing, ledger).level / 2, horizon)
    return Evidence(pairing.margin, horizon, rule, least_chance)


class Demand:
    """Says which groups each cell has to run. In a study of a fixed size, no result ever stops one."""

    def needs(self, cell: Cell, group: int) -> bool:
        return True

    def add_row(self, cell: Cell, number: int, row: Row) -> None:
        """Takes a row of the present group, with its number in the cell. An item's repeats come one after the other."""

    def end_group(self, group: int) -> None:
        """Is called once every cell that needs the group has given its rows."""


class EarlyStop(Demand):
    """A cell runs for as long as one of its comparisons is undecided."""

    def __init__(self, protocol: Protocol, planned: PlannedGroups, ledger: Sequence[Entry]) -> None:
        self._protocol = protocol
        self.evidence: list[Evidence] = []
        """The evidence of each of the protocol's comparisons."""
        self._evidence_of: dict[str, list[Evidence]] = {}
        for pairing in protocol.comparisons:
            self.evidence.append(planned.evidence_for(pairing, ledger))
            for name in (*pairing.a_cells, *pairing.b_cells):
                self._evidence_of.setdefault(name, []).append(self.evidence[-1])
        self._first_group = {cell.name: min(planned.sizes(cell)) for cell in protocol.cells}
        self._in_this_group: dict[str, tuple[list[int], Outcomes]] = {}

    def needs(self, cell: Cell, group: int) -> bool:
        """Every cell runs its first group. One that is in no comparison runs until the last of them ends."""
        own = self._evidence_of.get(cell.name, self.evidence)
        return group == self._first_group[cell.name] or any(evidence.takes(group) for evidence in own)

    def add_row(self, cell: Cell, number: int, row: Row) -> None:
        if cell.name not in self._in_this_group:
            self._in_this_group[cell.name] = [], Outcomes(self._protocol)
        numbers, outcomes = self._in_this_group[cell.name]
        numbers += [number] if row.repeat == 0 else []
        outcomes.add(row, Bill())  # no stop depends on the bill

    def end_group(self, group: int) -> None:
        in_order = {
            name: [outcome for _, outcome in sorted(zip(numbers, outcomes, strict=True))]
            for name, (numbers, outcomes) in self._in_this_group.items()
        }
        self._in_this_group = {}
        for pairing, evidence in zip(self._protocol.comparisons, self.evidence, strict=True):
            cells = [(a, b) for a, b in zip(pairing.a_cells, pairing.b_cells, strict=True) if a in in_order]
            if cells and evidence.takes(group):
                evidence.add(group, (pair for a, b in cells for pair in zip(in_order[a], in_order[b], strict=True)))
