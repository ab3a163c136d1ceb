"""Recognises the format of a table and reads its rows. CSV, TSV and Parquet are read here."""

import contextlib
import csv
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from recbench.console import note
from recbench.core.errors import UsageError
from recbench.data.readers.json_rows import read_objects, starts_like_json
from recbench.data.readers.table import (
    MAX_FIELD_CHARACTERS,
    MAX_FILE_MB,
    SEARCHED_ROWS,
    TableFile,
    TableRow,
    require_few_rows,
    require_small_unpacked,
)
from recbench.data.readers.text import TextFile, format_suffix, require_size
from recbench.data.readers.workbook import read_workbook
from recbench.process import undo_later

SEPARATORS = ",;\t|"
DELIMITED_SUFFIXES = (".csv", ".tsv")
_SNIFFED_CHARACTERS = 20_000


def read_table(table: TableFile) -> Iterator[TableRow]:
    """Reads CSV, TSV, JSON, JSON Lines, Parquet or XLSX. The names of columns match in any letter case."""
    require_size(table.path, MAX_FILE_MB)
    count = 0
    for count, row in enumerate(_rows_by_format(table), 1):
        require_few_rows(table.path, count)
        if any(isinstance(value, str) and len(value) > MAX_FIELD_CHARACTERS for value in row.values.values()):
            raise row.error(f"has a field over the limit of {MAX_FIELD_CHARACTERS} characters", "Shorten it.")
        yield row
    if not count:
        raise UsageError(f"{table.path} has no rows.", "Give a file with at least one.")


def _rows_by_format(table: TableFile) -> Iterator[TableRow]:
    path = table.path
    with path.open("rb") as file:
        magic = file.read(4)
    is_workbook, is_parquet = magic == b"PK\x03\x04", magic == b"PAR1"
    if table.sheet and not is_workbook:
        note(f"Notice: family.sheet has no effect, since {path} is not a workbook.")
    if table.encoding and (is_workbook or is_parquet):
        raise UsageError(f"{path} is not a text file, so family.encoding does not apply.", "Leave it out.")
    if is_workbook:
        return read_workbook(table)
    if not is_parquet:
        if magic == b"\xd0\xcf\x11\xe0" or format_suffix(path) in (".xlsx", ".parquet"):
            raise UsageError(
                f"{path} is damaged, protected, compressed, or in an older format.", "Save it again as XLSX or CSV."
            )
        text = TextFile(path, MAX_FILE_MB, table.encoding, table.encoding_fix).whole()
        if not _is_json(path, text):
            return read_delimited(table, partial(_rewound, text))
    if table.column_names:
        raise UsageError(f"{path} names its own columns, so family.header does not apply.", "Use family.columns.")
    return _read_parquet(table) if is_parquet else read_objects(table, text)


def _is_json(path: Path, text: TextIO) -> bool:
    suffix, start = format_suffix(path), text.read(4096)
    text.seek(0)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return True
    return suffix not in DELIMITED_SUFFIXES and starts_like_json(start, allow_empty_object=True)


def _rewound(file: TextIO) -> TextIO:
    file.seek(0)
    return file


def read_delimited(table: TableFile, from_the_start: Callable[[], Iterator[str]]) -> Iterator[TableRow]:
    earlier_limit = csv.field_size_limit(MAX_FIELD_CHARACTERS)
    undo_later(partial(csv.field_size_limit, earlier_limit))
    lines = list(islice(from_the_start(), SEARCHED_ROWS))
    if table.column_names:
        names, skipped = table.column_names, 0
        separator, spaced = _separator_without_header(table.path, lines, names), False
    else:
        separator, skipped, names = _find_header(lines, table)
        header = lines[skipped - 1]
        spaced = 0 < header.count(separator) == header.count(f"{separator} ")
    dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": spaced}
    if table.is_whole:
        with contextlib.suppress(csv.Error):  # reading the rows will name the line
            require_few_rows(table.path, sum(map(any, csv.reader(islice(from_the_start(), skipped, None), **dialect))))
    rows = _rows(table.path, islice(from_the_start(), skipped, None), skipped, dialect)
    return table.rows_under(f"line {skipped}" if skipped else "with family.header", names, rows, separator)


def _find_header(lines: Sequence[str], table: TableFile) -> tuple[str, int, Sequence[str]]:
    """Returns the header's separator, its line number and its names."""
    # A header is one line, so a stray quote in a title cannot swallow it.
    readings = {each: [_first_row([line], each) for line in lines] for each in SEPARATORS}
    found = {each: at for each, rows in readings.items() if (at := table.find_header(rows)) is not None}
    if not found:
        raise table.missing([(f"line {at}", row) for rows in readings.values() for at, row in enumerate(rows, 1)])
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


def _read_parquet(table: TableFile) -> Iterator[TableRow]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(table.path) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            require_small_unpacked(table.path, sum(group.total_byte_size for group in groups))
            if table.is_whole:
                require_few_rows(table.path, file.metadata.num_rows)
            # Widened directly, a float32 of 19.99 would be 19.989999771118164. Arrow prints it as 19.99.
            as_text, widened = (
                pyarrow.schema(_with_float32_as(field, target) for field in file.schema_arrow)
                for target in (pyarrow.string(), pyarrow.float64())
            )
            batches = file.iter_batches(256)
            if table.as_shown:
                batches = (batch.cast(as_text).cast(widened) for batch in batches)
            rows = (row for batch in batches for row in batch.to_pylist())
            yield from table.named_rows((f"row {at}", row) for at, row in enumerate(rows, 1))
    except (pyarrow.ArrowException, OSError) as error:
        raise UsageError(f"{table.path} is not a readable Parquet file: {error}", "Save it again.") from None


def _with_float32_as(field: Any, target: Any) -> Any:
    import pyarrow

    if pyarrow.types.is_float32(field.type):
        return field.with_type(target)
    if pyarrow.types.is_list(field.type) or pyarrow.types.is_large_list(field.type):
        return field.with_type(pyarrow.large_list(_with_float32_as(field.type.value_field, target)))
    if pyarrow.types.is_struct(field.type):
        return field.with_type(pyarrow.struct(_with_float32_as(each, target) for each in field.type))
    return field
