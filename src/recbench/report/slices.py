"""A study's results by expected class and by the user's labels. A slice makes no claim of its own."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from recbench.core.row import Row
from recbench.formats.reading import read_rows
from recbench.formats.study import StoredStudy
from recbench.scorers.text import canonical
from recbench.stats import mcnemar

_EXPECTED = "expected answer"
_MOST_VALUES = 100
_LEAST_ITEMS_A_VALUE = 3
_LONGEST_VALUE = 60


class Slice(NamedTuple):
    by: str
    value: str

    def __str__(self) -> str:
        value = self.value if len(self.value) <= _LONGEST_VALUE else f"{self.value[:_LONGEST_VALUE]}…"
        return f"{self.by} “{value}”"


class _Scored(NamedTuple):
    slices: tuple[Slice, ...]
    group: int
    score: float


class Loss(NamedTuple):
    slice: Slice
    items: int
    score: float
    rivals_score: float


class Slices:
    """A column gives slices where its values are few and recur."""

    def __init__(self, study: StoredStudy, folder: Path) -> None:
        self._repeats = study.protocol.repeats
        self._rows: defaultdict[str, list[_Scored]] = defaultdict(list)
        self._known: dict[tuple[str, str], Slice] = {}
        self._values: Counter[str] = Counter()
        self._items: defaultdict[str, set[int]] = defaultdict(set)
        unread = {(entry.family, entry.seed) for entry in study.summary}
        with closing(read_rows(folder, study)) as rows:
            for entry in study.summary:
                for row in islice(rows, entry.n):
                    slices = tuple(self._slices_of(row))
                    self._rows[row.cell].append(_Scored(slices, hash(row.group), row.score))
                    for each in slices:
                        self._items[each.by].add(hash(row.item_sha256))
                unread.discard((entry.family, entry.seed))
                if not unread and not any(map(self._has_few_values, self._values)):
                    break  # the other cells have the same items
        self.all = sorted(each for each in self._known.values() if self._has_few_values(each.by))

    def totals(self, cells: Sequence[str]) -> dict[Slice, tuple[float, int]]:
        """Returns the summed score and the number of rows of each slice."""
        totals = dict.fromkeys(self.all, (0.0, 0))
        for row in (row for cell in cells for row in self._rows[cell]):
            for each in totals.keys() & row.slices:
                totals[each] = totals[each][0] + row.score, totals[each][1] + 1
        return totals

    def losses(self, cells: Sequence[str], rivals: Sequence[str], margin: float) -> list[Loss]:
        """Returns the slices on which `cells` clearly lose more than `margin`, the greatest loss first."""
        pairs: dict[Slice, list[tuple[_Scored, _Scored]]] = {each: [] for each in self.all}
        for cell, rival in zip(cells, rivals, strict=True):
            for own, other in zip(self._rows[cell], self._rows[rival], strict=False):
                for each in pairs.keys() & own.slices:
                    pairs[each].append((own, other))
        found = []
        for each, rows in pairs.items():
            score, rivals_score = (sum(pair[side].score for pair in rows) / max(len(rows), 1) for side in (0, 1))
            if rivals_score - score > margin and self._is_clear(rows, is_lost_whole=not score):
                found.append(Loss(each, len(rows) // self._repeats, score, rivals_score))
        return sorted(found, key=lambda loss: loss.score - loss.rivals_score)

    def _is_clear(self, rows: list[tuple[_Scored, _Scored]], *, is_lost_whole: bool) -> bool:
        """It takes a sign test of the groups that allows for the number of slices, or no right answer at all."""
        leads: defaultdict[int, float] = defaultdict(float)
        for own, other in rows:
            leads[own.group] += own.score - other.score
        wins, losses = sum(lead > 0 for lead in leads.values()), sum(lead < 0 for lead in leads.values())
        if is_lost_whole and losses >= _LEAST_ITEMS_A_VALUE:
            return True
        return losses > wins and mcnemar(wins, losses) / 2 <= 0.05 / len(self.all)

    def _slices_of(self, row: Row) -> Iterator[Slice]:
        """Spellings of one expected answer are one class."""
        values = [(name, value, value) for name, value in row.labels.items() if name != _EXPECTED]
        for by, key, value in [(_EXPECTED, canonical(row.expected), row.expected), *values]:
            if (by, key) not in self._known and self._values[by] <= _MOST_VALUES:
                self._known[by, key] = Slice(by, value)
                self._values[by] += 1
            if self._values[by] <= _MOST_VALUES:
                yield self._known[by, key]

    def _has_few_values(self, by: str) -> bool:
        return 2 <= self._values[by] <= min(_MOST_VALUES, len(self._items[by]) / _LEAST_ITEMS_A_VALUE)
