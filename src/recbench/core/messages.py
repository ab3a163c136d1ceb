"""What is sent to a model, and what comes back."""

import json
from collections.abc import Generator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, NonNegativeFloat, NonNegativeInt

from recbench.core.hashing import canonical_json, sha256_bytes, sha256_text, well_formed
from recbench.core.record import Record

SEEDS_A_REPEAT = 100_000
"""A system may send one request several times for an item, so each repeat of the item has this many seeds for it."""


def _as_unicode(value: object) -> object:
    return well_formed(value) if isinstance(value, str) else value


def _as_json(value: object) -> str:
    return well_formed(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


Unicode = Annotated[str, BeforeValidator(_as_unicode)]
JsonText = Annotated[str, BeforeValidator(_as_json)]
"""JSON kept as text, since the model sees the order of its keys. Any other value is written as JSON."""


class Tool(Record):
    name: Unicode
    description: Unicode = ""
    parameters: JsonText = '{"type": "object", "properties": {}}'
    """A JSON Schema of the arguments."""
    strict: bool = False

    def as_openai(self) -> dict[str, Any]:
        function = {"name": self.name, "description": self.description, "parameters": json.loads(self.parameters)}
        if self.strict:
            function["strict"] = True
        return {"type": "function", "function": function}


class ToolCall(Record):
    id: Unicode = ""
    name: Unicode
    arguments: JsonText = "{}"


class Message(Record):
    role: Literal["system", "user", "assistant", "tool"]
    content: Unicode
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: Unicode | None = None
    """In a message of the role `tool`, the call that it answers."""

    def as_openai(self, *, parse_arguments: bool = False) -> dict[str, Any]:
        """Ollama and chat templates want a call's arguments parsed."""
        message: dict[str, Any] = {"role": self.role, "content": self.content}
        for call in self.tool_calls:
            arguments = json.loads(call.arguments) if parse_arguments else call.arguments
            function = {"name": call.name, "arguments": arguments}
            message.setdefault("tool_calls", []).append({"id": call.id, "type": "function", "function": function})
        if self.tool_call_id is not None:
            message["tool_call_id"] = self.tool_call_id
        return message


@dataclass(frozen=True)
class Request:
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    model: str | None = None
    """The name of one of the system's own models. None is the cell's model."""
    repeat: int = 0
    """How often this item has asked the same before. A repeat is a call of its own, with another sampling seed."""
    context: str | None = None
    """The context that the cell's prompt was filled with. None where the system wrote the messages itself."""

    @classmethod
    def of(cls, text: str) -> "Request":
        return cls((Message(role="user", content=text),))

    def in_repeat(self, number: int) -> "Request":
        """As it is sent when its item has been asked `number` times before."""
        step = SEEDS_A_REPEAT if self.context is None else 1
        return replace(self, repeat=self.repeat + number * step) if number else self

    @property
    def is_plain(self) -> bool:
        """It is one user message and nothing else."""
        first, *others = self.messages
        is_text = first.role == "user" and not first.tool_calls and first.tool_call_id is None
        return is_text and not others and not self.tools

    @property
    def parts(self) -> list[str]:
        """Each text that the model has to read."""
        found = [text for tool in self.tools for text in (tool.name, tool.description, tool.parameters)]
        for message in self.messages:
            found += [message.content, *_call_parts(message.tool_calls)]
        return [text for text in found if text]

    @cached_property
    def text(self) -> str:
        return "\n\n".join(self.parts)

    @cached_property
    def sha256(self) -> str:
        """A plain request hashes as its text, so that the journals of every release match."""
        if self.is_plain and not self.repeat:
            return sha256_text(self.text)
        return _sha256_of_structure(
            [[each.plain() for each in own] for own in (self.messages, self.tools)], self.repeat
        )


class Stop(StrEnum):
    END = "end"
    LENGTH = "length"
    TOOL_CALLS = "tool_calls"
    REFUSAL = "refusal"
    ERROR = "error"


class Usage(Record):
    """In the model's own tokens, as the backend reports them."""

    prompt_tokens: NonNegativeInt = 0
    output_tokens: NonNegativeInt = 0
    cached_tokens: NonNegativeInt = 0
    """Of the prompt's."""
    reasoning_tokens: NonNegativeInt = 0
    """Of the output's."""


class Attempt(Record):
    """A try that failed before the one that counts."""

    error: Unicode
    latency_s: NonNegativeFloat


class Reply(Record):
    text: Unicode = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_error: Unicode | None = None
    """Why a tool call in this reply cannot be run. That is the model's miss, and not a failure of the call."""
    reasoning: Unicode = ""
    stop: Stop = Stop.END
    error: Unicode | None = None
    latency_s: NonNegativeFloat = 0.0
    usage: Usage = Usage()
    token_ids: tuple[int, ...] | None = None
    """The generated tokens, where the backend knows them. Replay forces them through the model."""
    attempts: tuple[Attempt, ...] = ()

    @property
    def parts(self) -> list[str]:
        """Each text that the model wrote."""
        return [text for text in (self.reasoning, self.text, *_call_parts(self.tool_calls)) if text]

    @property
    def text_with_calls(self) -> str:
        return "\n".join(filter(None, [self.text, *(f"{call.name}({call.arguments})" for call in self.tool_calls)]))

    @property
    def sha256(self) -> str:
        if not self.tool_calls and not self.reasoning and self.tool_error is None:
            return sha256_text(self.text)
        return _sha256_of_structure(self.text, self.reasoning, [c.plain() for c in self.tool_calls], self.tool_error)


Episode = Generator[Request | Future[Any], Reply, str]
"""A system's work on one item. It yields each request, is sent the reply, and returns its answer.

Only a compressor that the engine has given `Trace.shared` also yields futures. It goes on when they are done.
"""


def _call_parts(calls: tuple[ToolCall, ...]) -> list[str]:
    return [text for call in calls for text in (call.name, call.arguments)]


def _sha256_of_structure(*values: object) -> str:
    # No UTF-8 text starts with this byte, so no text can hash like a structure.
    return sha256_bytes(b"\xff" + canonical_json(values).encode())
