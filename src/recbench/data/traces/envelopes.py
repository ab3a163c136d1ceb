"""Finds the calls in an export, whatever tool wrote it, and says which of them belong together."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import jmespath

from recbench.console import note
from recbench.core.errors import UsageError
from recbench.core.values import canonical_json, well_formed
from recbench.data.readers.text import TextFile, files_of
from recbench.data.traces.bodies import counts_in, read_call, read_transcript, request_of, usage_of
from recbench.data.traces.calls import RecordedCall
from recbench.data.traces.dialects import (
    CUT,
    NO_MESSAGES,
    REDACTED,
    Json,
    Unreplayable,
    as_list,
    as_object,
    decoded,
    first_of,
    is_conversation,
)
from recbench.data.traces.records import records_of, sources_of

MAX_EXPORT_MB = 2048
MAX_FILES = 50_000

_SETTINGS = {
    "MLflow": "Record with mlflow.openai.autolog() or its like, and let no span processor clear the inputs.",
    "OpenTelemetry": "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY, or for OpenLLMetry "
    "TRACELOOP_TRACE_CONTENT=true, and record again.",
    "OpenInference": "Unset OPENINFERENCE_HIDE_INPUTS and the other OPENINFERENCE_HIDE_ variables, and record again.",
    "Langfuse": "Export the fields input and output, and record with "
    "LANGFUSE_OBSERVE_DECORATOR_IO_CAPTURE_ENABLED=true and no mask.",
    "LiteLLM": "Set turn_off_message_logging to false, or for spend logs store_prompts_in_spend_logs to true.",
    "": "Record the messages of each request and its reply.",
}
"""How each writer is made to record messages."""
_CONVERSATION = (
    *("gen_ai.conversation.id", "mlflow.trace.session", "session.id", "langfuse.session.id"),
    *("conversation_id", "conversationId", "session_id", "sessionId", "thread_id"),
)
_TIME = (
    *("start_time_unix_nano", "startTimeUnixNano", "start_time", "startTime"),
    *("timestamp", "time", "created_at", "created"),
)
_SPANS = ("resourceSpans", "scopeSpans", "spans", "observations")
_WRAPPERS = ("traces", "data", "calls", "conversations")
_SPAN_KINDS = (
    *("mlflow.spanType", "openinference.span.kind", "span_kind"),
    *("gen_ai.operation.name", "llm.request.type", "traceloop.span.kind"),
)
_CALL_KINDS = ("chat_model", "llm", "chat", "completion", "text_completion", "generate_content")
_LITELLM_CALLS = re.compile(r"a?((text_)?completion|responses|anthropic_messages|generate_content.*)|pass_through.*|")


@dataclass(frozen=True)
class _Node:
    """A call, or another span or a trace, which may name the conversation of the calls below it."""

    scopes: tuple[Json, ...]
    """The objects in which a field is looked up, from the nearest on."""
    read: Callable[[str], RecordedCall] | None = None
    writer: str = ""
    trace_id: str | None = None
    span_id: str | None = None
    parent_id: str | None = None

    def field(self, *names: str) -> Any:
        return next(
            (value for name in names for each in self.scopes if (value := first_of(each, name)) is not None), None
        )


class _Link(NamedTuple):
    parent_id: str | None
    is_call: bool
    conversation_id: str | None
    group: str | None


def read_calls(path: Path, group: str | None = None, encoding: str | None = None) -> Iterator[RecordedCall]:
    """`path` is a file, a folder or a glob. An export that is of no use as a whole is refused at its end."""
    sources = sources_of(files_of(path, encoding, MAX_EXPORT_MB, MAX_FILES))
    link_of = partial(_link_of, group)

    @cache
    def links() -> dict[tuple[str | None, str | None], _Link]:
        """A span is written after its children, or in another file, so the tree takes a pass of its own."""
        return {(node.trace_id, node.span_id): link_of(node) for _, node in _nodes(sources) if node and node.trace_id}

    writer, has_messages, has_group, unknown, first_unknown = None, False, not group, 0, ""
    try:
        for place, node in _nodes(sources):
            if node is None:
                unknown, first_unknown = unknown + 1, first_unknown or place
            elif node.read:
                call = _placed(node, place, link_of(node), links() if node.span_id else {})
                writer, has_group = writer or node.writer, has_group or call.group is not None
                has_messages = has_messages or bool(call.messages) or call.problem not in (NO_MESSAGES, REDACTED)
                yield call
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply.", "Flatten it.") from None
    if writer is None:
        raise UsageError(
            f"{path} holds no LLM calls or conversations.",
            'Give {"request": ..., "response": ...} on each line, lists of messages, or an export with the spans '
            "of the calls from MLflow, OpenTelemetry, OpenInference, Langfuse or LiteLLM.",
        )
    if not has_messages:
        raise UsageError(f"The calls in {path} have no messages, or only redacted ones.", _SETTINGS[writer])
    if not has_group:
        raise UsageError(
            f"No call in {path} has a value for family.columns.group={group}.",
            "Name a field of the records, of their metadata or of their trace, or give a JMESPath.",
        )
    if unknown:
        note(f"Notice: {unknown} records are neither calls nor spans, and are left out. The first is {first_unknown}.")


def _link_of(group: str | None, node: _Node) -> _Link:
    value = node.field(group) if group else None
    for scope in node.scopes if group and value is None else ():
        with suppress(ValueError, TypeError):  # a name such as `task id` is no JMESPath
            if (value := jmespath.search(group, scope)) is not None:
                break
    return _Link(node.parent_id, bool(node.read), _name(node.field(*_CONVERSATION)), _name(value))


def _placed(node: _Node, place: str, own: _Link, links: dict[tuple[str | None, str | None], _Link]) -> RecordedCall:
    """Reads the call. It takes the conversation and the group from the nearest span above it that has them."""
    assert node.read
    try:
        call = node.read(place)
    except Unreplayable as problem:
        call = RecordedCall(place, problem=str(problem), lost_turns=1)
    above: dict[str | None, _Link] = {}
    parent = node.parent_id
    while parent not in above and (link := links.get((node.trace_id, parent))):
        above[parent], parent = link, link.parent_id
    line = [own, *above.values(), *filter(None, [links.get((node.trace_id, None))])]
    return replace(
        call,
        response_id=call.response_id or _name(node.field("gen_ai.response.id")),
        trace_id=node.trace_id,
        span_id=node.span_id,
        parent_span_id=next((span for span, link in above.items() if link.is_call), node.parent_id),
        conversation_id=next(filter(None, (link.conversation_id for link in line)), None),
        group=next(filter(None, (link.group for link in line)), None),
        time=_time(node.field(*_TIME)),
    )


def _name(value: object) -> str | None:
    if value in (None, "", [], {}) or value != value:  # pandas writes NaN for a missing value
        return None
    return well_formed(value if isinstance(value, str) else canonical_json(value))


def _time(value: Any) -> datetime | None:
    """A number counts seconds or a thousandth, millionth or billionth of one. A time without a zone is in UTC."""
    with suppress(ValueError, TypeError, OverflowError, OSError):
        if isinstance(value, str) and not re.fullmatch(r"[\d.]{9,}", value):
            time = datetime.fromisoformat(value)
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        for unit in (1, 1e3, 1e6, 1e9):
            if 1e9 <= (seconds := float(value) / unit) < 1e10:
                return datetime.fromtimestamp(seconds, UTC)
    return None


def _nodes(sources: list[tuple[TextFile, ...]]) -> Iterator[tuple[str, _Node | None]]:
    for source in sources:
        for place, record in records_of(source):
            for number, node in enumerate(_nodes_in(decoded(record), ()), 1):
                yield place if number == 1 else f"{place}, entry {number}", node


def _nodes_in(value: object, outer: tuple[Json, ...]) -> Iterator[_Node | None]:
    """Yields None for a record in no known form."""
    record = {"messages": value} if is_conversation(value) else as_object(value)
    if "spans" in as_object(record.get("data")):  # a trace of MLflow's
        record = as_object(record.get("info")) | record["data"]
    scopes = (*_scopes(record), *outer)
    lists = [key for key in (*_SPANS, *_WRAPPERS) if isinstance(record.get(key), list)]
    if isinstance(record.get("spans"), dict):  # pandas writes a table column by column
        rows = ({key: as_object(column).get(row) for key, column in record.items()} for row in record["spans"])
        inner, scopes = [row | {"spans": as_list(row["spans"])} for row in rows], ()
    elif lists and lists[0] in _SPANS and not is_conversation(record.get("messages")):
        inner = record[lists[0]]
    elif (
        node := _span(record, scopes) or _langfuse(record, scopes) or _litellm(record, scopes) or _bare(record, scopes)
    ):
        inner = []
        yield node
    elif (inner := record[lists[0]] if lists else as_list(value if isinstance(value, list) else None)) == []:
        yield None
    for each in inner:
        yield from _nodes_in(decoded(each), scopes)


def _scopes(record: Json) -> list[Json]:
    found = [record, _attributes(record), _attributes(as_object(record.get("resource")))]
    for holder in (record, found[1], as_object(record.get("request")), as_object(record.get("trace"))):
        found += [holder, *(as_object(decoded(holder.get(key))) for key in ("metadata", "trace_metadata", "tags"))]
    return list({id(each): each for each in found if each}.values())


def _attributes(span: Json) -> Json:
    """MLflow encodes each attribute as JSON, and OTLP wraps each in an object that names its type."""
    given = decoded(span.get("attributes"))
    attributes = as_object(_from_otlp({"kvlistValue": {"values": given}}) if isinstance(given, list) else given)
    if "mlflow.traceRequestId" in attributes or "mlflow.spanType" in attributes:
        return {key: None if value == "null" else decoded(value) for key, value in attributes.items()}
    return attributes


def _from_otlp(wrapped: object) -> Any:
    kind, value = next(iter(as_object(wrapped).items()), ("", None))
    entries = as_list(as_object(value).get("values"))
    if kind == "kvlistValue":
        return {str(each.get("key")): _from_otlp(each.get("value")) for each in map(as_object, entries)}
    if kind == "intValue":
        with suppress(ValueError, TypeError, OverflowError):
            return int(value or 0)
    return list(map(_from_otlp, entries)) if kind == "arrayValue" else value


def _span(record: Json, scopes: tuple[Json, ...]) -> _Node | None:
    ids = record | as_object(record.get("context"))
    span_id, attributes = _name(first_of(ids, "span_id", "spanId")), _attributes(record)
    is_traced = any(key.startswith(("gen_ai.", "llm.", "openinference.", "mlflow.")) for key in attributes)
    if not (is_traced or (span_id and not record.keys() & {"request", "messages", "input"})):
        return None
    kinds = [str(kind).lower() for key in _SPAN_KINDS if (kind := attributes.get(key) or record.get(key))]
    kind = next((kind for kind in kinds if kind not in ("unknown", "client", "internal")), None)
    has_messages = any(
        key.startswith(("gen_ai.prompt.0.", "gen_ai.input.", "llm.input_messages")) for key in attributes
    )
    if "mlflow.spanType" in attributes and not has_messages:
        writer, read = "MLflow", _read_mlflow
    elif any(key.startswith(("openinference.", "llm.input_messages", "llm.model_name")) for key in attributes):
        writer, read = "OpenInference", _read_openinference
    else:
        writer, read = "OpenTelemetry", _read_genai
    is_call = kind in _CALL_KINDS if kind else has_messages or "gen_ai.request.model" in attributes
    return _Node(
        scopes,
        partial(read, attributes) if is_call else None,
        writer,
        _name(attributes.get("mlflow.traceRequestId") or first_of(ids, "trace_id", "traceId")),
        span_id,
        _name(first_of(record, "parent_span_id", "parentSpanId", "parent_id")),
    )


def _read_mlflow(attributes: Json, place: str) -> RecordedCall:
    """`mlflow.chat.tools` comes last, since MLflow rewrites those schemas."""
    settings = {key: attributes.get(key) for key in ("instructions", "tools", "tool_choice", "parallel_tool_calls")}
    defaults = {"tools": attributes.get("mlflow.chat.tools")}, settings, as_object(attributes.get("invocation_params"))
    request = request_of(attributes.get("mlflow.spanInputs"), *defaults)
    usage = usage_of(as_object(attributes.get("mlflow.chat.tokenUsage")))
    return read_call(place, request, attributes.get("mlflow.spanOutputs"), usage)


def _read_genai(attributes: Json, place: str) -> RecordedCall:
    schema = decoded(attributes.get("gen_ai.request.structured_output_schema"))
    request = {
        "messages": decoded(attributes.get("gen_ai.input.messages")) or _messages(attributes, "gen_ai.prompt"),
        "system": decoded(attributes.get("gen_ai.system_instructions")),
        "tools": attributes.get("gen_ai.tool.definitions") or _numbered(attributes, "llm.request.functions") or None,
        "response_format": {"schema": schema} if schema else attributes.get("gen_ai.output.type") == "json",
        "n": attributes.get("gen_ai.request.choice.count"),
    }
    response = attributes.get("gen_ai.output.messages") or _messages(attributes, "gen_ai.completion")[:1]
    return read_call(place, request, response, usage_of(_under(attributes, "gen_ai.usage")))


def _read_openinference(attributes: Json, place: str) -> RecordedCall:
    """`input.value` and `output.value` have the provider's own bodies, if the span is from its SDK."""
    sent, received = (decoded(attributes.get(key)) for key in ("input.value", "output.value"))
    own = {
        "messages": _messages(attributes, "llm.input_messages") or None,
        "tools": [tool.get("json_schema") for tool in _numbered(attributes, "llm.tools")] or None,
    }
    settings = as_object(decoded(attributes.get("llm.invocation_parameters")))
    request = request_of(own, settings, request_of(sent))
    if not as_object(received).keys() & {"choices", "output", "stop_reason"}:
        received = _messages(attributes, "llm.output_messages") or received
    return read_call(place, request, received, usage_of(_under(attributes, "llm.token_count")))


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


def _langfuse(record: Json, scopes: tuple[Json, ...]) -> _Node | None:
    """Its API writes names in camel case, and its exports to storage in snake case."""
    own_id, trace_id = _name(record.get("id")), _name(first_of(record, "traceId", "trace_id"))
    if trace_id and str(record.get("type")).isupper():
        read = partial(_read_langfuse, record) if record["type"] == "GENERATION" else None
        parent_id = _name(first_of(record, "parentObservationId", "parent_observation_id"))
        return _Node(scopes, read, "Langfuse", trace_id, own_id, parent_id)
    is_a_trace = record.keys() & {"bookmarked", "htmlPath"}
    return _Node(scopes, trace_id=own_id) if is_a_trace else None


def _read_langfuse(record: Json, place: str) -> RecordedCall:
    """Langfuse counts each token under one name only, unless `input` and `output` already make up the total."""
    settings = as_object(decoded(first_of(record, "modelParameters", "model_parameters")))
    metadata = as_object(decoded(record.get("metadata")))
    formats = {key: metadata.get(key) for key in ("response_format", "text_format")}
    counts = counts_in(as_object(decoded(first_of(record, "usageDetails", "usage_details", "usage"))))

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
    return read_call(place, request_of(record.get("input"), formats, settings), record.get("output"), usage_of(usage))


def _litellm(record: Json, scopes: tuple[Json, ...]) -> _Node | None:
    if "call_type" not in record or not record.keys() & {"startTime", "model_parameters"}:
        return None
    is_call = _LITELLM_CALLS.fullmatch(str(record["call_type"] or ""))
    read = partial(_read_litellm, record) if is_call else None
    return _Node(scopes, read, "LiteLLM", _name(record.get("trace_id")))


def _read_litellm(record: Json, place: str) -> RecordedCall:
    """A spend log has the request in `proxy_server_request`."""
    if record.get("cache_hit") in (True, "True"):
        raise Unreplayable("a reply from a gateway's cache")
    defaults = [as_object(decoded(record.get(key))) for key in ("model_parameters", "proxy_server_request")]
    request = request_of({"messages": decoded(record.get("messages"))}, *defaults)
    usage = usage_of({key: record.get(key) for key in ("prompt_tokens", "completion_tokens")})
    return read_call(place, request, record.get("response"), usage)


def _bare(record: Json, scopes: tuple[Json, ...]) -> _Node | None:
    """Reads a pair, a request with or without its reply among its own fields, or a response alone."""
    is_response = "choices" in record or "stop_reason" in record or record.get("object") == "response"
    response = record if is_response else first_of(record, "response", "output")
    request, response = (as_object(decoded(each)).get("body", each) for each in (record.get("request"), response))
    lists = [key for key, value in record.items() if key != "output" and is_conversation(decoded(value))]
    if request is not None:
        body = request_of(request, {key: record.get(key) for key in ("tools", "system")})
    elif key := "messages" if "messages" in record else lists[0] if len(lists) == 1 else None:
        body = request_of(record | {"messages": decoded(record[key]), key if key != "messages" else "input": None})
    elif "input" in record and "model" in record:
        body = request_of(record)
    elif is_response or "response" in record:
        body = {}
    else:
        return None
    scopes = (*scopes, body, as_object(decoded(response)))
    trace_id = _name(record.get("trace_id"))
    if as_object(decoded(response)).get("object") == "list":  # embeddings
        return _Node(scopes)
    ends_with_it = [each.get("role") for each in map(as_object, as_list(body.get("messages"))[-1:])] == ["assistant"]
    if is_response or (record.keys() & {"response", "output", "error"} and (request is not None or not ends_with_it)):
        usage = usage_of(as_object(record.get("usage")))
        return _Node(scopes, lambda place: read_call(place, body, response, usage), trace_id=trace_id)
    scopes = (*scopes, {_CONVERSATION[-1]: record.get("id")})
    return _Node(scopes, lambda place: read_transcript(place, body), trace_id=trace_id)
