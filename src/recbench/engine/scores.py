"""A stored study's results by item, for the regression gate."""

from collections.abc import Collection
from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from recbench.formats.reading import read_rows


class Scores(NamedTuple):
    """Means, over an item's rows or over items."""

    score: float
    tokens: float
    input_tokens: float
    active_tokens: float

    @property
    def share_removed(self) -> float:
        """Of the context, by a compressor."""
        return 1 - self.active_tokens / self.input_tokens if self.input_tokens else 0.0


CellScores = dict[str, Scores]
"""By each item's hash."""


def read_scores(study: Path) -> dict[str, CellScores]:
    found = {}
    for cell, rows in groupby(read_rows(study), key=lambda row: row.cell):
        by_item: dict[str, list[Scores]] = {}
        for row in rows:
            scores = Scores(row.score, row.total_tokens, row.input_tokens, row.active_tokens)
            by_item.setdefault(row.item_sha256, []).append(scores)
        found[cell] = {item: mean_of(own) for item, own in by_item.items()}
    return found


def mean_of(scores: Collection[Scores]) -> Scores:
    return Scores._make(map(fmean, zip(*scores, strict=True)))
