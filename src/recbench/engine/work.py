"""One cell's episode on one item."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from recbench.core.item import Item
from recbench.core.messages import Episode
from recbench.core.prompt import Prompt
from recbench.formats.protocol import Cell
from recbench.formats.rows import Call
from recbench.systems.base import Trace


@dataclass(eq=False)
class Work:
    cell: Cell
    item: Item
    prompt: Prompt
    models: Mapping[str | None, str]
    """The label of each model that a request may name."""
    episode: Episode
    trace: Trace
    calls: list[Call] = field(default_factory=list)
    reply: str | None = None
    """Set when the episode is over."""
    error: str | None = None

    @property
    def owner(self) -> str:
        return f"{self.cell.name}/{self.item.id}"
