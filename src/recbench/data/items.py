"""Makes a cell's items from the stored source, and reorders them by document or by group without holding them all."""

import hashlib
import pickle
import tempfile
from array import array
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from recbench.core.errors import UsageError
from recbench.core.item import Conversation, Item, Split, Task
from recbench.data.base import Family, Source
from recbench.formats.protocol import Cell, FamilyPin, Protocol
from recbench.formats.sources import StoredSource, source_file

_SHORTEST_DOCUMENT = 100
"""Asking about a context of fewer characters out of turn would save nothing."""
_PARTS_KEPT = 2**12


def stored_source(pin: FamilyPin, folder: Path) -> Source:
    return StoredSource(source_file(folder, pin.source_sha256)) if pin.source_sha256 else ()


def cell_items(family: Family, protocol: Protocol, cell: Cell, folder: Path, *, calibration: bool) -> Iterator[Item]:
    """Yields a cell's scored or calibration items, made from the sources that `folder` keeps."""
    pin = protocol.families[cell.family]
    source = stored_source(pin, folder)
    split = Split.of(protocol.phase, calibration=calibration)
    wanted, made = family.calibration if calibration else pin.n, 0
    for item in islice(family.items(split, cell.seed, source), wanted):
        made += 1
        yield replace(item, group=item.sha256[:16]) if family.independent_questions else item
    if made < wanted:
        raise UsageError(
            f"The family {cell.family} has only {made} distinct items for the {split} split, not {wanted}.",
            f"Lower family.{'calibration' if calibration else 'n'}, or give it a larger source.",
        )


class StoredItems:
    """Keeps items in a temporary file, since a family may not fit in memory. Each gets a number, counted from 0."""

    def __init__(self, folder: Path | None = None) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (it lasts until `close`)
        self._offsets, self._documents = array("q"), array("q")
        """These say where each item is in the file, and where its context is."""
        self._known_documents: dict[bytes, int] = {}
        self._in_memory: dict[int, Item] = {}
        self._document_at = lru_cache(maxsize=4)(self._read)
        # The turns of a conversation come one after the other, and share most of their messages.
        self._offset_of, self._part_at = lru_cache(_PARTS_KEPT)(self._write), lru_cache(_PARTS_KEPT)(self._read)

    def __len__(self) -> int:
        return len(self._offsets)

    def add(self, item: Item) -> int:
        number, context = len(self), item.input.context
        if len(context) < _SHORTEST_DOCUMENT:
            self._documents.append(self._write(context))
        else:
            digest = hashlib.sha256(context.encode(errors="surrogatepass")).digest()[:16]
            if digest not in self._known_documents:
                self._known_documents[digest] = self._write(context)
            self._documents.append(self._known_documents[digest])
        if type(item) is Item and type(item.input) is Task:
            self._offsets.append(self._write((_with_context(item, ""), None)))
        elif type(item) is Item and type(own := item.input) is Conversation:
            offsets = [list(map(self._offset_of, parts)) for parts in (own.messages, own.tools)]
            turn = offsets, own.constraints, own.origin
            self._offsets.append(self._write((replace(item, input=Task("", "")), turn)))
        else:  # pickle may not find a plugin's own subclass
            self._offsets.append(-1)
            self._in_memory[number] = item
        return number

    def load(self, number: int) -> Item:
        if number in self._in_memory:
            return self._in_memory[number]
        stored: tuple[Item, Any] = self._read(self._offsets[number])
        item, turn = stored
        if turn is None:
            return _with_context(item, self._document_at(self._documents[number]))
        offsets, constraints, origin = turn
        messages, tools = (tuple(map(self._part_at, own)) for own in offsets)
        return replace(item, input=Conversation(messages, tools, constraints, origin))

    def by_document(self, numbers: Iterable[int]) -> Iterator[list[int]]:
        """Documents come in the order in which they were added, and each keeps the order of its questions."""
        document_of = self._documents.__getitem__
        for _, together in groupby(sorted(numbers, key=document_of), key=document_of):
            yield list(together)

    def close(self) -> None:
        self._file.close()

    def _write(self, value: object) -> int:
        offset = self._file.seek(0, 2)
        pickle.dump(value, self._file)
        return offset

    def _read(self, offset: int) -> Any:
        self._file.seek(offset)
        return pickle.load(self._file)


def _with_context(item: Item, context: str) -> Item:
    assert isinstance(item.input, Task)
    return replace(item, input=replace(item.input, context=context))


def items_of_rows(protocol: Protocol, items: Iterable[Item]) -> Iterator[tuple[Item, int]]:
    """Yields the item and the repeat of each row that a cell has if it runs to its end."""
    ordered = _by_group_rank(protocol, items) if protocol.stops_early else items
    yield from ((item, repeat) for item in ordered for repeat in range(protocol.repeats))


def _by_group_rank(protocol: Protocol, items: Iterable[Item]) -> Iterator[Item]:
    numbers: dict[int, list[int]] = {}
    with closing(StoredItems()) as stored:
        for item in items:
            numbers.setdefault(protocol.group_rank(item.group_name), []).append(stored.add(item))
        for rank in sorted(numbers):
            yield from map(stored.load, numbers[rank])
