"""What is sent to a model, and what comes back."""

import json
import re
from collections import Counter
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Future, wait
from contextlib import closing
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from itertools import islice
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, JsonValue, NonNegativeFloat, NonNegativeInt, field_validator

from recbench.core.record import Record, added_later
from recbench.core.values import canonical_json, sha256_bytes, sha256_json, sha256_text, well_formed

SEEDS_A_REPEAT = 100_000
"""A system may send one request several times for an item, so each repeat of the item has this many seeds for it."""
_OBJECT = re.compile(r'\{\s*"')
_MARKS = re.compile(r"(```\w*|<tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>)$")
_MOST_OBJECTS = 100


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

    @classmethod
    def from_openai(cls, tool: "Tool | Mapping[str, Any]") -> "Tool":
        """Takes OpenAI's form, or only its inner part."""
        return tool if isinstance(tool, Tool) else cls(**tool.get("function", tool))

    def as_openai(self) -> dict[str, Any]:
        function = {"name": self.name, "description": self.description, "parameters": json.loads(self.parameters)}
        if self.strict:
            function["strict"] = True
        return {"type": "function", "function": function}


class ToolCall(Record):
    id: Unicode = ""
    name: Unicode
    arguments: JsonText = "{}"
    opaque: dict[str, JsonValue] = added_later({})
    """Fields of the provider's own, which go back to it unread."""


class Message(Record):
    """It keeps what its provider sent, so that it can be sent back unchanged."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Unicode | tuple[dict[str, JsonValue], ...] | None = None
    """A text, a list of text parts, or nothing."""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: Unicode | None = None
    """In a message of the role `tool`, the call that it answers."""
    name: Unicode | None = added_later(None)
    opaque: dict[str, JsonValue] = added_later({})
    """Fields of the provider's own, which go back to it unread."""

    def __hash__(self) -> int:
        """Tool calls have no text, and many results have the same, so the calls and their ids must count too."""
        calls = ((call.id, call.name, call.arguments) for call in self.tool_calls)
        return hash((self.role, self.text, self.tool_call_id, *calls))

    @field_validator("content")
    @classmethod
    def _has_only_text(cls, content: object) -> object:
        """An image would be sent and not counted."""
        if isinstance(content, tuple) and not all(isinstance(part.get("text"), str) for part in content):
            raise ValueError("each part needs a text, since images and sound are not supported")
        return content

    @classmethod
    def from_openai(cls, message: "Message | Mapping[str, Any]") -> "Message":
        if isinstance(message, Message):
            return message
        calls = [
            ToolCall(id=call.get("id", ""), **call["function"], opaque=_other_keys(call, ("id", "type", "function")))
            for call in message.get("tool_calls") or ()
        ]
        known = {key: message[key] for key in ("role", "content", "tool_call_id", "name") if key in message}
        return cls(**known, tool_calls=tuple(calls), opaque=_other_keys(message, (*known, "tool_calls")))

    @property
    def text(self) -> str:
        if isinstance(self.content, tuple):
            return "\n".join(str(part["text"]) for part in self.content)
        return self.content or ""

    @property
    def parts(self) -> list[str]:
        """Each text in it."""
        return [text for text in (self.text, *_call_parts(self.tool_calls)) if text]

    @property
    def is_instruction(self) -> bool:
        return self.role in ("system", "developer")

    @property
    def text_with_calls(self) -> str:
        return "\n".join(filter(None, [self.text, *(f"{call.name}({call.arguments})" for call in self.tool_calls)]))

    def as_openai(self) -> dict[str, Any]:
        content = list(self.content) if isinstance(self.content, tuple) else self.content
        message: dict[str, Any] = {"role": self.role, "content": content, **self.opaque}
        for call in self.tool_calls:
            function = {"name": call.name, "arguments": call.arguments}
            sent = {"id": call.id, "type": "function", "function": function, **call.opaque}
            message.setdefault("tool_calls", []).append(sent)
        return message | {key: value for key in ("tool_call_id", "name") if (value := getattr(self, key)) is not None}

    def as_plain_openai(self) -> dict[str, Any]:
        """A chat template may silently drop the role `developer`, or a content that is not plain text."""
        return self.as_openai() | {"role": "system" if self.role == "developer" else self.role, "content": self.text}

    def for_a_template(self) -> dict[str, Any]:
        """Chat templates and Ollama also take a call's arguments parsed."""
        message = self.as_plain_openai()
        for call in message.get("tool_calls", ()):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
        return message


def _other_keys(fields: Mapping[str, Any], known: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key not in known}


class Constraints(Record):
    """What a request demands of the form of its reply. Each field is as in OpenAI's chat form, and None if unset."""

    tool_choice: JsonText | None = added_later(None)
    response_format: JsonText | None = added_later(None)
    parallel_tool_calls: JsonText | None = added_later(None)

    @classmethod
    def from_openai(cls, body: "Constraints | Mapping[str, Any]") -> "Constraints":
        """Takes them from the body of a request. A value that only spells out the default is left out."""
        if isinstance(body, Constraints):
            return body
        usual = {"tool_choice": "auto", "response_format": {"type": "text"}, "parallel_tool_calls": True}
        given = {key: body[key] for key, value in usual.items() if body.get(key) not in (None, value)}
        return cls(**{key: json.dumps(value, ensure_ascii=False) for key, value in given.items()})

    def as_openai(self) -> dict[str, Any]:
        return {key: json.loads(text) for key, text in self if text is not None}


UNCONSTRAINED = Constraints.model_construct()


@dataclass(frozen=True)
class Request:
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    model: str | None = None
    """The name of one of the asker's own models. None is the cell's model, or for a scorer its first."""
    repeat: int = 0
    """How often this item has asked the same before. A repeat is a call of its own, with another sampling seed."""
    context: str | None = None
    """The context that the cell's prompt was filled with. None where the system wrote the messages itself."""
    constraints: Constraints = UNCONSTRAINED

    @classmethod
    def of(cls, text: str) -> "Request":
        return cls((Message(role="user", content=text),))

    def in_repeat(self, number: int) -> "Request":
        """Returns the request as it is sent when its item has been asked `number` times before."""
        step = SEEDS_A_REPEAT if self.context is None else 1
        return replace(self, repeat=self.repeat + number * step) if number else self

    @property
    def is_plain(self) -> bool:
        """True if it is the text of one user message and nothing else."""
        first, *others = self.messages
        has_more = others or self.tools or self.constraints != UNCONSTRAINED
        return not has_more and first == Message(role="user", content=first.text)

    @property
    def callable_tools(self) -> tuple[Tool, ...]:
        return () if self.constraints.tool_choice == '"none"' else self.tools

    @property
    def parts(self) -> list[str]:
        """Each text that the model has to read."""
        found = [text for tool in self.tools for text in (tool.name, tool.description, tool.parameters)]
        found += [self.constraints.response_format or "", *(text for each in self.messages for text in each.parts)]
        return [text for text in found if text]

    @cached_property
    def text(self) -> str:
        return "\n\n".join(self.parts)

    @cached_property
    def sha256(self) -> str:
        """A plain request hashes as its text, so that the journals of every release match."""
        if self.is_plain and not self.repeat:
            return sha256_text(self.text)
        sent = [[each.plain() for each in own] for own in (self.messages, self.tools)]
        return _sha256_of_structure(sent, self.repeat, *filter(None, [self.constraints.plain()]))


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
    """The prompt's tokens that were read from a cache."""
    cache_write_tokens: NonNegativeInt = added_later(0)
    """The prompt's tokens that were written to a cache."""
    reasoning_tokens: NonNegativeInt = 0
    """The output's tokens that were spent on reasoning."""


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
    opaque: dict[str, JsonValue] = added_later({})
    """The fields of the provider's message that must go back to it with the results of its tool calls."""
    served_model: Unicode | None = added_later(None)
    """The model that the server says has answered."""
    provider: Unicode | None = added_later(None)
    """The provider that a router, such as OpenRouter, passed the call to."""
    prompt_cut: bool = added_later(False)
    """True if the call failed because the server read only a part of the prompt."""

    @property
    def parts(self) -> list[str]:
        """Each text that the model wrote."""
        return [text for text in (self.reasoning, self.text, *_call_parts(self.tool_calls)) if text]

    @property
    def message(self) -> Message:
        return Message(role="assistant", content=self.text, tool_calls=self.tool_calls, opaque=self.opaque)

    @property
    def text_with_calls(self) -> str:
        return self.message.text_with_calls

    @property
    def sha256(self) -> str:
        if not self.tool_calls and not self.reasoning and self.tool_error is None:
            return sha256_text(self.text)
        return _sha256_of_structure(self.text, self.reasoning, [c.plain() for c in self.tool_calls], self.tool_error)


T = TypeVar("T")
Step = Generator[Request | Future[Any], Reply, T]
"""A piece of work on one item, by a system or a scorer. It yields each request, and is sent the reply.

It may also yield a future of work that runs in the background. It goes on once that is done.
"""


def without_calls(result: T) -> Step[T]:
    """Returns a step that asks no model, and gives `result` at once."""
    yield from ()
    return result


def as_step(step: Step[T]) -> Step[T]:
    """A plugin's method that has no `yield` returns its result, and not a generator."""
    return step if isinstance(step, Generator) else without_calls(step)


def run_to_the_end(step: Step[T], answer: Callable[[Request], Reply]) -> T:
    """Runs a step outside the engine. `answer` gives the reply to each of its requests."""
    with closing(step := as_step(step)):
        try:
            asked = next(step)
            while True:
                if isinstance(asked, Future):
                    wait([asked])
                    asked = next(step)
                else:
                    asked = step.send(answer(asked))
        except StopIteration as end:
            result: T = end.value
            return result


class OwnRequests:
    """Numbers the requests that one system or scorer writes for one item, so that asking again samples again."""

    def __init__(self) -> None:
        self._times: Counter[tuple[str | None, str]] = Counter()

    def __len__(self) -> int:
        return self._times.total()

    def numbered(self, request: Request) -> Request:
        key = (request.model, request.sha256)
        self._times[key] += 1
        return replace(request, repeat=request.repeat + self._times[key] - 1, context=None)


def _call_parts(calls: tuple[ToolCall, ...]) -> list[str]:
    return [text for call in calls for text in (call.name, call.arguments)]


def _sha256_of_structure(*values: object) -> str:
    # No UTF-8 text starts with this byte, so no text can hash like a structure.
    return sha256_bytes(b"\xff" + canonical_json(values).encode())


def with_checked_calls(request: Request, reply: Reply) -> Reply:
    """Reads a reply's tool calls in whatever form they came, and checks them."""
    return _checked(request, with_calls_read(request, reply))


def checked_like(recorded: Reply, request: Request, reply: Reply) -> Reply:
    """Checks a replayed reply as `recorded` was checked. Earlier releases read only calls in the standard form."""
    unread = _checked(request, reply)
    is_alike = (unread.text_with_calls, unread.tool_error) == (recorded.text_with_calls, recorded.tool_error)
    return unread if is_alike else with_checked_calls(request, reply)


def with_calls_read(request: Request, reply: Reply) -> Reply:
    """Reads calls that a model wrote as JSON in its text, and arguments that are encoded twice."""
    offered = [tool.name for tool in request.callable_tools]
    if offered and not reply.tool_calls and reply.tool_error is None and reply.stop in (Stop.END, Stop.LENGTH):
        reply = reply.model_copy(update=_calls_in(reply.text, offered))
    return reply.model_copy(update={"tool_calls": tuple(map(_decoded, reply.tool_calls))})


def _calls_in(text: str, offered: list[str]) -> dict[str, Any]:
    """Returns the fields of a reply that change if its text has calls in JSON, with or without marks around them."""
    calls: list[ToolCall] = []
    before, end, is_json = "", 0, True
    for start in (found.start() for found in islice(_OBJECT.finditer(text), _MOST_OBJECTS)):
        if start < end:
            continue
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError):
            is_json = False
            continue
        lead = _MARKS.sub("", text[:start].rstrip(" \n[")).strip()
        listed = value.get("tool_calls")
        for call in filter(
            None, (_as_call(each, offered) for each in (listed if isinstance(listed, list) else [value]))
        ):
            if call.name in offered or not lead:  # an answer in prose may show a call of some other tool
                before = before if calls else lead
                calls.append(call)
    if calls:
        return {"text": before, "tool_calls": tuple(calls)}
    signs = (r"\{", rf'"name"\s*:\s*"({"|".join(map(re.escape, offered))})"', r'"(arguments|parameters)"\s*:')
    is_broken = not is_json and all(re.search(sign, text) for sign in signs)
    return {"tool_error": "a tool call in the reply's text is not valid JSON"} if is_broken else {}


def _as_call(value: object, offered: list[str]) -> ToolCall | None:
    """An answer may have a name too, so a call must have arguments and nothing that a call would not have."""
    value = value.get("function", value) if isinstance(value, dict) else value
    if not isinstance(value, dict) or not isinstance(name := value.get("name"), str):
        return None
    others = value.keys() - {"name", "id", "type"}
    if name in offered and others in ({"arguments"}, {"parameters"}):
        return ToolCall(name=name, arguments=value[others.pop()] or {})
    if others == {"arguments"} and isinstance(value["arguments"], dict):
        return ToolCall(name=name, arguments=value["arguments"])
    return None


def _decoded(call: ToolCall) -> ToolCall:
    inner = _json_value(call.arguments)
    is_encoded_twice = isinstance(inner, str) and json_object(inner) is not None
    return call.model_copy(update={"arguments": _as_json(inner)}) if is_encoded_twice else call


def _checked(request: Request, reply: Reply) -> Reply:
    """Gives each tool call an id, sets the stop reason that fits, and names a call that cannot be run."""
    if not reply.tool_calls and reply.tool_error is None:
        return reply
    calls = tuple(
        # Mistral's chat templates take nine letters or digits only.
        call.model_copy(update={"id": call.id or sha256_json([request.sha256, index])[:9]})
        for index, call in enumerate(reply.tool_calls)
    )
    errors = [reply.tool_error, *(call_error(call, request.tools) for call in calls)]
    update = {
        "tool_calls": calls,
        "tool_error": next(filter(None, errors), None),
        "stop": Stop.TOOL_CALLS if reply.stop is Stop.END else reply.stop,
    }
    return reply.model_copy(update=update)


def call_error(call: ToolCall, tools: tuple[Tool, ...]) -> str | None:
    tool = next((tool for tool in tools if tool.name == call.name), None)
    if tool is None:
        return f"no tool {call.name[:60]!r} was offered"
    arguments = json_object(call.arguments)
    if arguments is None:
        return f"the arguments of {call.name} are not a JSON object"
    required = (json_object(tool.parameters) or {}).get("required")
    missing = [name for name in required if str(name) not in arguments] if isinstance(required, list) else []
    return f"the call of {call.name} lacks the argument {missing[0]}" if missing else None


def json_object(text: str) -> dict[str, object] | None:
    value = _json_value(text)
    return value if isinstance(value, dict) else None


def _json_value(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
