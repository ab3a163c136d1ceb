"""A study's results by expected class, by the user's labels and by JSON field. A slice makes no claim of its own."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from recbench.core.prompt import Prompt
from recbench.core.row import Row
from recbench.formats.reading import read_rows
from recbench.formats.sides import counted
from recbench.formats.study import StoredStudy
from recbench.scorers.json_values import field_results, is_object_or_array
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
        return f"{self.by} “{cut_short(self.value)}”"


def cut_short(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"


_NO_EXTRA_FIELD = Slice("JSON rule", "no extra field")


class _Scored(NamedTuple):
    slices: tuple[Slice, ...]
    group: int
    score: float
    right_fields: tuple[Slice, ...]
    """A wrong reply may still have these right."""

    def score_on(self, part: Slice) -> float:
        return 1.0 if part in self.right_fields else self.score


class Loss(NamedTuple):
    slice: Slice
    items: int
    score: float
    rivals_score: float

    def __str__(self) -> str:
        return f"{self.slice} ({self.score:.0%} against {self.rivals_score:.0%} on {counted(self.items, 'item')})"


class Slices:
    """A column gives slices where its values are few and recur. A field's slice scores that field alone."""

    def __init__(self, study: StoredStudy, folder: Path) -> None:
        protocol = study.protocol
        self._repeats = protocol.repeats
        self._rows: defaultdict[str, list[_Scored]] = defaultdict(list)
        self._known: dict[tuple[str, str], Slice] = {}
        self._values: Counter[str] = Counter()
        self._items: defaultdict[str, set[int]] = defaultdict(set)
        self._fields: dict[str | None, Slice] = {None: _NO_EXTRA_FIELD}
        self._items_with: defaultdict[Slice, set[int]] = defaultdict(set)
        unread = {(entry.family, entry.seed) for entry in study.summary}
        with closing(read_rows(folder, study)) as rows:
            for entry in study.summary:
                prompt = protocol.prompt(protocol.cell[entry.cell])
                is_json = protocol.families[entry.family].checker == "json"
                for row in islice(rows, entry.n):
                    has_fields = is_json and not row.expected_calls and is_object_or_array(row.expected)
                    self._add(row, prompt, has_fields=has_fields)
                unread.discard((entry.family, entry.seed))
                if not unread and not self._items_with and not any(map(self._has_few_values, self._values)):
                    break  # the other cells have the same items
        columns = sorted(each for each in self._known.values() if self._has_few_values(each.by))
        self.all = [*self._recurring_fields(), *columns]

    def totals(self, cells: Sequence[str]) -> dict[Slice, tuple[float, int]]:
        """Returns the summed score and the number of rows of each slice."""
        totals = dict.fromkeys(self.all, (0.0, 0))
        for row in (row for cell in cells for row in self._rows[cell]):
            for each in totals.keys() & row.slices:
                totals[each] = totals[each][0] + row.score_on(each), totals[each][1] + 1
        return totals

    def losses(self, cells: Sequence[str], rivals: Sequence[str], margin: float) -> list[Loss]:
        """Returns the slices on which `cells` clearly lose more than `margin`, the greatest loss first."""
        pairs: dict[Slice, list[tuple[float, float, int]]] = {each: [] for each in self.all}
        for cell, rival in zip(cells, rivals, strict=True):
            for own, other in zip(self._rows[cell], self._rows[rival], strict=False):
                for each in pairs.keys() & own.slices:
                    pairs[each].append((own.score_on(each), other.score_on(each), own.group))
        found = []
        for each, rows in pairs.items():
            score, rivals_score = (sum(pair[side] for pair in rows) / max(len(rows), 1) for side in (0, 1))
            if rivals_score - score > margin and self._is_clear(rows, is_lost_whole=not score):
                found.append(Loss(each, len(rows) // self._repeats, score, rivals_score))
        return sorted(found, key=lambda loss: loss.score - loss.rivals_score)

    def _is_clear(self, rows: list[tuple[float, float, int]], *, is_lost_whole: bool) -> bool:
        """It takes a sign test of the groups that allows for the number of slices, or no right answer at all."""
        leads: defaultdict[int, float] = defaultdict(float)
        for own, other, group in rows:
            leads[group] += own - other
        wins, losses = sum(lead > 0 for lead in leads.values()), sum(lead < 0 for lead in leads.values())
        if is_lost_whole and losses >= _LEAST_ITEMS_A_VALUE:
            return True
        return losses > wins and mcnemar(wins, losses) / 2 <= 0.05 / len(self.all)

    def _add(self, row: Row, prompt: Prompt, *, has_fields: bool) -> None:
        slices = tuple(self._slices_of(row, is_a_class=not has_fields))
        for each in slices:
            self._items[each.by].add(hash(row.item_sha256))
        results = field_results(prompt.final_answer(row.message.text_with_calls), row.expected) if has_fields else {}
        fields = {self._fields.setdefault(path, Slice("JSON field", path or "")): results[path] for path in results}
        for each in fields:
            self._items_with[each].add(hash(row.item_sha256))
        right = tuple(each for each in fields if fields[each])
        self._rows[row.cell].append(_Scored((*slices, *fields), hash(row.group), row.score, right))

    def _recurring_fields(self) -> list[Slice]:
        """Where there are very many, some keys are data, such as names. Then half of the items must have a field."""
        counts = {each: len(items) for each, items in self._items_with.items()}
        if len(counts) < 2:  # no answer has a field
            return []
        least = max(_LEAST_ITEMS_A_VALUE, counts[_NO_EXTRA_FIELD] / 2 if len(counts) > _MOST_VALUES else 0)
        return sorted(each for each, count in counts.items() if count >= least)

    def _slices_of(self, row: Row, *, is_a_class: bool) -> Iterator[Slice]:
        """Spellings of one expected answer are one class."""
        classes = [(_EXPECTED, canonical(row.expected), row.expected)] if is_a_class else []
        values = [(name, value, value) for name, value in row.labels.items() if name != _EXPECTED]
        for by, key, value in [*classes, *values]:
            if (by, key) not in self._known and self._values[by] <= _MOST_VALUES:
                self._known[by, key] = Slice(by, value)
                self._values[by] += 1
            if self._values[by] <= _MOST_VALUES:
                yield self._known[by, key]

    def _has_few_values(self, by: str) -> bool:
        return 2 <= self._values[by] <= min(_MOST_VALUES, len(self._items[by]) / _LEAST_ITEMS_A_VALUE)
