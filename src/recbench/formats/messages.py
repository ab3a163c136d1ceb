"""`messages.jsonl`: the messages that the rows of a study on conversations refer to, each stored once.

Each turn sends its whole history again, so rows that held their requests would grow with the square of the turns.
A line of this file is known by its byte offset. It is a message, a list of tools, or a link `[EARLIER, MESSAGE]`, which
stands for the messages of the link `EARLIER`, or none, and then that message. So the turns of a conversation share
their links as far as their histories agree.

A scorer quotes a whole conversation in one message. So each text in its calls is stored as a link of its lines, and is
written as `{"lines": LINK}`.

A packed call has no `prompt` and no `context`. Its `tools` are an offset, and its `messages` are the last links of
its opening instructions and of the rest. A row's hashes are those of its unpacked form, so they cover this file too.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import IO, Any

from pydantic_core import to_json

from recbench.core.errors import Damaged
from recbench.core.messages import Constraints, Message, Request, Tool
from recbench.files import MAX_LINE_BYTES, parse_json, replacing, require_file
from recbench.formats.protocol import Protocol

MESSAGES_FILE = "messages.jsonl"
_OF_THE_SCORER = "scorer_calls"
_CALLS = ("calls", _OF_THE_SCORER)
_LINES_KEPT = 2**13

Plain = dict[str, Any]


@contextmanager
def packing(path: Path, protocol: Protocol) -> Iterator[Callable[[Plain], bytes]]:
    """Gives a function that turns a row into its line. Only a study on conversations gets the file."""
    families = {label for label, pin in protocol.families.items() if pin.has_conversations}
    if not families:
        yield _line
        return
    with replacing(path) as file:
        writer = _Writer(file)
        yield lambda row: _line(_with_calls(row, writer.packed) if row["family"] in families else row)


class _Writer:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._offsets: dict[bytes, int] = {}

    def packed(self, call: Plain, key: str) -> Plain:
        messages = call["messages"]
        if messages is None or call["context"] != call["prompt"]:
            return call
        if key == _OF_THE_SCORER:
            messages = list(map(self._by_lines, messages))
        # The instructions are linked apart, since some change in every call.
        opening = len(list(takewhile(lambda each: each["role"] in ("system", "developer"), messages)))
        links = {"instructions": self._linked(messages[:opening]), "history": self._linked(messages[opening:])}
        rest = {key: value for key, value in call.items() if key not in ("prompt", "context")}
        return rest | {"messages": links, "tools": self._stored(call["tools"])}

    def _by_lines(self, message: Plain) -> Plain:
        text = message["content"]
        return message | {"content": {"lines": self._linked(text.split("\n"))}} if isinstance(text, str) else message

    def _linked(self, values: Sequence[object]) -> int | None:
        link = None
        for value in values:
            link = self._stored([link, self._stored(value)])
        return link

    def _stored(self, value: object) -> int:
        line = _line(value)
        if (digest := hashlib.sha256(line).digest()[:16]) not in self._offsets:
            self._offsets[digest] = self._file.tell()
            self._file.write(line)
        return self._offsets[digest]


class StoredMessages:
    """The file is only opened for a row that refers to it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._value_at = lru_cache(_LINES_KEPT)(self._read)
        self._message_at = lru_cache(_LINES_KEPT)(lambda at: Message.model_validate(self._plain_message(at)))
        self._tools_at = lru_cache(16)(lambda at: tuple(map(Tool.model_validate, self._value_at(at)[0])))

    def unpacked(self, row: Any) -> Any:
        """Whatever is no packed call stays as it is, for the row's own validation to judge."""
        return _with_calls(row, lambda call, _: self._unpacked(call)) if isinstance(row, dict) else row

    def _unpacked(self, call: Any) -> Any:
        if not (isinstance(call, dict) and isinstance(links := call.get("messages"), dict)):
            return call
        try:
            offsets = [*self._listed(links["instructions"]), *self._listed(links["history"])]
            constraints = Constraints.model_validate(call.get("constraints", {}))
            messages, tools = tuple(map(self._message_at, offsets)), self._tools_at(call["tools"])
        except (ValueError, LookupError, TypeError, OverflowError, OSError):
            raise Damaged(self._path, "it lacks a message that a row refers to") from None
        text = Request(messages, tools, constraints=constraints).text
        plain = {"messages": list(map(self._plain_message, offsets)), "tools": self._value_at(call["tools"])[0]}
        return {"prompt": text, "context": text, **call, **plain}

    def _plain_message(self, offset: int) -> Any:
        message = self._value_at(offset)[0]
        if isinstance(content := message["content"], dict):
            return message | {"content": "\n".join(self._value_at(at)[0] for at in self._listed(content["lines"]))}
        return message

    def _listed(self, link: int | None) -> list[int]:
        """Returns the offsets of a link's messages. The limit on their size also ends links that go in a circle."""
        offsets, size = [], 0
        while link is not None:
            link, message = self._value_at(link)[0]
            offsets.append(message)
            size += self._value_at(message)[1] + 100
            if size > MAX_LINE_BYTES:
                raise ValueError
        return offsets[::-1]

    def _read(self, offset: int) -> tuple[Any, int]:
        """Returns the value of a line, and its size."""
        require_file(self._path)
        with self._path.open("rb") as file:
            file.seek(offset)
            line = file.readline(MAX_LINE_BYTES)
        return parse_json(line, self._path), len(line)


def _with_calls(row: Plain, changed: Callable[[Any, str], Any]) -> Plain:
    return row | {key: [changed(call, key) for call in row[key]] for key in _CALLS if isinstance(row.get(key), list)}


def _line(value: object) -> bytes:
    return to_json(value) + b"\n"
