"""From the composed points of a sweep to the cells of a study."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from recbench.config.axis import Axis
from recbench.config.labels import Label, register
from recbench.config.prompt_sweeps import with_named_prompts
from recbench.config.sweep import Point, Sweep
from recbench.core.errors import UsageError
from recbench.engine.design import Design
from recbench.engine.pairing import name_by, varying
from recbench.families.base import Family
from recbench.formats.config import Budget, PromptSettings, Seed
from recbench.formats.protocol import ROUTED, Cell
from recbench.models.base import Model
from recbench.systems.base import System


class Cells(NamedTuple):
    design: Design
    points: list[Point]
    """All that were composed, a router's candidates and a system's own models too."""
    points_by_cell: dict[str, list[Point]]
    """Several give one cell if they differ only in a key that it does not have."""


def build_cells(sweep: Sweep, points: Sequence[Point]) -> Cells:
    catalog, used = sweep.catalog, list(points)
    points = with_named_prompts(points)
    models, systems = Axis("model", Model, catalog, points), Axis("system", System, catalog, points)
    families, budgets = Axis("family", Family, catalog, points), Axis("budget", Budget, catalog, points)
    prompts = Axis("prompt", PromptSettings, catalog, points)
    models.least_defaults["max_new_tokens"] = max(
        max(
            systems.component(point).reply_tokens_needed(budgets.component(point)),
            families.component(point).REPLY_TOKENS_NEEDED,
        )
        for point in points
    )
    system_models: dict[str, dict[str, str]] = {}
    model_labels = [models.label(point) for point in points]
    swept_models: dict[str, list[Label]] = {}
    for point, model in zip(points, model_labels, strict=True):
        swept_models.setdefault(_apart_from_the_model(point), []).append(model)
    found: dict[Cell, Cell] = {}  # each cell under its stored labels, and under its compared ones
    origins: dict[Cell, list[Point]] = {}
    for point, model in zip(points, model_labels, strict=True):
        system = systems.label(point)
        own = {name: sweep.with_own_model(point, name) for name in systems.components[system.stored].own_models()}
        used += own.values()
        _enter_own_models(system_models, system.stored, {name: models.label(each).stored for name, each in own.items()})
        wanted: Any = getattr(systems.components[system.stored], "candidates", None)
        if wanted == "swept":
            candidates = swept_models[_apart_from_the_model(point)]
        else:
            others = [sweep.with_model(point, choice) for choice in wanted or ()]
            used += others
            candidates = [models.label(other) for other in others]
        candidates = list(dict.fromkeys(candidates or [model]))
        labels = (system, families.label(point), prompts.label(point), budgets.label(point), *candidates)
        seed = Seed.parse(point.tree["seed"], "seed").value
        stored = _cell(seed, *(label.stored for label in labels))
        found.setdefault(stored, _cell(seed, *(label.compared for label in labels)))
        origins.setdefault(stored, []).append(point)
    cells, compared_cells = _named(found)
    answering = {label for cell in cells for label in (*cell.candidates, *system_models[cell.system].values())}
    design = Design(
        models={label: model for label, model in models.components.items() if label in answering},
        systems=systems.components,
        system_names=systems.names,
        system_models=system_models,
        families=families.components,
        prompts=prompts.components,
        budgets=budgets.components,
        cells=cells,
        compared_cells=compared_cells,
    )
    return Cells(design, used, {cell.name: origins[cell.model_copy(update={"name": ""})] for cell in cells})


def _enter_own_models(found: dict[str, dict[str, str]], system: str, models: dict[str, str]) -> None:
    if found.setdefault(system, models) != models:
        raise UsageError(
            f"The settings of a model in system.models differ between the cells of {system}.",
            "Write a model file for each, and sweep system.models.",
        )


def _apart_from_the_model(point: Point) -> str:
    """The same for the points that differ only in the model, or in a group of the user's own."""
    others = ("system", "family", "prompt", "budget", "seed")
    return repr([value for key, value in point.swept.items() if key.partition(".")[0] in others])


def _cell(seed: int, system: str, family: str, prompt: str, budget: str, *candidates: str) -> Cell:
    model = ROUTED if len(candidates) > 1 else candidates[0]
    return Cell(
        name="",
        model=model,
        system=system,
        family=family,
        prompt=prompt,
        budget=budget,
        seed=seed,
        candidates=candidates,
    )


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
