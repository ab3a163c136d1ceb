"""One call from its first try to its last."""

import queue
import random
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from recbench.core.errors import MAX_ERROR_LENGTH, ItemError, Stopped
from recbench.core.messages import Attempt, Reply, Request, Stop, Usage
from recbench.core.secrets.redaction import redact_foreign
from recbench.models.failures import MAX_REPLY_MB, RateLimited, TimedOut, TooLarge, Transient, Withheld
from recbench.models.throttle import LONGEST_WAIT_S, Throttle

if TYPE_CHECKING:
    from recbench.models.server import Threaded

T = TypeVar("T")
THREAD_NAME = "recbench-call"


class Outcome(NamedTuple):
    reply: Reply
    failure: ItemError | None
    """What ended the last try, if it failed."""


class Caller:
    """Any number of threads may use one."""

    def __init__(self, model: "Threaded", rate_limit_wait_s: float) -> None:
        self._model = model
        self._throttle = Throttle(model.name, model.backoff_s, rate_limit_wait_s if model.retries else 0)
        self._is_closed = threading.Event()

    def call(self, request: Request) -> Outcome:
        attempts: list[Attempt] = []
        retries = 0
        while True:
            self._wait_for_the_throttle()
            started = time.perf_counter()
            reply, failure = self._try(request)
            latency_s = round(time.perf_counter() - started, 6)
            if isinstance(failure, RateLimited):
                self._throttle.limited(failure)
            elif isinstance(failure, Transient) and retries < self._model.retries:
                pause_s = self._model.backoff_s * 2**retries * random.SystemRandom().uniform(1, 1.25)
                self._is_closed.wait(min(max(pause_s, failure.wait_s or 0), LONGEST_WAIT_S))
                retries += 1
            else:
                self._throttle.succeeded()
                return Outcome(reply.model_copy(update={"latency_s": latency_s, "attempts": tuple(attempts)}), failure)
            attempts.append(Attempt(error=reply.error or "", latency_s=latency_s))

    def close(self) -> None:
        """No further try starts."""
        self._is_closed.set()

    def _wait_for_the_throttle(self) -> None:
        while not self._is_closed.is_set():
            wait_s = self._throttle.seconds_to_wait()
            if wait_s <= 0:
                return
            self._is_closed.wait(wait_s)
        raise Stopped("The run has ended.")

    def _try(self, request: Request) -> Outcome:
        try:
            reply = within(self._model.timeout_s, partial(self._model.serve_request, request))
            if reply.error is not None:  # a plugin may return its failure
                raise Withheld(reply.error, reply.usage)
            if len(reply.model_dump_json().encode()) > MAX_REPLY_MB * 2**20:
                raise TooLarge
        except ItemError as failure:
            usage = failure.usage if isinstance(failure, Withheld) else Usage()
            return Outcome(
                Reply(stop=Stop.ERROR, error=redact_foreign(str(failure))[:MAX_ERROR_LENGTH], usage=usage), failure
            )
        return Outcome(reply, None)


def within(timeout_s: float, function: Callable[[], T]) -> T:
    """A socket's own timeout starts anew with every byte, and a plugin may have none. So a late call is left behind."""
    results: queue.SimpleQueue[tuple[T] | BaseException] = queue.SimpleQueue()

    def run() -> None:
        try:
            results.put((function(),))
        except BaseException as error:
            results.put(error)

    threading.Thread(target=run, name=THREAD_NAME, daemon=True).start()
    try:
        result = results.get(timeout=min(timeout_s, threading.TIMEOUT_MAX))
    except queue.Empty:
        raise TimedOut(timeout_s) from None
    if isinstance(result, BaseException):
        raise result
    return result[0]
