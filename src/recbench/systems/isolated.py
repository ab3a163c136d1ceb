"""A compressor in another process."""

import tempfile
from contextlib import ExitStack
from typing import Any

from recbench.core.errors import ItemError
from recbench.core.hashing import well_formed
from recbench.formats.config import Budget
from recbench.formats.rows import Excerpt
from recbench.recovery.markers import SPAN_HEADER
from recbench.systems.base import Trace
from recbench.systems.compressing import Compressed, Compressing, Step
from recbench.systems.in_worker import InWorker
from recbench.tokens import count_tokens


class Isolated(InWorker, Compressing):
    def compress(
        self, text: str, question: str | None, budget: Budget, trace: Trace, cleanup: ExitStack
    ) -> Step[Compressed]:
        conversation = self.conversation(trace)
        store = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="recbench-store-", ignore_cleanup_errors=True))

        def ask(**message: object) -> Step[dict[str, Any]]:
            return conversation.ask({**message, "store": store, "options": self.worker_options()})

        def retrieve(later: str) -> Step[list[Excerpt]]:
            found = yield from ask(op="retrieve", question=later, budget=budget.evidence_tokens)
            return _excerpts(found.get("excerpts"))

        ratio = budget.ratio or min(1.0, budget.active_tokens / max(count_tokens(text), 1))
        result = yield from ask(op="compress", text=text, question=question, budget=budget.active_tokens, ratio=ratio)
        active = result.get("text")
        if not isinstance(active, str):
            keys = sorted(result.keys() - {"id"})
            returned = type(active).__name__ if "text" in keys else f"an object with the keys {keys}"
            raise ItemError(f"the compressor returned {returned} instead of text")
        stored = str(result.get("stored_sha256")) if self.STORES_SOURCE else None
        return Compressed(well_formed(active), retrieve if self.worker().hello().get("retrieves") else None, stored)


def _excerpts(found: object) -> list[Excerpt]:
    if not isinstance(found, list):
        raise ItemError(f"retrieval returned {type(found).__name__} instead of a list of excerpts")
    excerpts = []
    for part in found:
        header, text = (part.get("header"), part.get("text")) if isinstance(part, dict) else (None, part)
        # A header is exempt from the check against the source, so it cannot be free text.
        if not isinstance(text, str) or not (header is None or SPAN_HEADER.fullmatch(str(header))):
            raise ItemError(f"retrieval returned an excerpt that is not text: {part!r:.80}")
        if text:
            excerpts.append(Excerpt(header=header, text=well_formed(text)))
    return excerpts
