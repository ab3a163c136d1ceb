"""Builds the plan of a new study."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbench.compose.axis import Axis, labelled, register, swept_in
from recbench.compose.catalog import Catalog
from recbench.compose.overrides import Override
from recbench.compose.sweep import Point, Sweep
from recbench.engine.design import Design
from recbench.engine.pairing import name_by, varying
from recbench.families.base import Family
from recbench.models.base import Model
from recbench.spec import AXES
from recbench.spec.config import Budget, Seed, Side, StudyConfig
from recbench.spec.errors import UsageError
from recbench.spec.protocol import ROUTED, Cell, read_protocol
from recbench.spec.settings import unknown_key
from recbench.systems.base import System

if TYPE_CHECKING:
    from recbench.engine.run import Plan


def plan_study(overrides: Sequence[Override], for_hydra: Sequence[str], catalog: Catalog) -> "Plan":
    sweep = Sweep(overrides, for_hydra, catalog)
    points = list(sweep.points())
    design = _design(sweep, points)
    config = _study_config(sweep, points[0])
    for contrast in config.comparisons:
        for side in (contrast.a, contrast.b):
            system = side.system if isinstance(side, Side) else side
            if system is not None:
                catalog.require("system", system.partition("(")[0])
    # Imported only now, so that a bad config is told without loading the engine.
    from recbench.compose.launch import launcher_of
    from recbench.engine.run import Plan

    name, launch = launcher_of(sweep.composer, sweep.master)
    return Plan(config, design, name, launch, sweep.user_files())


def _study_config(sweep: Sweep, point: Point) -> StudyConfig:
    for key in point.swept:
        if key.partition(".")[0] not in AXES:
            raise UsageError(f"{key} cannot be swept: a study has one.", "Run one command for each value.")
    values = {key: value for key, value in point.tree.items() if key not in AXES}
    for key in values.keys() - StudyConfig.model_fields.keys():
        raise unknown_key(key, "", ["experiment", *AXES, *StudyConfig.model_fields])
    config = StudyConfig.parse(values)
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


def _design(sweep: Sweep, points: list[Point]) -> Design:
    models, systems, families = Axis(Model, sweep, points), Axis(System, sweep, points), Axis(Family, sweep, points)
    budgets: dict[str, Budget] = {}
    labels = [models.label(point) for point in points]
    swept_models = tuple(dict.fromkeys(labels))
    found: dict[Cell, None] = {}
    for point, model in zip(points, labels, strict=True):
        system = systems.label(point)
        wanted: Any = getattr(systems.found[system], "candidates", None)
        if wanted == "swept":
            candidates = swept_models
        else:
            candidates = tuple(dict.fromkeys(models.label(sweep.with_model(point, each)) for each in wanted or ()))
        candidates = candidates or (model,)
        budget = labelled(point.choices["budget"], swept_in("budget", point))
        cell = Cell(
            name="",
            model=ROUTED if len(candidates) > 1 else candidates[0],
            system=system,
            family=families.label(point),
            budget=register(budgets, budget, Budget.parse(point.tree["budget"], "budget")),
            seed=Seed.parse(point.tree["seed"], "seed").value,
            candidates=candidates,
        )
        found[cell] = None
    shown = varying(list(found))
    ordered = sorted(found, key=lambda cell: cell.model == ROUTED)
    cells = tuple(cell.model_copy(update={"name": name_by(cell.system, dict(cell), shown)}) for cell in ordered)
    used = {label for cell in cells for label in cell.candidates}
    kept = {label: model for label, model in models.found.items() if label in used}
    return Design(kept, systems.found, systems.names, families.found, budgets, cells)
