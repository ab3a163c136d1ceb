"""Compares JSON by value, for the checker `json` and for the arguments of tool calls."""

import decimal
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from recbench.core.item import Score
from recbench.core.values import canonical_json, well_formed
from recbench.scorers.text import without_reasoning

_FENCED = re.compile(
    r"(`{3,}+|~{3,}+) *+(?:json\b(?!5)|[a-z]\w*+(?= *\r?\n))?(?P<inside>.*)\1", re.DOTALL | re.IGNORECASE
)
_PLAIN_KEY = re.compile(r"[\w -]+")
_EXACT = decimal.Context(decimal.MAX_PREC, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[decimal.Inexact])
_MAX_DEPTH = 100
"""Python's own limit depends on the caller's stack, so it could give the runner and the verifier different verdicts."""


def check(reply: str, expected: str) -> Score:
    bare, value = _read(reply)
    is_right = value is not None and value == value_in(expected)
    return Score(is_right, format_exact=is_right and bare == reply.strip())


def value_in(text: str) -> str | None:
    """Does what `by_value` does, for a text that may follow reasoning or be in a code fence."""
    return _read(text)[1]


def is_object_or_array(text: str) -> bool:
    """A reply such as `42` is JSON too, but it may well be meant as prose."""
    return (value_in(text) or "").startswith(("{", "["))


def _read(text: str) -> tuple[str, str | None]:
    """Returns the part of the text that should be JSON, and the spelling of its value.

    Reasoning is removed only from a text that is not JSON with it, since a string inside may hold such a tag.
    """
    whole = _unfenced(text)
    if value := by_value(whole):
        return whole, value
    rest = _unfenced(without_reasoning(text))
    return rest, by_value(rest)


def _unfenced(text: str) -> str:
    """Removes a code fence that is the whole text. One with prose around it stays, so that text is not JSON."""
    found = _FENCED.fullmatch(text.strip())
    return (found["inside"] if found else text).strip()


def by_value(text: str) -> str | None:
    """Returns the one spelling that all JSON texts of this value share, or None if `text` is not JSON.

    Programs disagree on what NaN or a repeated key means, so neither counts as JSON.
    """
    try:
        return _spelling(_DECODER.decode(text))
    except (ValueError, ArithmeticError, RecursionError):
        return None


def field_results(reply: str, expected: str) -> dict[str | None, bool]:
    """Says for each field of `expected`, by its path, whether the reply has it right. None stands for having no others.

    A reply that is not JSON has nothing right.
    """
    wanted, given = _fields(expected) or {}, _fields(reply)
    results: dict[str | None, bool] = {None: given is not None and given.keys() <= wanted.keys()}
    return results | {path: given is not None and given.get(path) == values for path, values in wanted.items()}


def _fields(text: str) -> dict[str, list[str]] | None:
    """A path through a list, such as `lines[].price`, has one value for each entry with that key."""
    bare, spelling = _read(text)
    if spelling is None:
        return None
    found = defaultdict(list)
    for path, place, value in _walk(_DECODER.decode(bare)):
        found[well_formed(path.removeprefix("."))].append(place + _spelling(value))
    return found


def _walk(value: object, path: str = "", place: str = "") -> Iterator[tuple[str, str, object]]:
    """Yields each field at any depth, with its path and its place in the lists around it."""
    if isinstance(value, list):
        for at, each in enumerate(value):
            yield from _walk(each, f"{path}[]", f"{place}{at}:")
    elif isinstance(value, dict):
        for key, each in value.items():
            inner = f"{path}.{key if _PLAIN_KEY.fullmatch(key) else canonical_json(key)}"
            yield inner, place, each
            yield from _walk(each, inner, place)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(value := dict(pairs)) < len(pairs):
        raise ValueError("An object repeats a key.")
    return value


_DECODER = json.JSONDecoder(
    parse_int=_EXACT.create_decimal, parse_float=_EXACT.create_decimal, object_pairs_hook=_without_repeats
)


def _spelling(value: object, depth: int = 0) -> str:
    if depth > _MAX_DEPTH or isinstance(value, float):  # only NaN and the infinities are read as floats
        raise ValueError("The value cannot be compared.")
    if isinstance(value, dict):
        return (
            "{" + ",".join(f"{canonical_json(key)}:{_spelling(value[key], depth + 1)}" for key in sorted(value)) + "}"
        )
    if isinstance(value, list):
        return "[" + ",".join(_spelling(each, depth + 1) for each in value) + "]"
    if isinstance(value, decimal.Decimal):
        number = _EXACT.normalize(value) or decimal.Decimal(0)  # -0 is 0
        return format(number, "f" if abs(number.adjusted()) < 100 else "e")
    return canonical_json(value)
