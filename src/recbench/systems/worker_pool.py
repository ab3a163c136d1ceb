"""Runs a compressor's steps in the background, each in the next of its processes that is free."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from itertools import count
from typing import Any, NamedTuple, TypeVar

from recbench.systems.worker import Worker

T = TypeVar("T")
_END, _URGENT, _ORDINARY = range(3)


class _Job(NamedTuple):
    priority: int
    number: int
    run: Callable[[Worker], Any] | None
    future: Future[Any]


class WorkerPool:
    def __init__(self, warm: Worker, size: int) -> None:
        """Further processes start only when all are busy."""
        self.size = size
        self.code = warm.code()
        """What the first process loaded."""
        self._warm = warm
        self._jobs: queue.PriorityQueue[_Job] = queue.PriorityQueue()
        self._numbers = count()
        self._unfinished: set[Future[Any]] = set()
        self._threads: dict[Worker, threading.Thread] = {}

    def start(self, run: Callable[[Worker], T], *, urgent: bool = False) -> Future[T]:
        future: Future[T] = Future()
        self._unfinished = {each for each in self._unfinished if not each.done()} | {future}
        self._jobs.put(_Job(_URGENT if urgent else _ORDINARY, next(self._numbers), run, future))
        if len(self._threads) < min(self.size, len(self._unfinished)):
            worker = self._warm.another() if self._threads else self._warm
            self._threads[worker] = threading.Thread(target=self._serve, args=(worker,), daemon=True)
            self._threads[worker].start()
        return future

    def close(self) -> None:
        """Drops what is waiting, and ends what is under way. The warm process stays if there was neither."""
        is_idle = all(future.done() for future in self._unfinished)
        for _ in self._threads:
            self._jobs.put(_Job(_END, next(self._numbers), None, Future()))
        for worker, thread in self._threads.items():
            while not is_idle and thread.is_alive():  # its job may be about to start the process
                worker.stop()
                thread.join(0.05)
            thread.join()
            if worker is not self._warm:
                worker.stop()
        self._threads.clear()

    def _serve(self, worker: Worker) -> None:
        while (job := self._jobs.get()).run:
            try:
                job.future.set_result(job.run(worker))
            except Exception as error:
                job.future.set_exception(error)
