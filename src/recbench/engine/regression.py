"""The regression gate for CI."""

from collections.abc import Sequence

from recbench.console import note
from recbench.core.errors import UsageError
from recbench.formats.config import Regression
from recbench.formats.protocol import Cell
from recbench.formats.reading import read_study
from recbench.formats.study import Study, Summary
from recbench.verify.study import verify_study


def baseline_of(settings: Regression, cells: Sequence[Cell]) -> dict[str, Summary]:
    """The saved result of each cell that has one. It is read first, so that a bad path costs no run."""
    if settings.baseline is None:
        return {}
    if verify_study(settings.baseline).failure_count:
        raise UsageError(f"The baseline {settings.baseline} is not intact.", "`recbench verify` says where.")
    saved, found = read_study(settings.baseline).summary, {}
    for cell in cells:
        alike = [entry for entry in saved if (entry.system, entry.family) == (cell.system, cell.family)]
        # A changed model, prompt, budget or seed is still the same system, unless the baseline has several.
        # The prompt comes first, since one that brings a token limit changes the model's label in a sweep.
        for axis in ("prompt", "model", "budget", "seed"):
            if len({getattr(entry, axis) for entry in alike}) > 1:
                alike = [entry for entry in alike if getattr(entry, axis) == getattr(cell, axis)]
        if alike:
            found[cell.name] = alike[0]
    if not found:
        raise UsageError(
            f"The baseline {settings.baseline} has none of this study's systems on these families.",
            f"Its cells are {', '.join(entry.cell for entry in saved[:10])}.",
        )
    unmatched = [cell.name for cell in cells if cell.name not in found]
    if unmatched:
        note(f"Warning: the baseline has no cell for {'; '.join(unmatched[:10])}, so the gate does not check it.")
    return found


def regressions(settings: Regression, baseline: dict[str, Summary], study: Study) -> list[str]:
    if not (settings.gates or settings.baseline):
        return []
    found = [f"the gate {gate.name} failed." for gate in study.gates if not gate.passed]
    for entry in study.summary:
        if (saved := baseline.get(entry.cell)) and saved.accuracy - entry.accuracy > settings.margin + 1e-12:
            found.append(
                f"{entry.cell} fell from {saved.accuracy:.3f} to {entry.accuracy:.3f}, "
                f"by more than the margin of {settings.margin:g}."
            )
    return found
