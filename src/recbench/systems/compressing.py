"""Compression with recovery: the one loop that every compressor runs in."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import ClassVar, Literal

from recbench.core.errors import UsageError
from recbench.core.item import Task
from recbench.formats.config import Budget
from recbench.formats.protocol import Behaviour
from recbench.formats.rows import Excerpt
from recbench.recovery.trigger import RETRIEVE, evidence_text, with_evidence
from recbench.systems.base import Episode, System, Trace


@dataclass(frozen=True)
class Compressed:
    active: str
    retrieve: Callable[[str], list[Excerpt]] | None = None
    stored_sha256: str | None = None


class Compressing(System):
    TAKES: ClassVar[Literal["tokens", "ratio"]] = "tokens"
    STORES_SOURCE: ClassVar[bool] = False

    trigger: Literal["model", "always"] = "model"
    """`model` retrieves when the reply is `RETRIEVE`. `always` retrieves before one call, and pays for it."""

    @abstractmethod
    def compress(self, text: str, question: str | None, budget: Budget) -> AbstractContextManager[Compressed]:
        """Compresses `text` and keeps its store until the block ends. `question` is never the later one."""

    def behaviour(self, *, retrieves: bool) -> Behaviour:
        if self.trigger == "always" and not retrieves:
            raise UsageError(f"This {self.kind} system has no retrieval to trigger.", "Leave system.trigger out.")
        trigger: Literal["never", "model", "always"] = self.trigger if retrieves else "never"
        return Behaviour(mode="compress", trigger=trigger, takes=self.TAKES, stores_source=self.STORES_SOURCE)

    def solve(self, task: Task, budget: Budget, trace: Trace) -> Episode:
        with self.compress(task.context, task.first_question, budget) as compressed:
            active = trace.active = compressed.active
            trace.stored_sha256 = compressed.stored_sha256
            if compressed.retrieve is None:
                return (yield active)
            reply = None
            if self.trigger == "model":
                reply = yield active
                if reply.strip() != RETRIEVE:
                    return reply
            trace.excerpts = compressed.retrieve(task.question)
        if trace.excerpts:
            return (yield with_evidence(active, evidence_text(trace.excerpts)))
        return (yield active) if reply is None else reply
