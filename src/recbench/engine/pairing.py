"""Names cells, and resolves declared comparisons to them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

from recbench.spec import AXES
from recbench.spec.config import Contrast, Side
from recbench.spec.protocol import ROUTED, Cell, Pairing, SystemPin


class _Arm(NamedTuple):
    """What is compared. Its seeds are pooled; its budgets never are."""

    system: str
    model: str
    budget: str
    families: tuple[str, ...]


def name_by(system: str, axes: Mapping[str, object], shown: Collection[str]) -> str:
    """The system, then each axis that tells this one from the others."""
    return " ".join([system, *(f"{axis}={axes[axis]}" for axis in AXES if axis in shown and axis in axes)])


def varying(cells: Sequence[Cell]) -> set[str]:
    return {axis for axis in AXES if axis != "system" and len({getattr(cell, axis) for cell in cells}) > 1}


def pair_cells(
    cells: Sequence[Cell], systems: Mapping[str, SystemPin], contrasts: Sequence[Contrast]
) -> tuple[Pairing, ...]:
    """A contrast that an override has swept away is dropped. With none left, neighbours are compared."""
    pairs = [pair for contrast in contrasts for pair in _declared(contrast, cells, systems)]
    pairs = pairs or [
        (a, b)
        for a, b in combinations(_arms(cells, pooled=False), 2)
        if a.families == b.families
        and len(apart := _apart(a, b)) == 1
        and (apart != {"budget"} or systems[a.system].behaviour.takes != "nothing")
    ]
    distinct: dict[frozenset[_Arm], tuple[_Arm, _Arm]] = {}
    for pair in pairs:
        distinct.setdefault(frozenset(pair), pair)
    shown = varying(cells)
    return tuple(
        Pairing(a=_name(a, shown), b=_name(b, shown), a_cells=_cells(a, cells), b_cells=_cells(b, cells))
        for a, b in distinct.values()
    )


def _declared(
    contrast: Contrast, cells: Sequence[Cell], systems: Mapping[str, SystemPin]
) -> Iterable[tuple[_Arm, _Arm]]:
    sides = [Side(system=side) if isinstance(side, str) else side for side in (contrast.a, contrast.b)]
    named = {axis for side in sides for axis in side.model_dump(exclude_none=True)}

    def matches(side: Side, arm: _Arm) -> bool:
        # A name stands for all its variants, unless one variant has exactly that label.
        system = arm.system if side.system in systems else systems[arm.system].name
        return side.system in (None, system) and side.model in (None, arm.model) and side.budget in (None, arm.budget)

    arms = _arms(cells, pooled=contrast.pool_families)
    for a, b in product(*([arm for arm in arms if matches(side, arm)] for side in sides)):
        if a != b and a.families == b.families and _apart(a, b) <= named:
            yield a, b


def _arms(cells: Sequence[Cell], *, pooled: bool) -> list[_Arm]:
    every = tuple(dict.fromkeys(cell.family for cell in cells))
    arms = (_Arm(cell.system, cell.model, cell.budget, every if pooled else (cell.family,)) for cell in cells)
    return list(dict.fromkeys(arms))


def _apart(a: _Arm, b: _Arm) -> set[str]:
    found = {axis for axis in ("system", "model", "budget") if getattr(a, axis) != getattr(b, axis)}
    return found - {"model"} if ROUTED in (a.model, b.model) else found


def _cells(arm: _Arm, cells: Sequence[Cell]) -> tuple[str, ...]:
    own = [cell for cell in cells if (cell.system, cell.model, cell.budget) == arm[:3]]
    return tuple(cell.name for family in arm.families for cell in own if cell.family == family)


def _name(arm: _Arm, shown: set[str]) -> str:
    family = {"family": arm.families[0]} if len(arm.families) == 1 else {}
    return name_by(arm.system, {"model": arm.model, "budget": arm.budget, **family}, shown)
