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

from recbench.console import collected_notices, note
from recbench.core.errors import UsageError
from recbench.core.values import canonical_json, well_formed
from recbench.data.readers.text import TextFile, files_of
from recbench.data.traces import bodies
from recbench.data.traces.bodies import RecordedCall, lost_call, request_of, usage_of
from recbench.data.traces.dialects import (
    CUT,
    NO_MESSAGES,
    NO_REQUEST,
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
_MODEL = ("model", "gen_ai.request.model", "llm.model_name", "mlflow.llm.model")
_TIME = (
    *("start_time_unix_nano", "startTimeUnixNano", "start_time", "startTime"),
    *("timestamp", "time", "created_at", "created"),
)
_SPANS = ("resourceSpans", "scopeSpans", "spans", "observations")
_WRAPPERS = ("traces", "data", "calls", "conversations")
_REPLIES = ("response", "output", "completion", "reply")
_OUTCOMES = (*_REPLIES, "error")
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

    @cache
    def links() -> dict[tuple[str | None, str | None], _Link]:
        """A span is written after its children, or in another file, so the tree takes a pass of its own."""
        with collected_notices():
            nodes = (node for *_, node in _nodes(sources) if node and node.trace_id)
            return {(node.trace_id, node.span_id): _link_of(group, node) for node in nodes}

    writer, has_messages, has_group, unknown, first_unknown = None, False, not group, 0, ""
    try:
        for file, place, node in _nodes(sources):
            if node is None:
                unknown, first_unknown = unknown + 1, first_unknown or place
            elif node.read:
                call = _placed(node, place, _link_of(group, node), links() if node.span_id else {})
                writer, has_group = writer or node.writer, has_group or call.group is not None
                has_messages = has_messages or bool(call.messages) or call.problem not in (NO_MESSAGES, REDACTED)
                yield replace(call, file=file)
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
        call = lost_call(str(problem), place)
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
        model=_name(node.field(*_MODEL)),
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


def _nodes(sources: list[tuple[TextFile, ...]]) -> Iterator[tuple[int, str, _Node | None]]:
    for file, source in enumerate(sources):
        for place, record in records_of(source):
            for number, node in enumerate(_nodes_in(decoded(record), ()), 1):
                yield file, place if number == 1 else f"{place}, entry {number}", node


def _nodes_in(value: Any, outer: tuple[Json, ...]) -> Iterator[_Node | None]:
    """Yields None for a record in no known form."""
    record: Json = {"messages": value} if is_conversation(value) else as_object(value)
    if "spans" in as_object(record.get("data")):  # a trace of MLflow's
        record = as_object(record.get("info")) | record["data"]
    attributes = _attributes(record)
    scopes = (*_scopes(record, attributes), *outer)
    inner = next((record[key] for key in _SPANS if _has_objects(record.get(key))), None)
    if isinstance(record.get("spans"), dict):  # pandas writes a table column by column
        scopes = ()
        inner = [{key: as_object(column).get(row) for key, column in record.items()} for row in record["spans"]]
    if inner is None or is_conversation(record.get("messages")):
        node = _span(record, attributes, scopes) or _langfuse(record, scopes) or _litellm(record, scopes)
        node = node or _bare(record, scopes)
        inner = None if node else next(filter(_has_objects, [value, *map(record.get, _WRAPPERS)]), None)
        if inner is None:
            yield node
    for each in inner or ():
        yield from _nodes_in(each, scopes)


def _has_objects(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict | list) for each in value)


def _scopes(record: Json, attributes: Json) -> list[Json]:
    found = []
    for holder in (record, attributes, as_object(record.get("request")), as_object(record.get("trace"))):
        found += [holder, *(as_object(decoded(holder.get(key))) for key in ("metadata", "trace_metadata", "tags"))]
    return list(filter(None, [*found, _attributes(as_object(record.get("resource")))]))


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


def _span(record: Json, attributes: Json, scopes: tuple[Json, ...]) -> _Node | None:
    def has(*prefixes: str) -> bool:
        return any(key.startswith(prefixes) for key in attributes)

    node = _with_ids(record, scopes)
    is_plain_span = node.span_id and not record.keys() & {"request", "messages", "input"}
    if not (is_plain_span or has("gen_ai.", "llm.", "openinference.", "mlflow.")):
        return None
    has_messages = has("gen_ai.prompt.0.", "gen_ai.input.", "llm.input_messages.")
    if has("mlflow.spanType") and not has_messages:
        writer, read = "MLflow", partial(bodies.read_mlflow, attributes)
    elif has("openinference.", "llm.input_messages.", "llm.model_name"):
        writer, read = "OpenInference", partial(bodies.read_openinference, attributes)
    else:
        writer, read = "OpenTelemetry", partial(bodies.read_genai, attributes)
    dropped = first_of(record, "droppedAttributesCount", "dropped_attributes_count")
    if dropped and has_messages and not has("input.value", "gen_ai.input."):  # its last messages may be missing
        read = partial(lost_call, CUT)
    kinds = (str(kind).lower() for key in _SPAN_KINDS if (kind := attributes.get(key) or record.get(key)))
    kind = next((kind for kind in kinds if kind not in ("unknown", "client", "internal")), None)
    is_call = kind in _CALL_KINDS if kind else has_messages or has("gen_ai.request.model")
    trace_id = _name(attributes.get("mlflow.traceRequestId")) or node.trace_id
    return replace(node, read=read if is_call else None, writer=writer, trace_id=trace_id)


def _with_ids(record: Json, scopes: tuple[Json, ...]) -> _Node:
    fields = record | as_object(record.get("context"))
    return _Node(
        scopes,
        trace_id=_name(first_of(fields, "trace_id", "traceId")),
        span_id=_name(first_of(fields, "span_id", "spanId")),
        parent_id=_name(first_of(fields, "parent_span_id", "parentSpanId", "parent_id")),
    )


def _langfuse(record: Json, scopes: tuple[Json, ...]) -> _Node | None:
    """Its API writes names in camel case, and its exports to storage in snake case."""
    own_id, trace_id = _name(record.get("id")), _name(first_of(record, "traceId", "trace_id"))
    if trace_id and own_id and str(record.get("type")).isupper() and not record.keys() & {"request", "messages"}:
        model = str(first_of(record, "model", "provided_model_name"))
        is_call = record["type"] == "GENERATION" and "embed" not in model
        read = partial(bodies.read_langfuse, record) if is_call else None
        parent_id = _name(first_of(record, "parentObservationId", "parent_observation_id"))
        return _Node(scopes, read, "Langfuse", trace_id, own_id, parent_id)
    is_a_trace = record.keys() & {"bookmarked", "htmlPath"} and "messages" not in record
    return _Node(scopes, trace_id=own_id) if is_a_trace else None


def _litellm(record: Json, scopes: tuple[Json, ...]) -> _Node | None:
    if "call_type" not in record or not record.keys() & {"startTime", "model_parameters"}:
        return None
    is_call = _LITELLM_CALLS.fullmatch(str(record["call_type"] or ""))
    read = partial(bodies.read_litellm, record) if is_call else None
    return _Node(scopes, read, "LiteLLM", _name(record.get("trace_id")))


def _bare(record: Json, scopes: tuple[Json, ...]) -> _Node | None:
    """Reads a pair, a request with or without its reply among its own fields, or a response alone."""
    is_response = "choices" in record or "stop_reason" in record or record.get("object") == "response"
    response = record if is_response else first_of(record, *_REPLIES)
    request, response = (as_object(decoded(each)).get("body", each) for each in (record.get("request"), response))
    lists = [key for key, value in record.items() if key not in _OUTCOMES and is_conversation(decoded(value))]
    key = "messages" if "messages" in record else lists[0] if len(lists) == 1 else None
    if request is not None:
        body = request_of(request, {name: record.get(name) for name in ("tools", "system")})
    elif key and key != "input":  # only in Responses does `conversation` mean a history that is stored elsewhere
        body = request_of(record | {"messages": decoded(record[key]), "conversation": None, "input": None})
    elif key or record.keys() >= {"input", "model"}:
        body = request_of(record)
    else:
        body = {}
    node = _with_ids(record, (*scopes, body, as_object(decoded(response))))
    if node.scopes[-1].get("object") == "list":  # embeddings
        return node
    if not body:
        return replace(node, read=partial(lost_call, NO_REQUEST)) if is_response or "response" in record else None
    last = as_object(as_list(body.get("messages") or [None])[-1])
    is_whole = request is None and last.get("role") == "assistant"  # its `output` only repeats or rates the outcome
    if not is_whole and (is_response or record.keys() & _OUTCOMES):
        usage = usage_of(as_object(record.get("usage")))
        return replace(node, read=partial(bodies.read_call, body, response, usage))
    named = (*node.scopes, {"conversation_id": record.get("id")})
    return replace(node, scopes=named, read=partial(bodies.read_transcript, body))
