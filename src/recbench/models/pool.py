"""Runs calls side by side, each in a thread."""

import queue
import threading
import time
from collections.abc import Callable

from recbench.core.messages import Reply, Request

_GRACE_S = 2
"""After a fault that stops the run, how long the calls under way may take to arrive. They are paid for."""


class Pool:
    """Its threads are daemons, so Ctrl-C does not wait for a slow server."""

    def __init__(self, call: Callable[[Request], Reply], start_no_more: Callable[[], None]) -> None:
        """Whatever `call` raises stops the run."""
        self._call, self._start_no_more = call, start_no_more
        self._requests: queue.SimpleQueue[tuple[str, Request] | None] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[tuple[str, Reply] | None] = queue.SimpleQueue()
        self._threads = self._pending = 0
        self._faults: list[BaseException] = []

    def submit(self, ticket: str, request: Request) -> None:
        if self._faults:
            return  # the next `collect` raises
        self._pending += 1
        if self._pending > self._threads:
            self._threads += 1
            threading.Thread(target=self._serve, daemon=True).start()
        self._requests.put((ticket, request))

    def collect(self) -> list[tuple[str, Reply]]:
        results: list[tuple[str, Reply] | None] = []
        while not self._faults and (not results or not self._results.empty()):
            results.append(self._results.get())
        self._pending -= len(results)
        if self._faults:
            results += self._last_results()
        replies = [each for each in results if each]
        if not replies:  # what did arrive is recorded first
            raise self._faults[0]
        return replies

    def close(self) -> None:
        self._start_no_more()
        for _ in range(self._threads):
            self._requests.put(None)

    def _last_results(self) -> list[tuple[str, Reply] | None]:
        results, deadline = [], time.monotonic() + _GRACE_S
        while self._pending:
            self._pending -= 1
            try:
                results.append(self._results.get(timeout=max(deadline - time.monotonic(), 0)))
            except queue.Empty:
                self._pending = 0
        return results

    def _serve(self) -> None:
        while job := self._requests.get():
            ticket, request = job
            try:
                self._results.put((ticket, self._call(request)))
            except BaseException as error:
                self._faults.append(error)
                self._start_no_more()
                self._results.put(None)
