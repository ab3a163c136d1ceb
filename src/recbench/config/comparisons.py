"""Holds each declared comparison to the cells. A misspelt side must not leave the study comparing something else."""

from collections.abc import Sequence

from recbench.config.cells import build_cells
from recbench.config.sweep import Sweep
from recbench.console import note
from recbench.core.errors import UsageError, nearest
from recbench.engine.design import Design
from recbench.engine.pairing import COMPARED_AXES, declared_pairs
from recbench.formats.config import Contrast, StudyConfig


def check_comparisons(config: StudyConfig, design: Design, sweep: Sweep) -> None:
    """Refuses one that fits no two cells, unless an override took its cells away."""
    contrasts = config.comparisons
    dropped = [each for each in contrasts if not declared_pairs(each, design.compared_cells, design.system_names)]
    for contrast in dropped:
        missing = [(axis, name) for axis, name in _named(contrast) if name not in _names(design, axis)]
        for axis, name in missing:
            if not _was_swept_away(axis, name, sweep):
                names = _names(design, axis)
                guess = nearest(name, [*names, *_declared_names(axis, sweep)])
                raise UsageError(
                    f"The comparison {contrast} names the {axis} {name!r}, which is not in this study.",
                    f"{guess} The study has {', '.join(names[:20])}.".strip(),
                )
        if not missing and not _pairs_without_overrides(contrast, sweep):
            raise UsageError(
                f"The comparison {contrast} fits no two cells of this study.",
                "Its sides need the same items, and may differ only in the axes that it names.",
            )
    for contrast in dropped:
        note(f"Notice: an override swept away the comparison {contrast}, so it is not made.")
    if dropped and len(dropped) == len(contrasts) and config.policy.margin is None:
        note("Notice: no declared comparison is left, so every pair that differs in one axis is compared.")


def _named(contrast: Contrast) -> list[tuple[str, str]]:
    return [named for side in contrast.sides() for named in side.model_dump(exclude_none=True).items()]


def _names(design: Design, axis: str) -> list[str]:
    labels = [getattr(cell, axis) for cell in design.compared_cells]
    plain = [design.system_names[label] for label in labels] if axis == "system" else []
    return list(dict.fromkeys([*labels, *plain]))


def _was_swept_away(axis: str, name: str, sweep: Sweep) -> bool:
    if "comparisons" in sweep.grid.typed:
        return False
    # An experiment may leave its sweep to the command line, and declare comparisons for any choice that it may get.
    choice = name.partition("(")[0]
    chosen = [option.value for option in sweep.grid.typed.get(axis, ())]
    if chosen and choice not in chosen and choice in sweep.catalog.choices(axis):
        return True
    return name in _declared_names(axis, sweep)


def _declared_names(axis: str, sweep: Sweep) -> list[str]:
    design = _without_overrides([axis], sweep)
    return _names(design, axis) if design else []


def _pairs_without_overrides(contrast: Contrast, sweep: Sweep) -> bool:
    design = None if "comparisons" in sweep.grid.typed else _without_overrides(COMPARED_AXES, sweep)
    return bool(design and declared_pairs(contrast, design.compared_cells, design.system_names))


def _without_overrides(axes: Sequence[str], sweep: Sweep) -> Design | None:
    """The cells that the files declare for `axes`, with one value of every other key. None if they need overrides."""
    kept = {key: own[:1] for key, own in sweep.grid.options.items() if key.partition(".")[0] not in axes}
    declared = {key: own for key, own in sweep.grid.declared.items() if key.partition(".")[0] in axes and own}
    try:
        return build_cells(sweep, list(sweep.points(kept | declared))).design
    except UsageError:
        return None
