"""The objects of a JSON document or of JSON Lines."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from recbench.console import note
from recbench.core.errors import UsageError, nearest
from recbench.inputs.logs.entry import Entry, Log, unambiguous


class _Pairs(list[tuple[str, Any]]):
    """An object, with every value of a repeated key."""


_DECODER = json.JSONDecoder(object_pairs_hook=_Pairs, parse_int=str, parse_float=str, parse_constant=str, strict=False)
_PUNCTUATION = re.compile(r"\s*[\[{:,]\s*")
_Route = tuple[int, ...]
"""At each level, the position of the member that leads on."""


def read_document(path: Path, text: str, wanted: str | None) -> Log:
    """The longest list of objects, or the one named `wanted`. Raises `json.JSONDecodeError`."""
    lists = sorted(_lists_of_objects(_DECODER.decode(text), "", ()), key=lambda found: -len(found[2]))
    if not lists:
        raise UsageError(f"{path} holds no list of objects.", "Give JSON with a list of records, at any depth.")
    fitting = [each for each in lists if wanted is None or each[0].casefold() == wanted.casefold()]
    if not fitting:
        names = list(dict.fromkeys(name for name, _, _ in lists if name))
        raise UsageError(
            f"{path} has no list of objects at {wanted}.",
            nearest(str(wanted), names, "family.records=") or "Leave family.records out for the longest list.",
        )
    name, route, objects = fitting[0]
    if others := sum(len(each) for other, _, each in lists if other == name) - len(objects):
        note(f"Notice: {path} has {others} more records in other lists at {name}. Join the lists to use them too.")
    start = len(text) - len(text.lstrip())
    for position in route:
        start = next(begin for at, (begin, _) in enumerate(_members(text, start)) if at == position)
    spans = list(_members(text, start))
    entries = [Entry(text[begin:end], _fields(each)) for (begin, end), each in zip(spans, objects, strict=True)]
    return Log(
        f"JSON, the list {name}" if name else "JSON",
        entries,
        opening=text[start : spans[0][0]],
        separator=text[spans[0][1] : spans[1][0]] if len(spans) > 1 else ",",
        closing=text[spans[-1][1] : text.index("]", spans[-1][1]) + 1],
    )


def fields_of_line(line: str) -> dict[str, str]:
    """Empty for a line that is no JSON object."""
    try:
        return _fields(_DECODER.decode(line.lstrip("\ufeff")))
    except ValueError:
        return {}


def _lists_of_objects(value: object, name: str, route: _Route) -> Iterator[tuple[str, _Route, list[Any]]]:
    if isinstance(value, _Pairs):
        for position, (key, inner) in enumerate(value):
            yield from _lists_of_objects(inner, f"{name}.{key}" if name else key, (*route, position))
    elif isinstance(value, list):
        if any(isinstance(each, _Pairs) for each in value):
            yield name, route, value
        for position, inner in enumerate(value):
            yield from _lists_of_objects(inner, name, (*route, position))


def _members(text: str, start: int) -> Iterator[tuple[int, int]]:
    """Where each value begins and ends, of the object or list that opens at `start`."""
    at = start
    while punctuation := _PUNCTUATION.match(text, at):
        begin = punctuation.end()
        if text[start] == "{":
            colon = _PUNCTUATION.match(text, _DECODER.raw_decode(text, begin)[1])
            assert colon is not None
            begin = colon.end()
        at = _DECODER.raw_decode(text, begin)[1]
        yield begin, at


def _fields(record: object) -> dict[str, str]:
    return unambiguous(_scalars(record, ""))


def _scalars(value: object, prefix: str) -> Iterator[tuple[str, str]]:
    """Under dotted names. A list has no single value to ask for, and null has none at all."""
    if not isinstance(value, _Pairs):
        return
    for key, inner in value:
        if isinstance(inner, str):
            yield prefix + key, inner
        elif isinstance(inner, bool):
            yield prefix + key, json.dumps(inner)
        else:
            yield from _scalars(inner, f"{prefix}{key}.")
