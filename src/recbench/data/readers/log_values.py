"""Finds the values in a record of a log that can be named for certain."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

PLAIN_TEXT = "a plain text log"
Parse = Callable[[str], dict[str, str]]


def format_of(lines: Sequence[str]) -> tuple[str, Parse]:
    """Returns the name of the format that most of the lines have, and the function that finds a line's fields."""
    for name, parse in {"JSON Lines": json_fields, "logfmt": _logfmt_fields, "an access log": access_fields}.items():
        if 2 * sum(bool(parse(line)) for line in lines) > len(lines):
            return name, parse
    return PLAIN_TEXT, partial(text_fields, is_syslog=_is_syslog(lines))


def _unambiguous(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Leaves out each name that has two different values."""
    distinct = list(dict.fromkeys(pairs))
    counts = Counter(name for name, _ in distinct)
    return {name: value for name, value in distinct if counts[name] == 1}


class Pairs(list[tuple[str, Any]]):
    """A JSON object that keeps every value of a repeated key."""


DECODER = json.JSONDecoder(object_pairs_hook=Pairs, parse_int=str, parse_float=str, parse_constant=str, strict=False)


def json_fields(line: str) -> dict[str, str]:
    """A line that is no JSON object has no fields."""
    try:
        return object_fields(DECODER.decode(line.lstrip("\ufeff")))
    except ValueError:
        return {}


def object_fields(record: object) -> dict[str, str]:
    return _unambiguous(_scalars(record, ""))


def _scalars(value: object, prefix: str) -> Iterator[tuple[str, str]]:
    """Yields the values under dotted names. A list has no single value to ask for, and null has none at all."""
    if not isinstance(value, Pairs):
        return
    for key, inner in value:
        if isinstance(inner, str):
            yield prefix + key, inner
        elif isinstance(inner, bool):
            yield prefix + key, json.dumps(inner)
        else:
            yield from _scalars(inner, f"{prefix}{key}.")


_QUOTED = r'(?:[^"\\]|\\.)*'
_NAME = r"[A-Za-z_@][\w./@-]*"
_PAIR = rf'({_NAME})=(?:"({_QUOTED})"|(\S*))'
_LOGFMT = re.compile(rf"\s*(?>{_PAIR})(?:\s+(?>{_PAIR}))+\s*")
_LOGFMT_PAIR = re.compile(rf"(?<!\S){_PAIR}")
# Among other words, a value without quotes is whole only before the next pair, a closing bracket or the line's end.
_PAIR_IN_TEXT = re.compile(
    rf'(?<![^\s(\[{{,;])({_NAME})=(?:"({_QUOTED})"|'
    rf"""([^\s,;'"(){{}}\[\]]+?)(?=[,;\s]+{_NAME}=|[)\]}}]|[.,;]?\s*$))"""
)
_ACCESS = re.compile(
    r"(?:\S+:\d+ )?(?P<client_address>\S+) \S+ (?P<user>\S+) \[(?P<timestamp>[^\s\]]+)[^\]]*\] "
    rf'"(?:(?P<method>[A-Z]+) (?P<requested_path>[^\s"]+)(?: [^\s"]+)?|{_QUOTED})" '
    r"(?P<status_code>\d{3}) (?P<response_size>\d+|-)"
    rf'(?: "(?P<referrer>{_QUOTED})" "(?P<user_agent>{_QUOTED})")?'
)
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_ZONE = r"(?:Z|[+-]\d\d:?\d\d)?"
_SYSLOG_TIME = rf"[A-Z][a-z]{{2}} [ \d]?\d {_TIME}"
_DATE = r"\d{4}[-/.]\d\d[-/.]\d\d|\d\d?[-/.](?:\d\d?|[A-Z][a-z]{2})[-/.]\d\d(?:\d\d)?"
_WHEN = re.compile(
    rf"(?P<timestamp>(?:{_DATE})[T :]{_TIME}{_ZONE}(?: [AP]M)?|{_SYSLOG_TIME})|(?<![\d:])(?P<time>{_TIME})"
)
_LEVEL = r"(?:TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|CRITICAL|FATAL)\b"
_SYSLOG_HEADERS = (
    re.compile(
        rf"(?:<\d+>)?(?:{_SYSLOG_TIME}|\d{{4}}-\d\d-\d\dT{_TIME}{_ZONE}) "
        rf"(?!(?i:{_LEVEL}))(?P<host>\w[\w.-]*) (?P<program>[^\s:\[]+)(?:\[(?P<process_id>\d+)\])?: "
    ),
    re.compile(r"<\d+>1 \S+ (?P<host>\S+) (?P<program>\S+) (?P<process_id>\S+) "),  # RFC 5424
)
_ANYWHERE = {
    "level": re.compile(rf"\b({_LEVEL})"),
    "IP address": re.compile(r"(?<![\w./=-])(?<![Vv]ersion )((?:\d{1,3}\.){3}\d{1,3})(?!\w|[.-]\w)"),
    "port": re.compile(r"\bport (\d{1,5})\b"),
    "process id": re.compile(r"\bpid (\d+)\b"),
    "UUID": re.compile(r"\b([\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12})\b"),
}
_TIMESTAMP_STARTS_WITHIN = 80
_HEADER = re.compile(rf"[\[<]?(?:\d|{_LEVEL})")
_STRUCTURE = re.compile(rf'\{{\s*"|{_NAME}=')
_ANY_ADDRESS = re.compile(r"(?<![\d.])(?:\d{1,3}\.){3}\d{1,3}(?!\d|\.\d)")


def _logfmt_fields(line: str) -> dict[str, str]:
    if not _LOGFMT.fullmatch(line):
        return {}
    pairs = _LOGFMT_PAIR.findall(line)
    return _unambiguous((name, re.sub(r'\\(["\\])', r"\1", quoted) or bare) for name, quoted, bare in pairs)


def access_fields(line: str) -> dict[str, str]:
    """Reads the common and the combined format of Apache and nginx."""
    return named_groups(_ACCESS.match(line))


def has_a_stamp(line: str) -> bool:
    """True if the line opens as a logger writes it: with a header, a pair or a JSON object."""
    return has_a_header(line) or bool(_STRUCTURE.match(line))


def has_a_header(line: str) -> bool:
    return bool(_HEADER.match(line) or _WHEN.search(line, 0, _TIMESTAMP_STARTS_WITHIN))


def _is_syslog(lines: Sequence[str]) -> bool:
    """`Import started: ` reads like a host and a program, so some headers must have what only syslog writes."""
    headers = [found for line in lines for header in _SYSLOG_HEADERS if (found := header.match(line))]
    sure = sum(bool(each["process_id"] or each[0].startswith("<") or each["program"] == "kernel") for each in headers)
    return 10 * sure >= len(headers) > 0


def text_fields(line: str, *, is_syslog: bool = False) -> dict[str, str]:
    """Finds what can be named for certain: syslog's header, key=value pairs and values of a known shape."""
    when = _WHEN.search(line)
    pairs = list(named_groups(when).items()) if when and when.start() < _TIMESTAMP_STARTS_WITHIN else []
    for header in _SYSLOG_HEADERS if is_syslog else ():
        pairs += named_groups(header.match(line)).items()
    pairs += [(name, quoted or bare) for name, quoted, bare in _PAIR_IN_TEXT.findall(line)]
    for name, pattern in _ANYWHERE.items():
        pairs += [(name, value) for value in pattern.findall(line)]
    if "IP address" in dict(pairs):  # another one makes it unclear, also after `=` or `/`
        pairs += [("IP address", value) for value in _ANY_ADDRESS.findall(line)]
    return _unambiguous(pairs)


def named_groups(found: re.Match[str] | None) -> dict[str, str]:
    groups = found.groupdict() if found else {}
    return {name.replace("_", " "): value for name, value in groups.items() if value}
