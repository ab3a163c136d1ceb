"""Expands a command line into the unvalidated config of each cell."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product, zip_longest
from typing import Any

from recbench.compose.catalog import Catalog, is_number
from recbench.compose.composer import Composer, resolved, unresolved
from recbench.compose.overrides import DELETE, Override, assign, parse_override
from recbench.spec import AXES
from recbench.spec.errors import UsageError
from recbench.spec.hashing import sha256_file

MAX_CELLS = 5000


@dataclass(frozen=True)
class Point:
    """One combination of the sweep."""

    choices: dict[str, str]
    swept: dict[str, Any]
    """The value that each swept key has here."""
    tree: dict[str, Any]


class Sweep:
    def __init__(self, overrides: Sequence[Override], for_hydra: Sequence[str], catalog: Catalog) -> None:
        self.catalog, self.composer = catalog, Composer(catalog)
        given = {override.key: override for override in overrides}
        experiment = given.pop("experiment", None)
        if experiment and len(experiment.values) > 1:
            raise UsageError("One command runs one experiment.", "Run them one after the other.")
        self.experiment = experiment.values[0] if experiment and experiment.values != (DELETE,) else None
        self._base = [f"+experiment={self.experiment}"] if self.experiment else []
        self.master = self.composer.compose([*self._base, *for_hydra])
        self._tree = unresolved(self.master)
        if self.experiment:
            self._tree.setdefault("name", self.experiment.replace("/", "-"))
        params = unresolved(self.master.hydra.sweeper.get("params"))
        declared = [parse_override(f"{key}={_as_sweep(value)}", catalog) for key, value in params.items()]
        merged = {**{override.key: override for override in declared}, **given}
        self._nodes: dict[tuple[str, str], Any] = {}
        self.axes: dict[str, tuple[str, ...]] = {}
        for axis in AXES:
            choice, node = str(self.master.hydra.runtime.choices[axis]), self._tree.get(axis)
            if isinstance(node, dict):
                self._nodes[axis, choice] = node
            else:  # an experiment may say `seed: 7` or `system: bm25`
                [choice] = parse_override(f"{axis}={node}", catalog).values[:1]
            chosen = merged.pop(axis, None)
            self.axes[axis] = chosen.values if chosen and chosen.values != (DELETE,) else (choice,)
        self.overrides = list(merged.values())
        self._load(self.axes)

    def points(self) -> Iterator[Point]:
        size = math.prod(map(len, [*self.axes.values(), *(override.values for override in self.overrides)]))
        if size > MAX_CELLS:
            raise UsageError(f"The sweep has {size} cells, over the limit of {MAX_CELLS}.", "Split it.")
        for combination in product(*self.axes.values(), *(override.values for override in self.overrides)):
            choices = dict(zip(AXES, combination, strict=False))
            yield self._point(choices, list(zip(self.overrides, combination[len(AXES) :], strict=True)))

    def with_model(self, point: Point, choice: str) -> Point:
        """`point` with a router's candidate as its model. An override of the weights is not meant for it."""
        self.catalog.require("model", choice)
        self._load({"model": (choice,)})
        kept = [each for each in self.overrides if each.key not in ("model.name", "model.path")]
        values = [(each, point.swept.get(each.key, each.values[0])) for each in kept]
        return self._point({**point.choices, "model": choice}, values)

    def user_files(self) -> dict[str, str]:
        used = [*self._nodes, *([("experiment", self.experiment)] if self.experiment else [])]
        paths = {f"{group}/{choice}": self.catalog.choices(group).get(choice) for group, choice in used}
        roots = (folder / "config.yaml" for folder in self.catalog.user_folders)
        paths["config"] = next((root for root in roots if root.is_file()), None)
        return {name: sha256_file(p) for name, p in paths.items() if p and p.is_file() and self.catalog.is_users(p)}

    def _point(self, choices: dict[str, str], values: Sequence[tuple[Override, Any]]) -> Point:
        tree = copy.deepcopy({**self._tree, **{axis: self._node(axis, choices[axis]) for axis in AXES}})
        for override, value in values:
            if not (override.literal and "${" in str(value)):
                assign(tree, override.key, value if value is DELETE else copy.deepcopy(value))
        tree = resolved(tree)
        for override, value in values:
            if override.literal:
                assign(tree, override.key, value)
        return Point(choices, {each.key: value for each, value in values if len(each.values) > 1}, tree)

    def _node(self, axis: str, choice: str) -> Any:
        if not is_number(axis, choice):
            return self._nodes[axis, choice]
        number = int(choice)
        return {"value": number} if axis == "seed" else {"active_tokens": number, "evidence_tokens": number}

    def _load(self, axes: dict[str, tuple[str, ...]]) -> None:
        """Composing takes a tenth of a second, so each composition fetches a new choice of every axis."""
        missing = [
            [(axis, choice) for choice in choices if (axis, choice) not in self._nodes and not is_number(axis, choice)]
            for axis, choices in axes.items()
        ]
        for row in zip_longest(*missing):
            wanted = [pair for pair in row if pair]
            tree = unresolved(self.composer.compose([*self._base, *(f"{axis}={choice}" for axis, choice in wanted)]))
            for axis, choice in wanted:
                node = tree.get(axis)
                if not isinstance(node, dict):  # the experiment replaced the whole group
                    node = unresolved(self.composer.compose([f"{axis}={choice}"]))[axis]
                self._nodes[axis, choice] = node


def _as_sweep(value: object) -> object:
    return ",".join(map(str, value)) if isinstance(value, list) else value
