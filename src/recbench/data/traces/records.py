"""Reads the JSON records of an export as a stream.

The standard decoder runs on a moving window. ijson would refuse NaN, change lone surrogates, and name no line.
"""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, TextIO

from recbench.console import note
from recbench.core.errors import UsageError
from recbench.data.readers.text import TextFile, without_copies
from recbench.data.traces.dialects import is_conversation

MAX_RECORD_MB = 64
_WINDOW = 2**17
_MARGIN = 64
"""An error this near the end of the window may only mean that a value goes on."""
_SPACE = re.compile(r"[\s\ufeff]*")
_LIST = re.compile(r'(?P<wrapper>\{\s*"(?:traces|data)"\s*:\s*)?\[')
_REQUEST = re.compile(r"(?<![a-z])request(?=\.json)")
_DECODER = json.JSONDecoder()

Records = Iterator[tuple[str, Any]]
"""Each record comes with its place."""


def sources_of(files: Sequence[TextFile]) -> list[tuple[TextFile, ...]]:
    """Pairs `NAME-request.json` with `NAME-response.json`. Two pairs may well have the same request."""
    by_path = {file.path: file for file in files}
    asking = (file for file in files if _REQUEST.search(file.path.name))
    wanted = ((file, file.path.with_name(_REQUEST.sub("response", file.path.name))) for file in asking)
    pairs = [(file, by_path[answer]) for file, answer in wanted if answer in by_path]
    paired = set(chain.from_iterable(pairs))
    return [*pairs, *((file,) for file in without_copies(file for file in files if file not in paired))]


def records_of(source: tuple[TextFile, ...]) -> Records:
    if len(source) == 2:
        requests, responses = (list(islice(_records_in(file), 2)) for file in source)
        if len(requests) == len(responses) == 1:
            return iter([(requests[0][0], {"request": requests[0][1], "response": responses[0][1]})])
    return chain.from_iterable(map(_records_in, source))


def _records_in(file: TextFile) -> Records:
    """A file is a row of JSON values, as JSON Lines are. A list is read entry by entry, unless it is a conversation."""
    with file.open() as text:
        window = _Window(text, str(file.path))
        while window.has_more():
            place = window.place
            if not (opening := _LIST.match(window.text, window.at)):
                yield place, window.value()
                continue
            window.move_to(opening.end())
            entries, start = window.entries(), window.position
            first = list(islice(entries, 1))
            if is_conversation([value for _, value in first]):
                messages = []
                for _, message in chain(first, entries):
                    window.require_small(window.position - start)
                    messages.append(message)
                yield place, messages
            else:
                yield from chain(first, entries)
            while opening["wrapper"] and window.take(",}") == ",":
                window.value()
                window.take(":")
                window.value()


class _Window:
    def __init__(self, file: TextIO, name: str) -> None:
        self.text, self.at, self.position = "", 0, 0
        self._file, self._name, self._line, self._has_strays = file, name, 1, False

    @property
    def place(self) -> str:
        return f"{self._name}, line {self._line}"

    def move_to(self, end: int) -> None:
        self._line += self.text.count("\n", self.at, end)
        self.position += end - self.at
        self.at = end

    def has_more(self) -> bool:
        """Moves past any white space."""
        while True:
            space = _SPACE.match(self.text, self.at)
            self.move_to(space.end() if space else self.at)
            if len(self.text) - self.at > _MARGIN or not self._widen():
                return self.at < len(self.text)

    def take(self, signs: str) -> str:
        if not self.has_more() or (sign := self.text[self.at]) not in signs:
            raise self._invalid(f"Expecting {' or '.join(map(repr, signs))}", self.at)
        self.move_to(self.at + 1)
        return sign

    def value(self) -> Any:
        self.has_more()
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.at)
            except json.JSONDecodeError as error:
                may_go_on = error.msg.startswith("Unterminated") or error.pos > len(self.text) - _MARGIN
                if not (may_go_on and self._widen()):
                    raise self._invalid(error.msg.removesuffix(" at").removesuffix(" starting"), error.pos) from None
            except (RecursionError, ValueError):
                raise UsageError(
                    f"{self.place}, is nested too deeply or has an endless number.", "Remove it."
                ) from None
            else:
                self.require_small(end - self.at)
                self.move_to(end)
                return value

    def entries(self) -> Records:
        """Reads to the end of a list that has just opened."""
        if self.has_more() and self.text[self.at] == "]":
            self.take("]")
            return
        number, sign = 0, ","
        while sign == ",":
            self.has_more()
            yield f"{self.place}, record {(number := number + 1)}", self.value()
            sign = self.take(",]")

    def require_small(self, characters: int) -> None:
        if characters > MAX_RECORD_MB * 2**20:
            raise UsageError(
                f"{self.place}, has a record of more than the limit of {MAX_RECORD_MB} MB.",
                "Write one call or trace a line. In pandas, that is to_json(orient='records', lines=True).",
            )

    def _widen(self) -> bool:
        self.require_small(unread := len(self.text) - self.at)
        if more := self._file.read(max(_WINDOW, unread)):
            self.text, self.at = self.text[self.at :] + more, 0
        if not self._has_strays and not more.isascii() and re.search(r"[\udc80-\udcff]", more):
            self._has_strays = True
            note(f"Warning: {self._name} has bytes that are no text. They were read as U+FFFD.")
        return bool(more)

    def _invalid(self, cause: str, position: int) -> UsageError:
        """The decoder notices that a line was cut only when the next one starts."""
        line = self._line + self.text[self.at : position].rstrip().count("\n")
        start = f", in the record that starts in line {self._line}" if line != self._line else ""
        return UsageError(
            f"{self._name}, line {line}, is not valid JSON: {cause}{start}.",
            "Correct or remove that line. If the file is no export, leave it out with a glob.",
        )
