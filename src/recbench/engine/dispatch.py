"""Advances many items at once, so that their calls are batched and their compressions overlap with those calls."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

from recbench.core.row import Call
from recbench.engine.calls import ModelQueue
from recbench.engine.work import Work
from recbench.systems.worker import have_work_waiting


class Dispatcher:
    def __init__(self, queue_of: Callable[[str], ModelQueue[Work]], on_finished: Callable[[Work], None]) -> None:
        """`on_finished` is called as each work ends, in any order."""
        self._queue_of, self._on_finished = queue_of, on_finished
        self._queues: deque[ModelQueue[Work]] = deque()
        self._receiving: ModelQueue[Work] | None = None
        self._waiting_for: dict[Future[Any], list[Work]] = {}
        self._done: SimpleQueue[Future[Any]] = SimpleQueue()

    def run(self, works: Iterable[Work], most_ahead: int) -> Generator[Work, None, None]:
        """Yields the works in the order given. No more than `most_ahead` are started and not yet yielded."""
        upcoming, started = iter(works), deque[Work]()
        try:
            while True:
                while not self._done.empty():
                    self._resume(self._done.get())
                while started and started[0].is_done:
                    yield started.popleft()
                self._send()
                if len(started) < most_ahead and self._has_room() and (work := next(upcoming, None)):
                    started.append(work)
                    self._advance(work, None)
                elif not started:
                    return
                elif any(queue.in_flight for queue in self._queues):
                    self._receive()
                else:
                    self._resume(self._done.get())
        finally:
            for work in started:
                work.close()

    def _limit(self) -> int:
        """Returns the most calls that may be under way to all models together."""
        return max((queue.limit for queue in self._queues), default=1)

    def _send(self) -> None:
        for queue in self._queues:
            in_flight = sum(each.in_flight for each in self._queues)
            queue.send(min(self._limit() - in_flight, queue.limit - queue.in_flight))

    def _has_room(self) -> bool:
        return (
            all(queue.pending < queue.limit for queue in self._queues)
            and sum(queue.pending for queue in self._queues) < self._limit()
            and not have_work_waiting()
        )

    def _receive(self) -> None:
        """Waits for each busy model in turn, until a reply arrives or a compressor is done."""
        queue = next(queue for queue in self._queues if queue.in_flight)
        self._queues.remove(queue)
        self._queues.append(queue)
        self._receiving = queue
        if not self._done.empty():  # it may have woken another queue
            queue.wake()
        for work, call in queue.receive():
            self._advance(work, call)

    def _on_done(self, future: Future[Any]) -> None:
        """It is called in the thread that finished the future."""
        self._done.put(future)
        if queue := self._receiving:
            queue.wake()

    def _resume(self, future: Future[Any]) -> None:
        for work in self._waiting_for.pop(future):
            self._advance(work, None)

    def _advance(self, work: Work, call: Call | None) -> None:
        """Goes on until the work ends or has to wait."""
        while isinstance(asked := work.advance(call), tuple):
            label, request = asked
            queue = self._queue_of(label)
            if queue not in self._queues:
                self._queues.append(queue)
            if (call := queue.ask(work, request)) is None:
                work.has_waited = True
                return
        if asked is None:
            self._on_finished(work)
            return
        work.has_waited = True
        if asked not in self._waiting_for:
            self._waiting_for[asked] = []
            asked.add_done_callback(self._on_done)
        self._waiting_for[asked].append(work)
