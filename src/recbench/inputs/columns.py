"""Finds a value in a row by a column's name, by several names, or by a JMESPath into a nested value."""

import re
from typing import Any

from recbench.core.errors import UsageError
from recbench.inputs.cells import structure_in
from recbench.inputs.header import Names, fold
from recbench.inputs.objects import Number
from recbench.inputs.reading import TableRow


class Column:
    """One that has any of `names`."""

    def __init__(self, *names: str) -> None:
        self.names: Names = names
        """What the header must have one of."""

    def name_in(self, row: TableRow) -> str | None:
        return next((name for name in self.names if name in row.values), None)

    def names_in(self, row: TableRow) -> list[str]:
        """The columns that it uses up."""
        return [name] if (name := self.name_in(row)) else []

    def value(self, row: TableRow) -> Any:
        name = self.name_in(row)
        return row.values[name] if name else None


class MappedColumn(Column):
    """What a user's `family.columns` names. A column of exactly that name comes first."""

    def __init__(self, key: str, text: str) -> None:
        self._key, self._text = key, text
        self._path = _compiled(text)
        self._several = split_names(text) if "," in text and not self._is_nested else []
        first = None
        if self._several:
            first = self._several[0]
        elif self._path:
            first = _first_field(self._path.parsed)
        super().__init__(*dict.fromkeys([text, first or text]))

    @property
    def _is_nested(self) -> bool:
        return self._path is not None and any(sign in self._text.strip("[]") for sign in ".[(")

    def names_in(self, row: TableRow) -> list[str]:
        """A nested value has more in it than was taken, so it stays."""
        if self._text in row.values:
            return [self._text]
        wanted = set(map(fold, self._several))
        return [name for name in (*row.values, *row.others) if fold(name) in wanted]

    def value(self, row: TableRow) -> Any:
        if self._text in row.values:
            return row.values[self._text]
        cells = row.others | row.values
        if self._several:
            by_folded = {fold(name): value for name, value in cells.items()}
            for name in self._several:
                if fold(name) not in by_folded:
                    raise UsageError(
                        f"{self._key} names the column {name}, which {row.place} lacks.",
                        f"Correct that name in {self._key}, or add the column to the file.",
                    )
            return [by_folded[fold(name)] for name in self._several]
        if not row.is_typed:
            cells = {name: structure_in(value) if name in self._text else value for name, value in cells.items()}
        try:
            return self._path.search(_with_numbers(cells))
        except (ValueError, TypeError) as error:
            raise UsageError(
                f"{self._key}={self._text} fails on {row.place}: {error}.", f"Correct the JMESPath in {self._key}."
            ) from None


def split_names(text: str) -> list[str]:
    """`A,B` or `[A, B]`."""
    return [name.strip().strip("\"'") for name in text.strip().removeprefix("[").removesuffix("]").split(",")]


def join_names(names: object) -> object:
    """A list of names as the text `A,B`, which `split_names` reads. Any other value stays as it is."""
    return ",".join(map(str, names)) if isinstance(names, list) else names


def _with_numbers(value: Any) -> Any:
    """A path may compare numbers. One such as 1.10 stays text, since it would lose its spelling."""
    if isinstance(value, dict):
        return {key: _with_numbers(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_numbers(each) for each in value]
    if isinstance(value, Number) and re.fullmatch(r"-?\d{1,15}(\.\d+)?", value):
        number = float(value) if "." in value else int(value)
        return number if str(number) == value else value
    return value


def _compiled(text: str) -> Any:
    """None for a name that is no JMESPath, such as `Log Text`."""
    import jmespath

    try:
        return jmespath.compile(text)
    except (ValueError, RecursionError):
        return None


def _first_field(node: Any) -> str | None:
    """The column at which a parsed path starts."""
    if not isinstance(node, dict):
        return None
    if node["type"] == "field":
        return str(node["value"])
    return next(filter(None, map(_first_field, node["children"])), None)
