"""CSV and TSV."""

import contextlib
import csv
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from recbench.core.errors import UsageError
from recbench.inputs.header import SEARCHED_ROWS, Header
from recbench.inputs.limits import MAX_FIELD_CHARACTERS, require_few_rows
from recbench.inputs.reading import Reading, TableRow
from recbench.process import undo_later

SEPARATORS = ",;\t|"
DELIMITED_SUFFIXES = (".csv", ".tsv")
_SNIFFED_CHARACTERS = 20_000


def read_delimited(path: Path, file: TextIO, header: Header, reading: Reading) -> Iterator[TableRow]:
    earlier_limit = csv.field_size_limit(MAX_FIELD_CHARACTERS)
    undo_later(partial(csv.field_size_limit, earlier_limit))
    lines = list(islice(file, SEARCHED_ROWS))
    if reading.column_names:
        names, skipped = reading.column_names, 0
        separator, spaced = _separator_without_header(path, lines, names), False
    else:
        separator, skipped, names = _find_header(lines, header)
        spaced = _has_a_space_after_each(separator, lines[skipped - 1])
    dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": spaced}
    if reading.is_whole:
        file.seek(0)
        with contextlib.suppress(csv.Error):  # reading the rows will name the line
            require_few_rows(path, sum(map(any, csv.reader(islice(file, skipped, None), **dialect))))
    file.seek(0)
    rows = _rows(path, islice(file, skipped, None), skipped, dialect)
    return header.rows_under(f"line {skipped}" if skipped else "with family.header", names, rows, separator)


def _has_a_space_after_each(separator: str, line: str) -> bool:
    return separator in line and line.count(f"{separator} ") == line.count(separator)


def _find_header(lines: Sequence[str], header: Header) -> tuple[str, int, Sequence[str]]:
    """Its separator, its line number and its names."""
    # A header is one line, so a stray quote in a title cannot swallow it.
    readings = {each: [_first_row([line], each) for line in lines] for each in SEPARATORS}
    found = {each: at for each, rows in readings.items() if (at := header.find(rows)) is not None}
    if not found:
        raise header.missing([(f"line {at}", row) for rows in readings.values() for at, row in enumerate(rows, 1)])
    separator = _sniff(lines, list(found))
    return separator, found[separator] + 1, readings[separator][found[separator]]


def _separator_without_header(path: Path, lines: Sequence[str], names: Sequence[str]) -> str:
    widths = {each: len(_first_row(lines, each)) for each in SEPARATORS}
    fitting = [each for each, width in widths.items() if width == len(names)]
    if not fitting:
        raise UsageError(
            f"The first row of {path} has {max(widths.values())} fields, and family.header has {len(names)} names.",
            "Give one name for each column.",
        )
    return _sniff(lines, fitting)


def _sniff(lines: Sequence[str], fitting: list[str]) -> str:
    """Chooses among the separators that give the wanted columns. A context may be full of any other."""
    if len(fitting) == 1:
        return fitting[0]
    from clevercsv import Sniffer

    sample = "".join(lines)[:_SNIFFED_CHARACTERS].replace("\0", "")  # it raises on a NUL
    dialect = Sniffer().sniff(sample, delimiters=fitting)
    return str(dialect.delimiter) if dialect and dialect.delimiter else fitting[0]


def _first_row(lines: Sequence[str], separator: str) -> list[str]:
    with contextlib.suppress(csv.Error):
        return next(filter(None, csv.reader(lines, delimiter=separator, skipinitialspace=True)), [])
    return []


def _rows(path: Path, lines: Iterator[str], skipped: int, dialect: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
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
