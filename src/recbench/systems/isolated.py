"""A compressor in another process."""

from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from pydantic import Field

from recbench.core.errors import ItemError, UsageError
from recbench.core.hashing import sha256_json, well_formed
from recbench.core.secrets.redaction import redact_foreign
from recbench.core.settings import Local
from recbench.formats.config import Budget
from recbench.formats.protocol import Behaviour
from recbench.formats.rows import Excerpt
from recbench.recovery.markers import SPAN_HEADER
from recbench.scratch import scratch_folder
from recbench.systems.base import Trace
from recbench.systems.compressing import Compressed, Compressing, Step, result_of
from recbench.systems.conversation import Conversation
from recbench.systems.in_worker import InWorker
from recbench.systems.recording import Recording, Result, has_own_compression
from recbench.systems.shared import SharedCompressions
from recbench.systems.worker import ReportedFailure, Worker
from recbench.tokens import count_tokens

MAX_WORKERS = 64


class Isolated(InWorker, Compressing):
    workers: Local[int | None] = Field(default=None, ge=1, le=MAX_WORKERS)
    """How many of its processes may run at once. Unset, one, unless its own code allows more."""

    def hello(self) -> Result:
        return self.greet("Run it by itself to see why.")

    def worker_count(self) -> int:
        count = self.workers or self.hello().get("workers")
        if count is None:
            return 1
        if type(count) is not int or not 1 <= count <= MAX_WORKERS:
            raise UsageError(
                f"The {self.kind} system declares {redact_foreign(repr(count)):.40} workers.",
                f"Give a whole number from 1 to {MAX_WORKERS}.",
            )
        return count

    def behaviour(self, *, retrieves: bool, writes_requests: bool = False) -> Behaviour:
        if self.worker_count() > 1 and writes_requests:
            raise UsageError(
                "A compressor that takes llm has one process, in which other items go on while it waits for the model.",
                "Leave out system.workers and RECBENCH_WORKERS. run.in_flight bounds its calls.",
            )
        return super().behaviour(retrieves=retrieves, writes_requests=writes_requests)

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
            result = result_of(self._compress(Conversation(worker, self.timeout_s, trace), store, message))
            worker.has_compressed.add(input_sha256)
            return result

        def retrieve_now(question: str, worker: Worker, store: Path) -> Result:
            conversation, usage = Conversation(worker, self.timeout_s, trace), trace.reported_usage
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

        def retrieve(question: str) -> Step[list[Excerpt]]:
            found = yield from shared.retrieve(stored, trace, partial(retrieve_now, question))
            return [Excerpt(**fields) for fields in found["excerpts"]]

        stored = yield from shared.compress(input_sha256, trace, compress_now)
        return Compressed(
            stored.result["active"], retrieve if shared.retrieves else None, stored.result["stored_sha256"]
        )

    def _for_this_item(self, message: Result, budget: Budget, trace: Trace, folder: Path) -> Step[Compressed]:
        conversation = self.conversation(trace)
        recording = Recording(folder, trace, conversation.count_recorded)

        def retrieve_now(later: str) -> Step[Result]:
            if not recording.store.exists():
                recording.forget("the store of the recorded compression is gone")
            return (yield from self._retrieve(conversation, recording.store, later, budget))

        def retrieve(later: str) -> Step[list[Excerpt]]:
            found = yield from recording.step("retrieve", retrieve_now(later))
            return [Excerpt(**fields) for fields in found["excerpts"]]

        compressed = yield from recording.step("compress", self._compress(conversation, recording.store, message))
        retrieves = self.worker().hello().get("retrieves")
        if not retrieves:
            recording.drop_store()
        return Compressed(compressed["active"], retrieve if retrieves else None, compressed["stored_sha256"])

    def _compress(self, conversation: Conversation, store: Path, message: Result) -> Step[Result]:
        result = yield from conversation.ask({**message, "store": str(store), "options": self.worker_options()})
        stored = str(result.get("stored_sha256")) if self.STORES_SOURCE else None
        return {"active": _active_text(result), "stored_sha256": stored}

    def _retrieve(self, conversation: Conversation, store: Path, question: str, budget: Budget) -> Step[Result]:
        message = {"op": "retrieve", "question": question, "budget": budget.evidence_tokens}
        found = yield from conversation.ask({**message, "store": str(store), "options": self.worker_options()})
        return {"excerpts": [excerpt.plain() for excerpt in _excerpts(found.get("excerpts"))]}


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
