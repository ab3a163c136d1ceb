"""The fields of one line of logfmt, of a web server's access log, or of another plain text log."""

import re

from recbench.inputs.logs.entry import unambiguous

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
    "IP address": re.compile(r"(?<![\w./=-])((?:\d{1,3}\.){3}\d{1,3})(?!\w|[.-]\w)"),
    "port": re.compile(r"\bport (\d{1,5})\b"),
    "process id": re.compile(r"\bpid (\d+)\b"),
    "UUID": re.compile(r"\b([\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12})\b"),
}
_TIMESTAMP_STARTS_WITHIN = 80


def logfmt_fields(line: str) -> dict[str, str]:
    if not _LOGFMT.fullmatch(line):
        return {}
    pairs = _LOGFMT_PAIR.findall(line)
    return unambiguous((name, re.sub(r'\\(["\\])', r"\1", quoted) or bare) for name, quoted, bare in pairs)


def access_fields(line: str) -> dict[str, str]:
    """The common and the combined format of Apache and nginx."""
    return named_groups(_ACCESS.match(line))


def text_fields(line: str) -> dict[str, str]:
    """What can be named for certain in a free-form line: syslog's header, key=value pairs and values of known shape."""
    when = _WHEN.search(line)
    pairs = list(named_groups(when).items()) if when and when.start() < _TIMESTAMP_STARTS_WITHIN else []
    for header in _SYSLOG_HEADERS:
        pairs += named_groups(header.match(line)).items()
    pairs += [(name, quoted or bare) for name, quoted, bare in _PAIR_IN_TEXT.findall(line)]
    for name, pattern in _ANYWHERE.items():
        pairs += [(name, value) for value in pattern.findall(line)]
    return unambiguous(pairs)


def named_groups(found: re.Match[str] | None) -> dict[str, str]:
    groups = found.groupdict() if found else {}
    return {name.replace("_", " "): value for name, value in groups.items() if value}
