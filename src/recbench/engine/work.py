"""One cell's episode on one item."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from recbench.core.item import Item
from recbench.core.messages import Episode
from recbench.core.prompt import Prompt
from recbench.formats.protocol import Cell, Protocol
from recbench.formats.rows import Call
from recbench.systems.base import System, Trace


@dataclass(eq=False)
class Work:
    cell: Cell
    item: Item
    prompt: Prompt
    models: Mapping[str | None, str]
    """The label of each model that a request may name."""
    episode: Episode
    trace: Trace
    repeat: int = 0
    calls: list[Call] = field(default_factory=list)
    reply: str | None = None
    """Set when the episode is over."""
    error: str | None = None

    @property
    def owner(self) -> str:
        return f"{self.cell.name}/{self.item.id}"


class WorkMaker:
    """Is given a cell's items in order."""

    def __init__(self, protocol: Protocol, cell: Cell, model: str, system: System, records: Path) -> None:
        """`records` gets a folder for each work, where a resumed run finds its compression."""
        self._cell, self._system, self._records = cell, system, records
        self._prompt, self._budget = protocol.prompt(cell), protocol.budgets[cell.budget]
        self._models: dict[str | None, str] = {None: model}
        self._models.update(protocol.systems[cell.system].models.items())
        self._numbers = itertools.count()

    def works(self, item: Item, repeats: int) -> Iterator[Work]:
        for repeat in range(repeats):
            trace = Trace(folder=self._records / str(next(self._numbers)))
            episode = self._system.solve(item.task, self._prompt, self._budget, trace)
            yield Work(self._cell, item, self._prompt, self._models, episode, trace, repeat)
