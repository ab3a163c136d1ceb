"""Models behind a server: concurrent requests, retries, and the line between a failed call and a dead server."""

import contextlib
import queue
import random
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeFloat

from recbench.console import note
from recbench.core.errors import ItemError, Stopped, UsageError
from recbench.core.messages import Attempt, Reply, Request
from recbench.core.settings import Local
from recbench.formats.v1.answer import Answer
from recbench.models.base import Backend, Compute, Model, Weights, failed
from recbench.models.chat_template import transcript
from recbench.tokens import count_tokens

PROBE_TIMEOUT_S = 5
_LONGEST_WAIT_S = 300


class Transient(ItemError):
    """A failure that another try may not have: a lost connection, 429 or 5xx."""

    def __init__(self, message: str, wait_s: float | None = None) -> None:
        super().__init__(message)
        self.wait_s = wait_s


class Threaded(Model):
    """A backend that answers one request at a time, from any thread."""

    retries: Local[int] = Field(default=3, ge=0, le=20)
    """Further tries after a connection error, 429 or 5xx."""
    backoff_s: Local[NonNegativeFloat] = 0.5
    """The first wait before another try. It doubles each time; `Retry-After` can lengthen it."""

    @abstractmethod
    def serve_request(self, request: Request) -> Reply:
        """Raises `Transient` to be tried again, and `ItemError` for a call that cannot succeed."""

    def weights(self) -> Weights:
        """Also serves as the check that the server is alive."""
        return Weights()

    def compute(self) -> Compute:
        return Compute("server", "server", self.kind)

    def open(self, weights: Weights) -> Backend:
        return Pool(self, weights)

    def confirm(self, weights: Weights) -> None:
        """Stops the run, resumably, unless the server is still there with the same weights."""
        try:
            now = self.weights()
        except UsageError as error:
            raise Stopped(
                f"The run stopped. {error}", "Recorded calls are kept, and the same command resumes."
            ) from None
        if now.digest != weights.digest:
            raise Stopped(
                f"The digest of {self.name} changed during the run, "
                f"from {str(weights.digest)[:12]} to {str(now.digest)[:12]}.",
                "Restore the model, and the same command resumes.",
            )


class ChatModel(Threaded):
    """A backend that takes messages and tools."""

    @abstractmethod
    def chat(self, request: Request) -> Reply:
        """Raises `Transient` to be tried again, and `ItemError` for a call that cannot succeed."""

    def serve_request(self, request: Request) -> Reply:
        reply = self.chat(request)
        if not isinstance(reply, Reply):
            raise UsageError(f"chat() of {self.name} returned {type(reply).__name__}.", "Return a Reply.")
        return reply


class Served(Threaded):
    """A user's backend that takes one text. It gets a conversation as a transcript, and cannot take tools.

    It is no `ChatModel`, since such a plugin may have a `chat` of its own.
    """

    @abstractmethod
    def complete(self, prompt: str) -> Answer:
        """Raises `Transient` to be tried again, and `ItemError` for a call that cannot succeed."""

    def serve_request(self, request: Request) -> Reply:
        if request.tools:
            raise ItemError(str(self.cannot_take(request)))
        return self.complete(transcript(request)).as_reply()

    def cannot_take(self, trial: Request) -> str | None:
        if trial.tools:
            return "its plugin defines complete(prompt), and tools need a ChatModel with chat(request)"
        note(f"Notice: {self.name} takes one text, so it gets several messages as a transcript.")
        return None


def refusal_of_tools(model: ChatModel, trial: Request, drops_tools: Callable[[], bool] = lambda: False) -> str | None:
    """Asks a server, since only it knows. Some count tokens loosely, so a low count alone refuses none."""
    if not trial.tools:
        return None
    with contextlib.closing(Pool(model, model.weights())) as pool:
        pool.submit("trial", trial)
        [(_, reply)] = pool.collect()
    if reply.error is not None:
        return f"a trial request with a tool failed ({reply.error})"
    if not reply.tool_calls and 0 < reply.usage.prompt_tokens < sum(map(count_tokens, trial.parts)) / 2:
        if drops_tools():
            return "the server's chat template has no tools, and it would leave them out in silence"
        note(f"Warning: the server of {model.name} counted too few prompt tokens to have shown the model a trial tool.")
    return None


class Pool:
    """One thread for each call in flight. They are daemons, so Ctrl-C does not wait for a slow server."""

    def __init__(self, model: Threaded, weights: Weights) -> None:
        self._model, self._weights = model, weights
        self._requests: queue.SimpleQueue[tuple[str, Request] | None] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[tuple[str, Reply] | Exception] = queue.SimpleQueue()
        self._threads = self._pending = 0
        self._fault: Exception | None = None

    def submit(self, ticket: str, request: Request) -> None:
        if self._fault:
            raise self._fault
        self._pending += 1
        if self._pending > self._threads:
            self._threads += 1
            threading.Thread(target=self._serve, daemon=True).start()
        self._requests.put((ticket, request))

    def collect(self) -> list[tuple[str, Reply]]:
        replies: list[tuple[str, Reply]] = []
        while not self._fault and (not replies or not self._results.empty()):
            result = self._results.get()
            if isinstance(result, Exception):
                self._fault = result
            else:
                replies.append(result)
        if self._fault and not replies:  # what did arrive is recorded first
            raise self._fault
        self._pending -= len(replies)
        return replies

    def close(self) -> None:
        for _ in range(self._threads):
            self._requests.put(None)

    def _serve(self) -> None:
        while job := self._requests.get():
            try:
                self._results.put((job[0], self._call(job[1])))
            except Exception as error:
                self._results.put(error)

    def _call(self, request: Request) -> Reply:
        model, attempts = self._model, list[Attempt]()
        while True:
            started = time.perf_counter()
            try:
                reply = model.serve_request(request)
            except ItemError as error:
                spent = round(time.perf_counter() - started, 6)
                if not isinstance(error, Transient) or len(attempts) == model.retries:
                    model.confirm(self._weights)
                    return failed(str(error), spent, attempts)
                pause = model.backoff_s * 2 ** len(attempts) * random.SystemRandom().uniform(1, 1.25)
                attempts.append(Attempt(error=str(error), latency_s=spent))
                time.sleep(min(max(pause, error.wait_s or 0), _LONGEST_WAIT_S))
                continue
            if self._weights.digest:
                model.confirm(self._weights)  # a tag can be pointed at other weights at any moment
            update = {"latency_s": round(time.perf_counter() - started, 6), "attempts": tuple(attempts)}
            return reply.model_copy(update=update)


def http_failure(status: int, body: str, headers: Mapping[str, str]) -> ItemError:
    message = f"HTTP {status}: {' '.join(body.split())[:300]}"
    return (
        Transient(message, _retry_after(headers.get("retry-after", "")))
        if status == 429 or status >= 500
        else ItemError(message)
    )


def base_address(host: str) -> str:
    """`host` as a URL. Credentials in it would end up in logs, so they are refused."""
    address = host if "://" in host else f"http://{host}"
    with contextlib.suppress(ValueError):
        parts = urlsplit(address)
        if parts.username or parts.password or parts.query:
            raise UsageError("model.host holds credentials or a query.", "Put the key in the environment instead.")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return address.rstrip("/")
    raise UsageError(f"model.host cannot be {host!r}.", "Give a URL such as http://127.0.0.1:8000.")


def _retry_after(text: str) -> float | None:
    readers: list[Callable[[str], float]] = [
        float,
        lambda date: (parsedate_to_datetime(date) - datetime.now(UTC)).total_seconds(),
    ]
    for read in readers:
        with contextlib.suppress(ValueError, TypeError):
            return max(0.0, read(text))
    return None
