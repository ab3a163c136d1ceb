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

from recbench.core.errors import ItemError, Stopped, UsageError
from recbench.core.hashing import well_formed
from recbench.core.settings import Local
from recbench.formats.rows import Answer, Attempt
from recbench.models.base import Compute, Model, Reader, Weights, failed

PROBE_TIMEOUT_S = 5
_LONGEST_WAIT_S = 300


class Transient(ItemError):
    """A failure that another try may not have: a lost connection, 429 or 5xx."""

    def __init__(self, message: str, wait_s: float | None = None) -> None:
        super().__init__(message)
        self.wait_s = wait_s


class Served(Model):
    """A backend that answers one prompt at a time, from any thread."""

    retries: Local[int] = Field(default=3, ge=0, le=20)
    """Further tries after a connection error, 429 or 5xx."""
    backoff_s: Local[NonNegativeFloat] = 0.5
    """The first wait before another try. It doubles each time; `Retry-After` can lengthen it."""

    @abstractmethod
    def complete(self, prompt: str) -> Answer:
        """Raises `Transient` to be tried again, and `ItemError` for a call that cannot succeed."""

    def weights(self) -> Weights:
        """Also serves as the check that the server is alive."""
        return Weights()

    def compute(self) -> Compute:
        return Compute("server", "server", self.kind)

    def open(self, weights: Weights) -> Reader:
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


class Pool:
    """One thread for each call in flight. They are daemons, so Ctrl-C does not wait for a slow server."""

    def __init__(self, model: Served, weights: Weights) -> None:
        self._model, self._weights = model, weights
        self._prompts: queue.SimpleQueue[tuple[str, str] | None] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[tuple[str, Answer] | Exception] = queue.SimpleQueue()
        self._threads = self._pending = 0
        self._fault: Exception | None = None

    def submit(self, ticket: str, prompt: str) -> None:
        if self._fault:
            raise self._fault
        self._pending += 1
        if self._pending > self._threads:
            self._threads += 1
            threading.Thread(target=self._serve, daemon=True).start()
        self._prompts.put((ticket, prompt))

    def collect(self) -> list[tuple[str, Answer]]:
        answers: list[tuple[str, Answer]] = []
        while not self._fault and (not answers or not self._results.empty()):
            result = self._results.get()
            if isinstance(result, Exception):
                self._fault = result
            else:
                answers.append(result)
        if self._fault and not answers:  # what did arrive is recorded first
            raise self._fault
        self._pending -= len(answers)
        return answers

    def close(self) -> None:
        for _ in range(self._threads):
            self._prompts.put(None)

    def _serve(self) -> None:
        while job := self._prompts.get():
            try:
                self._results.put((job[0], self._call(job[1])))
            except Exception as error:
                self._results.put(error)

    def _call(self, prompt: str) -> Answer:
        model, attempts = self._model, list[Attempt]()
        while True:
            started = time.perf_counter()
            try:
                answer = model.complete(prompt)
            except ItemError as error:
                spent = round(time.perf_counter() - started, 6)
                if not isinstance(error, Transient) or len(attempts) == model.retries:
                    model.confirm(self._weights)
                    return failed(str(error), spent, attempts)
                pause = model.backoff_s * 2 ** len(attempts) * random.uniform(1, 1.25)
                attempts.append(Attempt(error=well_formed(str(error)), latency_s=spent))
                time.sleep(min(max(pause, error.wait_s or 0), _LONGEST_WAIT_S))
                continue
            if self._weights.digest:
                model.confirm(self._weights)  # a tag can be pointed at other weights at any moment
            update = {"latency_s": round(time.perf_counter() - started, 6), "attempts": tuple(attempts)}
            return answer.model_copy(update=update)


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
