"""The two ways in which a worker retrieves: by a function of its own, or by a tool of an MCP server."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import jmespath

from recbench.core.errors import ItemError, UsageError, nearest
from recbench.core.messages import Step, Tool, ToolCall
from recbench.core.secrets import redact_data, redact_foreign
from recbench.core.values import well_formed
from recbench.systems.compressor import Compressed
from recbench.systems.ranking import ALL_LEFT_OUT
from recbench.systems.retrieval import SEARCH, SPAN_HEADER, Excerpt, ToolResult
from recbench.systems.steps import Result
from recbench.systems.worker import WorkerEnvironment, quiet_environment


class Query(NamedTuple):
    key: object
    """The JSON value whose hash names its record on disk."""
    message: dict[str, Any]
    """The worker's `op` and `question`."""
    read_reply: Callable[[Result], Result]
    """Turns the worker's reply into the result that is recorded."""


RunQuery = Callable[[Query], Step[Result]]


class DirectTransport:
    """The worker's own `retrieve` takes a text, and returns excerpts."""

    extra_time_s = 0

    def options(self) -> dict[str, Any]:
        return {}

    def tools(self, environment: WorkerEnvironment) -> tuple[Tool, ...]:
        return (SEARCH,)

    def without_credentials(self, active: str) -> str:
        return active

    def with_retrieval(self, compression: Result, run: RunQuery) -> Compressed:
        def search(question: str) -> Step[list[Excerpt]]:
            found = yield from run(Query(question, {"op": "retrieve", "question": question}, _read_excerpts))
            return [Excerpt(**fields) for fields in found["excerpts"]]

        return Compressed(compression["active"], search, compression["stored_sha256"])


@dataclass(frozen=True)
class McpTransport:
    """The worker passes the model's tool call on to an MCP server, which may have credentials in its environment."""

    command: tuple[str, ...]
    env: dict[str, str]
    timeout_s: float
    offered: dict[str, tuple[str, ...]]
    """For each tool that the model is offered, the arguments that it may set."""
    evidence: str | None
    """A JMESPath to the passages of the source in a tool's JSON result. None takes the whole result."""
    fixed_arguments: dict[str, dict[str, Any]] = field(default_factory=dict)
    compress_tool: str | None = None
    compress_arguments: dict[str, Any] = field(default_factory=dict)

    extra_time_s = 15
    """A worker's time limit is this much longer than its server's, so that it can end the server and say why."""

    def options(self) -> dict[str, Any]:
        return {"server": asdict(self) | {"env": quiet_environment() | self.env, "placeholder": ALL_LEFT_OUT}}

    def without_credentials(self, active: str) -> str:
        return redact_data(active)

    def with_retrieval(self, compression: Result, run: RunQuery) -> Compressed:
        def run_tool(call: ToolCall) -> Step[ToolResult]:
            written = json.loads(call.arguments)  # the model may set only the arguments that it was shown
            arguments = {key: written[key] for key in self.offered[call.name] if key in written}
            message = {"op": "call_tool", "question": {"name": call.name, "arguments": arguments}}
            found = yield from run(Query(call.plain(), message, _read_tool_result))
            passages = [] if found["is_error"] else [each for text in found["texts"] for each in self._passages(text)]
            excerpts = tuple(Excerpt(header=None, text=well_formed(each)) for each in passages if each)
            return ToolResult(call=call, text="\n".join(found["texts"]), excerpts=excerpts)

        return Compressed(compression["active"], run_own_tool=run_tool)

    def tools(self, environment: WorkerEnvironment) -> tuple[Tool, ...]:
        """Raises `UsageError` if the server lacks a tool or an argument that the settings name."""
        listed = {tool["name"]: tool for tool in self.listing(environment)["tools"]}
        if self.compress_tool:
            _require_arguments(listed, self.compress_tool, list(self.compress_arguments))
        for name, arguments in self.offered.items():
            _require_arguments(listed, name, [*arguments, *self.fixed_arguments.get(name, {})])
        return tuple(_offered(listed[name], arguments) for name, arguments in self.offered.items())

    def listing(self, environment: WorkerEnvironment) -> Result:
        """Asks the server once for its `version` and its `tools`."""
        if not self._listing:
            request, worker = {"op": "list_tools", "options": self.options()}, environment.pool().workers[0]
            try:
                self._listing.update(worker.ask(request, self.timeout_s + self.extra_time_s, "listing its tools"))
            except ItemError as error:
                raise UsageError(f"The MCP server does not start: {error}.", "Run it by itself to see why.") from None
        return self._listing

    @cached_property
    def _listing(self) -> Result:
        return {}

    def _passages(self, text: str) -> list[str]:
        if self.evidence is None:
            return [text]
        try:
            found = jmespath.search(self.evidence, json.loads(text))
        except (ValueError, RecursionError):
            raise ItemError(f"the tool's result is not the JSON that system.evidence needs: {text[:80]!r}") from None
        if found is None:
            return []
        passages = found if isinstance(found, list) else [found]
        if not all(isinstance(each, str) for each in passages):
            raise ItemError("system.evidence finds something other than text in the tool's result")
        return passages


Transport = DirectTransport | McpTransport


def _read_excerpts(reply: Result) -> Result:
    found = reply.get("excerpts")
    if not isinstance(found, list):
        raise ItemError(f"retrieval returned {type(found).__name__} instead of a list of excerpts")
    excerpts = []
    for part in found:
        header, text = (part.get("header"), part.get("text")) if isinstance(part, dict) else (None, part)
        # A header is exempt from the check against the source, so it cannot be free text.
        if not isinstance(text, str) or not (header is None or SPAN_HEADER.fullmatch(str(header))):
            raise ItemError(f"retrieval returned an excerpt that is not text: {redact_foreign(repr(part)):.80}")
        if text:
            excerpts.append(Excerpt(header=header, text=well_formed(text)).plain())
    return {"excerpts": excerpts}


def _read_tool_result(reply: Result) -> Result:
    without_credentials = redact_foreign if reply["is_error"] else redact_data
    return {"texts": [without_credentials(well_formed(text)) for text in reply["texts"]], "is_error": reply["is_error"]}


def _require_arguments(listed: dict[str, Any], name: str, given: list[str]) -> None:
    if name not in listed:
        raise UsageError(f"The MCP server has no tool {name}.", nearest(name, listed) or f"It has {', '.join(listed)}.")
    schema = listed[name]["inputSchema"]
    known = list(schema.get("properties", {}))
    unknown = [each for each in given if each not in known]
    if unknown:
        raise UsageError(f"The tool {name} has no argument {unknown[0]}.", f"It has {', '.join(known) or 'none'}.")
    missing = [each for each in schema.get("required", ()) if each not in given]
    if missing:
        raise UsageError(
            f"The tool {name} needs the argument {missing[0]}.",
            "Add it to system.tools, system.fixed_arguments or system.compress_arguments.",
        )


def _offered(tool: dict[str, Any], shown: tuple[str, ...]) -> Tool:
    schema = tool["inputSchema"]
    parameters = {
        "type": "object",
        "properties": {name: schema["properties"][name] for name in shown},
        "required": [name for name in schema.get("required", ()) if name in shown],
    }
    if "$ref" in json.dumps(parameters) and "$defs" in schema:
        parameters["$defs"] = schema["$defs"]
    return Tool(name=tool["name"], description=tool.get("description", ""), parameters=json.dumps(parameters))
