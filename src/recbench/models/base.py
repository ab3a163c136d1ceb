"""What the engine asks of a backend."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from recbench.core.hashing import well_formed
from recbench.core.settings import Component
from recbench.formats.rows import Answer, Attempt, Stop, Usage


@dataclass(frozen=True)
class Weights:
    digest: str | None = None
    details: dict[str, str | int] = field(default_factory=dict)


@dataclass(frozen=True)
class Compute:
    """Where and how replies are computed. A recorded call is reused only under the same dtype."""

    dtype: str
    device: str
    engine: str


class Reader(Protocol):
    """A loaded model. It works on everything submitted and hands answers back as they finish."""

    def submit(self, ticket: str, prompt: str) -> None: ...

    def collect(self) -> list[tuple[str, Answer]]:
        """Blocks until at least one submitted prompt has its answer or its error."""

    def close(self) -> None: ...


class Model(Component):
    GROUP: ClassVar[str] = "model"

    name: str = Field(min_length=1)
    """The model's name on its hub or server."""
    temperature: NonNegativeFloat = 0.0
    """Sampling temperature."""
    seed: NonNegativeInt = 0
    """The sampling seed. The `seed` group decides the items instead."""
    max_new_tokens: PositiveInt = 24
    """The longest reply."""
    context_tokens: PositiveInt = 8192
    """A prompt and reply that would not fit are an error row. Nothing is ever cut."""
    timeout_s: PositiveFloat = 180.0
    """The time limit of one call."""
    price_input: NonNegativeFloat = 0.0
    """The price of a million prompt tokens."""
    price_output: NonNegativeFloat = 0.0
    """The price of a million output tokens."""

    @abstractmethod
    def weights(self) -> Weights:
        """Identifies the weights without loading them. Raises `UsageError` if they cannot be had."""

    @abstractmethod
    def compute(self) -> Compute: ...

    @abstractmethod
    def open(self, weights: Weights) -> Reader:
        """Loads the model. The engine calls it at most once a process, at the first unrecorded call."""

    def replay(self, weights: Weights, calls: Sequence[tuple[str, Answer]], dtype: str) -> list[str | None]:
        """For each prompt and answer recorded under `dtype`, how this model disagrees, or None."""
        reader = self.open(weights)
        try:
            found: list[str | None] = []
            for prompt, recorded in calls:
                reader.submit("replay", prompt)
                [(_, again)] = reader.collect()
                same = again.error is None and again.reply == recorded.reply
                found.append(None if same else f"the model now gives {again.error or again.reply!r}")
            return found
        finally:
            reader.close()


def answered(
    reply: str,
    *,
    ended: bool = True,
    prompt_tokens: int = 0,
    output_tokens: int = 0,
    latency_s: float = 0.0,
    token_ids: Sequence[int] | None = None,
) -> Answer:
    """A reply. `ended` says that the model stopped by itself, not at the token limit."""
    return Answer(
        reply=well_formed(reply),
        stop=Stop.END if ended else Stop.LENGTH,
        error=None,
        latency_s=round(latency_s, 6),
        usage=Usage(prompt_tokens=prompt_tokens, output_tokens=output_tokens),
        token_ids=None if token_ids is None else tuple(token_ids),
        attempts=(),
    )


def failed(error: str, latency_s: float = 0.0, attempts: Sequence[Attempt] = ()) -> Answer:
    update = {"stop": Stop.ERROR, "error": well_formed(error), "attempts": tuple(attempts)}
    return answered("", latency_s=latency_s).model_copy(update=update)


def over_context(prompt_tokens: int, new_tokens: int, limit: int) -> Answer | None:
    if prompt_tokens + new_tokens <= limit:
        return None
    return failed(
        f"the prompt has {prompt_tokens} tokens, and with {new_tokens} new ones it is over the context of "
        f"{limit}; raise model.context_tokens if the model allows it"
    )
