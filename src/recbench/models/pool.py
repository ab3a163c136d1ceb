"""Runs calls side by side."""

import contextlib
import queue
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future

from recbench.core.messages import Reply, Request
from recbench.models import event_loop
from recbench.models.base import Model, failed

_GRACE_S = 2
"""After a fault that stops the run, how long the calls under way may take to arrive. They are paid for."""


class Pool:
    def __init__(
        self, model: Model, call: Callable[[Request], Awaitable[Reply]], start_no_more: Callable[[], None]
    ) -> None:
        """Whatever `call` raises stops the run."""
        self._model, self._call, self._start_no_more = model, call, start_no_more
        self._under_way: dict[str, Future[None]] = {}
        self._results: queue.SimpleQueue[tuple[str, Reply | None]] = queue.SimpleQueue()
        self._faults: list[Exception] = []

    def submit(self, ticket: str, request: Request) -> None:
        if error := self._model.context_error(request):
            self._results.put((ticket, failed(error)))
        elif not self._faults:  # or else the next `collect` raises
            self._under_way[ticket] = event_loop.start(self._serve(ticket, request))

    def collect(self) -> list[tuple[str, Reply]]:
        results: list[tuple[str, Reply | None]] = []
        while not self._faults and (not results or not self._results.empty()):
            results.append(self._take(None))
        if self._faults:
            deadline = time.monotonic() + _GRACE_S
            with contextlib.suppress(queue.Empty):
                while self._under_way:
                    results.append(self._take(max(deadline - time.monotonic(), 0)))
            self.close()
        replies = [(ticket, reply) for ticket, reply in results if reply]
        if self._faults and not replies:  # what did arrive is recorded first
            raise self._faults[0]
        return replies

    def wake(self) -> None:
        self._results.put(("", None))

    def close(self) -> None:
        self._start_no_more()
        while self._under_way:
            self._under_way.popitem()[1].cancel()

    def _take(self, timeout_s: float | None) -> tuple[str, Reply | None]:
        ticket, reply = self._results.get(timeout=timeout_s)
        self._under_way.pop(ticket, None)
        return ticket, reply

    async def _serve(self, ticket: str, request: Request) -> None:
        try:
            self._results.put((ticket, await self._call(request)))
        except Exception as error:
            self._faults.append(error)
            self._start_no_more()
            self._results.put((ticket, None))
