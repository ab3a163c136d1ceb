"""Turns the composed points of a sweep into the cells of a study."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from recbench.config.axis import Axis, Label, register
from recbench.config.sweep import Point, Sweep
from recbench.core import JUDGE
from recbench.core.errors import UsageError
from recbench.core.prompt import DEFAULT_PROMPT
from recbench.data.base import Family
from recbench.engine.design import Design, as_the_judge
from recbench.engine.pairing import name_by, varying
from recbench.formats.config import Budget, PromptSettings, Seed
from recbench.formats.protocol import ROUTED, Cell
from recbench.models.base import Model
from recbench.systems.base import System

_FAMILY_PROMPT = re.compile(r"family\.(?:(?P<choice>[^.]+)\.)?prompt")
_PROMPT_TEXT = re.compile(r"prompt\.(?:[^.]+\.)?(?:system|template|examples)")
_WORDS_IN_A_NAME = 4


class Cells(NamedTuple):
    design: Design
    points: list[Point]
    """All the points that were composed, including those for a router's candidates and a system's own models."""
    points_by_cell: dict[str, list[Point]]
    """Several points give one cell if they differ only in a key that the cell does not have."""


def build_cells(sweep: Sweep, points: Sequence[Point]) -> Cells:
    catalog, used = sweep.catalog, list(points)
    points = _with_named_prompts(points)
    models, systems = Axis("model", Model, catalog, points), Axis("system", System, catalog, points)
    families, budgets = Axis("family", Family, catalog, points), Axis("budget", Budget, catalog, points)
    prompts = Axis("prompt", PromptSettings, catalog, points)
    models.least_defaults["max_new_tokens"] = max(
        systems.component(point).reply_tokens_needed(budgets.component(point)) for point in points
    )
    system_models: dict[str, dict[str, str]] = {}
    family_models: dict[str, dict[str, str]] = {}

    def note_own_models(point: Point, label: str, part: System | Family, found: dict[str, dict[str, str]]) -> None:
        own = {name: sweep.with_own_model(point, name) for name in part.own_models()}
        used.extend(own.values())
        labels = {name: models.label(each).stored for name, each in own.items()}
        if found.setdefault(label, labels) != labels:
            raise UsageError(
                f"The settings of a model that {label} asks differ between its cells.",
                f"Write a model file for each, and sweep the key of the {part.GROUP} that names it.",
            )

    model_labels = [models.label(point) for point in points]
    swept_models: dict[str, list[Label]] = {}
    for point, model in zip(points, model_labels, strict=True):
        swept_models.setdefault(_apart_from_the_model(point), []).append(model)
    found: dict[Cell, Cell] = {}  # each cell under its stored labels, and under its compared ones
    origins: dict[Cell, list[Point]] = {}
    for point, model in zip(points, model_labels, strict=True):
        system = systems.label(point)
        family = families.label(point)
        note_own_models(point, system.stored, systems.components[system.stored], system_models)
        note_own_models(point, family.stored, families.components[family.stored], family_models)
        wanted = systems.components[system.stored].candidate_models()
        if wanted == "swept":
            candidates = swept_models[_apart_from_the_model(point)]
        else:
            others = [sweep.with_model(point, choice) for choice in wanted]
            used += others
            candidates = [models.label(other) for other in others]
        candidates = list(dict.fromkeys(candidates or [model]))
        labels = (system, family, prompts.label(point), budgets.label(point), *candidates)
        seed = Seed.parse(point.tree["seed"], "seed").value
        stored = _cell(seed, *(label.stored for label in labels))
        found.setdefault(stored, _cell(seed, *(label.compared for label in labels)))
        origins.setdefault(stored, []).append(point)
    cells, compared_cells = _named(found)
    answering = {label for cell in cells for label in cell.candidates}
    answering |= {label for own in (*system_models.values(), *family_models.values()) for label in own.values()}
    asked = {label: model for label, model in models.components.items() if label in answering}
    if judged := [point for point in points if families.component(point).is_judged]:
        with as_the_judge():
            used.append(own := _with_the_judge(sweep, judged))
            judge = Axis("model", Model, catalog, [own]).component(own)
        label = register(dict.fromkeys(asked), JUDGE, judge)
        asked[label] = judge
        family_models |= {name: {JUDGE: label} for name, family in families.components.items() if family.is_judged}
    elif any(point.tree.get(JUDGE) and f"${{{JUDGE}" not in repr(point.written) for point in points):
        raise UsageError("judge would do nothing, since no family asks one.", "Pass family.checker=judge.")
    design = Design(
        models=asked,
        systems=systems.components,
        system_names=systems.names,
        system_models=system_models,
        families=families.components,
        family_models=family_models,
        prompts=prompts.components,
        budgets=budgets.components,
        cells=cells,
        compared_cells=compared_cells,
    )
    return Cells(design, used, {cell.name: origins[cell.model_copy(update={"name": ""})] for cell in cells})


def _with_the_judge(sweep: Sweep, points: Sequence[Point]) -> Point:
    if any(point.tree.get(JUDGE) != points[0].tree.get(JUDGE) for point in points):
        raise UsageError("It cannot be swept or differ between cells: a study has one.", "Run a command for each.")
    return sweep.with_the_judge(points[0])


def _apart_from_the_model(point: Point) -> str:
    """Returns a key that is the same for points that differ only in the model, or in a group of the user's own."""
    others = ("system", "family", "prompt", "budget", "seed")
    return repr([value for key, value in point.swept.items() if key.partition(".")[0] in others])


def _cell(seed: int, system: str, family: str, prompt: str, budget: str, *candidates: str) -> Cell:
    labels = {"system": system, "family": family, "prompt": prompt, "budget": budget}
    return Cell(
        name="", model=ROUTED if len(candidates) > 1 else candidates[0], seed=seed, candidates=candidates, **labels
    )


def _named(found: dict[Cell, Cell]) -> tuple[tuple[Cell, ...], tuple[Cell, ...]]:
    """Gives the stored and the compared form of each cell one name, and puts the routers last."""
    shown = varying(list(found.values()))
    names: dict[str, Cell] = {}
    cells, compared_cells = [], []
    for cell in sorted(found, key=lambda each: each.model == ROUTED):
        compared = found[cell]
        name = register(names, name_by(compared.system, dict(compared), shown), cell)
        cells.append(cell.model_copy(update={"name": name}))
        compared_cells.append(compared.model_copy(update={"name": name}))
    return tuple(cells), tuple(compared_cells)


def _with_named_prompts(points: Sequence[Point]) -> list[Point]:
    """Names swept prompt texts, and moves a sweep of `family.prompt` to the prompt axis, where it is compared."""
    found = list(points)
    for key in points[0].swept:
        of_family = _FAMILY_PROMPT.fullmatch(key)
        if of_family or _PROMPT_TEXT.fullmatch(key):
            names = short_names([str(point.swept[key]) for point in points])
            for index, point in enumerate(found):
                name = names[str(point.swept[key])]
                if of_family:
                    found[index] = _moved_to_the_prompt_axis(point, key, of_family["choice"], name)
                else:
                    found[index] = replace(point, swept={**point.swept, key: name})
    return found


def short_names(texts: Sequence[str]) -> dict[str, str]:
    """Names each text by its first words after those that all the texts start with."""
    words = {text: re.findall(r"[^\W_]+", re.sub(r"\{(context|question)\}", " ", text).lower()) for text in texts}
    shared = 0
    for column in zip(*words.values(), strict=False):
        if len(set(column)) > 1:
            break
        shared += 1
    names = {text: "_".join(own[shared:][:_WORDS_IN_A_NAME])[:40] or "plain" for text, own in words.items()}
    repeated = {name for name, count in Counter(names.values()).items() if count > 1} | {DEFAULT_PROMPT}
    return {
        text: f"{name}_{number}" if name in repeated else name for number, (text, name) in enumerate(names.items(), 1)
    }


def _moved_to_the_prompt_axis(point: Point, key: str, scope: str | None, name: str) -> Point:
    swept = {other: value for other, value in point.swept.items() if other != key}
    family = point.choices["family"]
    scoped = point.tree["family"].get(family)
    template = (scoped if isinstance(scoped, dict) else {}).get("prompt", point.tree["family"].get("prompt"))
    if scope not in (None, family):
        return replace(point, swept=swept)
    if point.tree["prompt"].get("template") is not None:
        raise UsageError(
            f"{key} is swept, and the prompt {point.choices['prompt']} has a template of its own.",
            "Sweep one of them.",
        )
    choice = point.choices["prompt"]
    label = name if choice == DEFAULT_PROMPT else f"{choice}+{name}"
    return replace(
        point,
        swept={**swept, "prompt": label},
        choices={**point.choices, "prompt": label},
        written=_with_template(point.written, family, template),
        tree=_with_template(point.tree, family, template),
    )


def _with_template(tree: dict[str, Any], family: str, template: object) -> dict[str, Any]:
    node = _without_prompt(tree["family"])
    if isinstance(node.get(family), dict):
        node[family] = _without_prompt(node[family])
    return {**tree, "family": node, "prompt": {**tree["prompt"], "template": template}}


def _without_prompt(node: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in node.items() if key != "prompt"}
