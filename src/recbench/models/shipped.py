"""The settings that every shipped backend honours. A plugin has only those that it declares."""

from pydantic import field_validator

from recbench.core.messages import Request
from recbench.core.record import added_later
from recbench.models.base import Model


class ShippedModel(Model):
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
