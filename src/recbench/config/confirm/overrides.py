"""Narrows the overrides of a sweep to a pick and its rival, and checks that they compose to those two again."""

import re
from itertools import product
from typing import Any

from recbench.config.cells import build_cells
from recbench.config.confirm.holdout import Holdout
from recbench.config.plan import plan_study
from recbench.config.shorthands.arguments import Argument, Option
from recbench.config.shorthands.values import quoted
from recbench.config.sweep import Point, Sweep
from recbench.core import AXES
from recbench.core.errors import UsageError
from recbench.core.merging import flattened
from recbench.engine.design import Design
from recbench.engine.pairing import COMPARED_AXES
from recbench.engine.run import Plan
from recbench.formats.protocol import ROUTED, Cell
from recbench.report.arms import Arm
from recbench.report.pick import Pick

_REPLACED = re.compile(r"phase|comparisons|policy\.(margin|stop_early)|regression(\..+)?|family(\.[\w-]+)?\.(n|sample)")
_NEEDS_NO_QUOTES = re.compile(r"'(?!(?:null|true|false|inf|nan)')([A-Za-z][\w.-]*)'", re.IGNORECASE)


class Overrides:
    def __init__(self, sweep: Sweep, plan: Plan, pick: Pick, holdout: Holdout) -> None:
        self._sweep, self._plan, self._pick, self._holdout = sweep, plan, pick, holdout
        self._points = build_cells(sweep, list(sweep.points(sweep.grid.options))).points_by_cell
        pairs = product(self._places(pick.match.rival), self._places(pick.match.arm))
        rival, own = min(pairs, key=lambda pair: _distance(pair[0][1], pair[1][1]))
        self._cells, self._pair = (own[0], rival[0]), (rival[1], own[1])
        self._arguments = [each for each in sweep.grid.arguments if not _REPLACED.fullmatch(each.key)]

    def make(self) -> list[Argument]:
        """Raises a `UsageError` if they would not run the same two sides."""
        self._narrow()
        for axis in ("system", "model"):
            self._drop_keys_of_other_choices(axis)
        self._choose_the_items()
        design = self._with_the_same_token_limit()
        own, rival = (self._same_cell(design, cell) for cell in self._cells)
        self._set("phase", "holdout")
        self._declare_the_test(design, own, rival)
        self._compose()
        return self._arguments

    def _places(self, arm: Arm) -> list[tuple[Cell, Point]]:
        """Where an arm is in the sweep. One that ignores its budget is in several places."""
        first = arm.entries[0]
        axes = ["system", "model", "prompt", "family", "seed", *(["budget"] if arm.budget else [])]
        cells = [cell for cell in self._plan.design.cells if all(getattr(cell, x) == getattr(first, x) for x in axes)]
        return [(cell, point) for cell in cells for point in self._points[cell.name]]

    def _narrow(self) -> None:
        """Families and seeds stay swept, and so do the models among which a router chooses."""
        stay = ["family", "seed", *(["model"] if any(cell.model == ROUTED for cell in self._cells) else [])]
        for key, options in self._sweep.grid.options.items():
            if len(options) > 1 and key.partition(".")[0] not in stay:
                chosen = [point.options[key] for point in self._pair]
                is_new_group = bool(self._sweep.grid.choices(key)) and chosen[0].overrides[-1].startswith("+")
                text = ",".join(dict.fromkeys(_as_typed(key, option) for option in chosen))
                self._set(key, text, prefix="+" if is_new_group else "")

    def _drop_keys_of_other_choices(self, axis: str) -> None:
        """A key that none of the remaining choices has would be refused."""
        design = self._plan.design
        if axis == "system":
            parts: list[Any] = [design.systems[cell.system] for cell in self._cells]
        else:
            parts = [design.models[label] for cell in self._cells for label in cell.candidates]
        fields = {name for part in parts for name in type(part).model_fields}
        if axis == "system" and all(getattr(part, "trigger", None) != "tool" for part in parts):
            fields.discard("rounds")
        choices = self._sweep.catalog.choices(axis)
        gone = set(choices) - {point.choices[axis] for point in self._pair} if axis == "system" else set()
        for name in dict.fromkeys(name for point in self._pair for name in point.tree[axis]):
            if name in gone or (name not in fields and name not in choices):
                was_typed = self._remove(f"{axis}.{name}")
                if not was_typed and name not in choices:
                    self._arguments.append(Argument("~", f"{axis}.{name}", None))

    def _choose_the_items(self) -> None:
        if self._holdout.fresh_seed is not None:
            self._remove("seed")
            self._set("seed", str(self._holdout.fresh_seed))
        sizes: dict[str, int | None] = {}
        for label, n in self._holdout.items.sizes.items():
            choice = re.split(r"[(#]", label)[0]
            sizes[choice] = n and min(n, sizes.get(choice) or n)
        in_files = {key for point in self._pair for key in flattened(point.tree["family"])}
        in_files -= {each.key.removeprefix("family.") for each in self._sweep.grid.arguments}
        for key in sorted(in_files):
            if key.rpartition(".")[2] in ("n", "sample"):
                self._set(f"family.{key}", "null")
        has_scoped_size = any(key.endswith(".n") for key in in_files)
        for choice, n in sizes.items():
            if n:
                is_for_all = len(set(sizes.values())) == 1 and not has_scoped_size
                self._set("family.n" if is_for_all else f"family.{choice}.n", str(n))
        if self._plan.config.regression.is_on and "regression" in self._sweep.grid.master:
            self._arguments.append(Argument("~", "regression", None))

    def _with_the_same_token_limit(self) -> Design:
        """Another system of the sweep may have raised the default of `model.max_new_tokens`."""
        if self._plan.config.comparisons and "comparisons" in self._sweep.grid.master:
            self._set("comparisons", "[]")
        design = self._compose()
        before = {self._plan.design.models[label].max_new_tokens for cell in self._cells for label in cell.candidates}
        if len(before) == 1 and before != {model.max_new_tokens for model in design.models.values()}:
            self._set("model.max_new_tokens", str(before.pop()))
            return self._compose()
        return design

    def _same_cell(self, design: Design, wanted: Cell) -> Cell:
        """The narrowed sweep's cell with the settings of `wanted`, under the labels that comparisons use."""
        for cell, compared in zip(design.cells, design.compared_cells, strict=True):
            if _settings(design, cell) == _settings(self._plan.design, wanted):
                return compared
        raise UsageError(f"The narrowed sweep has no cell with the settings of {wanted.name}.")

    def _declare_the_test(self, design: Design, own: Cell, rival: Cell) -> None:
        margin, policy = self._pick.margin, self._plan.config.policy
        are_the_only_two = len({(cell.system, cell.model, cell.prompt, cell.budget) for cell in design.cells}) == 2
        apart = [axis for axis in COMPARED_AXES if getattr(own, axis) != getattr(rival, axis)]
        is_one_pair = are_the_only_two and len(apart) == 1 and len(design.families) == 1
        is_against_raw = apart == ["system"] and self._plan.design.systems[self._cells[1].system].kind == "raw"
        if margin and is_one_pair and is_against_raw:
            self._set("policy.margin", f"{margin:g}")
        else:
            if margin or not is_one_pair:
                fields = [f"a:{_side(own, apart)}", f"b:{_side(rival, apart)}"]
                fields += [f"margin:{margin:g}"] if margin else []
                fields += ["pool_families:true"] if len(design.families) > 1 else []
                self._set("comparisons", "[{" + ",".join(fields) + "}]")
            if policy.margin and "margin" in self._sweep.grid.master.get("policy", {}):
                self._set("policy.margin", "null")
        if self._holdout.stops_early or policy.stop_early:
            self._set("policy.stop_early", str(self._holdout.stops_early).lower())

    def _compose(self) -> Design:
        return plan_study(Sweep([str(each) for each in self._arguments], self._sweep.composer)).design

    def _set(self, key: str, text: str, prefix: str = "") -> None:
        """In the place where the user typed the key, or else at the end."""
        new = Argument(prefix, key, text)
        if any(each.key == key and not each.is_mapping for each in self._arguments):
            self._arguments = [new if each.key == key and not each.is_mapping else each for each in self._arguments]
        else:
            self._arguments.append(new)

    def _remove(self, key: str) -> bool:
        """Takes out the key and all under it. True if there was one."""
        kept = [each for each in self._arguments if not f"{each.key}.".startswith(f"{key}.")]
        was_there = len(kept) < len(self._arguments)
        self._arguments = kept
        return was_there


def _distance(a: Point, b: Point) -> int:
    return sum(a.options[key] != b.options[key] for key in a.options)


def _as_typed(key: str, option: Option) -> str:
    return str(option.value) if key in AXES else _without_needless_quotes(option.overrides[-1].partition("=")[2])


def _without_needless_quotes(text: str) -> str:
    plain = _NEEDS_NO_QUOTES.fullmatch(text)
    return plain[1] if plain else text


def _side(cell: Cell, axes: list[str]) -> str:
    return "{" + ",".join(f"{axis}:{_without_needless_quotes(quoted(getattr(cell, axis)))}" for axis in axes) + "}"


def _settings(design: Design, cell: Cell) -> list[object]:
    system = design.systems[cell.system]
    parts = [system, design.prompt_settings(cell), design.budgets[cell.budget]]
    parts += [design.models[label] for label in cell.candidates]
    return [(part.hashed_fields(), part.local_fields()) for part in parts]
