"""What a caller tells the reader of a table, and what it gets for each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Reading:
    sheet: str | None = None
    encoding: str | None = None
    encoding_fix: str = "Save it as UTF-8."
    column_names: Sequence[str] = ()
    """For a file that has no header."""
    as_shown: bool = False
    """XLSX and float32 values read as people see them. Otherwise they read as older protocols pinned them."""
    is_whole: bool = True
    """The caller will take every row, so they are counted first."""


class TableRow(NamedTuple):
    place: str
    values: dict[str, Any]
    """Under the caller's spelling of each name. Text, or for JSON and Parquet also lists and objects."""
    others: dict[str, Any]
    """The columns that the caller does not know, under the file's names."""
    is_typed: bool = False
    """Its format has lists and objects of its own."""
    separator: str | None = None
    """Between the fields of a delimited file."""
