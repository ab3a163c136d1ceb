"""Takes the request, the response and the usage from where each writer keeps them, and makes a recorded call."""

import re
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from recbench.core.messages import UNCONSTRAINED, Constraints, Message, Tool, Usage
from recbench.core.values import flattened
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


@dataclass(frozen=True)
class RecordedCall:
    """A call in one form, whatever wrote it. Its ids and group only join calls, and are stored only as hashes."""

    place: str
    """Says where it is in the export, as in `week.jsonl, line 7`."""
    messages: tuple[Message, ...] = ()
    """All that was sent, with the system prompt first, and then the reply as one assistant message."""
    is_transcript: bool = False
    """True for a whole conversation, in which each assistant message is a turn. Otherwise only the last one is."""
    tools: tuple[Tool, ...] | None = None
    """None if the export does not say which tools were offered."""
    constraints: Constraints = UNCONSTRAINED
    problem: str | None = None
    """Why it cannot be replayed, in words that fit "3 turns have ...", such as `an image`."""
    lost_turns: int = 0
    """The turns that the problem costs. A transcript keeps the messages before the problem, and a call has none."""

    response_id: str | None = None
    """The provider's id of the reply."""
    previous_response_id: str | None = None
    """If set, the history of that call comes between this one's system prompt and its other messages."""
    span_id: str | None = None
    parent_span_id: str | None = None
    trace_id: str | None = None
    conversation_id: str | None = None
    group: str | None = None
    """The value that `family.columns.group` names."""

    file: int = 0
    """The number of its file in the export."""
    model: str | None = None
    usage: Usage | None = None
    """Its prompt tokens include those that were read from a cache or written to one."""
    time: datetime | None = None
    """In UTC."""


def request_of(value: object, *defaults: Json) -> Json:
    """Returns the body of a request. `defaults` are what its envelope says of it, with the most trusted last."""
    value = decoded(value)
    body = value if isinstance(value, dict) and "role" not in value else {"messages": value}
    given = (each for fields in (*defaults, body) for each in fields.items() if each[1] not in (None, {}))
    return {key: each for key, each in given if not (isinstance(each, str) and _UNSET.fullmatch(each))}


def lost_call(problem: str, place: str) -> RecordedCall:
    return RecordedCall(place, problem=problem, lost_turns=1)


def read_call(request: Json, response: Any, usage: Usage | None, place: str) -> RecordedCall:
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
        if problem := next((each.problem for each in sent if each.problem), None):
            raise Unreplayable(problem)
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


def read_transcript(request: Json, place: str) -> RecordedCall:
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


def read_mlflow(attributes: Json, place: str) -> RecordedCall:
    """`mlflow.chat.tools` comes last, since MLflow rewrites those schemas."""
    settings = {key: attributes.get(key) for key in ("instructions", "tools", "tool_choice", "parallel_tool_calls")}
    defaults = {"tools": attributes.get("mlflow.chat.tools")}, settings, as_object(attributes.get("invocation_params"))
    request = request_of(attributes.get("mlflow.spanInputs"), *defaults)
    usage = usage_of(as_object(attributes.get("mlflow.chat.tokenUsage")))
    return read_call(request, attributes.get("mlflow.spanOutputs"), usage, place)


def read_genai(attributes: Json, place: str) -> RecordedCall:
    schema = decoded(attributes.get("gen_ai.request.structured_output_schema"))
    wants_json = attributes.get("gen_ai.output.type") == "json"
    request = {
        "messages": decoded(attributes.get("gen_ai.input.messages")) or _messages(attributes, "gen_ai.prompt"),
        "instructions": decoded(attributes.get("gen_ai.system_instructions")),
        "tools": attributes.get("gen_ai.tool.definitions") or _numbered(attributes, "llm.request.functions") or None,
        # A format whose schema was not recorded cannot be replayed.
        "response_format": {"schema": schema} if schema else {"type": "json_schema"} if wants_json else None,
        "n": attributes.get("gen_ai.request.choice.count"),
    }
    response = attributes.get("gen_ai.output.messages") or _messages(attributes, "gen_ai.completion")[:1]
    return read_call(request, response, usage_of(_under(attributes, "gen_ai.usage")), place)


def read_openinference(attributes: Json, place: str) -> RecordedCall:
    """`input.value` and `output.value` have the provider's own bodies, if the span is from its SDK."""
    sent, received = (decoded(attributes.get(key)) for key in ("input.value", "output.value"))
    request = request_of(sent, as_object(decoded(attributes.get("llm.invocation_parameters"))))
    if "model" not in as_object(sent):
        tools = [tool.get("json_schema") for tool in _numbered(attributes, "llm.tools")]
        request = request_of(
            {"messages": _messages(attributes, "llm.input_messages") or None, "tools": tools or None}, request
        )
    if not as_object(received).keys() & {"choices", "output", "stop_reason"}:
        received = _messages(attributes, "llm.output_messages") or received
    return read_call(request, received, usage_of(_under(attributes, "llm.token_count")), place)


def _under(fields: Json, prefix: str) -> Json:
    return {key[len(prefix) + 1 :]: value for key, value in fields.items() if key.startswith(f"{prefix}.")}


def _numbered(fields: Json, prefix: str) -> list[Json]:
    """Gathers `PREFIX.N.KEY` into a list. A gap means that the span ran into its limit on attributes."""
    entries: dict[int, Json] = {}
    for key, value in _under(fields, prefix).items():
        if found := re.fullmatch(
            r"(\d{1,9})\.(?:(?:message|message_content|tool|tool_call)\.)?(?:function\.)?(.+)", key
        ):
            entries.setdefault(int(found[1]), {})[found[2]] = value
    if entries and max(entries) >= len(entries):
        raise Unreplayable(CUT)
    return [entries[number] for number in range(len(entries))]


def _messages(attributes: Json, prefix: str) -> list[Json]:
    """Reads messages that are spread over attributes, as by OpenInference and the older OpenTelemetry."""
    messages = []
    for each in _numbered(attributes, prefix):
        parts = decoded(content := each.get("content"))
        if isinstance(parts, list) and parts and all("type" in as_object(part) for part in parts):
            content = content if each.get("role") == "tool" else parts
        old_call = {"name": first_of(each, "function_call_name", "function_call.name")}
        old_call["arguments"] = first_of(each, "function_call_arguments_json", "function_call.arguments")
        calls = _numbered(each, "tool_calls") or ([old_call] if old_call["name"] else [])
        if not each.get("role"):
            raise Unreplayable(CUT)
        messages.append(
            each | {"type": "message", "content": _numbered(each, "contents") or content, "tool_calls": calls}
        )
    return messages


def read_langfuse(record: Json, place: str) -> RecordedCall:
    """Langfuse counts each token under one name only, unless `input` and `output` already make up the total."""
    settings = as_object(decoded(first_of(record, "modelParameters", "model_parameters")))
    metadata = as_object(decoded(record.get("metadata")))
    formats = {key: metadata.get(key) for key in ("response_format", "text_format")}
    counts = _counts_in(as_object(decoded(first_of(record, "usageDetails", "usage_details", "usage"))))

    def total(pattern: str) -> int:
        return sum(count for name, count in counts.items() if re.search(pattern, name))

    is_whole = total("^(input|output)$") == counts.get("total")
    usage = {
        "input": total("^input$" if is_whole else "^input(?!_modality)|cache(?!d_modality)"),
        "output": total("^output$" if is_whole else "^output(?!_modality)|reasoning"),
        "cache_read": total("cache_read|cached_tokens"),
        "cache_write": total("cache_(creation|write)"),
        "reasoning": total("reasoning"),
    }
    return read_call(request_of(record.get("input"), formats, settings), record.get("output"), usage_of(usage), place)


def read_litellm(record: Json, place: str) -> RecordedCall:
    """A spend log has the request in `proxy_server_request`."""
    if record.get("cache_hit") in (True, "True"):
        raise Unreplayable("a reply from a gateway's cache")
    defaults = [as_object(decoded(record.get(key))) for key in ("model_parameters", "proxy_server_request")]
    request = request_of({"messages": decoded(record.get("messages")), "model": record.get("model")}, *defaults)
    usage = usage_of({key: record.get(key) for key in ("prompt_tokens", "completion_tokens")})
    return read_call(request, record.get("response"), usage, place)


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
    prompt = drafts[0].texts if drafts and drafts[0].role in ("system", "developer") else None
    if system := request.get("instructions") or (None if prompt else request.get("system")):
        own = drafts_of([{"role": "system", "content": system}])
        drafts = drafts if own[0].texts == prompt else own + drafts
    if not drafts:
        raise Unreplayable(NO_MESSAGES)
    tools = appended or decoded(first_of(request, "tools", "functions"))
    if tools is None or (tools and all(map(_is_only_a_name, as_list(tools)))):
        return drafts, None
    return drafts, tools_of(tools)


def _is_only_a_name(tool: object) -> bool:
    """OpenTelemetry leaves out the descriptions and schemas of tools unless it is told to record them."""
    if not isinstance(tool := decoded(tool), dict):
        return isinstance(tool, str) and bool(re.fullmatch(r"[\w.-]+", tool))
    return tool.get("type") in (None, "function") and {key for key in tool if tool[key]} <= {"type", "name"}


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
    elif as_object(value).keys() & {"content", "tool_calls"} and not first_of(value, "role", "type"):
        value = value | {"role": "assistant"}
    entries = as_list(value or None)
    has_alternatives = not fields and request.get("n") not in (None, 1, "1")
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


def _counts_in(fields: Json) -> dict[str, int]:
    """OTLP writes a whole number as text."""
    texts = {name: str(value).removesuffix(".0") for name, value in flattened(fields).items()}
    return {name: int(text) for name, text in texts.items() if re.fullmatch(r"[0-9]{1,12}", text)}


def usage_of(fields: Json) -> Usage | None:
    """Reads counts in which the input includes the cached tokens, under the names of any dialect."""
    counts = _counts_in(fields)
    found = {
        key: max(own)
        for key, pattern in _COUNTS.items()
        if (own := [count for name, count in counts.items() if re.fullmatch(pattern, name)])
    }
    cached = found.get("cached_tokens", 0) + found.get("cache_write_tokens", 0)
    if cached > found.get("prompt_tokens", cached):  # this writer has passed on Anthropic's count
        found["prompt_tokens"] += cached
    return Usage(**found) if found.get("prompt_tokens") else None


def _usage_of_a_provider(fields: Json) -> Usage | None:
    """Anthropic alone gives no total, and leaves the cached tokens out of its input."""
    counts = _counts_in(fields)
    if "input_tokens" in counts and "total_tokens" not in counts:
        parts = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        counts["input_tokens"] = sum(counts.get(name, 0) for name in parts)
    return usage_of(counts)
