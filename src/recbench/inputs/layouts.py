"""The ways in which one JSON document holds its rows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from recbench.core.errors import UsageError
from recbench.inputs.header import Header


def rows_of(path: Path, document: Any, header: Header) -> list[Any]:
    """A list of objects, an object that holds one, SQuAD's articles, or a table as pandas writes it."""
    if not isinstance(document, dict) or (header.lacks(document) and document.keys() & {"paragraphs", "qas"}):
        rows = document if isinstance(document, list) else [document]
    else:
        rows = _pandas_rows(path, document, header) or _listed_rows(path, document, header) or [document]
    return [each for row in rows for each in questions_in(row, header)]


def questions_in(row: Any, header: Header) -> Iterator[Any]:
    """Each question of a SQuAD article or paragraph, with the title and the context. Any other row as it is."""
    nested = [key for key in ("paragraphs", "qas") if isinstance(row, dict) and _is_list_of_objects(row.get(key))]
    if not nested or not header.lacks(row):
        yield row
        return
    shared = {key: value for key, value in row.items() if key not in (nested[0], "id")}
    for inner in row[nested[0]]:
        if inner.get("qas") != []:
            yield from questions_in(shared | inner, header)


def _listed_rows(path: Path, document: dict[str, Any], header: Header) -> list[Any] | None:
    lists = [key for key, each in document.items() if isinstance(each, list) and each and isinstance(each[0], dict)]
    lists = [key for key in lists if not header.lacks(document[key][0])] or (lists if header.lacks(document) else [])
    if len(lists) > 1:
        raise UsageError(f"{path} reads two ways: the rows could be {lists[0]!r} or {lists[1]!r}.", "Keep one list.")
    return list(document[lists[0]]) if lists else None


def _pandas_rows(path: Path, document: dict[str, Any], header: Header) -> list[Any] | None:
    """What `to_json` writes split, by index or by columns, or an object of lists."""
    if path.suffix.lower() in (".jsonl", ".ndjson"):  # a single line, which is a row
        return None
    names, data = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(data, list) and all(isinstance(row, list) for row in data):
        return [dict(zip(map(str, names), row, strict=False)) for row in data]
    objects = {name: each for name, each in document.items() if isinstance(each, dict)}
    lists = {name: each for name, each in document.items() if isinstance(each, list)}
    if any(_is_list_of_objects(each) and not header.lacks(each[0]) for each in lists.values()):
        return None
    if len(objects) > 1 and not header.lacks(objects):
        indexes = dict.fromkeys(index for column in objects.values() for index in column)
        return [{name: column.get(index) for name, column in objects.items()} for index in indexes]
    if len(lists) > 1 and not header.lacks(lists):
        return _zipped(path, lists)
    if objects and header.lacks(document) and not any(map(header.lacks, objects.values())):
        return list(objects.values())
    return None


def _zipped(path: Path, columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    if len({len(each) for each in columns.values()}) > 1:
        lengths = ", ".join(f"{name[:30]} has {len(each)}" for name, each in list(columns.items())[:12])
        raise UsageError(f"{path} has columns of different lengths: {lengths}.", "Give each a value for each row.")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _is_list_of_objects(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, dict) for each in value)
