"""Finds the header among the first rows, and names the fields of the rows under it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from recbench.core.errors import UsageError
from recbench.inputs.reading import TableRow

SEARCHED_ROWS = 30
Names = tuple[str, ...]
"""The names that one column may have. Of those that a file has, the first counts."""


def fold(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().strip("\ufeff\u200b").casefold())


class MissingColumns(UsageError):
    def __init__(self, where: str, lacking: Sequence[Names], found: Sequence[str]) -> None:
        self.where, self.lacking = where, lacking
        self.found = ", ".join(name[:30] for name in found[:12])
        super().__init__(f"{where} has no column {' or '.join(each[0] for each in lacking)}; it has {self.found}.")


class ColumnIndexes(NamedTuple):
    """The index of each column, by name."""

    known: dict[str, int]
    others: dict[str, int]

    def split(self, row: Sequence[Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        return {name: row[at] for name, at in self.known.items()}, {name: row[at] for name, at in self.others.items()}


class Header:
    def __init__(self, path: Path, required: Sequence[Names] = (), known: Sequence[Names] = ()) -> None:
        """Without `known`, every column is known by its own name."""
        self._path, self._required, self._known = path, required, known

    def find(self, rows: Sequence[Sequence[str]]) -> int | None:
        """The index of the header. A title above it has too few fields, or not the first name of each column."""
        if self._required:
            fitting = [at for at, row in enumerate(rows) if not self.lacks(row)]
            usual = {fold(names[0]) for names in self._required}
            return min(fitting, key=lambda at: not usual <= set(map(fold, rows[at])), default=None)
        widths = [sum(bool(field.strip()) for field in row) for row in rows]
        return next((at for at, width in enumerate(widths) if width > max(widths) / 2), None)

    def lacks(self, names: Iterable[str]) -> list[Names]:
        present = {fold(name) for name in names if len(name) < 200}
        return [each for each in self._required if present.isdisjoint(map(fold, each))]

    def missing(self, rows: Sequence[tuple[str, Sequence[str]]]) -> UsageError:
        """The error for a file in which no row is a whole header."""
        rows = [(place, row) for place, row in rows if any(row)]
        if not rows:
            return UsageError(f"{self._path} has no rows.", "Give a file with a header and at least one row.")
        place, names = min(rows, key=lambda each: (len(self.lacks(each[1])), -min(len(each[1]), 3)))
        return MissingColumns(f"{self._path}, {place},", self.lacks(names), names)

    def column_indexes(self, place: str, names: Sequence[str]) -> ColumnIndexes:
        if not self._known:
            spelt = [name.strip() or None for name in names]
        else:
            present = set(map(fold, names))
            chosen = [next((name for name in each if fold(name) in present), each[0]) for each in self._known]
            by_folded = {fold(name): name for name in chosen}
            spelt = [by_folded.get(fold(name)) for name in names]
        known: dict[str, int] = {}
        others: dict[str, int] = {}
        for at, name in enumerate(spelt):
            if name is None:
                own = names[at].strip()
                if own:
                    others[f"{own} (column {at + 1})" if own in others else own] = at
            elif (first := known.setdefault(name, at)) != at:
                raise UsageError(
                    f"{self._path}, {place}, reads two ways: {name} could be column {first + 1} ({names[first]!r}) "
                    f"or column {at + 1} ({names[at]!r}).",
                    "Rename one of them.",
                )
        return ColumnIndexes(known, others)

    def rows_under(
        self, place: str, names: Sequence[str], rows: Iterable[tuple[str, Sequence[str]]], separator: str | None = None
    ) -> Iterator[TableRow]:
        if self.lacks(names):
            raise self.missing([(place, names)])
        indexes = self.column_indexes(place, names)
        width = max(at for at, name in enumerate(names, 1) if name.strip())
        for here, row in rows:
            if not any(field.strip() for field in row) or list(row) == list(names):  # files that were joined
                continue
            if any(field.strip() for field in row[len(names) :]):
                raise UsageError(
                    f"{self._path}, {here}, has {len(row)} fields, but the header has {width}.",
                    "Put double quotes around a value that holds the separator or a line break.",
                )
            yield TableRow(here, *indexes.split([*row, *[""] * (len(names) - len(row))]), separator=separator)
