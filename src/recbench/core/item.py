"""An item, and the part of it that a system may see."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from recbench.core.hashing import sha256_json, sha256_text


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
    """What a system receives. It never holds the expected answer."""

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
    group: str | None = None
    """Names the items that share a document. Unset, those with the same context do."""
    labels: Mapping[str, str] = field(default_factory=dict, compare=False)
    """Anything else that is known of the item, to slice the results by."""
    rivals: tuple[str, ...] = ()
    """Wrong answers that its context offers. A checker may refuse a reply that gives one beside the right one."""

    def __post_init__(self) -> None:
        """A plugin may give numbers, and rows hold text."""
        object.__setattr__(self, "group", None if self.group is None else str(self.group))
        object.__setattr__(self, "labels", {str(name): str(value) for name, value in self.labels.items()})

    @property
    def targets(self) -> tuple[str, ...]:
        return (self.expected, *self.accepted)

    answers = targets  # its released name, which plugins may use

    @property
    def sha256(self) -> str:
        """Identifies the content, whatever id, seed or prompt it comes with."""
        return sha256_json([self.task.context, self.task.question])

    @property
    def group_name(self) -> str:
        """An item without a context or a group stands alone."""
        if self.group is not None:
            return self.group
        return document_name(self.task.context) or self.sha256[:16]


def document_name(context: str) -> str | None:
    """The same whatever the line ends and the white space around it. None for a blank context."""
    text = context.replace("\r\n", "\n").strip()
    return sha256_text(text)[:16] if text else None
