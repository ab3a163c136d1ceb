"""What comparisons need of a cell's rows: one outcome for each item, over its repeats."""

import math
from array import array
from collections.abc import Iterator
from typing import Any, NamedTuple

from recbench.core.messages import Stop
from recbench.engine.prices import row_cost
from recbench.formats.protocol import Protocol
from recbench.formats.rows import Cause, Row


class Outcome(NamedTuple):
    item: int
    group: int
    """Its rank."""
    document: int
    """0 for an item without a context."""
    tokens: int
    cost: float
    score: float
    score_if_answered: float
    """If each reply that the token limit left without an answer had been right."""
    score_if_longer: float
    """If each miss with a reply that ended at the token limit had been right."""


class Outcomes:
    """Kept in columns, since a study may have millions."""

    def __init__(self, protocol: Protocol) -> None:
        self._protocol = protocol
        self._columns: list[array[Any]] = [
            array("q" if kind is int else "d") for kind in Outcome.__annotations__.values()
        ]
        self._repeats: list[Row] = []

    def add(self, row: Row) -> None:
        """An item's repeats come one after the other."""
        self._repeats.append(row)
        if len(self._repeats) == self._protocol.repeats:
            for column, value in zip(self._columns, self._outcome(self._repeats), strict=True):
                column.append(value)
            self._repeats = []

    def __len__(self) -> int:
        return len(self._columns[0])

    def __getitem__(self, index: int) -> Outcome:
        return Outcome._make(column[index] for column in self._columns)

    def __iter__(self) -> Iterator[Outcome]:
        return map(Outcome._make, zip(*self._columns, strict=True))

    def _outcome(self, rows: list[Row]) -> Outcome:
        first, count = rows[0], len(rows)
        return Outcome(
            item=int(first.item_sha256[:15], 16),
            group=self._protocol.group_rank(first.group),
            document=int(first.source_sha256[:15], 16) if first.input_tokens else 0,
            tokens=sum(row.total_tokens for row in rows),
            cost=sum(row_cost(row, self._protocol) for row in rows),
            score=math.fsum(row.score for row in rows) / count,
            score_if_answered=math.fsum(1 if row.cause is Cause.TOKEN_LIMIT else row.score for row in rows) / count,
            score_if_longer=math.fsum(1 if is_miss_at_limit(row) else row.score for row in rows) / count,
        )


def is_miss_at_limit(row: Row) -> bool:
    return not row.correct and any(call.stop is Stop.LENGTH for call in row.calls)
