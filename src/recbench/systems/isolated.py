"""A compressor in another process."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import Field

from recbench.core.errors import ItemError, UsageError
from recbench.core.hashing import sha256_json, well_formed
from recbench.core.messages import Tool, ToolCall
from recbench.core.secrets.redaction import redact, redact_foreign
from recbench.core.settings import Local
from recbench.formats.config import Budget
from recbench.formats.protocol import Behaviour
from recbench.formats.rows import Excerpt, ToolResult
from recbench.recovery.markers import SPAN_HEADER
from recbench.scratch import scratch_folder
from recbench.systems.base import Trace
from recbench.systems.compressing import Compressed, Compressing, Step, result_of
from recbench.systems.conversation import Conversation
from recbench.systems.in_worker import InWorker
from recbench.systems.mcp_server import SECONDS_TO_END, Listing, McpServer
from recbench.systems.recording import Recording, Result, has_own_compression
from recbench.systems.shared import SharedCompressions
from recbench.systems.worker import ReportedFailure, Worker
from recbench.tokens import count_tokens

MAX_WORKERS = 64
_Question = str | dict[str, Any]
"""A query, or for an MCP server a tool's name and arguments."""


class Isolated(InWorker, Compressing):
    workers: Local[int | None] = Field(default=None, ge=1, le=MAX_WORKERS)
    """How many of its processes may run at once. Unset, one, unless its own code allows more."""

    def hello(self) -> Result:
        return self.greet("Run it by itself to see why.")

    def worker_count(self) -> int:
        number = self.workers or self.hello().get("workers")
        if number is None:
            return 1
        if type(number) is not int or not 1 <= number <= MAX_WORKERS:
            raise UsageError(
                f"The {self.kind} system declares {redact_foreign(repr(number)):.40} workers.",
                f"Give a whole number from 1 to {MAX_WORKERS}.",
            )
        return number

    def behaviour(self, *, retrieves: bool, writes_requests: bool = False) -> Behaviour:
        if self.worker_count() > 1 and writes_requests:
            raise UsageError(
                "A compressor that takes llm has one process, in which other items go on while it waits for the model.",
                "Leave out system.workers and RECBENCH_WORKERS. run.in_flight bounds its calls.",
            )
        declared = super().behaviour(retrieves=retrieves, writes_requests=writes_requests)
        return declared.model_copy(update={"over_mcp": self.mcp_server() is not None})

    def mcp_server(self) -> McpServer | None:
        """The one that its worker talks to, if any."""
        return None

    @cached_property
    def mcp_listing(self) -> Listing:
        server = self.mcp_server()
        assert server is not None
        return server.listing(self.worker())

    def offered_tools(self) -> tuple[Tool, ...]:
        return self.mcp_listing.tools if self.mcp_server() else super().offered_tools()

    @property
    def time_limit_s(self) -> float:
        return self.timeout_s + (SECONDS_TO_END if self.mcp_server() else 0)

    def compress(
        self, text: str, question: str | None, budget: Budget, trace: Trace, cleanup: ExitStack
    ) -> Step[Compressed]:
        ratio = budget.ratio or min(1.0, budget.active_tokens / max(count_tokens(text), 1))
        message = {"op": "compress", "text": text, "question": question, "budget": budget.active_tokens, "ratio": ratio}
        folder = trace.folder or cleanup.enter_context(scratch_folder()) / "item"
        if trace.shared and not has_own_compression(folder):  # an earlier release recorded one for each item
            return self._shared(message, budget, trace, trace.shared)
        return self._for_this_item(message, budget, trace, folder)

    def may_have_forgotten(self, worker: Worker, input_sha256: str, store: Path) -> bool:
        """Whether `retrieve` may rest on what `compress` left in the memory of another process."""
        return False

    def _shared(self, message: Result, budget: Budget, trace: Trace, shared: SharedCompressions) -> Step[Compressed]:
        input_sha256 = sha256_json(message)

        def compress_now(worker: Worker, store: Path) -> Result:
            result = result_of(self._compress(Conversation(worker, self.time_limit_s, trace), store, message))
            worker.has_compressed.add(input_sha256)
            return result

        def retrieve_now(question: _Question, worker: Worker, store: Path) -> Result:
            conversation, usage = Conversation(worker, self.time_limit_s, trace), trace.reported_usage
            if not self.may_have_forgotten(worker, input_sha256, store):
                return result_of(self._retrieve(conversation, store, question, budget))
            with suppress(ReportedFailure):
                found = result_of(self._retrieve(conversation, store, question, budget))
                if found["excerpts"]:
                    return found
            is_repeatable = compress_now(worker, store)["active"] == stored.result["active"]
            trace.reported_usage = usage  # a row costs the same, whichever process serves it
            found = result_of(self._retrieve(conversation, store, question, budget))
            if found["excerpts"] and not is_repeatable:
                worker.stop()  # it now remembers a compression that no row has
                raise ItemError("retrieve needs what compress kept in another process's memory; keep it in store")
            return found

        def retrieve(step: str, question: _Question) -> Step[Result]:
            return shared.retrieve(stored, trace, step, partial(retrieve_now, question))

        stored = yield from shared.compress(input_sha256, trace, compress_now)
        return self._compressed(stored.result, retrieve if shared.retrieves else None)

    def _for_this_item(self, message: Result, budget: Budget, trace: Trace, folder: Path) -> Step[Compressed]:
        conversation = self.conversation(trace)
        recording = Recording(folder, trace, conversation.count_recorded)

        def retrieve_now(later: _Question) -> Step[Result]:
            if not recording.store.exists():
                recording.forget("the store of the recorded compression is gone")
            return (yield from self._retrieve(conversation, recording.store, later, budget))

        def retrieve(step: str, later: _Question) -> Step[Result]:
            return recording.step(step, retrieve_now(later))

        compressed = yield from recording.step("compress", self._compress(conversation, recording.store, message))
        retrieves = self.mcp_server() or self.worker().hello().get("retrieves")
        if not retrieves:
            recording.drop_store()
        return self._compressed(compressed, retrieve if retrieves else None)

    def _compressed(self, result: Result, retrieve: Callable[[str, _Question], Step[Result]] | None) -> Compressed:
        """`retrieve` records its result under the name that it is given."""
        active, stored_sha256 = result["active"], result["stored_sha256"]
        if retrieve is None:
            return Compressed(active, stored_sha256=stored_sha256)
        numbers = count(1)

        def step_name(question: _Question) -> str:
            return f"retrieve-{next(numbers)}-{sha256_json(question)[:12]}" if self.trigger == "tool" else "retrieve"

        def search(question: str) -> Step[list[Excerpt]]:
            found = yield from retrieve(step_name(question), question)
            return [Excerpt(**fields) for fields in found["excerpts"]]

        def run_tool(server: McpServer, call: ToolCall) -> Step[ToolResult]:
            allowed = server.allowed(call)
            return server.result(call, (yield from retrieve(step_name(call.plain()), allowed)))

        if server := self.mcp_server():
            return Compressed(active, run_own_tool=partial(run_tool, server))
        return Compressed(active, search, stored_sha256)

    def _compress(self, conversation: Conversation, store: Path, message: Result) -> Step[Result]:
        result = yield from conversation.ask({**message, "store": str(store), "options": self._options()})
        stored = str(result.get("stored_sha256")) if self.STORES_SOURCE else None
        active = redact(_active_text(result)) if self.mcp_server() else _active_text(result)
        return {"active": active, "stored_sha256": stored}

    def _retrieve(self, conversation: Conversation, store: Path, question: _Question, budget: Budget) -> Step[Result]:
        message = {"question": question, "budget": budget.evidence_tokens, "store": str(store)}
        if self.mcp_server():
            found = yield from conversation.ask({"op": "call_tool", **message, "options": self._options()})
            without_keys = redact_foreign if found["is_error"] else redact  # the server was given them in its env
            return {
                "texts": [without_keys(well_formed(text)) for text in found["texts"]],
                "is_error": found["is_error"],
            }
        found = yield from conversation.ask({"op": "retrieve", **message, "options": self._options()})
        return {"excerpts": [excerpt.plain() for excerpt in _excerpts(found.get("excerpts"))]}

    def _options(self) -> dict[str, Any]:
        server = self.mcp_server()
        return self.worker_options() | ({"server": server.for_worker()} if server else {})


def _active_text(result: Result) -> str:
    active = result.get("text")
    if not isinstance(active, str):
        keys = sorted(result.keys() - {"id"})
        returned = type(active).__name__ if "text" in keys else f"an object with the keys {keys}"
        raise ItemError(f"the compressor returned {returned} instead of text")
    return well_formed(active)


def _excerpts(found: object) -> list[Excerpt]:
    if not isinstance(found, list):
        raise ItemError(f"retrieval returned {type(found).__name__} instead of a list of excerpts")
    excerpts = []
    for part in found:
        header, text = (part.get("header"), part.get("text")) if isinstance(part, dict) else (None, part)
        # A header is exempt from the check against the source, so it cannot be free text.
        if not isinstance(text, str) or not (header is None or SPAN_HEADER.fullmatch(str(header))):
            raise ItemError(f"retrieval returned an excerpt that is not text: {redact_foreign(repr(part)):.80}")
        if text:
            excerpts.append(Excerpt(header=header, text=well_formed(text)))
    return excerpts
