"""Rows of CSV, TSV, JSON, JSON Lines, Parquet and XLSX, by column name."""

import datetime
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from recbench.core.errors import UsageError
from recbench.core.hashing import well_formed
from recbench.inputs.delimited import read_delimited
from recbench.inputs.header import Header
from recbench.inputs.objects import Number, read_objects, read_parquet
from recbench.inputs.text import open_text, require_size
from recbench.inputs.workbook import read_workbook

MAX_FILE_MB = 512
MAX_ROWS = 1_000_000
MAX_FIELD_CHARACTERS = 10_000_000


class TableRow(NamedTuple):
    place: str
    values: dict[str, Any]
    """Under the caller's spelling of each name. Text, or for JSON and Parquet also lists and objects."""
    others: dict[str, Any]
    """With `keep_others`, the columns that the caller does not know."""


def read_table(
    path: Path,
    required: Sequence[str] = (),
    known: Sequence[str] = (),
    sheet: str | None = None,
    fix: str = "",
    *,
    keep_others: bool = False,
) -> Iterator[TableRow]:
    """Names match in any letter case. With `known`, `values` has no others. `fix` is for a missing column."""
    require_size(path, MAX_FILE_MB)
    header = Header(path, required, known, fix, keep_others=keep_others)
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PK\x03\x04":
        rows = read_workbook(path, header, sheet)
    elif magic == b"PAR1":
        rows = read_parquet(path, header)
    elif magic == b"\xd0\xcf\x11\xe0" or path.suffix.lower() in (".xlsx", ".parquet"):
        raise UsageError(f"{path} is damaged, protected, or in an older format.", "Save it again as XLSX or CSV.")
    else:
        rows = read_objects(path, header) if _is_json(path) else read_delimited(path, header, MAX_FIELD_CHARACTERS)
    count = 0
    for place, found in rows:
        values = {name: value for name, value in found.items() if not known or name in known}
        others = {name: value for name, value in found.items() if name not in values}
        if (count := count + 1) > MAX_ROWS:
            raise UsageError(f"{path} has more than the limit of {MAX_ROWS} rows.", "Use a part of it.")
        if any(isinstance(value, str) and len(value) > MAX_FIELD_CHARACTERS for value in values.values()):
            raise UsageError(
                f"{path}, {place}, has a field over the limit of {MAX_FIELD_CHARACTERS} characters.",
                "Shorten it.",
            )
        yield TableRow(place, values, others)
    if not count:
        raise UsageError(f"{path} has no rows.", "Give a file with at least one.")


def as_text(value: object) -> str:
    """A value as it was written: `1.10` stays `1.10`, and a list or an object becomes JSON."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return well_formed(str(value)).replace("\r\n", "\n")
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return "" if value is None else well_formed(_json(value))


def _json(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_json(str(key))}: {_json(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_json, value)) + "]"
    plain = isinstance(value, str | bool | None) and not isinstance(value, Number)
    return json.dumps(value, ensure_ascii=False) if plain else str(value)


def _is_json(path: Path) -> bool:
    if path.suffix.lower() in (".csv", ".tsv"):
        return False
    with open_text(path) as file:
        return path.suffix.lower() in (".json", ".jsonl", ".ndjson") or file.read(4096).lstrip()[:1] in (
            "[",
            "{",
        )
