"""Advances many episodes at once, so that their calls are batched."""

from collections import deque
from collections.abc import Callable, Generator, Iterable

from recbench.core.errors import MAX_ERROR_LENGTH, ItemError
from recbench.core.hashing import well_formed
from recbench.core.messages import Reply, Request
from recbench.core.secrets.redaction import redact
from recbench.engine.model_queue import Answered, ModelQueue
from recbench.engine.row_size import require_room, require_small_answer
from recbench.engine.work import Work

_MAX_UNWRITTEN = 2048  # how far finished items may run ahead of a slow one


class Dispatcher:
    def __init__(self, queue_of: Callable[[str], ModelQueue], in_flight: int, on_finished: Callable[[], None]) -> None:
        """`on_finished` is called as each episode ends, in any order."""
        self._queue_of, self._limit, self._on_finished = queue_of, in_flight, on_finished
        self._queues: deque[ModelQueue] = deque()

    def run(self, works: Iterable[Work], most_ahead: int = _MAX_UNWRITTEN) -> Generator[Work, None, None]:
        """Yields the works in the order given. No more than `most_ahead` are started and not yet yielded."""
        upcoming, started = iter(works), deque[Work]()
        try:
            while True:
                while started and started[0].reply is not None:
                    yield started.popleft()
                for queue in self._queues:
                    queue.send(self._limit - sum(each.in_flight for each in self._queues))
                room = sum(queue.pending for queue in self._queues) < self._limit and len(started) < most_ahead
                if room and (work := next(upcoming, None)):
                    started.append(work)
                    self._advance(work, None)
                elif started:
                    self._receive()
                else:
                    return
        finally:
            for work in started:
                work.episode.close()

    def _receive(self) -> None:
        """From each busy model in turn."""
        queue = next(queue for queue in self._queues if queue.in_flight)
        self._queues.remove(queue)
        self._queues.append(queue)
        for answered in queue.receive():
            if self._goes_on(answered):
                self._advance(answered.work, answered.reply)

    def _advance(self, work: Work, reply: Reply | None) -> None:
        """Until the episode ends or has to wait."""
        while True:
            try:
                request = _next_step(work, reply)
            except ItemError as error:
                self._finish(work, "", redact(well_formed(str(error)))[:MAX_ERROR_LENGTH])
                return
            if isinstance(request, str):
                self._finish(work, request, None)
                return
            queue = self._queue_of(work.models[request.model])
            if queue not in self._queues:
                self._queues.append(queue)
            answered = queue.ask(work, request)
            if answered is None or not self._goes_on(answered):
                return
            reply = answered.reply

    def _goes_on(self, answered: Answered) -> bool:
        """Records the call. A failed one ends the episode as an error, and a malformed tool call as a miss."""
        work, reply, call = answered
        work.calls.append(call)
        if reply.error is not None:
            self._finish(work, "", reply.error)
        elif reply.tool_error is not None:
            self._finish(work, reply.text_with_calls, None)
        return work.reply is None

    def _finish(self, work: Work, reply: str, error: str | None) -> None:
        work.episode.close()
        work.reply, work.error = reply, error
        self._on_finished()


def _next_step(work: Work, reply: Reply | None) -> Request | str:
    """The episode's next request, or its answer."""
    try:
        request = next(work.episode) if reply is None else work.episode.send(reply)
    except StopIteration as end:
        return require_small_answer(end.value)
    require_room(work, request)
    return request.in_repeat(work.repeat)
