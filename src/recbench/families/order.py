"""Items in the order of their groups' ranks, for a study that may stop early."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing

from recbench.core.item import Item
from recbench.formats.protocol import Protocol


class ItemsByGroup:
    """They wait in a file without a name, since a family may not fit in memory."""

    def __init__(self, protocol: Protocol) -> None:
        self._protocol = protocol
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts until `close`)

    def store(self, items: Iterable[Item]) -> dict[int, list[int]]:
        """For each group's rank, in order, where `load` finds its items."""
        places: dict[int, list[int]] = {}
        for item in items:
            places.setdefault(self._protocol.group_rank(item.group_name), []).append(self._file.seek(0, 2))
            pickle.dump(item, self._file)
        return dict(sorted(places.items()))

    def load(self, place: int) -> Item:
        self._file.seek(place)
        item: Item = pickle.load(self._file)
        return item

    def close(self) -> None:
        self._file.close()


def items_of_rows(protocol: Protocol, items: Iterable[Item]) -> Iterator[tuple[Item, int]]:
    """The item and the repeat of each row that a cell has if it runs to its end."""
    for item in _by_group(protocol, items) if protocol.stops_early else items:
        for repeat in range(protocol.repeats):
            yield item, repeat


def _by_group(protocol: Protocol, items: Iterable[Item]) -> Iterator[Item]:
    with closing(ItemsByGroup(protocol)) as stored:
        for places in stored.store(items).values():
            yield from map(stored.load, places)
