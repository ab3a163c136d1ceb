"""An item, the part of it that a system may see, and how a prompt is put together."""

import re
from dataclasses import dataclass
from enum import StrEnum

from recbench.core.hashing import sha256_json

_PLACEHOLDER = re.compile(r"\{(context|question)\}")


class Phase(StrEnum):
    DEVELOPMENT = "development"
    HOLDOUT = "holdout"


class Split(StrEnum):
    DEVELOPMENT = "development"
    DEVELOPMENT_CALIBRATION = "development-calibration"
    HOLDOUT = "holdout"
    HOLDOUT_CALIBRATION = "holdout-calibration"

    @classmethod
    def of(cls, phase: Phase, *, calibration: bool = False) -> "Split":
        return cls(f"{phase}-calibration" if calibration else phase.value)


@dataclass(frozen=True, slots=True)
class Task:
    """What a system receives. It has no truth field."""

    context: str
    question: str
    first_question: str | None = None
    """All that a compressor is told besides the context."""


@dataclass(frozen=True, slots=True)
class Item:
    id: str
    task: Task
    expected: str
    accepted: tuple[str, ...] = ()
    """Other right answers."""

    @property
    def answers(self) -> tuple[str, ...]:
        return (self.expected, *self.accepted)

    @property
    def sha256(self) -> str:
        """Identifies the content, whatever id, seed or prompt it comes with."""
        return sha256_json([self.task.context, self.task.question])


def render_prompt(template: str, context: str, question: str) -> str:
    """Fills `{context}` and `{question}` in one pass, so braces in either stay text."""
    return _PLACEHOLDER.sub(lambda found: context if found[1] == "context" else question, template)
