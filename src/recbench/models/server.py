"""The backends that a user's plugin builds on."""

from abc import abstractmethod
from functools import partial

from recbench.console import note
from recbench.core.errors import ItemError, UsageError
from recbench.core.messages import Reply, Request
from recbench.formats.v1.answer import Answer
from recbench.models.base import Backend, Weights
from recbench.models.caller import Caller
from recbench.models.chat_template import transcript
from recbench.models.event_loop import in_a_thread
from recbench.models.pool import Pool
from recbench.models.reasoning import with_reasoning_apart
from recbench.models.retrying import Retrying


class Threaded(Retrying):
    """A backend that answers one request at a time, from any thread."""

    @abstractmethod
    def serve_request(self, request: Request) -> Reply:
        """Raises `Transient` to be tried again, and `ItemError` for a call that cannot succeed."""

    def open(self, weights: Weights) -> Backend:
        caller = Caller(self, lambda request: in_a_thread(lambda: with_reasoning_apart(self.serve_request(request))))

        async def call(request: Request) -> Reply:
            reply, failure = await caller.call(request)
            if failure or weights.digest:
                await in_a_thread(partial(self.confirm, weights))
            return reply

        return Pool(self, call, caller.close)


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
