"""From the composed points of a sweep to the cells of a study."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from recbench.config.axis import Axis
from recbench.config.labels import Label, register
from recbench.config.sweep import Point, Sweep
from recbench.engine.design import Design
from recbench.engine.pairing import name_by, varying
from recbench.families.base import Family
from recbench.formats.config import Budget, Seed
from recbench.formats.protocol import ROUTED, Cell
from recbench.models.base import Model
from recbench.systems.base import System


class Cells(NamedTuple):
    design: Design
    points: list[Point]
    """All that were composed, a router's candidates too."""


def build_cells(sweep: Sweep, points: Sequence[Point]) -> Cells:
    catalog, used = sweep.catalog, list(points)
    models, systems = Axis("model", Model, catalog, points), Axis("system", System, catalog, points)
    families, budgets = Axis("family", Family, catalog, points), Axis("budget", Budget, catalog, points)
    model_labels = [models.label(point) for point in points]
    swept_models: dict[str, list[Label]] = {}
    for point, model in zip(points, model_labels, strict=True):
        swept_models.setdefault(_apart_from_the_model(point), []).append(model)
    found: dict[Cell, Cell] = {}  # each cell under its stored labels, and under its compared ones
    for point, model in zip(points, model_labels, strict=True):
        system = systems.label(point)
        wanted: Any = getattr(systems.components[system.stored], "candidates", None)
        if wanted == "swept":
            candidates = swept_models[_apart_from_the_model(point)]
        else:
            others = [sweep.with_model(point, choice) for choice in wanted or ()]
            used += others
            candidates = [models.label(other) for other in others]
        candidates = list(dict.fromkeys(candidates or [model]))
        labels = (system, families.label(point), budgets.label(point), *candidates)
        seed = Seed.parse(point.tree["seed"], "seed").value
        stored = _cell(seed, *(label.stored for label in labels))
        found.setdefault(stored, _cell(seed, *(label.compared for label in labels)))
    cells, compared_cells = _named(found)
    answering = {label for cell in cells for label in cell.candidates}
    design = Design(
        models={label: model for label, model in models.components.items() if label in answering},
        systems=systems.components,
        system_names=systems.names,
        families=families.components,
        budgets=budgets.components,
        cells=cells,
        compared_cells=compared_cells,
    )
    return Cells(design, used)


def _apart_from_the_model(point: Point) -> str:
    """The same for the points that differ only in the model, or in a group of the user's own."""
    others = ("system", "family", "budget", "seed")
    return repr([value for key, value in point.swept.items() if key.partition(".")[0] in others])


def _cell(seed: int, system: str, family: str, budget: str, *candidates: str) -> Cell:
    model = ROUTED if len(candidates) > 1 else candidates[0]
    return Cell(name="", model=model, system=system, family=family, budget=budget, seed=seed, candidates=candidates)


def _named(found: dict[Cell, Cell]) -> tuple[tuple[Cell, ...], tuple[Cell, ...]]:
    """Both forms of each cell under one name, with the routers last."""
    shown = varying(list(found.values()))
    names: dict[str, Cell] = {}
    cells, compared_cells = [], []
    for cell in sorted(found, key=lambda each: each.model == ROUTED):
        compared = found[cell]
        name = register(names, name_by(compared.system, dict(compared), shown), cell)
        cells.append(cell.model_copy(update={"name": name}))
        compared_cells.append(compared.model_copy(update={"name": name}))
    return tuple(cells), tuple(compared_cells)
