"""Makes a recorded call of a request and its response, once they are out of their envelope."""

import re
from dataclasses import replace
from typing import Any

from recbench.core.messages import Tool, Usage
from recbench.core.values import flattened
from recbench.data.traces.calls import RecordedCall
from recbench.data.traces.dialects import (
    CUT,
    ELSEWHERE,
    NO_MESSAGES,
    NO_REPLY,
    Draft,
    Json,
    Unreplayable,
    as_list,
    as_object,
    constraints_of,
    decoded,
    drafts_of,
    first_of,
    flaw_in,
    replayable,
    tools_of,
)

_ECHOED = (
    *("instructions", "tools", "tool_choice", "parallel_tool_calls", "text"),
    *("previous_response_id", "conversation", "prompt"),
)
_UNSET = re.compile(r"NOT_GIVEN|<\w+\.(Omit|NotGiven) object at \w+>")
"""This is how MLflow records an argument that an SDK leaves out."""
_UNKNOWN_REPLY = "a reply in an unknown form"
_COUNTS = {
    "prompt_tokens": r"(prompt|input)(_tokens)?",
    "output_tokens": r"(completion|output)(_tokens)?",
    "cached_tokens": r".*(cached_tokens|cache_read([._]input_tokens)?|cache_hit_tokens)",
    "cache_write_tokens": r".*cache_(write|creation)(([._]input)?_tokens)?",
    "reasoning_tokens": r".*reasoning(_tokens|\.output_tokens)?",
}


def request_of(value: object, *defaults: Json) -> Json:
    """Returns the body of a request. `defaults` are what its envelope says of it, with the most trusted last."""
    value = decoded(value)
    body = value if isinstance(value, dict) and "role" not in value else {"messages": value}
    given = (each for fields in (*defaults, body) for each in fields.items() if each[1] not in (None, {}))
    return {key: each for key, each in given if not (isinstance(each, str) and _UNSET.fullmatch(each))}


def read_call(place: str, request: Json, response: Any, usage: Usage | None) -> RecordedCall:
    """`usage` is the envelope's, which counts only if the response has none."""
    fields = as_object(decoded(response))
    if fields.get("object") == "response":  # it repeats the request's settings, of which tracers keep only some
        request = request_of(request, {key: fields.get(key) for key in _ECHOED})
    response_id = fields.get("id") if fields.keys() & {"choices", "output", "usage", "stop_reason"} else None
    call = RecordedCall(
        place,
        response_id=_as_id(response_id),
        previous_response_id=_as_id(request.get("previous_response_id")),
        usage=_usage_of_a_provider(as_object(fields.get("usage"))) or usage,
    )
    try:
        sent, tools = _sent(request)
        drafts = [*sent, _reply(response, request)]
        messages, problem = replayable(drafts, is_continued=bool(call.previous_response_id))
        if problem:
            raise Unreplayable(problem)
        if tools is None and "model" in request and not any(each.calls or each.answers for each in drafts):
            tools = ()  # a whole request that names no tools had none
        constraints = constraints_of(request, has_tools=tools != ())
    except Unreplayable as error:
        return replace(call, problem=str(error), lost_turns=1)
    return replace(call, messages=messages, tools=tools, constraints=constraints)


def read_transcript(place: str, request: Json) -> RecordedCall:
    """Any constraints belong to the request that was not answered, and not to the turns in its history."""
    turns = sum(draft.role == "assistant" for draft in drafts_of(as_list(first_of(request, "messages", "input"))))
    try:
        drafts, tools = _sent(request)
        messages, problem = ((), ELSEWHERE) if request.get("previous_response_id") else replayable(drafts)
    except Unreplayable as error:
        messages, tools, problem = (), None, str(error)
    lost = turns - sum(message.role == "assistant" for message in messages) if turns else 1
    problem = (problem or NO_REPLY) if lost else None
    return RecordedCall(place, messages, is_transcript=True, tools=tools, problem=problem, lost_turns=lost)


def _sent(request: Json) -> tuple[list[Draft], tuple[Tool, ...] | None]:
    given = first_of(request, "messages", "input")
    if not given:
        raise Unreplayable(NO_MESSAGES)
    if request.get("conversation") or as_object(request.get("prompt")).get("id"):
        raise Unreplayable(ELSEWHERE)
    entries = [{"role": "user", "content": _whole(given)}] if isinstance(given, str) else as_list(given)
    if len(entries) == 1 and isinstance(entries[0], list):  # LangChain sends a batch
        entries = entries[0]
    appended = [each["content"] for each in entries if _is_a_schema(as_object(each))]
    drafts = drafts_of([each for each in entries if not _is_a_schema(as_object(each))])
    if system := first_of(request, "system", "instructions"):
        prompt = drafts_of([{"role": "system", "content": system}])
        drafts = (
            drafts if drafts and drafts[0].texts == prompt[0].texts and drafts[0].role != "user" else prompt + drafts
        )
    if not drafts:
        raise Unreplayable(NO_MESSAGES)
    tools = appended or first_of(request, "tools", "functions")
    return drafts, None if tools is None else tools_of(tools)


def _is_a_schema(message: Json) -> bool:
    """Langfuse appends the tools of a LangChain call as messages of the role `tool` that answer no call."""
    has_a_schema = as_object(message.get("content")).keys() & {"function", "input_schema", "parameters", "type"}
    return message.get("role") == "tool" and not first_of(message, "tool_call_id", "name") and bool(has_a_schema)


def _whole(text: str) -> str:
    """A text that starts as JSON and does not parse is what a limit on its length left of the messages."""
    if flaw := flaw_in(text) or (re.match(r"""\s*(\[\s*)*\{\s*["']""", text) and decoded(text) is text and CUT):
        raise Unreplayable(flaw)
    return text


def _reply(response: Any, request: Json) -> Draft:
    value = decoded(response)
    fields = as_object(value)
    if choices := as_list(first_of(fields, "choices", "generations")):
        choice = as_object(next(iter(as_list(choices[0])), None))
        value = first_of(choice, "message", "text") or choice
    elif "role" not in fields and fields.keys() & {"output", "message", "error", "choices"}:
        value = None if fields.get("error") else first_of(fields, "output", "message")
    if isinstance(value, str) and value:
        if re.match(r"\s*(data|event): ", value):  # the events of a stream
            raise Unreplayable(_UNKNOWN_REPLY)
        value = {"role": "assistant", "content": _whole(value)}
    entries = as_list(value or None)
    has_alternatives = request.get("n") not in (None, 1, "1")
    reply, *others = drafts_of(entries[:1] if has_alternatives else entries) or [Draft("assistant")]
    if any(each.role != "assistant" for each in (reply, *others)):
        raise Unreplayable(_UNKNOWN_REPLY)
    for other in others:
        reply.absorb(other)
    if not (any(reply.texts) or reply.calls or reply.problem):
        raise Unreplayable(NO_REPLY)
    return reply


def _as_id(value: object) -> str | None:
    return value.encode(errors="backslashreplace").decode() if value and isinstance(value, str) else None


def counts_in(fields: Json) -> dict[str, int]:
    """OTLP writes a whole number as text."""
    texts = {name: str(value).removesuffix(".0") for name, value in flattened(fields).items()}
    return {name: int(text) for name, text in texts.items() if re.fullmatch(r"[0-9]{1,12}", text)}


def usage_of(fields: Json) -> Usage | None:
    """Reads counts in which the input includes the cached tokens, under the names of any dialect."""
    counts = counts_in(fields)
    found = {
        key: max(own)
        for key, pattern in _COUNTS.items()
        if (own := [count for name, count in counts.items() if re.fullmatch(pattern, name)])
    }
    return Usage(**found) if found.get("prompt_tokens") else None


def _usage_of_a_provider(fields: Json) -> Usage | None:
    """Anthropic alone gives no total, and leaves the cached tokens out of its input."""
    counts = counts_in(fields)
    if not counts.keys() & {"total_tokens", "prompt_tokens"}:
        parts = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        counts["input_tokens"] = sum(counts.get(name, 0) for name in parts)
    return usage_of(counts)
