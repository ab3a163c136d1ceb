"""What the user asks of a comparison."""

from dataclasses import dataclass
from typing import Literal

GROUP_FIELDS = ("group", "context")


@dataclass(frozen=True)
class Side:
    """One of the two files, with the options that are for it alone."""

    argument: str
    letter: Literal["a", "b"]
    score: str | None = None
    filter: str | None = None


@dataclass(frozen=True)
class Options:
    """`recbench compare --help` describes each."""

    score: str | None = None
    filter: str | None = None
    margin: float | None = None
    group: str | None = None
    independent: bool = False
    errors: Literal["zero", "drop"] = "zero"
    id_offset: int | None = None
    trust_ids: bool = False

    @property
    def group_fields(self) -> tuple[str, ...]:
        """The fields that may name an item's group. The first that a file has counts."""
        if self.independent:
            return ()
        return GROUP_FIELDS if self.group is None else (self.group,)
