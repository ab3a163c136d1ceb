"""Builds the plan of a new study."""

import math
import os
import re
from pathlib import Path

from recbench.config.cells import build_cells
from recbench.config.checks import check_study
from recbench.config.launch import launcher_of
from recbench.config.sweep import Options, Point, Sweep
from recbench.console import note
from recbench.core import AXES, JUDGE
from recbench.core.errors import UsageError
from recbench.core.settings import unknown_key
from recbench.core.values import differences
from recbench.engine.run import Plan
from recbench.files import sha256_file
from recbench.formats.config import StudyConfig
from recbench.formats.protocol import MAX_COMPARISONS, REFERENCE, read_protocol
from recbench.report.tracking import EXPERIMENT_VARIABLE

_CELLS_WORTH_A_NOTE = 100


def plan_study(sweep: Sweep) -> Plan:
    grid = sweep.grid
    # Most errors show in the first cell, so it is checked before the others are composed.
    first = next(sweep.points(grid.options))
    config = _study_config(first)
    if not config.comparisons and config.policy.margin is None:
        _require_few_comparisons(grid.options, first.tree["system"].get("kind"))
    if grid.size > 1 and grid.master["hydra"]["mode"] == "RUN":
        raise UsageError(f"hydra.mode is RUN, and the sweep has {grid.size} cells.", "Leave hydra.mode out.")
    if grid.size >= _CELLS_WORTH_A_NOTE:
        note(f"Composing {grid.size} cells.")
    points = []
    for point in sweep.points(grid.options):
        _require_one_study(config, _study_config(point))
        points.append(point)
    cells = build_cells(sweep, points)
    for notice in check_study(sweep, config, points, cells):
        note(notice)
    launcher, launch = launcher_of(sweep.composer, grid.master["hydra"], sweep.first_overrides)
    config = _with_mlflow_experiment(_with_superseded_hash(config), sweep)
    files = {name: file for point in cells.points for name, file in point.users_files.items()}
    return Plan(config, cells.design, launcher, launch, {name: sha256_file(file) for name, file in files.items()})


def _require_few_comparisons(options: Options, first_system: str | None) -> None:
    """Counts the pairs of cells that differ in one axis, before they are composed. Seeds are pooled.

    `first_system` is the kind of the first cell's system.
    """
    by_axis: dict[str, int] = {}
    for key, own in options.items():
        axis = key.partition(".")[0]
        if axis != "seed":
            by_axis[axis] = by_axis.get(axis, 1) * len(own)
    only_raw = first_system == REFERENCE and by_axis.get("system", 1) == 1
    not_compared = ("family", "budget") if only_raw else ("family",)
    neighbours = sum(size - 1 for axis, size in by_axis.items() if axis not in not_compared)
    pairs = math.prod(by_axis.values()) * neighbours // 2
    if pairs > MAX_COMPARISONS:
        raise UsageError(
            f"The sweep has {pairs} pairs of cells to compare, over the limit of {MAX_COMPARISONS}.",
            "Sweep fewer values, or name the pairs to test in `comparisons`.",
        )


def _study_config(point: Point) -> StudyConfig:
    # Any other key must be there for an interpolation to read, or it would be ignored.
    read = set(re.findall(r"\$\{\s*(?:oc\.select:\s*)?\.*([\w-]+)[.\[,} ]", repr(point.written)))
    for key in point.tree:
        if key not in (*AXES, JUDGE, *StudyConfig.model_fields, *read):
            raise unknown_key(key, "", ["experiment", *AXES, JUDGE, *StudyConfig.model_fields])
    return StudyConfig.parse({key: value for key, value in point.tree.items() if key in StudyConfig.model_fields})


def _require_one_study(first: StudyConfig, other: StudyConfig) -> None:
    changed = differences(first.model_dump(), other.model_dump()) or differences(other.model_dump(), first.model_dump())
    if changed:
        raise UsageError(
            f"{changed[0].key} cannot be swept or differ between cells: a study has one.",
            "Run one command for each value.",
        )


def _with_mlflow_experiment(config: StudyConfig, sweep: Sweep) -> StudyConfig:
    """A `name` that the user set is an explicit key, and wins over the variable. An experiment's file name does not."""
    is_named = "name" in sweep.grid.typed or "name" in sweep.grid.master
    if not is_named or config.tracking.experiment or not os.environ.get(EXPERIMENT_VARIABLE):
        return config
    note(f"Notice: name={config.name} wins over {EXPERIMENT_VARIABLE}. tracking.experiment wins over both.")
    return config.model_copy(update={"tracking": config.tracking.model_copy(update={"experiment": config.name})})


def _with_superseded_hash(config: StudyConfig) -> StudyConfig:
    if config.supersedes is None:
        return config
    earlier = _protocol_sha256(config.supersedes.protocol, config.paths.protocols)
    return config.model_copy(update={"supersedes": config.supersedes.model_copy(update={"protocol": earlier})})


def _protocol_sha256(reference: str, folder: Path) -> str:
    digits = set(reference) <= set("0123456789abcdef")
    if digits and len(reference) == 64:
        return reference
    files = [Path(reference), folder / reference, folder / f"{reference}.yaml"]
    files += sorted(folder.glob(f"*-{reference[:12]}*.yaml")) if digits and len(reference) >= 6 else []
    for file in files:
        if file.is_file():
            return read_protocol(file).sha256
    raise UsageError(f"supersedes.protocol={reference} names no protocol.", "`recbench history` lists them.")
