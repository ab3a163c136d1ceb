"""Reads the files of a log or table as a stream of records, and keeps each record's text beside its fields."""

import contextlib
import csv
import heapq
import json
import random
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from recbench.console import note
from recbench.core.errors import UsageError, nearest
from recbench.core.values import well_formed
from recbench.data.readers.formats import DELIMITED_SUFFIXES, SEPARATORS, read_delimited
from recbench.data.readers.json_rows import starts_like_json
from recbench.data.readers.log_lines import Line, colourless, container_of, records_of, unwrapped
from recbench.data.readers.log_values import (
    DECODER,
    PLAIN_TEXT,
    Pairs,
    Parse,
    format_of,
    json_fields,
    named_groups,
    object_fields,
)
from recbench.data.readers.table import TableFile, require_few_rows
from recbench.data.readers.text import TextFile, files_of, format_suffix, without_copies

MAX_LOG_MB = 2048
MAX_WHOLE_MB = 64
"""The limit for what is held in memory whole, as a JSON document is."""
MAX_FILES = 1000
MAX_LINE_CHARACTERS = 4_000_000
_FIRST_LINES = 200
_STRETCHES = 128
_LEAST_RECORD_CHARACTERS = 64
"""A shorter record counts as this long in a sample, since it takes about as much memory."""
_OF_A_WRAPPER = ("time", "timestamp", "log", "stream")


class LogEntry(NamedTuple):
    """One record of a log."""

    text: str
    """As it stands in the file."""
    fields: dict[str, str]
    said: str
    """Its lines as the program wrote them."""
    identity: str
    """The text that decides its phase, with any stray bytes as they were."""

    @property
    def trace(self) -> str:
        """The rest of its text, in which no fields were looked for."""
        return self.text[len(self.identity) + 1 :]


class Frame(NamedTuple):
    """A file's format, and the text around its records."""

    format: str
    opening: str = ""
    separator: str = "\n"
    closing: str = ""


@dataclass(frozen=True)
class Log:
    name: str
    frame: Frame
    entries: list[LogEntry]
    """All its records, or a sample of a large log's."""
    count: int

    def text_of(self, entries: Sequence[LogEntry]) -> str:
        """Writes some of its records as a file of the same format."""
        _, opening, separator, closing = self.frame
        return opening + separator.join(entry.text for entry in entries) + closing


_Records = Iterator[tuple[int, Callable[[], LogEntry]]]
"""Each record comes as its length and a function that makes it, so that only those that are kept are parsed."""


def read_log(path: Path, encoding: str | None, records: str | None, line_pattern: str | None, room: int | None) -> Log:
    """`path` is a file, a folder or a glob. About `room` characters are kept, or else all of a small log.

    `records` names the list in a JSON document. `line_pattern` reads any file line by line.
    """
    files = without_copies(files_of(path, encoding, MAX_LOG_MB if room else MAX_WHOLE_MB, MAX_FILES))
    frames: dict[Frame, Path] = {}

    def all_records() -> _Records:
        read = _reader_for(max(files, key=lambda file: file.size), records, line_pattern)
        for file in files:
            frame, own = read(file)
            frames.setdefault(frame, file.path)
            _require_one_header(frames)
            yield from own

    try:
        entries, count = _sample(all_records(), room or sys.maxsize)
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply.", "Flatten it.") from None
    if not entries:
        raise UsageError(f"{path} is empty.", "Give a log or a table with records.")
    if line_pattern and not any(entry.fields for entry in entries):
        raise UsageError(
            f"family.line_pattern matches no line of {path}.", f"The first one is {entries[0].said[:200]!r}."
        )
    frame = next(iter(frames))._replace(format=" and ".join(dict.fromkeys(each.format for each in frames)))
    return Log(path.name if len(files) == 1 else f"{path.name} ({len(files)} files)", frame, entries, count)


def _require_one_header(frames: dict[Frame, Path]) -> None:
    first, *others = {frame.opening.strip(): path for frame, path in frames.items()}.values()
    if others:
        raise UsageError(f"{first} and {others[0]} have different headers.", "Name the files of one table with a glob.")


def _sample(records: _Records, room: int) -> tuple[list[LogEntry], int]:
    """Returns the records in their order, and their number. If they overflow `room`, stretches of them are drawn."""
    rng, count, used = random.Random(0), 0, 0
    kept: list[tuple[float, int, int, list[Callable[[], LogEntry]]]] = []
    while True:
        stretch, size = [], 0
        for length, make in records:
            stretch.append(make)
            size += max(length, _LEAST_RECORD_CHARACTERS)
            if size * _STRETCHES >= room:
                break
        if not stretch:
            return [make() for *_, own in sorted(kept, key=lambda each: each[1]) for make in own], count
        heapq.heappush(kept, (rng.random(), count, size, stretch))
        count, used = count + len(stretch), used + size
        while used - kept[0][2] >= room:
            used -= heapq.heappop(kept)[2]


def _reader_for(
    file: TextFile, records: str | None, line_pattern: str | None
) -> Callable[[TextFile], tuple[Frame, _Records]]:
    if line_pattern:
        return partial(_read_lines, pattern=re.compile(line_pattern))
    with file.open() as text:
        start = text.read(MAX_LINE_CHARACTERS).removeprefix("\ufeff")
    lines = list(islice(filter(str.strip, start.split("\n")), _FIRST_LINES))
    suffix = format_suffix(file.path)
    is_by_line = len(lines) > 1 and bool(
        json_fields(lines[0]) or container_of(lines) or format_of(list(map(colourless, lines)))[0] != PLAIN_TEXT
    )
    is_json = suffix == ".json" or starts_like_json(start, allow_empty_object=False)
    if is_json and not is_by_line and suffix not in DELIMITED_SUFFIXES:
        return partial(_read_document, wanted=records)
    if records:
        raise UsageError(f"{file.path} is not one JSON document, so family.records does not apply.", "Leave it out.")
    is_table = suffix in DELIMITED_SUFFIXES or (not is_by_line and _looks_like_a_table(lines))
    return _read_table if is_table else _read_lines


def _lines_of(file: TextFile) -> Iterator[str]:
    with file.open() as text:
        line, number = text.readline(MAX_LINE_CHARACTERS + 1).removeprefix("\ufeff"), 1
        while line:
            if len(line) >= MAX_LINE_CHARACTERS:
                raise UsageError(
                    f"{file.path}, line {number}, is over the limit of {MAX_LINE_CHARACTERS} characters.", "Remove it."
                )
            yield line
            line, number = text.readline(MAX_LINE_CHARACTERS), number + 1


def _read_lines(file: TextFile, pattern: re.Pattern[str] | None = None) -> tuple[Frame, _Records]:
    texts = (line.rstrip("\n") for line in _lines_of(file) if not line.isspace())
    start = list(islice(texts, _FIRST_LINES))
    container = None if pattern else container_of(start)
    parse: Parse
    if pattern:
        name, parse = "lines of a given pattern", partial(_by_pattern, pattern)
    else:
        name, parse = format_of([head.said for head, *_ in records_of(unwrapped(start, container))])
    if container in ("Docker", "Kubernetes"):
        parse = partial(_apart_from_the_wrapper, parse)
    records = records_of(unwrapped(chain(start, texts), container), pattern.search if pattern else None)
    return Frame(f"{name} from {container}" if container else name), (
        (sum([len(line.text) for line in lines]), partial(_entry_of_lines, lines, parse)) for lines in records
    )


def _by_pattern(pattern: re.Pattern[str], line: str) -> dict[str, str]:
    return named_groups(pattern.search(line))


def _apart_from_the_wrapper(parse: Parse, line: str) -> dict[str, str]:
    """The container's own time stands in the document too, so a question has to say which one it means."""
    return {f"{name} in the message" if name in _OF_A_WRAPPER else name: value for name, value in parse(line).items()}


def _entry_of_lines(lines: list[Line], parse: Parse) -> LogEntry:
    """The identity is what releases took for the whole record, so that a record stays in its phase."""
    head, *rest = lines
    indented = takewhile(lambda line: line.text[0].isspace() and not parse(line.said), rest)
    text, said = (well_formed("\n".join(own)) for own in zip(*lines, strict=True))
    return LogEntry(text, parse(well_formed(head.said)), said, "\n".join(line.text for line in (head, *indented)))


def _entry(text: str, fields: dict[str, str]) -> LogEntry:
    whole = well_formed(text)
    return LogEntry(whole, {name: colourless(value) for name, value in fields.items()}, colourless(whole), text)


def _looks_like_a_table(sample: Sequence[str]) -> bool:
    for separator in SEPARATORS:
        rows: list[list[str]] = []
        with contextlib.suppress(csv.Error):  # a quote that never closes
            rows = list(csv.reader((line[:10_000] for line in sample), delimiter=separator))
        for names in rows[:3]:  # a title may come first
            are_names = len(names) > 1 and all(re.fullmatch(r"\s*[^\W\d][^:=]{0,40}", name) for name in names)
            if are_names and 2 * sum(len(row) == len(names) and row != names for row in rows) > len(rows):
                return True
    return False


def _read_table(file: TextFile) -> tuple[Frame, _Records]:
    path = file.path
    rows = read_delimited(TableFile(path, is_whole=False), lambda: map(well_formed, _lines_of(file)))
    if (first := next(rows, None)) is None:
        raise UsageError(f"{path} has a header and no rows.", "Give a table with records.")
    if any(re.fullmatch(r"[-+]?\d+\.\d+|\d{1,3}|\d{5,}|\d{4}-\d\d-\d\d[T ].*", name) for name in first.values):
        raise UsageError(f"The first row of {path} holds values, not names.", "Add a row that names the columns.")
    lines, first_line = _lines_of(file), int(first.place.removeprefix("line "))
    *_, header = (line for line in islice(lines, first_line - 1) if line.strip(f'{first.separator} "\n'))

    def records() -> _Records:
        next_line = first_line
        for row in chain([first], rows):
            skipped = int(row.place.removeprefix("line ")) - next_line
            taken = skipped + 1 + sum(value.count("\n") for value in row.values.values())
            text = "".join(islice(lines, skipped, taken)).removesuffix("\n")
            next_line += taken
            yield len(text), partial(_entry, text, {name: value.strip() for name, value in row.values.items()})

    return Frame("CSV", well_formed(header)), records()


_PUNCTUATION = re.compile(r"\s*[\[{:,]\s*")
_Route = tuple[int, ...]
"""A route into a JSON document has the position of one member at each level."""


def _read_document(file: TextFile, wanted: str | None) -> tuple[Frame, _Records]:
    """Reads the longest list of objects, or the one named `wanted`. A document is parsed whole."""
    path = file.path
    if file.size > MAX_WHOLE_MB * 2**20:
        raise UsageError(
            f"{path} is one JSON document of more than the limit of {MAX_WHOLE_MB} MB.",
            "Write its records as JSON Lines, one object a line.",
        )
    text = file.whole().read()
    try:
        lists = sorted(_lists_of_objects(DECODER.decode(text), "", ()), key=lambda found: -len(found[2]))
    except json.JSONDecodeError as error:
        raise UsageError(
            f"{path}, line {error.lineno}, is not valid JSON: {error.msg} (column {error.colno}).",
            "Give one JSON document, or one object a line.",
        ) from None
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
    require_few_rows(path, len(spans))
    frame = Frame(
        f"JSON, the list {name}" if name else "JSON",
        opening=text[start : spans[0][0]],
        separator=text[spans[0][1] : spans[1][0]] if len(spans) > 1 else ",",
        closing=text[spans[-1][1] : text.index("]", spans[-1][1]) + 1],
    )
    return frame, (
        (end - begin, partial(_entry, text[begin:end], object_fields(each)))
        for (begin, end), each in zip(spans, objects, strict=True)
    )


def _lists_of_objects(value: object, name: str, route: _Route) -> Iterator[tuple[str, _Route, list[Any]]]:
    if isinstance(value, Pairs):
        for position, (key, inner) in enumerate(value):
            yield from _lists_of_objects(inner, f"{name}.{key}" if name else key, (*route, position))
    elif isinstance(value, list):
        if any(isinstance(each, Pairs) for each in value):
            yield name, route, value
        for position, inner in enumerate(value):
            yield from _lists_of_objects(inner, name, (*route, position))


def _members(text: str, start: int) -> Iterator[tuple[int, int]]:
    """Yields where each value begins and ends in the object or list that opens at `start`."""
    at = start
    while punctuation := _PUNCTUATION.match(text, at):
        begin = punctuation.end()
        if text[start] == "{":
            colon = _PUNCTUATION.match(text, DECODER.raw_decode(text, begin)[1])
            assert colon is not None
            begin = colon.end()
        at = DECODER.raw_decode(text, begin)[1]
        yield begin, at
