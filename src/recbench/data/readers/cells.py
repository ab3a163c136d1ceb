"""Turns a cell's value into text, and finds the list, object or missing value that a text spells out."""

import ast
import contextlib
import datetime
import json
import re
import warnings
from typing import Any

from recbench.core.values import well_formed

_MISSING = re.compile(r"NaN|nan|NaT|<NA>|#N/A|#(?:DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC)!|#NAME\?")
_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_ENTRY = re.compile(
    rf"(?:(?P<quoted>{_QUOTED})|“(?P<double>[^”]*)”|‘(?P<single>.*?)’(?=\s*(?:[,;‘]|$))"
    r"|(?P<number>[-+]?\d+\.?\d*(?:[eE][-+]?\d+)?|NaN|nan)|None|null)(?:\s*[,;]\s*|\s+|$)",
    re.DOTALL,
)
_NUMPY_ARRAY = re.compile(rf"(?P<text>{_QUOTED})|\barray\(|(?<=\])(?:,\s*dtype=[\w<']+)?\)")
_VERDICTS = {
    **dict.fromkeys(("yes", "y", "1", "1.0", "right", "true", "correct"), True),
    **dict.fromkeys(("no", "n", "0", "0.0", "wrong", "false", "incorrect"), False),
}


class Number(str):
    """A JSON number, as it was written."""


DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=Number, strict=False)


def as_text(value: object) -> str:
    """Returns a value as it was written: `1.10` stays `1.10`, and a list or an object becomes JSON."""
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


def as_verdict(text: str) -> bool | None:
    """Reads a person's word for right or wrong, and returns None for any other text."""
    return _VERDICTS.get(text.casefold())


def is_missing(value: object) -> bool:
    """Returns whether `value` is what pandas or Excel writes in place of a value."""
    return isinstance(value, str | float) and bool(_MISSING.fullmatch(str(value).strip()))


def list_in(text: str) -> list[Any] | None:
    """Reads a list of texts and numbers as JSON, Python or NumPy writes one. Any other text gives None."""
    text = text.strip()
    if array := re.fullmatch(r"array\((\[.*\])(?:,\s*dtype=[\w<']+)?\)", text, re.DOTALL):
        text = array[1]
    brackets = text[:1] + text[-1:]
    is_tuple_or_set = brackets in ("()", "{}") and text[1] in "'\"" and "," in text
    if brackets == "[]":
        with contextlib.suppress(ValueError, RecursionError):
            return list(DECODER.decode(text))
    elif not is_tuple_or_set:
        return None
    inside, at = text[1:-1].strip(), 0
    entries: list[Any] = []
    while at < len(inside):
        found = _ENTRY.match(inside, at)
        if found is None:
            return None
        if found["quoted"]:
            entries.append(_python_literal(found["quoted"]) or found["quoted"][1:-1])
        else:
            entries.append(Number(found["number"]) if found["number"] else found["double"] or found["single"])
        at = found.end()
    return entries


def structure_in(value: object) -> Any:
    """Returns the list or object that a text spells out, or else `value` itself."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{", "(", "array(")):
        return value
    found = list_in(value)
    if found is not None:
        return found
    with contextlib.suppress(ValueError, RecursionError):
        return DECODER.decode(value.strip())
    literal = _python_literal(_NUMPY_ARRAY.sub(lambda part: part["text"] or "", value.strip()))
    return literal if isinstance(literal, list | dict) else value


def is_list_of_texts(value: object) -> bool:
    return isinstance(value, list) and all(type(each) is str for each in value)


def _python_literal(text: str) -> Any:
    """Returns None if `text` is not a Python literal. Nothing is run."""
    with (
        warnings.catch_warnings(),
        contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
    ):
        warnings.simplefilter("ignore")  # about a backslash, as in 'C:\dir'
        return ast.literal_eval(text)
    return None
