"""Finds a log's format, and reads it."""

import csv
import io
import json
import re
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from recbench.core.errors import UsageError
from recbench.inputs.delimited import DELIMITED_SUFFIXES, SEPARATORS, read_delimited
from recbench.inputs.header import Header
from recbench.inputs.limits import require_few_rows
from recbench.inputs.logs import json_records, lines
from recbench.inputs.logs.entry import PLAIN_TEXT, Entry, Log
from recbench.inputs.objects import starts_like_json
from recbench.inputs.reading import Reading
from recbench.inputs.text import ENCODING_FIX, open_text, require_size

MAX_LOG_MB = 64
_SAMPLED_LINES = 200
# The first bytes of gzip, ZIP and XLSX, Parquet, XLS, bzip2, xz and Zstandard files.
_BINARY_STARTS = (b"\x1f\x8b", b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")

_LineParser = Callable[[str], dict[str, str]]
_LINE_FORMATS: dict[str, _LineParser] = {
    "JSON Lines": json_records.fields_of_line,
    "logfmt": lines.logfmt_fields,
    "an access log": lines.access_fields,
}


def read_log(path: Path, encoding: str | None, records: str | None, line_pattern: str | None) -> Log:
    """`records` names the list in a JSON document. `line_pattern` reads any file line by line."""
    require_size(path, MAX_LOG_MB)
    with path.open("rb") as file:
        if file.read(8).startswith(_BINARY_STARTS):
            raise UsageError(f"{path} is an archive or a workbook, not text.", "Unpack it, or save it as CSV.")
    text = open_text(path, encoding, ENCODING_FIX).read()
    if not text.strip():
        raise UsageError(f"{path} is empty.", "Give a log or a table with records.")
    if line_pattern:
        return _by_pattern(path, text, re.compile(line_pattern))
    try:
        log = _read(path, text, records)
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply.", "Flatten it.") from None
    require_few_rows(path, len(log.entries))
    if records and not log.opening.startswith("["):
        raise UsageError(f"{path} is {log.format}, so family.records does not apply.", "Leave it out.")
    return log


def _by_pattern(path: Path, text: str, pattern: re.Pattern[str]) -> Log:
    log = _by_line(path, text, "lines of a given pattern", lambda line: lines.named_groups(pattern.search(line)))
    if not any(entry.fields for entry in log.entries):
        raise UsageError(
            f"family.line_pattern matches no line of {path}.", f"The first one is {log.entries[0].text[:200]!r}."
        )
    return log


def _read(path: Path, text: str, records: str | None) -> Log:
    suffix, json_error = path.suffix.lower(), None
    if suffix in DELIMITED_SUFFIXES:
        return _table(path, text)
    if suffix == ".json" or starts_like_json(text, allow_empty_object=False):
        try:
            return json_records.read_document(path, text, records)
        except json.JSONDecodeError as error:
            json_error = error
    sample = list(islice((line.rstrip("\n") for line in io.StringIO(text) if line.strip()), _SAMPLED_LINES))
    for name, parse in _LINE_FORMATS.items():
        if 2 * sum(bool(parse(line)) for line in sample) > len(sample):
            return _by_line(path, text, name, parse)
    if json_error:
        raise UsageError(
            f"{path}, line {json_error.lineno}, is not valid JSON: {json_error.msg} (column {json_error.colno}).",
            "Give one JSON document, or one object a line.",
        )
    if _looks_like_a_table(sample):
        return _table(path, text)
    return _by_line(path, text, PLAIN_TEXT, lines.text_fields)


def _by_line(path: Path, text: str, name: str, parse: _LineParser) -> Log:
    """An indented line without fields, as in a stack trace, belongs to the record above it."""
    require_few_rows(path, text.count("\n"))
    records: list[tuple[list[str], dict[str, str]]] = []
    for line in filter(str.strip, text.split("\n")):
        fields = parse(line)
        if records and not fields and line[0].isspace():
            records[-1][0].append(line)
        else:
            records.append(([line], fields))
    return Log(name, [Entry("\n".join(own), fields) for own, fields in records])


def _looks_like_a_table(sample: Sequence[str]) -> bool:
    for separator in SEPARATORS:
        rows = list(csv.reader((line[:10_000] for line in sample), delimiter=separator))
        for names in rows[:3]:  # a title may come first
            are_names = len(names) > 1 and all(re.fullmatch(r"\s*[^\W\d][^:=]{0,40}", name) for name in names)
            if are_names and 2 * sum(len(row) == len(names) and row != names for row in rows) > len(rows):
                return True
    return False


def _table(path: Path, text: str) -> Log:
    rows = list(read_delimited(path, io.StringIO(text), Header(path), Reading()))
    if not rows:
        raise UsageError(f"{path} has a header and no rows.", "Give a table with records.")
    if any(re.fullmatch(r"[-+]?\d+\.\d+|\d{1,3}|\d{5,}|\d{4}-\d\d-\d\d[T ].*", name) for name in rows[0].values):
        raise UsageError(f"The first row of {path} holds values, not names.", "Add a row that names the columns.")
    all_lines = text.split("\n")
    starts = [int(row.place.removeprefix("line ")) - 1 for row in rows]
    separator = str(rows[0].separator)
    header = next(line for line in reversed(all_lines[: starts[0]]) if line.strip(f'{separator} "'))
    entries = []
    for row, start in zip(rows, starts, strict=True):
        end = start + 1 + sum(value.count("\n") for value in row.values.values())
        fields = {name: value.strip() for name, value in row.values.items()}
        entries.append(Entry("\n".join(all_lines[start:end]), fields))
    return Log("CSV", entries, opening=f"{header}\n")
