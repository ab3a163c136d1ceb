"""Narrows the overrides of a sweep to its pick and that pick's rival, with the settings that the two had in it."""

import re
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from recbench.analysis.pick import Arm, Pick
from recbench.config.arguments import Argument, Option
from recbench.config.cells import build_cells
from recbench.config.plan import plan_study
from recbench.config.sweep import Point, Sweep
from recbench.core import AXES
from recbench.core.errors import UsageError
from recbench.core.settings import Component
from recbench.engine.design import Design
from recbench.engine.run import Plan
from recbench.formats.protocol import ROUTED, Cell

_NEEDS_NO_QUOTES = re.compile(r"'(?!(?:null|true|false|inf|nan)')([A-Za-z][\w.-]*)'", re.IGNORECASE)


class Arguments:
    """The overrides of a command that is being put together. They start as those that the user typed."""

    def __init__(self, sweep: Sweep) -> None:
        self._composer = sweep.composer
        self.all = list(sweep.grid.arguments)
        self._plans: dict[tuple[str, ...], Plan] = {}

    def plan(self) -> Plan:
        """Composing takes half a second, so it is done once for the same arguments."""
        words = tuple(map(str, self.all))
        if words not in self._plans:
            self._plans[words] = plan_study(Sweep(words, self._composer))
        return self._plans[words]

    def set(self, key: str, text: str, prefix: str = "") -> None:
        """Sets a key in the place where the user typed it, or else at the end."""
        new = Argument(prefix, key, text)
        typed = [at for at, each in enumerate(self.all) if each.key == key and not each.is_mapping]
        for at in typed:
            self.all[at] = new
        if not typed:
            self.all.append(new)

    def leave_out(self, pattern: str) -> None:
        """Drops each argument whose key matches, or lies under a key that does."""
        self.all = [each for each in self.all if not re.fullmatch(rf"({pattern})(\..+)?", each.key)]

    def delete_from_the_files(self, key: str) -> None:
        self.all.append(Argument("~", key, None))


def without_needless_quotes(text: str) -> str:
    plain = _NEEDS_NO_QUOTES.fullmatch(text)
    return plain[1] if plain else text


class _Place(NamedTuple):
    """A cell of the sweep, and a combination of overrides that gives it."""

    cell: Cell
    point: Point


class Narrowing:
    def __init__(self, sweep: Sweep, design: Design, pick: Pick) -> None:
        self._sweep, self._design = sweep, design
        self._points = build_cells(sweep, list(sweep.points(sweep.grid.options))).points_by_cell
        pairs = product(self._places(pick.match.rival), self._places(pick.match.arm))
        self._rival, self._pick = min(pairs, key=lambda pair: _distance(*pair))
        self._both = (self._rival, self._pick)

    def apply(self, arguments: Arguments) -> None:
        for key, options in self._sweep.grid.options.items():
            if len(options) > 1 and not self._stays_swept(key):
                chosen = [place.point.options[key] for place in self._both]
                is_added_group = bool(self._sweep.grid.choices(key)) and chosen[0].overrides[-1].startswith("+")
                text = ",".join(dict.fromkeys(_as_typed(key, option) for option in chosen))
                arguments.set(key, text, prefix="+" if is_added_group else "")
        self._drop_settings_of_other_systems(arguments)
        models = [self._design.models[label] for place in self._both for label in place.cell.candidates]
        self._drop_unknown_keys(arguments, "model", _fields_of(models))
        # Another system of the sweep may have raised the default of this key.
        limits = {model.max_new_tokens for model in models}
        if len(limits) == 1 and limits != {
            model.max_new_tokens for model in arguments.plan().design.answering.values()
        }:
            arguments.set("model.max_new_tokens", str(limits.pop()))

    def cells_in(self, narrowed: Design) -> tuple[Cell, Cell]:
        """Returns the cells of the pick and its rival, under the labels that comparisons use."""
        return self._same_cell(narrowed, self._pick.cell), self._same_cell(narrowed, self._rival.cell)

    def _places(self, arm: Arm) -> list[_Place]:
        """An arm that ignores its budget has a place under each budget."""
        first = arm.entries[0]
        axes = ["system", "model", "prompt", "family", "seed", *(["budget"] if arm.budget else [])]
        cells = [cell for cell in self._design.cells if all(getattr(cell, x) == getattr(first, x) for x in axes)]
        return [_Place(cell, point) for cell in cells for point in self._points[cell.name]]

    def _stays_swept(self, key: str) -> bool:
        """Families, files and seeds are pooled, and a router needs all of its models.

        Any other swept setting of a family gives the same data again, so only its first value is kept.
        """
        group = key.partition(".")[0]
        if group == "model":
            return any(place.cell.model == ROUTED for place in self._both)
        return group == "seed" or key == "family" or (group == "family" and key.endswith(".path"))

    def _drop_settings_of_other_systems(self, arguments: Arguments) -> None:
        kept = {place.point.choices["system"] for place in self._both}
        for choice in self._sweep.catalog.choices("system").keys() - kept:
            arguments.leave_out(re.escape(f"system.{choice}"))
        systems = [self._design.systems[place.cell.system] for place in self._both]
        fields = _fields_of(systems)
        if all(getattr(system, "trigger", None) != "tool" for system in systems):
            fields.discard("rounds")
        self._drop_unknown_keys(arguments, "system", fields)

    def _drop_unknown_keys(self, arguments: Arguments, axis: str, fields: set[str]) -> None:
        """A key that only the dropped choices had would now be refused."""
        known = fields | self._sweep.catalog.choices(axis).keys()
        for name in dict.fromkeys(name for place in self._both for name in place.point.tree[axis]):
            if name not in known:
                arguments.leave_out(re.escape(f"{axis}.{name}"))
                if name in self._sweep.grid.master.get(axis, {}):
                    arguments.delete_from_the_files(f"{axis}.{name}")

    def _same_cell(self, narrowed: Design, wanted: Cell) -> Cell:
        for cell, compared in zip(narrowed.cells, narrowed.compared_cells, strict=True):
            if _settings(narrowed, cell) == _settings(self._design, wanted):
                return compared
        raise UsageError(f"The narrowed sweep has no cell with the settings of {wanted.name}.")


def _distance(a: _Place, b: _Place) -> int:
    return sum(option != b.point.options[key] for key, option in a.point.options.items())


def _as_typed(key: str, option: Option) -> str:
    return str(option.value) if key in AXES else without_needless_quotes(option.overrides[-1].partition("=")[2])


def _fields_of(components: Sequence[Component]) -> set[str]:
    return {name for each in components for name in type(each).model_fields}


def _settings(design: Design, cell: Cell) -> list[object]:
    parts = [design.systems[cell.system], design.prompt_settings(cell), design.budgets[cell.budget]]
    parts += [design.models[label] for label in cell.candidates]
    return [(part.hashed_fields(), part.local_fields()) for part in parts]
