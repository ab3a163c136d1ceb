"""JSON, JSON Lines and Parquet, whose rows carry their own names."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from recbench.core.errors import UsageError
from recbench.files import require_shallow
from recbench.inputs.header import Header, Placed
from recbench.inputs.text import open_text, read_text

MAX_JSON_MB = 128
MAX_UNPACKED_MB = 2048


class Number(str):
    """A JSON number, as it was written."""


_DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=Number, strict=False)


def read_objects(path: Path, header: Header) -> Iterator[Placed]:
    """One object a line, a list of objects, or an object that holds one such list."""
    with open_text(path) as file:
        first = [line.strip() for line in islice((line for line in file if line.strip()), 2)]
        by_line = len(first) > 1 and first[0].startswith("{") and (first[0].endswith("}") or first[1].startswith("{"))
        file.seek(0)
        if by_line:
            lines = ((at, line) for at, line in enumerate(file, 1) if line.strip())
            yield from _named(path, header, ((f"line {at}", _parse(path, line, at)) for at, line in lines))
            return
    value = _parse(path, read_text(path, MAX_JSON_MB), 1) if first else []
    if isinstance(value, dict):
        lists = [key for key, each in value.items() if isinstance(each, list) and each and isinstance(each[0], dict)]
        lists = [key for key in lists if not header.lacks(value[key][0])] or (lists if header.lacks(value) else [])
        if len(lists) > 1:
            raise UsageError(
                f"{path} reads two ways: the rows could be {lists[0]!r} or {lists[1]!r}.", "Keep one list."
            )
        value = value[lists[0]] if lists else [value]
    rows = value if isinstance(value, list) else [value]
    yield from _named(path, header, ((f"record {at}", row) for at, row in enumerate(rows, 1)))


def read_parquet(path: Path, header: Header) -> Iterator[Placed]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            if sum(group.total_byte_size for group in groups) > MAX_UNPACKED_MB * 2**20:
                raise UsageError(f"{path} unpacks to more than the limit of {MAX_UNPACKED_MB} MB.", "Use a part of it.")
            rows = (row for batch in file.iter_batches(256) for row in batch.to_pylist())
            yield from _named(path, header, ((f"row {at}", row) for at, row in enumerate(rows, 1)))
    except (pyarrow.ArrowException, OSError) as error:
        raise UsageError(f"{path} is not a readable Parquet file: {error}", "Save it again.") from None


def _parse(path: Path, text: str, first_line: int) -> Any:
    try:
        value = _DECODER.decode(text.lstrip("\ufeff").rstrip())
    except json.JSONDecodeError as error:
        raise UsageError(
            f"{path}, line {first_line + error.lineno - 1}, is not valid JSON: {error.msg} at column {error.colno}.",
            "Correct the JSON on that line.",
        ) from None
    except RecursionError:
        raise UsageError(f"{path}, line {first_line}, is nested too deeply.", "Flatten it.") from None
    require_shallow(value, path)
    return value


def _named(path: Path, header: Header, rows: Iterable[tuple[str, Any]]) -> Iterator[Placed]:
    spellings: dict[tuple[str, ...], list[str | None]] = {}
    for place, row in rows:
        if not isinstance(row, dict | None):
            raise UsageError(f"{path}, {place}, is not an object.", 'Write each row as {"name": value, ...}.')
        if not row or all(value in (None, "") for value in row.values()):
            continue
        if (names := tuple(row)) not in spellings:
            if header.lacks(names):
                raise header.missing([(place, names)])
            spellings[names] = header.spelling(place, names)
        yield (
            place,
            {name: value for name, value in zip(spellings[names], row.values(), strict=True) if name is not None},
        )
