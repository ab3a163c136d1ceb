"""What the engine asks of a model, and what all backends share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from recbench.core.errors import ItemError
from recbench.core.messages import Reply, Request, Stop, checked_like, json_object
from recbench.core.record import added_later
from recbench.core.settings import Component
from recbench.formats.config import PriceTier

MAX_REPLY_MB = 16
THINK_OPENING, THINK_CLOSING = "<think>", "</think>"
CALL_OPENING, CALL_CLOSING = "<tool_call>", "</tool_call>"


@dataclass(frozen=True)
class Weights:
    """Identifies a model. It has no digest if its server does not give one."""

    digest: str | None = None
    details: dict[str, str | int] = field(default_factory=dict)


@dataclass(frozen=True)
class Compute:
    """Where and how replies are computed. A recorded call is reused only under the same dtype."""

    dtype: str
    device: str
    engine: str
    in_flight: int = 8
    """How many calls run at once, unless `run.in_flight` is set."""


class ServerFacts(NamedTuple):
    """What a study records about the server of a model."""

    origin: str
    """The scheme, host and port. The path is left out, since it may hold a credential."""
    address_sha256: str
    version: str | None


class Backend(Protocol):
    """A loaded model. It works on everything submitted and hands replies back as they finish."""

    def submit(self, ticket: str, request: Request) -> None: ...

    def collect(self) -> list[tuple[str, Reply]]:
        """Blocks until at least one submitted request has its reply or its error."""

    def close(self) -> None: ...


@runtime_checkable
class Wakeable(Protocol):
    """A backend whose `collect` can be cut short."""

    def wake(self) -> None:
        """Makes the present or the next `collect` return soon, perhaps with nothing. Any thread may call it."""


class Model(Component):
    GROUP: ClassVar[str] = "model"
    CONSTRAINTS: ClassVar[tuple[str, ...]] = ()
    """The fields of a request's `constraints` that a plugin honours. A request with any other is refused."""

    name: str = Field(min_length=1)
    """The model's name on its hub or server."""
    temperature: NonNegativeFloat | None = 0.0
    """Sampling temperature. `null` leaves it out of the request."""
    seed: NonNegativeInt | None = 0
    """The sampling seed, or `null` to leave it out. The `seed` group decides the items instead."""
    max_new_tokens: PositiveInt = 1024
    """The longest reply, with its reasoning. Unset, it shrinks for a small window, or rises to fit a summary."""
    context_tokens: PositiveInt = 128_000
    """A prompt and reply that would not fit are an error row. Unset, the window that the model or server states."""
    timeout_s: PositiveFloat = 180.0
    """The time limit for the whole reply to one call."""
    price_input: NonNegativeFloat = 0.0
    """The price of a million prompt tokens, in dollars. Each price that is unset comes from `price_list`."""
    price_cached_input: NonNegativeFloat | None = added_later(None)
    """The price of a million prompt tokens that are read from a cache. Without one, they cost `price_input`."""
    price_cache_write: NonNegativeFloat | None = added_later(None)
    """The price of a million prompt tokens that are written to a cache. Without one, they cost `price_input`."""
    price_output: NonNegativeFloat = 0.0
    """The price of a million output tokens, with the reasoning."""
    price_tiers: tuple[PriceTier, ...] = added_later(())
    """Other prices for calls with long prompts, as in `[{above: 200000, price_input: 6, price_output: 22.5}]`."""
    price_list: str | None = added_later(None)
    """The provider in `genai-prices` whose prices fill in, or `none`. Unset, `model=openai` goes by host or name."""

    @abstractmethod
    def weights(self) -> Weights:
        """Identifies the weights without loading them. Raises `UsageError` if they cannot be had."""

    def weights_for(self, pinned_digest: str | None) -> Weights:
        """Identifies the weights by the rule that gave `pinned_digest`, if releases have had different rules."""
        return self.weights()

    @abstractmethod
    def compute(self) -> Compute: ...

    @abstractmethod
    def open(self, weights: Weights) -> Backend:
        """Loads the model. The engine calls it at the first unrecorded call."""

    def cannot_take(self, trial: Request) -> str | None:
        """Says why the model cannot take the roles, tools or constraints of `trial`, before a study opens."""
        return self.cannot_honour(trial)

    def cannot_honour(self, request: Request) -> str | None:
        """Says why a reply would not be held to the request's constraints. Such a request is never sent."""
        others = [name for name in request.constraints.as_openai() if name not in self.CONSTRAINTS]
        return f"its plugin does not list {' or '.join(others)} in CONSTRAINTS" if others else None

    def require_working(self, trial: Request) -> None:
        """Raises `UsageError` if the model would not answer with these settings. It is asked before a study opens."""

    def stated_window(self) -> int | None:
        """Returns the most tokens that a prompt and its reply may have, if the model or its server says so."""
        return None

    def billing_url(self) -> str | None:
        """Returns the server's URL if a provider may bill its calls, to find its prices by. It asks no server."""
        return None

    def is_self_hosted(self) -> bool:
        """True if the server says that it is software which people run themselves, so no list has its prices."""
        return False

    def context_error(self, request: Request) -> str | None:
        """Says why `request` does not fit the context, as far as can be told without a call."""
        return None

    @property
    def address_sha256(self) -> str | None:
        """The digest of the server's whole address, or None if there is no server. It makes no request."""
        return None

    def server(self) -> ServerFacts | None:
        """Describes the model's server, if it has one. The server is asked for its version."""
        return None

    def replay(self, weights: Weights, calls: Sequence[tuple[Request, Reply]], dtype: str) -> list[str | None]:
        """Says for each call that was recorded under `dtype` how this model disagrees with it, or gives None."""
        with closing(self.open(weights)) as backend:
            found: list[str | None] = []
            for request, recorded in calls:
                backend.submit("replay", request)
                [(_, again)] = backend.collect()
                same = again.error is None and says_the_same(checked_like(recorded, request, again), recorded)
                found.append(None if same else f"the model now gives {again.error or again.text_with_calls!r}")
            return found


class ShippedModel(Model):
    """Has the settings that every shipped backend honours. A plugin has only those that it declares."""

    thinking: bool | None = added_later(None)
    """Reasoning on or off. Unset, the server or the chat template decides."""
    stop: tuple[str, ...] = added_later(())
    """Texts at which a reply ends, without them. A backslash and `n` stand for a line feed."""

    @field_validator("stop", mode="before")
    @classmethod
    def _as_a_list(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value or ()

    @field_validator("stop")
    @classmethod
    def _with_line_feeds(cls, texts: tuple[str, ...]) -> tuple[str, ...]:
        if "" in texts:
            raise ValueError("A stop sequence needs at least one character")
        return tuple(text.replace("\\n", "\n") for text in texts)  # Hydra's override grammar has no such escape

    def seed_for(self, request: Request) -> int | None:
        return None if self.seed is None else self.seed + request.repeat


def says_the_same(again: Reply, recorded: Reply) -> bool:
    """Ignores the ids of tool calls, which servers draw at random, and reasoning that was not recorded."""
    recorded = with_reasoning_apart(recorded)  # older studies have it in the text
    if not recorded.reasoning:
        again = again.model_copy(update={"reasoning": ""})
    return (again.parts, again.text, again.tool_error) == (recorded.parts, recorded.text, recorded.tool_error)


def split_reasoning(text: str, *, is_open: bool = False) -> tuple[str, str]:
    """Splits a text into its reasoning and its answer. `is_open` says that the prompt ended in the opening tag."""
    reasoning, closed, answer = text.partition(THINK_CLOSING)
    # A server does not tell whether its template opened the tag. Then only the closing one shows, at a line's end.
    closes_alone = closed and THINK_OPENING not in reasoning and answer.startswith("\n")
    if not (is_open or closes_alone or text.lstrip().startswith(THINK_OPENING)):
        return "", text
    return reasoning.lstrip().removeprefix(THINK_OPENING).strip(), answer.lstrip()


def with_reasoning_apart(reply: Reply) -> Reply:
    if reply.reasoning:
        return reply
    reasoning, answer = split_reasoning(reply.text)
    return reply if answer == reply.text else reply.model_copy(update={"text": answer, "reasoning": reasoning})


def transcript(request: Request) -> str:
    """Writes a conversation as one text, for a model that knows no roles."""
    if request.is_plain:
        return request.text
    turns = [
        f"{'System' if message.role == 'developer' else message.role.capitalize()}: {message.text_with_calls}"
        for message in request.messages
    ]
    return "\n\n".join([*turns, "Assistant:"])


def template_messages(request: Request) -> list[dict[str, Any]]:
    """Gives the messages as a chat template takes them. Raises `ItemError` if it could not show a tool call."""
    if any(json_object(call.arguments) is None for message in request.messages for call in message.tool_calls):
        raise ItemError("the arguments of an earlier tool call are not a JSON object, which the chat template needs")
    return [message.for_a_template() for message in request.messages]


def without_unset(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None and value != []}


def failed(error: str, latency_s: float = 0.0) -> Reply:
    return Reply(stop=Stop.ERROR, error=error, latency_s=round(latency_s, 6))


def timed_out(timeout_s: float, latency_s: float) -> Reply:
    return failed(f"no reply within {timeout_s:g} s", latency_s)


def over_context(prompt_tokens: int, new_tokens: int, limit: int) -> str | None:
    if prompt_tokens + new_tokens <= limit:
        return None
    return (
        f"the prompt has {prompt_tokens} tokens, and with {new_tokens} new ones it is over the context of "
        f"{limit}; raise model.context_tokens if the model allows it"
    )
