"""Advances many episodes against one model. Batching, reuse and journaling exist here and nowhere else."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from recbench.core.errors import ItemError, Stopped
from recbench.core.hashing import sha256_text, well_formed
from recbench.core.item import Item, render_prompt
from recbench.engine.journal import Journal
from recbench.formats.protocol import Cell, Protocol
from recbench.formats.rows import Answer, Call
from recbench.formats.study import Runtime
from recbench.models.base import Model, Reader, Weights
from recbench.systems.base import Episode, Trace
from recbench.tokens import count_tokens

_MAX_UNWRITTEN = 2048  # how far finished items may run ahead of a slow one


@dataclass(eq=False)
class Work:
    """One cell's episode on one item."""

    cell: Cell
    item: Item
    template: str
    episode: Episode
    trace: Trace
    calls: list[Call] = field(default_factory=list)
    reply: str | None = None
    """Set when the episode is over."""
    error: str | None = None

    @property
    def owner(self) -> str:
        return f"{self.cell.name}/{self.item.id}"


@dataclass(frozen=True)
class _Request:
    work: Work
    context: str
    prompt: str
    key: str


class Dispatcher:
    def __init__(
        self, protocol: Protocol, label: str, model: Model, in_flight: int, journal: Path, cache: Path | None
    ) -> None:
        compute = model.compute()
        self.runtime = Runtime(model=label, dtype=compute.dtype, device=compute.device, engine=compute.engine)
        self._label, self._model, self._pin, self._limit = label, model, protocol.models[label], in_flight
        self._journal = Journal(journal, cache, protocol, label, compute.dtype)
        self._reader: Reader | None = None
        self._unsent: deque[_Request] = deque()
        self._waiting: dict[str, list[_Request]] = {}  # everything that one prompt will answer

    def run(self, works: Iterable[Work], on_finished: Callable[[], None]) -> Iterator[Work]:
        """Yields the works in the order given. `on_finished` is called as each one ends, in any order."""
        self._on_finished = on_finished
        upcoming, started = iter(works), deque[Work]()
        while True:
            while started and started[0].reply is not None:
                yield started.popleft()
            self._send()
            room = len(self._waiting) < self._limit and len(started) < _MAX_UNWRITTEN
            if room and (work := next(upcoming, None)):
                started.append(work)
                self._advance(work, None)
            elif started:
                self._receive()
            else:
                return

    def close(self) -> None:
        if self._reader:
            self._reader.close()
            self._reader = None
        self._journal.close()

    def _send(self) -> None:
        while self._unsent and len(self._waiting) - len(self._unsent) < self._limit:
            request = self._unsent.popleft()
            self._open().submit(request.key, request.prompt)

    def _open(self) -> Reader:
        if self._reader is None:
            # On a cluster this is another machine, and anywhere it is a later moment.
            if self._model.weights().digest != self._pin.digest:
                raise Stopped(f"The weights of {self._pin.name} are not those in the protocol.", "Restore them.")
            self._reader = self._model.open(Weights(self._pin.digest, self._pin.details))
        return self._reader

    def _receive(self) -> None:
        answers = [(key, self._journal.with_history(key, answer)) for key, answer in self._open().collect()]
        askers = [self._waiting.pop(key) for key, _ in answers]
        self._journal.record(
            [
                (key, sha256_text(first.context), first.work.owner, answer)
                for (key, answer), (first, *_) in zip(answers, askers, strict=True)
            ]
        )
        for (_, answer), requests in zip(answers, askers, strict=True):
            for request in requests:
                self._deliver(request, answer, reused=request is not requests[0])

    def _advance(self, work: Work, reply: str | None) -> None:
        try:
            context = next(work.episode) if reply is None else work.episode.send(reply)
        except StopIteration as end:
            self._finish(work, end.value, None)
            return
        except ItemError as error:
            self._finish(work, "", well_formed(str(error)))
            return
        prompt = render_prompt(work.template, context, work.item.task.question)
        request = _Request(work, context, prompt, sha256_text(prompt))
        if found := self._journal.find(request.key, work.owner):
            self._deliver(request, *found)
        elif request.key in self._waiting:
            self._waiting[request.key].append(request)
        else:
            self._waiting[request.key] = [request]
            self._unsent.append(request)

    def _deliver(self, request: _Request, answer: Answer, reused: bool) -> None:
        work = request.work
        work.calls.append(
            Call(
                **dict(answer),
                model=self._label,
                model_digest=self._pin.digest,
                settings_sha256=self._pin.settings_sha256,
                context=request.context,
                context_sha256=sha256_text(request.context),
                context_tokens=count_tokens(request.context),
                prompt=request.prompt,
                prompt_sha256=request.key,
                reply_sha256=sha256_text(answer.reply),
                reused=reused,
            )
        )
        if answer.error is None:
            self._advance(work, answer.reply)
        else:
            work.episode.close()
            self._finish(work, "", answer.error)

    def _finish(self, work: Work, reply: str, error: str | None) -> None:
        work.reply, work.error = reply, error
        self._on_finished()
