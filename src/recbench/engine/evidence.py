"""What one comparison has seen, group by group."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from statistics import fmean

from recbench.engine.outcomes import Outcome, Outcomes
from recbench.formats.protocol import Pairing
from recbench.stats.stopping import StoppingRule

Pair = tuple[Outcome, Outcome]
"""Of a and of b, on one item."""


class SideEvidence:
    def __init__(self) -> None:
        self.wins = 0
        self.cost = self.sum_of_item_scores = self.sum_of_group_scores = 0.0
        self.tokens = array("q")
        """For each group."""
        # Its mean lead in each group: as scored, and with the other side's cut-off replies taken as right.
        self.leads: Counter[float] = Counter()
        self.leads_if_answered: Counter[float] = Counter()
        self.leads_if_longer: Counter[float] = Counter()

    def add(self, pairs: Sequence[Pair]) -> float:
        """Each pair has this side first. Returns the lead that would be left if the other side had always answered."""
        for own, other in pairs:
            self.wins += own.score > other.score
            self.cost += own.cost
            self.sum_of_item_scores += own.score
        self.sum_of_group_scores += fmean([own.score for own, _ in pairs])
        self.tokens.append(sum(own.tokens for own, _ in pairs))
        self.leads[fmean([own.score - other.score for own, other in pairs])] += 1
        self.leads_if_longer[fmean([own.score - other.score_if_longer for own, other in pairs])] += 1
        lead_if_answered = fmean([own.score - other.score_if_answered for own, other in pairs])
        self.leads_if_answered[lead_if_answered] += 1
        return lead_if_answered


class Evidence:
    def __init__(self, rule: StoppingRule | None = None) -> None:
        """Without a rule, it takes every group."""
        self.a, self.b, self.rule = SideEvidence(), SideEvidence(), rule
        self.items = 0
        self.is_graded = self.has_divided_document = False
        self.last_group: int | None = None
        """The rank of the group that ended it."""
        self._items: set[int] = set()
        self._group_of_document: dict[int, int] = {}

    @property
    def groups(self) -> int:
        return len(self.a.tokens)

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
        self.items += len(new)
        if new:
            leads = self.a.add(new), self.b.add([(b, a) for a, b in new])
            if self.rule:
                self.rule.add(*leads)
        elif self.rule:
            self.rule.skip()
        if self.rule and self.rule.is_over:
            self.last_group = group

    def add_all(self, groups: Iterable[tuple[int, Iterable[Pair]]]) -> None:
        for group, pairs in groups:
            if not self.takes(group):
                break
            self.add(group, pairs)
        self._items, self._group_of_document = set(), {}  # a study may have thousands of comparisons


def paired_groups(pairing: Pairing, outcomes: Mapping[str, Outcomes]) -> Iterator[tuple[int, list[Pair]]]:
    """Each group's rank and pairs, in order, as far as both sides ran."""
    sides = [(outcomes[a], outcomes[b]) for a, b in zip(pairing.a_cells, pairing.b_cells, strict=True)]
    places = sorted(
        (outcome.group, cell, index)
        for cell, (a, b) in enumerate(sides)
        for index, outcome in zip(range(len(b)), a, strict=False)
    )
    for group, own in groupby(places, key=itemgetter(0)):
        yield group, [(sides[cell][0][index], sides[cell][1][index]) for _, cell, index in own]
