"""Finds the header among the first rows, and names the fields of the rows under it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from recbench.core.errors import UsageError

SEARCHED_ROWS = 30
Placed = tuple[str, dict[str, Any]]


def fold(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().strip("\ufeff\u200b").casefold())


class Header:
    def __init__(
        self, path: Path, required: Sequence[str], known: Sequence[str], fix: str, *, keep_others: bool
    ) -> None:
        self._path, self._required, self._fix = path, required, fix
        self._keep_others = keep_others
        self._known = {fold(name): name for name in known}

    def find(self, rows: Sequence[Sequence[str]]) -> int | None:
        """The index of the header. A title above it has too few of the names, or too few fields."""
        if self._required:
            return next((at for at, row in enumerate(rows) if not self.lacks(row)), None)
        widths = [sum(bool(field.strip()) for field in row) for row in rows]
        return next((at for at, width in enumerate(widths) if width > max(widths) / 2), None)

    def lacks(self, names: Iterable[str]) -> list[str]:
        present = {fold(name) for name in names if len(name) < 200}
        return [name for name in self._required if fold(name) not in present]

    def missing(self, rows: Sequence[tuple[str, Sequence[str]]]) -> UsageError:
        """The error for a file in which no row is a whole header."""
        rows = [(place, row) for place, row in rows if any(row)]
        if not rows:
            return UsageError(f"{self._path} has no rows.", "Give a file with a header and at least one row.")
        place, names = min(rows, key=lambda each: (len(self.lacks(each[1])), -min(len(each[1]), 3)))
        found = ", ".join(name[:30] for name in names[:12])
        return UsageError(
            f"{self._path}, {place}, has no column {' or '.join(self.lacks(names))}; it has {found}.",
            self._fix,
        )

    def spelling(self, place: str, names: Sequence[str]) -> list[str | None]:
        """For each column, the name that the caller knows it by, or None if it is not wanted."""
        spelt = [self._known.get(fold(name)) if self._known else name.strip() or None for name in names]
        for at, name in enumerate(spelt):
            if name is not None and (first := spelt.index(name)) != at:
                raise UsageError(
                    f"{self._path}, {place}, reads two ways: {name} could be column {first + 1} ({names[first]!r}) "
                    f"or column {at + 1} ({names[at]!r}).",
                    "Rename one of them.",
                )
        if self._keep_others:
            for at, name in enumerate(map(str.strip, names)):
                if spelt[at] is None and name:
                    spelt[at] = f"{name} (column {at + 1})" if name in spelt else name
        return spelt

    def under(self, place: str, names: Sequence[str], rows: Iterable[tuple[str, Sequence[str]]]) -> Iterator[Placed]:
        spelt = self.spelling(place, names)
        width = max(at for at, name in enumerate(names, 1) if name.strip())
        for here, row in rows:
            if not any(field.strip() for field in row) or list(row) == list(names):  # files that were joined
                continue
            if any(field.strip() for field in row[len(names) :]):
                raise UsageError(
                    f"{self._path}, {here}, has {len(row)} fields, but the header has {width}.",
                    "Put double quotes around a value that holds the separator or a line break.",
                )
            yield (
                here,
                {name: row[at] if at < len(row) else "" for at, name in enumerate(spelt) if name is not None},
            )
