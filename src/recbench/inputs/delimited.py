"""CSV and TSV."""

import contextlib
import csv
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from recbench.core.errors import UsageError
from recbench.inputs.header import SEARCHED_ROWS, Header, Placed
from recbench.inputs.text import open_text
from recbench.process import undo_later

_SEPARATORS = ",;\t|"


def read_delimited(path: Path, header: Header, field_limit: int) -> Iterator[Placed]:
    undo_later(partial(csv.field_size_limit, csv.field_size_limit(field_limit)))
    with open_text(path) as file:
        lines = list(islice(file, SEARCHED_ROWS))
        # A header is one line, so a stray quote in a title cannot swallow it.
        readings = {each: [_fields(line, each) for line in lines] for each in _SEPARATORS}
        found = {each: at for each, rows in readings.items() if (at := header.find(rows)) is not None}
        if not found:
            raise header.missing([(f"line {at}", row) for rows in readings.values() for at, row in enumerate(rows, 1)])
        separator = max(
            found,
            key=lambda each: (_is_regular(readings[each][found[each] :]), len(readings[each][found[each]])),
        )
        start = found[separator]
        file.seek(0)
        spaced = lines[start].count(f"{separator} ") == lines[start].count(separator) > 0
        rows = _rows(path, islice(file, start + 1, None), start + 1, delimiter=separator, skipinitialspace=spaced)
        yield from header.under(f"line {start + 1}", readings[separator][start], rows)


def _fields(line: str, separator: str) -> list[str]:
    with contextlib.suppress(csv.Error):
        return next(csv.reader([line.rstrip("\n")], delimiter=separator, skipinitialspace=True), [])
    return []


def _is_regular(rows: list[list[str]]) -> bool:
    """A header of names, not the first row of `1,5;2,5` cut at its decimal commas."""
    return len(rows[0]) > 1 and not any(field[:1].isdigit() for field in rows[0])


def _rows(path: Path, lines: Iterator[str], skipped: int, **dialect: Any) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(lines, strict=True, **dialect)
    while True:
        place = f"line {skipped + reader.line_num + 1}"
        try:
            row = next(reader, None)
        except csv.Error as error:
            too_long = "field limit" in str(error)
            raise UsageError(
                f"{path}, {place}, " + (f"has a {error}." if too_long else f"has a broken quote ({error})."),
                "Shorten it." if too_long else 'Close each quoted value, and write a quote inside one as "".',
            ) from None
        if row is None:
            return
        yield place, row
