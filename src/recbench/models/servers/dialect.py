"""How a request changes on the wire so that a provider takes it. What a study stores stays as it was asked."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from recbench.core.messages import Message, Request, Tool, ToolCall
from recbench.core.values import sha256_text

Named = TypeVar("Named", Tool, ToolCall, Message)

_LONGEST_NAME = 64
_STANDARD_FIELDS = ("role", "content", "name", "tool_calls", "id", "type", "function")
_UNWANTED = re.compile(r"unsupported|unknown|unrecognized|not (permitted|allowed)", re.I)
_SIGNATURE, _REASONING = "thought_signature", "reasoning_content"
_UNSIGNED = {"google": {_SIGNATURE: "skip_thought_signature_validator"}}
"""Gemini accepts this in place of a signature, for a call that it did not write."""


def wire_names(request: Request) -> dict[str, str]:
    """Maps each tool name that OpenAI or Gemini would refuse to one that they take, and that no other tool has."""
    taken = {tool.name for tool in request.tools}
    taken |= {call.name for message in request.messages for call in message.tool_calls}
    names = {}
    for name in sorted(taken):
        plain = re.sub(r"[^\w-]|^(?=[\d-]|$)", "_", name, flags=re.ASCII)
        if plain == name and len(name) <= _LONGEST_NAME:
            continue
        while plain in taken or len(plain) > _LONGEST_NAME:
            plain = f"{plain[: _LONGEST_NAME - 9]}_{sha256_text(plain)[:8]}"
        names[name] = plain
        taken.add(plain)
    return names


def renamed(things: tuple[Named, ...], names: Mapping[str, str]) -> tuple[Named, ...]:
    return tuple(
        each.model_copy(update={"name": names[str(each.name)]}) if each.name in names else each for each in things
    )


def with_names(request: Request, names: Mapping[str, str]) -> Request:
    messages = tuple(
        message.model_copy(update={"tool_calls": renamed(message.tool_calls, names)})
        for message in renamed(request.messages, names)
    )
    constraints = request.constraints
    if constraints.tool_choice:
        choice = json.loads(constraints.tool_choice, object_hook=partial(_with_name, names))
        constraints = constraints.model_copy(update={"tool_choice": json.dumps(choice)})
    return replace(request, messages=messages, tools=renamed(request.tools, names), constraints=constraints)


def _with_name(names: Mapping[str, str], fields: dict[str, Any]) -> dict[str, Any]:
    name = str(fields.get("name"))
    return fields | {"name": names[name]} if name in names else fields


def with_results_named(messages: list[dict[str, Any]], key: str) -> list[dict[str, Any]]:
    """Ollama's templates know a result by its tool's name. Call ids may repeat, so the latest open call counts."""
    open_calls: list[dict[str, Any]] = []
    for message in messages:
        open_calls[:0] = message.get("tool_calls", ())
        if call := next((each for each in open_calls if each["id"] == message.get("tool_call_id")), None):
            open_calls.remove(call)
            message[key] = call["function"]["name"]
    return messages


class Demands:
    """The fields that a provider wants, or does not want, in the assistant's earlier messages.

    A conversation may hold turns that this provider did not write, such as the scripted call that reads a document.
    Its refusals tell what they need. Its address would not, since it may stand behind a gateway.
    """

    def __init__(self) -> None:
        self._wanted: set[str] = set()
        self._unwanted: set[str] = set()

    def learn(self, refusal: str) -> None:
        if _UNWANTED.search(refusal):
            self._unwanted.update(re.findall(r"""(?<=['"`.])\w+""", refusal))
        else:
            self._wanted.update(field for field in (_SIGNATURE, _REASONING) if field in refusal)

    def met(self, messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [self._fitted(message) if message["role"] == "assistant" else message for message in messages]

    def _fitted(self, message: dict[str, Any]) -> dict[str, Any]:
        calls = list(message.get("tool_calls", ()))
        if _REASONING in self._wanted and not message.get(_REASONING):
            message = message | {_REASONING: " "}  # some providers take an empty text for a missing one
        if _SIGNATURE in self._wanted and calls and not calls[0].get("extra_content"):
            calls[0] = calls[0] | {"extra_content": _UNSIGNED}  # Gemini signs only the first of parallel calls
        return self._pruned(message) | ({"tool_calls": list(map(self._pruned, calls))} if calls else {})

    def _pruned(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in fields.items() if key in _STANDARD_FIELDS or key not in self._unwanted}
