"""Has Hydra compose each cell of a sweep."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from recbench.config.catalog import Catalog
from recbench.config.composer import Composer, resolved, unresolved
from recbench.config.credentials import concealer_of
from recbench.config.grid import Grid, Options
from recbench.config.shorthands.arguments import Argument, Option, choice_options
from recbench.config.shorthands.values import quoted
from recbench.core import AXES
from recbench.core.errors import UsageError
from recbench.core.prompt import DEFAULT_PROMPT
from recbench.files import sha256_file
from recbench.inputs.text import read_text


@dataclass(frozen=True)
class Point:
    """One combination of the sweep, composed and not yet validated."""

    options: dict[str, Option]
    swept: dict[str, Any]
    """The value that each swept key has here."""
    choices: dict[str, str]
    """Of each axis."""
    written: dict[str, Any]
    """The config before its interpolations are resolved, with its `hydra` node."""
    tree: dict[str, Any]
    """The resolved config."""


class Sweep:
    def __init__(self, arguments: Sequence[str], composer: Composer) -> None:
        self.composer, self.catalog = composer, composer.catalog
        self.grid = Grid(arguments, composer)
        self.first_overrides = self.grid.overrides({key: own[0] for key, own in self.grid.options.items()})
        self.first_config = composer.compose(self.first_overrides)
        """Its `hydra` node holds for the whole study."""
        self._composed: dict[tuple[str, ...], tuple[dict[str, Any], dict[str, Any]]] = {}

    def points(self, options: Options) -> Iterator[Point]:
        for combination in product(*options.values()):
            cell = dict(zip(options, combination, strict=True))
            yield self._point(cell, {key: option.value for key, option in cell.items() if len(options[key]) > 1})

    def with_model(self, point: Point, choice: str) -> Point:
        """`point` with a router's candidate as its model. An override of the weights is not meant for it."""
        [model] = choice_options(Argument("", "model", quoted(choice)), self.grid.choices("model"))
        kept = {key: option for key, option in point.options.items() if key not in ("model.name", "model.path")}
        return self._point({**kept, "model": model}, point.swept)

    def with_own_model(self, point: Point, choice: str) -> Point:
        """A system's own model: its file, and `model.<choice>.<key>`. Plain `model` keys are for the cell's model."""
        [model] = choice_options(Argument("", "model", quoted(choice)), self.grid.choices("model"))
        alone = self._point({"model": model}, {}, checks_hydra=False)
        scoped = point.tree["model"].get(choice)
        node = {**alone.tree["model"], choice: scoped} if isinstance(scoped, dict) else alone.tree["model"]
        return replace(alone, tree={**alone.tree, "model": node})

    def user_files(self, points: Sequence[Point]) -> dict[str, str]:
        """The digest of each file of the user's that these points were composed from."""
        chosen = ({key: option for key, option in point.options.items() if self.grid.choices(key)} for point in points)
        files = {}
        for overrides in dict.fromkeys(tuple(self.grid.overrides(cell)) for cell in chosen):
            files.update(self.composer.users_files(overrides))
        return {name: sha256_file(file) for name, file in files.items()}

    def _point(self, cell: dict[str, Option], swept: dict[str, Any], *, checks_hydra: bool = True) -> Point:
        overrides = self.grid.overrides(cell)
        if tuple(overrides) not in self._composed:
            config = self.first_config
            if overrides != self.first_overrides:
                config = self.composer.compose(overrides)
                OmegaConf.copy_cache(self.first_config, config)  # so that ${now:...} is one moment in every cell
            self._composed[tuple(overrides)] = unresolved(config), resolved(config)
        written, tree = self._composed[tuple(overrides)]
        if checks_hydra:
            _require_same_hydra(written["hydra"], self.grid.master["hydra"])
        written.setdefault("prompt", {})  # a user's primary config need not choose one
        tree.setdefault("prompt", {})
        for axis in AXES:
            if not isinstance(tree.get(axis), dict):
                raise UsageError(
                    f"The config has {tree.get(axis)!r} for `{axis}`, where its settings should be.",
                    f"Give `{axis}` a choice's name or its settings, or remove it.",
                )
        chosen = {"prompt": DEFAULT_PROMPT, **written["hydra"]["runtime"]["choices"]}
        choices = {axis: str(chosen.get(axis)) for axis in AXES}
        concealer = concealer_of(tree, is_resolved=False)
        swept = {
            key: value if key.startswith("prompt") else concealer.conceal(key.rpartition(".")[2], value)
            for key, value in swept.items()
        }
        return Point(cell, swept, choices, written, tree)


def sweep_beside_any_application(arguments: Sequence[str], extra: Sequence[Path]) -> Sweep:
    """A program that calls recbench may be a Hydra application, whose own primary config is ./conf/config.yaml."""
    composer = Composer(Catalog(extra))
    primary = composer.users_primary
    if primary and primary.parent == Path("conf").resolve() and not _is_ours(primary, composer):
        composer = Composer(Catalog(extra, conf_is_foreign=True))
    return Sweep(arguments, composer)


def _is_ours(primary: Path, composer: Composer) -> bool:
    try:
        return "family" in composer.compose_master([]).hydra.runtime.choices
    except UsageError:  # ours with a mistake in it, or one that composes only in its own application
        return bool(re.search(r"-\s*family\s*:", read_text(primary)))


def _require_same_hydra(cell: dict[str, Any], master: dict[str, Any]) -> None:
    for key in sorted(cell.keys() - {"runtime", "overrides"}):
        own, expected = cell[key], master.get(key, {})
        if key == "job":
            own = {**own, "override_dirname": expected["override_dirname"]}
        if own != expected:
            raise UsageError(
                f"A swept choice sets hydra.{key}, which holds for the whole study.",
                "Set it in the experiment or on the command line.",
            )
