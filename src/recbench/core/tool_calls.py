"""Holds a reply's tool calls to the tools that were offered, in the same way for every backend."""

import json

from recbench.core.hashing import sha256_json
from recbench.core.messages import Reply, Request, Stop, Tool, ToolCall


def with_checked_calls(request: Request, reply: Reply) -> Reply:
    """`reply` with an id for each call, the stop reason that fits, and the `tool_error` of a call that cannot run."""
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
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
