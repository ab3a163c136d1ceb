"""Reads a reply of Ollama's /api/chat."""

import json
from collections.abc import Mapping

import ollama

from recbench.core.messages import Reply, Stop, ToolCall, Usage
from recbench.models.failures import Transient
from recbench.models.wire.errors import failure_inside, not_a_reply


def read_reply(body: str, headers: Mapping[str, str]) -> Reply:
    try:
        fields = json.loads(body)
        if fields.get("error"):
            raise failure_inside(fields["error"], headers)
        response = ollama.ChatResponse.model_validate(fields)
        calls = [call.function for call in response.message.tool_calls or ()]
        reply = Reply(
            text=response.message.content or "",
            tool_calls=tuple(
                ToolCall(name=call.name, arguments=json.dumps(call.arguments, ensure_ascii=False)) for call in calls
            ),
            reasoning=response.message.thinking or "",
            stop=Stop.LENGTH if response.done_reason == "length" else Stop.END,
            usage=Usage(prompt_tokens=response.prompt_eval_count or 0, output_tokens=response.eval_count or 0),
        )
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise not_a_reply(body, "a reply in Ollama's format") from None
    if not response.done or response.done_reason not in (None, "stop", "length"):
        raise Transient("Ollama did not finish its reply, as when its runner fails or the model repeats one token")
    return reply
