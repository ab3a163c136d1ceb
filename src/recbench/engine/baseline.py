"""A saved study that the regression gate holds a new one to."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from recbench.console import note
from recbench.core.errors import UsageError
from recbench.engine.scores import CellScores, read_scores
from recbench.formats.protocol import Cell
from recbench.formats.reading import read_study
from recbench.verify.study import verify_study


class Baseline(NamedTuple):
    scores: dict[str, CellScores]
    """For each cell of the new study that has a saved one."""
    own_cells: list[str]


def read_baseline(path: Path, cells: Sequence[Cell]) -> Baseline:
    if failures := verify_study(path).failures:
        raise UsageError(
            f"The baseline {path} is not intact: {failures[0].rstrip('.')}.", "`recbench verify` says more."
        )
    study = read_study(path)
    if study.errors:
        raise UsageError(
            f"The baseline {path} has {study.errors} rows with execution errors, whose zeros anything would match.",
            "Run its command again until it has none, and use that study.",
        )
    saved = read_scores(path)
    scores = {cell.name: saved[match.name] for cell in cells if (match := _match(cell, study.protocol.cells))}
    own_cells = [cell.name for cell in study.protocol.cells]
    if not scores:
        raise UsageError(
            f"The baseline {path} has none of this study's systems on these families.",
            f"Its cells are {', '.join(own_cells[:10])}.",
        )
    if unmatched := [cell.name for cell in cells if cell.name not in scores]:
        note(f"Warning: the baseline has no cell for {'; '.join(unmatched[:10])}, so the gate will fail.")
    return Baseline(scores, own_cells)


def _match(cell: Cell, saved: Sequence[Cell]) -> Cell | None:
    alike = [each for each in saved if (each.system, each.family) == (cell.system, cell.family)]
    # A changed model, prompt, budget or seed is still the same system, unless the baseline has several.
    # The prompt comes first, since one that brings a token limit changes the model's label in a sweep.
    for axis in ("prompt", "model", "budget", "seed"):
        if len({getattr(each, axis) for each in alike}) > 1:
            alike = [each for each in alike if getattr(each, axis) == getattr(cell, axis)]
    return alike[0] if alike else None
