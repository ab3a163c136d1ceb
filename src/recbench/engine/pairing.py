"""Names cells, and resolves declared comparisons to them."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial
from itertools import combinations, product
from typing import NamedTuple

from recbench.core import AXES
from recbench.core.errors import UsageError
from recbench.formats.config import Contrast, Side
from recbench.formats.protocol import ROUTED, Cell, Pairing

COMPARED_AXES = ("system", "model", "prompt", "budget")


class _Arm(NamedTuple):
    """What is compared. Its seeds are pooled; its budgets never are."""

    system: str
    model: str
    prompt: str
    budget: str
    items: tuple[tuple[str, int], ...]
    """The family and the seed of each cell."""
    cells: tuple[str, ...]


def name_by(system: str, axes: Mapping[str, object], shown: Collection[str]) -> str:
    """Names a cell by its system, and then by each axis that tells this one from the others."""
    return " ".join([system, *(f"{axis}={axes[axis]}" for axis in AXES if axis in shown and axis in axes)])


def varying(cells: Sequence[Cell]) -> set[str]:
    return {axis for axis in AXES if axis != "system" and len({getattr(cell, axis) for cell in cells}) > 1}


class SystemFacts(NamedTuple):
    """What pairing needs to know of the systems, by their labels."""

    names: Mapping[str, str]
    """Their names without settings."""
    ignored_axes: Mapping[str, set[str]]
    references: Collection[str]


def pair_cells(
    cells: Sequence[Cell], systems: SystemFacts, contrasts: Sequence[Contrast], margin: float | None
) -> tuple[Pairing, ...]:
    """Makes the declared comparisons, and with a margin sets each system against the reference.

    With neither, it compares the cells that differ in one axis.
    """
    tests = [(a, b, each.margin) for each in contrasts for a, b in declared_pairs(each, cells, systems.names)]
    if margin is not None:
        with_own_margin = {(a, b) for a, b, own in tests if own is not None}
        tests += [(a, b, margin) for a, b in _against_the_reference(cells, systems) if (a, b) not in with_own_margin]
    elif not tests:
        tests = [(a, b, None) for a, b in _neighbours(cells, systems.ignored_axes)]
    shown = varying(cells)
    distinct: dict[object, Pairing] = {}
    name = cache(partial(_name, shown=shown))
    for a, b, own in tests:
        # A test for a difference is the same with its sides swapped. One with a margin is not.
        key = frozenset([*a.cells, *b.cells]) if own is None else (a.cells, b.cells, own)
        pairing = Pairing(a=name(a), b=name(b), a_cells=a.cells, b_cells=b.cells, margin=own)
        distinct.setdefault(key, pairing)
    return tuple(distinct.values())


def _against_the_reference(cells: Sequence[Cell], systems: SystemFacts) -> list[tuple[_Arm, _Arm]]:
    """The reference is `raw` if other systems stand beside it, and otherwise the first model with the first prompt."""
    arms = _arms(cells, pooled=False)
    references = [arm for arm in arms if arm.system in systems.references]
    if 0 < len(references) < len(arms):
        pairs = product([arm for arm in arms if arm.system not in systems.references], references)
        return [(a, b) for a, b in pairs if a.items == b.items and _apart(a, b) == {"system"}]
    firsts: dict[object, _Arm] = {}
    beside_the_first = ((arm, firsts.setdefault((arm.system, arm.budget, arm.items), arm)) for arm in arms)
    found = [(a, b) for a, b in beside_the_first if _apart(a, b) - systems.ignored_axes[a.system]]
    if found or references:  # an override may leave raw alone, to try the model
        return found
    raise UsageError(
        "policy.margin compares each prompt or model with the first, or each system with raw, which is not in this "
        "study.",
        "Sweep one, as in system=raw,bm25. For another pair, declare the comparison with a `margin` of its own.",
    )


def declared_pairs(contrast: Contrast, cells: Sequence[Cell], names: Mapping[str, str]) -> list[tuple[_Arm, _Arm]]:
    sides = contrast.sides()
    named = {axis for side in sides for axis in side.model_dump(exclude_none=True)}
    labels = {cell.system for cell in cells}

    def matches(side: Side, arm: _Arm) -> bool:
        # A name stands for all its variants, unless one variant has exactly that label.
        system = arm.system if side.system in labels else names[arm.system]
        others = (getattr(side, axis) in (None, getattr(arm, axis)) for axis in COMPARED_AXES if axis != "system")
        return side.system in (None, system) and all(others)

    arms = _arms(cells, pooled=contrast.pool_families)
    pairs = product(*([arm for arm in arms if matches(side, arm)] for side in sides))
    return [(a, b) for a, b in pairs if a != b and a.items == b.items and _apart(a, b) <= named]


def _neighbours(cells: Sequence[Cell], ignored: Mapping[str, set[str]]) -> list[tuple[_Arm, _Arm]]:
    found = []
    for a, b in combinations(_arms(cells, pooled=False), 2):
        if a.items == b.items:
            apart = _apart(a, b)
            if len(apart) == 1 and not apart <= ignored[a.system]:
                found.append((a, b))
    return found


def _arms(cells: Sequence[Cell], *, pooled: bool) -> list[_Arm]:
    order = list(dict.fromkeys(cell.family for cell in cells))
    members: dict[tuple[str, str, str, str, str | None], list[Cell]] = {}
    for cell in cells:
        key = (cell.system, cell.model, cell.prompt, cell.budget, None if pooled else cell.family)
        members.setdefault(key, []).append(cell)
    arms = []
    for (system, model, prompt, budget, _), own in members.items():
        own.sort(key=lambda cell: order.index(cell.family))
        items = tuple((cell.family, cell.seed) for cell in own)
        arms.append(_Arm(system, model, prompt, budget, items, tuple(cell.name for cell in own)))
    return arms


def _apart(a: _Arm, b: _Arm) -> set[str]:
    found = {axis for axis in COMPARED_AXES if getattr(a, axis) != getattr(b, axis)}
    return found - {"model"} if ROUTED in (a.model, b.model) else found


def _name(arm: _Arm, shown: set[str]) -> str:
    families = {family for family, _ in arm.items}
    axes = {"model": arm.model, "prompt": arm.prompt, "budget": arm.budget}
    if len(families) == 1:
        axes["family"] = families.pop()
    return name_by(arm.system, axes, shown)
