"""A compressor in another process."""

from contextlib import ExitStack

from recbench.core.errors import ItemError
from recbench.core.hashing import well_formed
from recbench.core.secrets.redaction import redact_foreign
from recbench.formats.config import Budget
from recbench.formats.rows import Excerpt
from recbench.recovery.markers import SPAN_HEADER
from recbench.scratch import scratch_folder
from recbench.systems.base import Trace
from recbench.systems.compressing import Compressed, Compressing, Step
from recbench.systems.in_worker import InWorker
from recbench.systems.recording import Recording, Result
from recbench.tokens import count_tokens


class Isolated(InWorker, Compressing):
    def compress(
        self, text: str, question: str | None, budget: Budget, trace: Trace, cleanup: ExitStack
    ) -> Step[Compressed]:
        conversation = self.conversation(trace)
        folder = trace.folder or cleanup.enter_context(scratch_folder()) / "item"
        recording = Recording(folder, trace, conversation.count_recorded)

        def ask(**message: object) -> Step[Result]:
            return conversation.ask({**message, "store": str(recording.store), "options": self.worker_options()})

        def compress_now() -> Step[Result]:
            ratio = budget.ratio or min(1.0, budget.active_tokens / max(count_tokens(text), 1))
            result = yield from ask(
                op="compress", text=text, question=question, budget=budget.active_tokens, ratio=ratio
            )
            stored = str(result.get("stored_sha256")) if self.STORES_SOURCE else None
            return {"active": _active_text(result), "stored_sha256": stored}

        def retrieve_now(later: str) -> Step[Result]:
            if not recording.store.exists():
                recording.forget("the store of the recorded compression is gone")
            found = yield from ask(op="retrieve", question=later, budget=budget.evidence_tokens)
            return {"excerpts": [excerpt.plain() for excerpt in _excerpts(found.get("excerpts"))]}

        def retrieve(later: str) -> Step[list[Excerpt]]:
            found = yield from recording.step("retrieve", retrieve_now(later))
            return [Excerpt(**fields) for fields in found["excerpts"]]

        compressed = yield from recording.step("compress", compress_now())
        retrieves = self.worker().hello().get("retrieves")
        if not retrieves:
            recording.drop_store()
        return Compressed(compressed["active"], retrieve if retrieves else None, compressed["stored_sha256"])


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
