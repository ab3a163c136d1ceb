"""Translates the messages, tools and constraints of each dialect into OpenAI's chat form.

The dialects share few names, so each message and each part is told by its own keys. One list may then mix them.
"""

import json
import re
from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from recbench.core.errors import UsageError
from recbench.core.history import history_error
from recbench.core.messages import Constraints, Message, Tool, ToolCall
from recbench.core.values import well_formed
from recbench.files import parse_json, require_shallow

Json = dict[str, Any]

NO_MESSAGES = "no recorded messages"
NO_REQUEST = "no recorded request"
NO_REPLY = "no recorded reply"
REDACTED = "a redacted message"
CUT = "a cut message"
ELSEWHERE = "a history or prompt that only the provider has"
BAD_HISTORY = "a history that no provider would accept"
_UNKNOWN = "a message in an unknown form"
_HOSTED = "a tool that is not a function"
_NO_FORMAT = "a response format that was not recorded"

_ROLES = {role: role for role in ("system", "developer", "user", "assistant", "tool")}
_ROLES |= {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}
_TEXTS = ("text", "input_text", "output_text", "refusal")
_CALLS = ("tool_use", "tool_call", "function_call")
_RESULTS = ("tool_result", "tool_call_response", "function_call_output")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")
_MEDIA = {"image": "an image", "audio": "audio", "video|file|document|blob|uri|binary": "a file"}
_KINDS = _MEDIA | {"_call|tool_use|tool_result|^mcp_": _HOSTED, "item_reference|compaction": ELSEWHERE}
_MASKS = ("__REDACTED__", "redacted-by-litellm", "REDACTED_BY_LITELM", "<fully masked due to failed mask function>")
_MARKS = {"...truncated by litellm": CUT, "litellm_truncated skipped": CUT, "@@@langfuseMedia:": "a file"}
_MARKS |= {"<truncated due to size exceeding limit>": CUT, "mlflow-attachment://": "a file"}
_DEMANDED_BACK = ("reasoning_content", "reasoning_details", "extra_content")
"""DeepSeek, OpenRouter and Gemini refuse a history without these fields."""


class Unreplayable(Exception):
    """Its text is a `RecordedCall.problem`."""


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def first_of(fields: Json, *names: str) -> Any:
    return next((value for name in names if (value := fields.get(name)) not in (None, "")), None)


def decoded(value: Any) -> Any:
    """Writers encode an object or a list as JSON, and some do so twice. Any other value is returned as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
        with suppress(ValueError):
            return decoded(json.loads(value))
    return value


def is_conversation(value: object) -> bool:
    """True for a list that starts with a message. Anthropic's whole response looks like one, but has usage."""
    first = _unwrapped(value[0]) if isinstance(value, list) and value else {}
    is_item = first.get("type") in ("function_call", "function_call_output", "item_reference")
    has_content = first.keys() & {"content", "parts", "tool_calls"} and not ("usage" in first and "model" in first)
    return is_item or bool(_role_of(first) and has_content)


def flaw_in(text: str) -> str | None:
    """Finds the marks that writers leave where they took something out."""
    return REDACTED if text in _MASKS else next((flaw for mark, flaw in _MARKS.items() if mark in text), None)


@dataclass
class Draft:
    """A message on its way into chat form. One with a problem is kept, so that the turns after it can be counted."""

    role: str
    texts: list[str] = field(default_factory=list)
    calls: list[Json] = field(default_factory=list)
    answers: str = ""
    name: str = ""
    opaque: Json = field(default_factory=dict)
    problem: str | None = None

    def absorb(self, other: "Draft") -> None:
        self.texts += other.texts
        self.calls += other.calls
        self.opaque |= other.opaque
        self.problem = self.problem or other.problem

    def message(self) -> Message:
        texts = [well_formed(text) for text in self.texts if text]
        content: Any = "\n".join(texts) or (None if self.calls else "")
        if len(texts) > 1 and self.role != "assistant":
            content = [{"type": "text", "text": text} for text in texts]
        fields = {"role": self.role, "content": content, "name": self.name or None, "opaque": self.opaque}
        calls = tuple(ToolCall(**call) for call in self.calls)
        return Message(**fields, tool_calls=calls, tool_call_id=self.answers if self.role == "tool" else None)


def drafts_of(entries: list[Any]) -> list[Draft]:
    """Joins the pieces of one turn. Responses has an item for each, and some tracers make a message of each item."""
    drafts: list[Draft] = []
    for entry in map(_unwrapped, entries):
        is_piece = "parts" in entry or entry.get("type") not in (None, "ai")
        for draft in _read_entry(entry):
            if drafts and draft.role == drafts[-1].role == "assistant" and (is_piece or drafts[-1].calls):
                drafts[-1].absorb(draft)
            else:
                drafts.append(draft)
    return drafts


def replayable(drafts: list[Draft], *, is_continued: bool = False) -> tuple[tuple[Message, ...], str | None]:
    """Returns the messages up to the last reply before any problem, and that problem.

    If the drafts continue an earlier call, their history can only be checked once it is joined to that call's.
    """
    _pair_results(drafts)
    end = next((at for at, draft in enumerate(drafts) if draft.problem), len(drafts))
    messages = tuple(draft.message() for draft in drafts[:end])
    turns = [at for at, message in enumerate(messages) if message.role == "assistant"]
    good = bisect_left(turns, True, key=lambda at: bool(at and not is_continued and history_error(messages[:at])))
    problem = BAD_HISTORY if good < len(turns) else drafts[end].problem if end < len(drafts) else None
    return messages[: turns[good - 1] + 1] if good else (), problem


def _unwrapped(entry: object) -> Json:
    """LangChain keeps a message's fields under `kwargs` or `data`, and the provider's under `additional_kwargs`."""
    fields = as_object(entry)
    if "lc" in fields:
        kind = "".join(map(str, as_list(fields.get("id"))[-1:])).partition("Message")[0].lower()
        fields = as_object(fields.get("kwargs")) | {"type": kind}
    elif "content" in as_object(fields.get("data")) and _role_of(fields):
        fields = fields["data"] | {"type": fields.get("type")}
    own = as_object(fields.get("additional_kwargs"))
    return fields | {key: own[key] for key in ("tool_calls", "refusal", "audio", *_DEMANDED_BACK) if own.get(key)}


def _role_of(entry: Json) -> str | None:
    return _ROLES.get(str(entry.get("role") or entry.get("type")).lower().removesuffix("messagechunk"))


def _read_entry(entry: Json) -> list[Draft]:
    """One entry may make several messages, since Anthropic puts tool results inside a user's message."""
    role, kind = _role_of(entry), str(entry.get("type"))
    parts = as_list(first_of(entry, "parts", "content"))
    if role is None:  # an item of Responses is a part with no message around it
        role = "user" if not entry.get("type") or kind.endswith(("_output", "_reference")) else "assistant"
        if kind in _THOUGHTS:
            return []
        entry, parts = {}, [entry if entry.get("type") else None]
    results = [_result(part) for part in parts if as_object(part).get("type") in _RESULTS]
    if (role == "tool" or (role == "user" and entry.get("tool_call_id"))) and not results:
        return [_result({"content": entry.get("parts")} | entry | {"id": None}, entry.get("name"))]
    draft = Draft(role, name=_text(entry.get("name")))
    calls = as_list(entry.get("tool_calls") or entry.get("function_call") or None)
    calls = [*calls, *as_list(entry.get("invalid_tool_calls"))]
    for part in parts:
        if (kind := str(as_object(part).get("type"))) in _CALLS:
            if not entry.get("tool_calls"):  # LangChain has Anthropic's calls in both places
                calls.append(part)
        elif kind not in _RESULTS and kind not in _THOUGHTS:
            _add_part(draft, part)
    for call in calls:
        _add_call(draft, as_object(call))
    if role == "assistant":
        draft.opaque = _demanded_back(entry)
        draft.texts += [_text(entry["refusal"])] if entry.get("refusal") else []
        draft.problem = draft.problem or ("audio" if entry.get("audio") else None)
    return results if results and not (any(draft.texts) or draft.calls or draft.problem) else [*results, draft]


def _result(part: Json, name: object = None) -> Draft:
    call_id = first_of(part, "tool_call_id", "tool_use_id", "call_id", "id")
    draft = Draft("tool", answers=_text(call_id), name=_text(name))
    value = first_of(part, "content", "output", "response", "result")
    has_parts = isinstance(value, list) and any(map(_is_part, value))
    for each in value if has_parts else [_text(value)]:
        _add_part(draft, each)
    return draft


def _is_part(value: object) -> bool:
    """A tool may also return a list of its own objects, and these may have a `type`."""
    fields = as_object(value)
    kind = str(fields.get("type")).removeprefix("input_")
    if kind in _TEXTS:
        return isinstance(fields.get("text", fields.get("content")), str)
    has_data = fields.keys() & {"source", "data", "base64", "image_url", "file_id", "file_data", "file_url", "modality"}
    return kind in ("image", "image_url", "audio", "file", "document", "blob", "uri") and bool(has_data)


def _add_part(draft: Draft, part: object) -> None:
    fields = {"text": part} if isinstance(part, str) else as_object(part)
    kind = str(fields.get("modality") or fields.get("type") or "text")
    text = next((fields[key] for key in ("text", "content", "refusal") if key in fields), None)
    if kind in _TEXTS and isinstance(text, str):
        draft.texts.append(text)
        problem = flaw_in(text)
    else:
        problem = next((words for pattern, words in _KINDS.items() if re.search(pattern, kind)), _UNKNOWN)
    draft.problem = draft.problem or problem


def _add_call(draft: Draft, call: Json) -> None:
    function = as_object(call.get("function")) or call
    name, arguments = function.get("name"), _text(first_of(function, "arguments", "input", "args")) or "{}"
    if call.get("type") == "custom" or not isinstance(name, str):
        draft.problem = draft.problem or (_HOSTED if call.get("type") == "custom" else _UNKNOWN)
    elif (flaw := flaw_in(arguments)) or not _is_an_object(arguments):
        draft.problem = draft.problem or flaw or "a tool call whose arguments are not a JSON object"
    call_id = _text(first_of(call, "call_id", "id"))
    draft.calls.append({"id": call_id, "name": name, "arguments": arguments, "opaque": _demanded_back(call)})


def _pair_results(drafts: list[Draft]) -> None:
    """Pairs a result that has no call by the tool's name and by order, if the call has no id that it could name.

    Some tracers give a call in the history the id of its item in Responses, `fc_...`, and its result the call's id.
    """
    waiting: list[Json] = []
    turn, made = 0, set()
    for draft in drafts:
        if draft.role != "tool":
            turn, waiting = turn + (draft.role == "assistant"), list(draft.calls)
            for number, call in enumerate(waiting, 1):
                if not call["id"]:
                    call["id"] = f"call_{turn}_{number}"
                    made.add(call["id"])
            continue
        named = [call for call in waiting if call["id"] == draft.answers]
        loose = [call for call in waiting if not draft.answers or call["id"] in made or call["id"].startswith("fc_")]
        if fitting := named or [call for call in loose if draft.name in ("", call["name"])]:
            waiting.remove(call := fitting[0])
            draft.answers = call["id"] = call["id"] if call["id"] in made else draft.answers or call["id"]


def _text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


@lru_cache(maxsize=256)
def _is_an_object(text: str) -> bool:
    """Holds JSON to the rules of a stored study, which has no NaN and a limited depth."""
    try:
        require_shallow(value := parse_json(well_formed(text).encode(), ""), "")
    except UsageError:
        return False
    return isinstance(value, dict)


def _demanded_back(fields: Json) -> Json:
    kept = {key: fields[key] for key in _DEMANDED_BACK if fields.get(key) is not None}
    return json.loads(text) if kept and _is_an_object(text := well_formed(_text(kept))) else {}


def read_tools(value: object) -> tuple[Tool, ...]:
    """Reads a list of schemas in any dialect, or an object that has one under `tools`."""
    try:
        return tools_of(as_object(value).get("tools", value))
    except Unreplayable as problem:
        raise UsageError(
            f"The list of tools has {problem}.", "Give each tool a name, and a JSON Schema under `parameters`."
        ) from None


def tools_of(value: object) -> tuple[Tool, ...]:
    tools: list[Tool] = []
    for entry in map(decoded, as_list(decoded(value))):
        fields = as_object(as_object(entry).get("function", entry))
        if declared := first_of(fields, "function_declarations", "functionDeclarations"):  # LiteLLM's, for Gemini
            tools += tools_of(declared)
            continue
        schema = first_of(fields, "parameters", "input_schema", "inputSchema", "parameters_json_schema")
        if fields.get("type") not in (None, "function") and "input_schema" not in fields:
            raise Unreplayable(_HOSTED)
        name, parameters = fields.get("name"), {} if schema is None else {"parameters": _text(schema)}
        if not (name and isinstance(name, str) and all(map(_is_an_object, parameters.values()))):
            raise Unreplayable("a tool schema that cannot be read")
        description, is_strict = _text(fields.get("description")), fields.get("strict") is True
        tools.append(Tool(name=name, description=description, strict=is_strict, **parameters))
    return tuple(tools)


def constraints_of(request: Json, *, has_tools: bool) -> Constraints:
    """Responses reports a choice of tools even where there are none, and the chat API would refuse that."""
    body = {"response_format": _response_format(request)}
    if has_tools:
        choice = decoded(first_of(request, "tool_choice", "function_call"))
        is_serial = request.get("parallel_tool_calls") in (False, "false")
        body["tool_choice"] = _tool_choice(choice)
        body["parallel_tool_calls"] = not (is_serial or as_object(choice).get("disable_parallel_tool_use"))
    if not _is_an_object(text := well_formed(_text(body))):
        raise Unreplayable(_NO_FORMAT)
    return Constraints.from_openai(json.loads(text))


def _tool_choice(choice: Any) -> Any:
    fields = as_object(choice)
    kind = fields.get("type") if fields else choice
    if name := as_object(fields.get("function", fields)).get("name"):
        return {"type": "function", "function": {"name": name}}
    if kind == "allowed_tools":
        allowed = as_object(fields.get("allowed_tools", fields))
        tools = [_tool_choice(each) for each in as_list(allowed.get("tools"))]
        return {"type": kind, kind: {"mode": allowed.get("mode", "auto"), "tools": tools}}
    if kind not in (None, "auto", "none", "required", "any"):
        raise Unreplayable("a tool choice in an unknown form")
    return "required" if kind == "any" else kind


def _response_format(request: Json) -> Any:
    """MLflow records a Pydantic class by its name, and so loses its schema."""
    nested = (as_object(decoded(request.get(key))).get("format") for key in ("text", "output_config"))
    given = [*nested, *(decoded(request.get(key)) for key in ("response_format", "output_format", "text_format"))]
    if (wanted := next((each for each in given if each and each != {"type": "text"}), None)) is None:
        return None
    fields = as_object(wanted)
    if fields.get("type") == "json_object":
        return {"type": "json_object"}
    if "schema" not in (schema := as_object(fields.get("json_schema", fields))):
        raise Unreplayable(_NO_FORMAT)
    kept = {key: schema[key] for key in ("name", "description", "schema", "strict") if schema.get(key) is not None}
    return {"type": "json_schema", "json_schema": {"name": "response"} | kept}
