"""Makes calls side by side, each with its deadline, its retries and its waits for a rate limit.

A backend only defines how one request is answered. A user's plugin does so in a `ChatModel` or a `Served`.
"""

import contextlib
import copy
import os
import queue
import random
import threading
import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from pydantic import Field, NonNegativeFloat

from recbench.console import note
from recbench.core.errors import MAX_ERROR_LENGTH, ItemError, Stopped, UsageError
from recbench.core.messages import Attempt, Reply, Request, Stop, Usage
from recbench.core.secrets import redact_foreign
from recbench.core.settings import Local
from recbench.models.base import (
    MAX_REPLY_MB,
    Backend,
    Compute,
    Model,
    Weights,
    failed,
    transcript,
    with_reasoning_apart,
)
from recbench.models.constraints import ignored_constraint, with_allowed_calls
from recbench.models.servers.cuts import CutDetector
from recbench.models.servers.failures import RateLimited, TimedOut, TooLarge, Transient, Withheld

T = TypeVar("T")
THREAD_NAME = "recbench-call"

_LONGEST_WAIT_S = 300
_SHORTEST_PAUSE_S = 0.01
_LONGEST_OWN_PAUSE_S = 15
_NOTE_EVERY_S = 30
_BRIEF_REPLY = 16
_GRACE_S = 2
"""After a fault that stops the run, the calls under way get this long to arrive, since they are paid for."""
_IDLE_S = 1

_Inbox = queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]]
_idle_threads: defaultdict[int, list[_Inbox]] = defaultdict(list)
"""They are listed under the id of their process, since a forked one has none of them."""


class ServerModel(Model):
    """A model that answers one request at a time, from any thread."""

    retries: Local[int] = Field(default=3, ge=0, le=20)
    """Further tries after a connection error, 408, 409 or 5xx. With 0, a 429 stops the run."""
    backoff_s: Local[NonNegativeFloat] = 0.5
    """The first wait before another try. It doubles each time; `Retry-After` can lengthen it."""

    @abstractmethod
    def serve_request(self, request: Request) -> Reply:
        """Raises `Transient` to be tried again, and `ItemError` for a call that cannot succeed."""

    def weights(self) -> Weights:
        return Weights()

    def compute(self) -> Compute:
        return Compute("server", "server", self.kind)

    def open(self, weights: Weights) -> Backend:
        return Pool(self, weights, Caller(self))

    def silent_limit(self) -> int | None:
        """Returns the size above which the server is known to cut a prompt without saying so."""
        return None

    def check_after_failure(self, failure: ItemError) -> None:
        """Raises `UsageError` if the fault is the server's and not the item's, so that the run has to stop."""
        self.weights()


class ChatModel(ServerModel):
    """A user's backend that takes messages and tools."""

    @abstractmethod
    def chat(self, request: Request) -> Reply:
        """Raises `Transient` to be tried again, and `ItemError` for a call that cannot succeed."""

    def serve_request(self, request: Request) -> Reply:
        return self.chat(request)


class Served(ServerModel):
    """A user's backend that takes one text. It gets a conversation as a transcript, and cannot take tools."""

    @abstractmethod
    def complete(self, prompt: str) -> Reply:
        """Raises `Transient` to be tried again, and `ItemError` for a call that cannot succeed."""

    def serve_request(self, request: Request) -> Reply:
        if request.tools:
            raise ItemError(str(self.cannot_take(request)))
        return self.complete(transcript(request))

    def cannot_take(self, trial: Request) -> str | None:
        if trial.tools:
            return "its plugin defines complete(prompt), and tools need a ChatModel with chat(request)"
        note(f"Notice: {self.name} takes one text, so it gets several messages as a transcript.")
        return super().cannot_take(trial)


def answered(reply: str, *, ended: bool = True, prompt_tokens: int = 0, output_tokens: int = 0) -> Reply:
    """Makes a `Reply` from a text. `ended` says that the model stopped by itself, and not at the token limit."""
    usage = Usage(prompt_tokens=prompt_tokens, output_tokens=output_tokens)
    return Reply(text=reply, stop=Stop.END if ended else Stop.LENGTH, usage=usage)


class Caller:
    """Takes a call from its first try to its last. While the server limits the rate, all of its calls wait."""

    def __init__(self, model: ServerModel, rate_limit_wait_s: float = 0) -> None:
        self.closed = threading.Event()
        """Once it is set, no further try starts."""
        self._model = model
        self._patience_s = rate_limit_wait_s if model.retries else 0
        self._first_pause_s = self._pause_s = max(model.backoff_s, _SHORTEST_PAUSE_S)
        self._paused_until = 0.0
        self._limited_since: float | None = None
        self._noted_at = -float("inf")
        self._lock = threading.Lock()

    def call(self, request: Request) -> tuple[Reply, ItemError | None]:
        """Returns the reply, and the failure that ended the last try if there was one."""
        attempts: list[Attempt] = []
        retries = 0
        while True:
            while (left_s := self._paused_until - time.monotonic()) > 0 and not self.closed.is_set():
                self.closed.wait(left_s)
            if self.closed.is_set():
                raise Stopped("The run has ended.")
            started = time.perf_counter()
            reply, failure = self._try(request)
            latency_s = round(time.perf_counter() - started, 6)
            if isinstance(failure, RateLimited):
                with self._lock:
                    self._pause_all(failure)
            elif isinstance(failure, Transient) and retries < self._model.retries:
                pause_s = self._model.backoff_s * 2**retries * random.SystemRandom().uniform(1, 1.25)
                self.closed.wait(min(max(pause_s, failure.wait_s or 0), _LONGEST_WAIT_S))
                retries += 1
            else:
                with self._lock:
                    self._limited_since, self._pause_s = None, self._first_pause_s
                return reply.model_copy(update={"latency_s": latency_s, "attempts": tuple(attempts)}), failure
            attempts.append(Attempt(error=reply.error or "", latency_s=latency_s))

    def count_prompt(self, request: Request) -> int:
        """Makes a call only to learn how the server counts its prompt. Raises `ItemError` if it does not tell."""
        brief = copy.copy(self)
        brief._model = self._model.model_copy(update={"max_new_tokens": _BRIEF_REPLY})
        for caller in (brief, self):  # a model that reasons may fail under so low a limit
            reply, failure = caller.call(request)
            if reply.usage.prompt_tokens:
                return reply.usage.prompt_tokens
        raise ItemError(
            f"the server may have cut the prompt, and a call to check that failed ({failure or 'no usage'})"
        )

    def _try(self, request: Request) -> tuple[Reply, ItemError | None]:
        try:
            if reason := self._model.cannot_honour(request):
                raise ItemError(reason)
            reply = within(self._model.timeout_s, partial(self._model.serve_request, request))
            if not isinstance(reply, Reply):
                raise UsageError(
                    f"The plugin of {self._model.name} returned {type(reply).__name__}.", "Return a Reply."
                )
            if reply.error is not None:  # a plugin may return its failure
                raise Withheld(reply.error, reply.usage)
            if len(reply.model_dump_json().encode()) > MAX_REPLY_MB * 2**20:
                raise TooLarge
            reply = with_allowed_calls(request, with_reasoning_apart(reply))
            if ignored := ignored_constraint(request, reply):
                raise Withheld(f"the server's reply does not keep to the request's {ignored}", reply.usage)
        except ItemError as failure:
            usage = failure.usage if isinstance(failure, Withheld) else Usage()
            return Reply(stop=Stop.ERROR, error=redact_foreign(str(failure))[:MAX_ERROR_LENGTH], usage=usage), failure
        return reply, None

    def _pause_all(self, error: RateLimited) -> None:
        """Raises `Stopped` when waiting has not helped, or the server asks for too long a wait."""
        now, asked_s = time.monotonic(), error.wait_s or 0
        if self._limited_since is None:
            self._limited_since = now
        if now - self._limited_since >= self._patience_s or asked_s > _LONGEST_WAIT_S:
            raise Stopped(
                f"The server of {self._model.name} goes on limiting the rate: {error}.",
                "Try the same command later, which resumes, or raise model.rate_limit_wait_s.",
            )
        if now >= self._paused_until:  # the calls that were refused together lengthen the pause once
            self._paused_until = now + self._pause_s
            self._pause_s = min(2 * self._pause_s, max(_LONGEST_OWN_PAUSE_S, self._first_pause_s))
        self._paused_until = max(self._paused_until, now + asked_s)
        if now - self._noted_at >= _NOTE_EVERY_S:
            self._noted_at = now
            note(f"The server of {self._model.name} limits the rate, so all calls wait: {error}")


class Pool:
    """The backend of a `ServerModel`. Each call has a thread, and whatever one raises stops the run."""

    def __init__(self, model: ServerModel, weights: Weights, caller: Caller) -> None:
        self._model, self._weights, self._caller = model, weights, caller
        self._under_way: set[str] = set()
        self._results: queue.SimpleQueue[tuple[str, Reply | None]] = queue.SimpleQueue()
        self._faults: list[Exception] = []
        self._checks_begun = self._last_check_passed = 0
        self._checking = threading.Lock()
        self._cuts = CutDetector(caller.count_prompt, model.silent_limit)

    def submit(self, ticket: str, request: Request) -> None:
        if error := self._model.context_error(request):
            self._results.put((ticket, failed(error)))
        elif not self._faults:  # or else the next `collect` raises
            self._under_way.add(ticket)
            _in_background(partial(self._serve, ticket, request))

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
        self._caller.closed.set()
        self._under_way.clear()

    def _take(self, timeout_s: float | None) -> tuple[str, Reply | None]:
        ticket, reply = self._results.get(timeout=timeout_s)
        self._under_way.discard(ticket)
        return ticket, reply

    def _serve(self, ticket: str, request: Request) -> None:
        try:
            self._results.put((ticket, self._checked_reply(request)))
        except BaseException as error:  # a plugin's sys.exit() must not leave the run waiting
            self._faults.append(error if isinstance(error, Exception) else RuntimeError(repr(error)))
            self._caller.closed.set()
            self._results.put((ticket, None))

    def _checked_reply(self, request: Request) -> Reply:
        """A server that is not there is the user's error before a run, but a resumable stop during one."""
        reply, failure = self._caller.call(request)
        try:
            if failure:
                self._model.check_after_failure(failure)
            if self._weights.digest:
                self._require_same_weights()
        except UsageError as error:
            raise Stopped(
                f"The run stopped. {error}", "Recorded calls are kept, and the same command resumes."
            ) from None
        return reply if failure else self._unless_cut(request, reply)

    def _unless_cut(self, request: Request, reply: Reply) -> Reply:
        try:
            if not self._cuts.is_cut(request, reply.usage.prompt_tokens):
                return reply
        except ItemError as error:
            return failed(str(error), reply.latency_s).model_copy(update={"usage": reply.usage})
        reason = f"the server cut the prompt short, to {reply.usage.prompt_tokens} tokens; give it a larger window"
        return failed(reason, reply.latency_s).model_copy(update={"usage": reply.usage, "prompt_cut": True})

    def _require_same_weights(self) -> None:
        """A server's tag can be pointed at other weights at any moment, so a reply needs a check that began after it.

        The replies that arrive during one check share the next.
        """
        begun_before = self._checks_begun
        with self._checking:
            if self._last_check_passed > begun_before:
                return
            self._checks_begun += 1
            pinned, now = self._weights.digest, self._model.weights().digest
            if now != pinned:
                raise Stopped(
                    f"The digest of {self._model.name} changed during the run, from {pinned!s:.12} to {now!s:.12}.",
                    "Restore the model, and the same command resumes.",
                )
            self._last_check_passed = self._checks_begun


def within(timeout_s: float, function: Callable[[], T]) -> T:
    """Gives `function` one deadline for all of its work. A socket's own timeout would start anew with every byte."""
    try:
        return _in_background(function).result(timeout_s)
    except TimeoutError:
        raise TimedOut(timeout_s) from None


def _in_background(function: Callable[[], T]) -> Future[T]:
    """Unlike the thread of an executor, this one does not hold up the end of the process if it hangs."""
    future: Future[T] = Future()
    idle = _idle_threads[os.getpid()]
    try:
        inbox = idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_work_through, args=[inbox, idle], name=THREAD_NAME, daemon=True).start()
    inbox.put((function, future))
    return future


def _work_through(inbox: _Inbox, idle: list[_Inbox]) -> None:
    """Waits a while for more work, since a new thread costs about as much as a call to a fast server."""
    while True:
        try:
            function, future = inbox.get(timeout=_IDLE_S)
        except queue.Empty:
            with contextlib.suppress(ValueError):  # it has just been taken, and its work is on the way
                idle.remove(inbox)
                return
            continue
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)
        idle.append(inbox)
