"""Reads the rows of JSON Lines, and of a JSON document in any of the usual layouts."""

import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from recbench.core.errors import UsageError
from recbench.data.readers.cells import DECODER
from recbench.data.readers.nested import NestedTable
from recbench.data.readers.table import TableFile, TableRow, require_few_rows
from recbench.data.readers.text import format_suffix
from recbench.files import require_shallow

MAX_JSON_MB = 128


class InvalidJson(UsageError):
    pass


def starts_like_json(text: str, *, allow_empty_object: bool) -> bool:
    """True if `text` opens an object or a list of objects. A bracket is not enough: `[12:00:01] INFO` has one too."""
    opening = re.match(r'\s*(?:\[\s*)?\{\s*(?P<first>["}])', text)
    return opening is not None and (opening["first"] == '"' or allow_empty_object)


def read_objects(table: TableFile, file: TextIO) -> Iterator[TableRow]:
    """The file has one object on each line, or is one document."""
    path, first = table.path, [line.strip() for line in islice((line for line in file if line.strip()), 2)]
    by_line = len(first) > 1 and first[0].startswith("{") and (first[0].endswith("}") or first[1].startswith("{"))
    file.seek(0)
    if by_line:
        if table.is_whole:
            require_few_rows(path, sum(not line.isspace() for line in file))
            file.seek(0)
        lines = ((at, parse_json_text(path, line, at)) for at, line in enumerate(file, 1) if line.strip())
        return table.named_rows((f"line {at}", row) for at, line in lines for row in _questions_in(line, table))
    if file.seek(0, io.SEEK_END) > MAX_JSON_MB * 2**20:
        raise UsageError(f"{path} is one JSON document of more than the limit of {MAX_JSON_MB} MB.", "Use JSON Lines.")
    file.seek(0)
    rows = _rows_of(parse_json_text(path, file.read(), 1) if first else [], table)
    if table.is_whole:
        require_few_rows(path, len(rows))
    return table.named_rows((f"record {at}", row) for at, row in enumerate(rows, 1))


def parse_json_text(path: Path, text: str, first_line: int) -> Any:
    try:
        value = DECODER.decode(text.lstrip("\ufeff").rstrip())
    except json.JSONDecodeError as error:
        raise InvalidJson(
            f"{path}, line {first_line + error.lineno - 1}, is not valid JSON: {error.msg} at column {error.colno}.",
            "Correct the JSON on that line.",
        ) from None
    except RecursionError:
        raise UsageError(f"{path}, line {first_line}, is nested too deeply.", "Flatten it.") from None
    require_shallow(value, path)
    return value


def _rows_of(document: Any, table: TableFile) -> list[Any]:
    """Reads a list of objects, an object that holds one, SQuAD's articles, or a table as pandas writes it."""
    if isinstance(table, NestedTable) and isinstance(document, dict) and (records := table.records_in(document)):
        return records
    if not isinstance(document, dict) or (table.lacks(document) and document.keys() & {"paragraphs", "qas"}):
        rows = document if isinstance(document, list) else [document]
    else:
        rows = _pandas_rows(document, table) or _listed_rows(document, table) or [document]
    return [each for row in rows for each in _questions_in(row, table)]


def _questions_in(row: Any, table: TableFile) -> Iterator[Any]:
    """Yields each question of a SQuAD article or paragraph with its title and context, and any other row as it is."""
    nested = [key for key in ("paragraphs", "qas") if isinstance(row, dict) and _is_list_of_objects(row.get(key))]
    if not nested or not table.lacks(row) or isinstance(table, NestedTable):
        yield row
        return
    shared = {key: value for key, value in row.items() if key not in (nested[0], "id")}
    for inner in row[nested[0]]:
        if inner.get("qas") != []:
            yield from _questions_in(shared | inner, table)


def _listed_rows(document: dict[str, Any], table: TableFile) -> list[Any] | None:
    lists = [key for key, each in document.items() if isinstance(each, list) and each and isinstance(each[0], dict)]
    lists = [key for key in lists if not table.lacks(document[key][0])] or (lists if table.lacks(document) else [])
    if len(lists) > 1:
        raise UsageError(
            f"{table.path} reads two ways: the rows could be {lists[0]!r} or {lists[1]!r}.", "Keep one list."
        )
    return list(document[lists[0]]) if lists else None


def _pandas_rows(document: dict[str, Any], table: TableFile) -> list[Any] | None:
    """Reads an object of lists, or what `to_json` writes in the orients `split`, `index` and `columns`."""
    if format_suffix(table.path) in (".jsonl", ".ndjson"):  # a single line, which is a row
        return None
    names, data = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(data, list) and all(isinstance(row, list) for row in data):
        return [dict(zip(map(str, names), row, strict=False)) for row in data]
    objects = {name: each for name, each in document.items() if isinstance(each, dict)}
    lists = {name: each for name, each in document.items() if isinstance(each, list)}
    if any(_is_list_of_objects(each) and not table.lacks(each[0]) for each in lists.values()):
        return None
    if len(objects) > 1 and not table.lacks(objects):
        indexes = dict.fromkeys(index for column in objects.values() for index in column)
        return [{name: column.get(index) for name, column in objects.items()} for index in indexes]
    if len(lists) > 1 and not table.lacks(lists):
        return _zipped(table.path, lists)
    if objects and table.lacks(document) and not any(map(table.lacks, objects.values())):
        return list(objects.values())
    return None


def _zipped(path: Path, columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    if len({len(each) for each in columns.values()}) > 1:
        lengths = ", ".join(f"{name[:30]} has {len(each)}" for name, each in list(columns.items())[:12])
        raise UsageError(f"{path} has columns of different lengths: {lengths}.", "Give each a value for each row.")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _is_list_of_objects(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, dict) for each in value)
