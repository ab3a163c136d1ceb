"""Finds what a program wrote in each line of a log, and joins the lines of one record."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from recbench.data.readers.log_values import has_a_header, has_a_stamp

# JSON and rsyslog spell the escape character out.
_TERMINAL_CODE = re.compile(r"(?:\x1b|\\u001[bB]|#033)(?:\[[0-?]*[ -/]*[@-~]|\([A-Z]|\][^\x07\x1b]*(?:\x07|\x1b\\))")
_TIME = r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+)"
_KUBERNETES = re.compile(rf"{_TIME} (?P<stream>stdout|stderr) (?:F|(?P<part>P))(?: |$)|\[pod/\S+\] (?:{_TIME} )?")
_COMPOSE = re.compile(r"(?P<name>[a-z][\w.-]*) +\|(?: |$)")
_DOCKER_SPLITS_AT = 16_384
_OF_A_TRACE = re.compile(
    r"Traceback \(|During handling of|The above exception|Caused by|Exception in thread|"
    r"[\w.$]*(?:Error|Exception|Interrupt|Exit)(?::|$)"
)
_MOST_LINES = 500


class Line(NamedTuple):
    text: str
    """As it stands in the file."""
    said: str
    """What the program wrote, without colour codes and what a container adds."""


class _Unwrapped(NamedTuple):
    said: str
    stream: str | None = None
    goes_on: bool = False
    """True if the container split a long line here."""


def colourless(text: str) -> str:
    return _TERMINAL_CODE.sub("", text) if "[" in text or "\x1b" in text else text


def container_of(start: Sequence[str]) -> str | None:
    """Names the container software that wrapped most of a file's first lines, if any did."""
    lines = list(map(colourless, start))
    if 2 * sum(_from_docker(line) is not None for line in lines) > len(lines):
        return "Docker"
    if 2 * sum(_from_kubernetes(line) is not None for line in lines) > len(lines):
        return "Kubernetes"
    names = Counter(found["name"] for line in lines if (found := _COMPOSE.match(line)))
    if 2 * names.total() > len(lines) and 3 * len(names) <= names.total():
        first = next(iter(names))
        if names[first] > 1 or re.search(r"[-_]\d+$", first):  # else it is the header of a table with bars
            return "Compose"
    return None


def unwrapped(texts: Iterable[str], container: str | None) -> Iterator[Line]:
    """The pieces of a line that the container split say nothing, since a value may be cut between them."""
    unwrap = _UNWRAP[container] if container else None
    is_split: dict[str | None, bool] = {}
    for text in texts:
        said = colourless(text)
        if unwrap and (inner := unwrap(said)):
            said = "" if inner.goes_on or is_split.get(inner.stream) else inner.said
            is_split[inner.stream] = inner.goes_on
        yield Line(text, said)


def _from_docker(line: str) -> _Unwrapped | None:
    try:
        wrapper = json.loads(line) if line.startswith("{") else {}
    except (ValueError, RecursionError):
        return None
    said = wrapper.get("log")
    if not isinstance(said, str) or wrapper.get("stream") not in ("stdout", "stderr") or "time" not in wrapper:
        return None
    goes_on = not said.endswith("\n") and 4 * len(said) >= _DOCKER_SPLITS_AT  # a character has up to four bytes
    return _Unwrapped(said.rstrip("\r\n"), wrapper["stream"], goes_on)


def _from_kubernetes(line: str) -> _Unwrapped | None:
    found = _KUBERNETES.match(line)
    return _Unwrapped(line[found.end() :], found["stream"], bool(found["part"])) if found else None


def _from_compose(line: str) -> _Unwrapped | None:
    found = _COMPOSE.match(line)
    return _Unwrapped(line[found.end() :]) if found else None


_UNWRAP = {"Docker": _from_docker, "Kubernetes": _from_kubernetes, "Compose": _from_compose}


def records_of(lines: Iterable[Line], opens_a_record: Callable[[str], object] | None = None) -> Iterator[list[Line]]:
    """A record is a line with the indented lines or the stack trace under it."""
    for run in _runs(lines, opens_a_record):
        head, *rest = run
        if 4 * sum(_is_under(head, line) for line in rest) >= len(rest):
            yield run
            continue
        record = [head]
        for line in rest:
            if _is_under(record[0], line):
                record.append(line)
            else:
                yield record
                record = [line]
        yield record


def _runs(lines: Iterable[Line], opens_a_record: Callable[[str], object] | None) -> Iterator[list[Line]]:
    """Yields each line that surely opens a record, with the lines after it that may be its stack trace."""
    run: list[Line] = []
    for line in lines:
        if run and (len(run) >= _MOST_LINES or not _may_go_on(run[0], line, opens_a_record)):
            yield run
            run = []
        run.append(line)
    if run:
        yield run


def _may_go_on(head: Line, line: Line, opens_a_record: Callable[[str], object] | None) -> bool:
    if opens_a_record:
        return not opens_a_record(line.said)
    if _is_under(head, line):
        return True
    return not has_a_stamp(line.said.lstrip()) and (
        has_a_stamp(head.said.lstrip()) or bool(_OF_A_TRACE.match(line.said))
    )


def _is_under(head: Line, line: Line) -> bool:
    """True if the line is indented further than `head`, or says nothing. A header is padded to align, not to indent."""
    if not line.said[:1].isspace():
        return not line.said
    said = line.said.lstrip()
    return len(line.said) - len(said) > len(head.said) - len(head.said.lstrip()) and not has_a_header(said)
