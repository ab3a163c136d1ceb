"""Compression with recovery: the one loop that every compressor runs in."""

from abc import abstractmethod
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeVar

from recbench.core.errors import ItemError, UsageError
from recbench.core.item import Task
from recbench.core.messages import Episode, Reply, Request
from recbench.core.prompt import Prompt
from recbench.formats.config import Budget
from recbench.formats.protocol import Behaviour
from recbench.formats.rows import Excerpt
from recbench.recovery.trigger import asks_for_retrieval, evidence_text, with_evidence
from recbench.systems.base import System, Trace

T = TypeVar("T")
Step = Generator[Request | Future[Any], Reply, T]
"""A part of an episode. It may ask a model on the way to its result."""


def without_calls(result: T) -> Step[T]:
    yield from ()
    return result


def result_of(step: Step[T]) -> T:
    """Runs a step that has nothing to wait for."""
    try:
        next(step)
    except StopIteration as end:
        result: T = end.value
        return result
    raise ItemError("it asked for a model")


@dataclass(frozen=True)
class Compressed:
    active: str
    retrieve: Callable[[str], Step[list[Excerpt]]] | None = None
    stored_sha256: str | None = None


class Compressing(System):
    TAKES: ClassVar[Literal["tokens", "ratio"]] = "tokens"
    STORES_SOURCE: ClassVar[bool] = False

    trigger: Literal["model", "always"] = "model"
    """`model` retrieves when the reply is `RETRIEVE`. `always` retrieves before one call, and pays for it."""

    @abstractmethod
    def compress(
        self, text: str, question: str | None, budget: Budget, trace: Trace, cleanup: ExitStack
    ) -> Step[Compressed]:
        """`question` is never the later one. What is entered in `cleanup` lasts until retrieval is over."""

    def behaviour(self, *, retrieves: bool, writes_requests: bool = False) -> Behaviour:
        if self.trigger == "always" and not retrieves:
            raise UsageError(f"This {self.kind} system has no retrieval to trigger.", "Leave system.trigger out.")
        return Behaviour(
            mode="compress",
            trigger=self.trigger if retrieves else "never",
            takes=self.TAKES,
            stores_source=self.STORES_SOURCE,
            writes_requests=writes_requests,
        )

    def solve(self, task: Task, prompt: Prompt, budget: Budget, trace: Trace) -> Episode:
        reply = None
        with ExitStack() as cleanup:
            compressed = yield from self.compress(task.context, task.first_question, budget, trace, cleanup)
            active = trace.active = compressed.active
            trace.stored_sha256 = compressed.stored_sha256
            if self.trigger == "model":
                reply = yield prompt.request(active, task.question)
            if compressed.retrieve and (reply is None or asks_for_retrieval(prompt.final_answer(reply.text))):
                trace.excerpts = yield from compressed.retrieve(task.question)
        if trace.excerpts:
            reply = yield prompt.request(with_evidence(active, evidence_text(trace.excerpts)), task.question)
        elif reply is None:
            reply = yield prompt.request(active, task.question)
        return reply.text
