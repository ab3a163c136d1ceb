"""A saved study that the regression gate holds a new one to."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from recbench.console import note
from recbench.core.errors import UsageError
from recbench.engine.scores import CellScores, read_scores
from recbench.formats.protocol import Cell, FamilyPin, Protocol
from recbench.formats.reading import read_study
from recbench.verify.study import verify_study


class Baseline(NamedTuple):
    scores: dict[str, CellScores]
    """For each cell of the new study that has a saved one."""
    protocol: Protocol

    def has_another_checker(self, cell: Cell, protocol: Protocol) -> bool:
        """A later version of the same checker is none, so an upgrade does not break a gate."""
        saved = self.protocol.families.get(cell.family)
        return saved is not None and _checker(saved) != _checker(protocol.families[cell.family])


def _checker(family: FamilyPin) -> list[object]:
    return [family.checker_sha256, family.settings.get("checker"), family.settings.get("pattern")]


def read_baseline(path: Path, cells: Sequence[Cell]) -> Baseline:
    if (findings := verify_study(path)).failure_count:
        raise UsageError(f"The baseline {path} is not intact.", findings.pointer)
    study = read_study(path)
    if study.errors:
        raise UsageError(
            f"The baseline {path} has {study.errors} rows with execution errors, whose zeros anything would match.",
            "Run its command again until it has none, and use that study.",
        )
    saved = read_scores(path)
    scores = {cell.name: saved[match.name] for cell in cells if (match := _match(cell, study.protocol.cells))}
    if not scores:
        raise UsageError(
            f"The baseline {path} has none of this study's systems on these families.",
            f"Its cells are {', '.join(list(study.protocol.cell)[:10])}.",
        )
    if unmatched := [cell.name for cell in cells if cell.name not in scores]:
        note(f"Warning: the baseline has no cell for {'; '.join(unmatched[:10])}, so the gate will fail.")
    return Baseline(scores, study.protocol)


def _match(cell: Cell, saved: Sequence[Cell]) -> Cell | None:
    alike = [each for each in saved if (each.system, each.family) == (cell.system, cell.family)]
    # A changed model, prompt, budget or seed is still the same system, unless the baseline has several.
    # The prompt comes first, since one that brings a token limit changes the model's label in a sweep.
    for axis in ("prompt", "model", "budget", "seed"):
        if len({getattr(each, axis) for each in alike}) > 1:
            alike = [each for each in alike if getattr(each, axis) == getattr(cell, axis)]
    return alike[0] if alike else None
