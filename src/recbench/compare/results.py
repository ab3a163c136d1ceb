"""One side of a comparison, as its file gives it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from recbench.compare.content import Content
from recbench.inputs.table import as_text


@dataclass(frozen=True, slots=True)
class Result:
    """One answer to one item."""

    id: str
    scores: dict[str, str]
    """Each score by name, as it was written. One that the harness did not give is absent."""
    content: Content
    groups: dict[str, str]
    """The value of each field that may name the item's group."""
    repeat: str = ""
    errored: bool = False
    other_id: str | None = None
    """lm-eval numbers its items, and they may have ids of their own too."""


@dataclass(frozen=True)
class ResultSet:
    name: str
    kind: Literal["study", "table", "inspect", "lm-eval"]
    results: list[Result]
    default_score: str | None = None
    duplicates_fix: str = "Keep one result for each id."
    notes: list[str] = field(default_factory=list)
    """What the user should know about the file."""

    @property
    def score_names(self) -> list[str]:
        return list(dict.fromkeys(name for result in self.results for name in result.scores))


def group_values(fields: Mapping[str, object], names: Sequence[str]) -> dict[str, str]:
    return {name: as_text(fields[name]).strip() for name in names if name in fields}


def named(ids: Iterable[str]) -> str:
    """The first 50, for a message."""
    listed = list(ids)
    shown = ", ".join(listed[:50])
    return f"{shown} and {len(listed) - 50} more" if len(listed) > 50 else shown
