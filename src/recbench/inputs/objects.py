"""JSON and JSON Lines, whose rows carry their own names."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from recbench.core.errors import UsageError
from recbench.files import require_shallow
from recbench.inputs.header import ColumnIndexes, Header
from recbench.inputs.layouts import questions_in, rows_of
from recbench.inputs.limits import MAX_JSON_MB, require_few_rows
from recbench.inputs.reading import Reading, TableRow
from recbench.inputs.text import require_size


class Number(str):
    """A JSON number, as it was written."""


class InvalidJson(UsageError):
    pass


DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=Number, strict=False)


def starts_like_json(text: str, *, allow_empty_object: bool) -> bool:
    """Whether it opens an object or a list of objects. A bracket is not enough: `[12:00:01] INFO` has one too."""
    opening = re.match(r'\s*(?:\[\s*)?\{\s*(?P<first>["}])', text)
    return opening is not None and (opening["first"] == '"' or allow_empty_object)


def read_objects(path: Path, file: TextIO, header: Header, reading: Reading) -> Iterator[TableRow]:
    """One object a line, or one document."""
    first = [line.strip() for line in islice((line for line in file if line.strip()), 2)]
    by_line = len(first) > 1 and first[0].startswith("{") and (first[0].endswith("}") or first[1].startswith("{"))
    file.seek(0)
    if by_line:
        if reading.is_whole:
            require_few_rows(path, sum(not line.isspace() for line in file))
            file.seek(0)
        lines = ((at, parse_json_text(path, line, at)) for at, line in enumerate(file, 1) if line.strip())
        return named_rows(
            path, header, ((f"line {at}", row) for at, line in lines for row in questions_in(line, header))
        )
    require_size(path, MAX_JSON_MB)
    rows = rows_of(path, parse_json_text(path, file.read(), 1) if first else [], header)
    if reading.is_whole:
        require_few_rows(path, len(rows))
    return named_rows(path, header, ((f"record {at}", row) for at, row in enumerate(rows, 1)))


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


def named_rows(path: Path, header: Header, rows: Iterable[tuple[str, Any]]) -> Iterator[TableRow]:
    indexes: dict[tuple[str, ...], ColumnIndexes] = {}
    for place, row in rows:
        if not isinstance(row, dict | None):
            raise UsageError(f"{path}, {place}, is not an object.", 'Write each row as {"name": value, ...}.')
        if not row or all(value in (None, "") for value in row.values()):
            continue
        if (names := tuple(row)) not in indexes:
            if header.lacks(names):
                raise header.missing([(place, names)])
            indexes[names] = header.column_indexes(place, names)
        yield TableRow(place, *indexes[names].split(list(row.values())), is_typed=True)
