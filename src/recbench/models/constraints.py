"""What a request's `tool_choice`, `response_format` and `parallel_tool_calls` need of a backend and of its reply."""

import json
from collections.abc import Collection
from enum import StrEnum
from typing import Any

from recbench.core.messages import Reply, Request, Stop, with_calls_read


class Ability(StrEnum):
    """What only the code that picks the model's tokens can do. Any backend can forbid calls, or keep to one."""

    ANY_CALL = "force a tool call"
    NAMED_CALL = "follow a tool_choice that names a tool"
    JSON = "hold a reply to a JSON format"
    OTHER_FORMAT = "follow a response_format that is neither json_object nor json_schema"
    FORMAT_OR_CALL = "be relied on to let the model call a tool under a response_format"


def lacking(who: str, request: Request, abilities: Collection[Ability] = ()) -> str | None:
    """Says what `request` needs of a backend that has only these abilities."""
    fields, needs = request.constraints.as_openai(), []
    if (choice := fields.get("tool_choice", "none")) != "none":
        needs.append(Ability.ANY_CALL if choice == "required" else Ability.NAMED_CALL)
    if "response_format" in fields:
        needs.append(Ability.JSON if reply_schema(request) else Ability.OTHER_FORMAT)
        if request.callable_tools:
            needs.append(Ability.FORMAT_OR_CALL)
    return next((f"{who} cannot {need}" for need in needs if need not in abilities), None)


def reply_schema(request: Request) -> dict[str, Any] | None:
    """Returns the JSON Schema that the request's `response_format` stands for, if it asks for JSON."""
    match request.constraints.as_openai().get("response_format"):
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)}} if schema:
            return schema
        case {"type": "json_schema" | "json_object"}:
            return {"type": "object"}
    return None


def with_allowed_calls(request: Request, reply: Reply) -> Reply:
    """Keeps only the first call if parallel ones are off, as vLLM does. Ollama and llama.cpp may send more."""
    if request.constraints.as_openai().get("parallel_tool_calls") is not False:
        return reply
    reply = with_calls_read(request, reply)
    return reply.model_copy(update={"tool_calls": reply.tool_calls[:1]})


def ignored_constraint(request: Request, reply: Reply) -> str | None:
    """Names a constraint that a whole reply breaks. Many servers accept these fields and do nothing with them."""
    fields = request.constraints.as_openai()
    if not fields or reply.stop not in (Stop.END, Stop.TOOL_CALLS):
        return None
    reply = with_calls_read(request, reply)
    if reply.tool_error:
        return None
    called = [call.name for call in reply.tool_calls]
    match fields.get("tool_choice"):
        case "none" if called:
            return "tool_choice"
        case "required" if not called:
            return "tool_choice"
        case {"function": {"name": str(name)}} if set(called) != {name}:
            return "tool_choice"
    if reply_schema(request) and not called:
        try:
            json.loads(reply.text)
        except (ValueError, RecursionError):
            return "response_format"
    return None
