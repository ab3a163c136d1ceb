"""The groups that a study has, known before any is run."""

from collections import Counter

from recbench.core.item import Item
from recbench.formats.protocol import Cell, Pairing, Protocol


class PlannedGroups:
    def __init__(self, protocol: Protocol) -> None:
        self._protocol = protocol
        self._sizes: dict[tuple[str, int], Counter[int]] = {}
        self._items: dict[tuple[str, int], set[int]] = {}

    def add(self, cell: Cell, item: Item) -> None:
        """Once for all cells with that family and seed."""
        key = (cell.family, cell.seed)
        self._sizes.setdefault(key, Counter())[self._protocol.group_rank(item.group_name)] += 1
        self._items.setdefault(key, set()).add(hash((item.task.context, item.task.question)))

    def sizes(self, cell: Cell) -> Counter[int]:
        """The number of items, by each group's rank."""
        return self._sizes[cell.family, cell.seed]

    def groups(self, pairing: Pairing) -> int:
        return len(set[int]().union(*(self.sizes(self._protocol.cell[name]) for name in pairing.a_cells)))

    def items(self, pairing: Pairing) -> int:
        """Distinct ones."""
        cells = [self._protocol.cell[name] for name in pairing.a_cells]
        return len(set[int]().union(*(self._items[cell.family, cell.seed] for cell in cells)))
