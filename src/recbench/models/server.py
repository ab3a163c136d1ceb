"""Backends that answer one request at a time, as a server's client or a user's plugin does."""

from abc import abstractmethod

from pydantic import Field, NonNegativeFloat

from recbench.console import note
from recbench.core.errors import ItemError, Stopped, UsageError
from recbench.core.messages import Reply, Request
from recbench.core.settings import Local
from recbench.formats.v1.answer import Answer
from recbench.models.base import Backend, Compute, Model, Weights
from recbench.models.caller import Caller
from recbench.models.chat_template import transcript
from recbench.models.pool import Pool

RESUMES = "Recorded calls are kept, and the same command resumes."


class Threaded(Model):
    """A backend that answers one request at a time, from any thread."""

    retries: Local[int] = Field(default=3, ge=0, le=20)
    """Further tries after a connection error, 408, 409 or 5xx. With 0, a 429 stops the run."""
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
        caller = Caller(self, rate_limit_wait_s=0)

        def call(request: Request) -> Reply:
            reply, failure = caller.call(request)
            if failure or weights.digest:
                self.confirm(weights)
            return reply

        return Pool(call, caller.close)

    def confirm(self, weights: Weights) -> None:
        """Stops the run, resumably, unless the server is still there with the same weights."""
        try:
            now = self.weights()
        except UsageError as error:
            raise Stopped(f"The run stopped. {error}", RESUMES) from None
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
