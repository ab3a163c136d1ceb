"""Finds the values that each key of a sweep takes, and has Hydra compose each combination of them."""

import contextlib
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from omegaconf.errors import OmegaConfBaseException

from recbench.config.arguments import (
    MAX_CELLS,
    PRESET,
    Argument,
    Option,
    choice_options,
    integer_settings,
    quoted,
    split_argument,
    value_options,
)
from recbench.config.catalog import Catalog
from recbench.config.composer import Composer, Composition, Resolved
from recbench.config.search_path import ANY_INTEGER, UserFolderSource
from recbench.core import AXES, JUDGE
from recbench.core.errors import UsageError
from recbench.core.prompt import DEFAULT_PROMPT
from recbench.core.settings import unknown_key
from recbench.core.values import merged
from recbench.data.readers.text import read_text
from recbench.formats.config import StudyConfig

_REQUIRED_AXES = tuple(axis for axis in AXES if axis != "prompt")
Options = Mapping[str, Sequence[Option]]
"""The options of each key. A cell takes one of each."""


class Grid:
    """The options of the command line are in `typed`, those of the files in `declared`, and the result in `options`."""

    def __init__(self, arguments: Sequence[str], composer: Composer) -> None:
        self._composer, self._catalog = composer, composer.catalog
        self._choices: dict[str, list[str]] = {}
        self.arguments = given = [split_argument(each, self._catalog) for each in arguments]
        self._for_hydra = [str(each) for each in given if each.is_for_hydra]
        self._for_the_study = [each for each in given if not each.is_for_hydra]
        self.typed = self._read(self._for_the_study)

        # As in Hydra, the master config has the choices that are not swept, and declares the rest of the sweep.
        fixed = {key: options[0] for key, options in self.typed.items() if len(options) == 1}
        self._master_choices = self._choice_overrides(fixed)
        self._master = composer.compose_master([*self._master_choices, *self._for_hydra])
        self.master = self._master.written
        self._require_every_axis()
        self._refuse_new_keys_in_users_nodes()
        composer.refuse_ignored_settings(self._master, [each for each in given if each.is_for_hydra])
        named = self._read_mapping(UserFolderSource.last_named_choices(self._master.users_files))
        self.declared = named | self._read_mapping(self._sweeper_params(fixed))

        options = self.declared | self.typed
        ordered = {axis: options.get(axis) or named.get(axis, []) for axis in AXES}  # this is the order of the cells
        ordered |= {key: own for key, own in options.items() if key not in AXES}
        self.options: Options = {key: own for key, own in ordered.items() if own}
        self.size = math.prod(map(len, self.options.values()))
        if self.size > MAX_CELLS:
            raise UsageError(f"The sweep has {self.size} cells, over the limit of {MAX_CELLS}.", "Split it.")

    def choices(self, key: str) -> list[str]:
        """Returns the choices of the config group that `key` names, or nothing if it names none."""
        group = key.partition("@")[0]
        if group not in self._choices:
            self._choices[group] = [] if "." in group else self._composer.choices(group, self._for_hydra)
        return self._choices[group]

    def overrides(self, cell: Mapping[str, Option]) -> list[str]:
        """Returns the plain Hydra overrides that give a cell."""
        return [*self._choice_overrides(cell), *self.value_overrides(cell), *self._for_hydra]

    def _choice_overrides(self, cell: Mapping[str, Option]) -> list[str]:
        return [each for key, option in cell.items() if self.choices(key) for each in option.overrides]

    def value_overrides(self, cell: Mapping[str, Option]) -> list[str]:
        """Returns those of a cell's overrides that choose no file."""
        found = []
        for axis in filter(cell.__contains__, AXES):  # an integer choice wins over the caps or seed that a file sets
            found += [f"++{axis}.{key}={value}" for key, value in integer_settings(axis, cell[axis].value).items()]
        if "experiment" in cell and "name" not in self.master:
            chosen = cell["experiment"].value
            name = "-".join(chosen)[:64] if isinstance(chosen, list) else chosen
            found.append(f"++name={quoted(name.replace('/', '-'))}")
        values = {key: option for key, option in cell.items() if not self.choices(key)}
        found += [each for key, option in values.items() if key not in self.typed for each in option.overrides]
        last = {self._key_of(argument): argument for argument in self._for_the_study}
        for argument in self._for_the_study:  # every typed one is applied in its order, since `~a +a={b:1}` needs both
            key = self._key_of(argument)
            if key in values:
                option = values[key] if argument is last[key] else value_options(argument, self._catalog)[0]
                found += option.overrides
        return found

    def shared_composition(self, cell: Mapping[str, Option]) -> tuple[Composition, dict[str, Any]] | None:
        """Composes the files of a cell once for all the cells that have them, and returns the cell's choices too.

        Cells that differ in an integer budget or seed share it as well, since `value_overrides` sets all that such a
        choice does. The result is None if the integer chooses another file, as with `- tuning: ${budget}` in a defaults
        list.
        """
        own, masters = self._choice_overrides(cell), self._master_choices
        implied = {f"{key}={quoted(str(choice))}" for key, choice in self._master.choices.items()}
        own_changes, masters_changes = ([x for x in overrides if x not in implied] for overrides in (own, masters))
        if set(masters) <= set(own) and own_changes == masters_changes:
            return self._composer.compose([*masters, *self._for_hydra]), self._master.choices
        integers = {key: each.value for key, each in cell.items() if key in AXES and integer_settings(key, each.value)}
        stand_ins = {key: Option(ANY_INTEGER, (f"{key}={ANY_INTEGER}",)) for key in integers}
        shared = self._composer.compose([*self._choice_overrides({**cell, **stand_ins}), *self._for_hydra])
        choices = shared.choices | integers
        return None if ANY_INTEGER in repr(choices) else (shared, choices)

    def _key_of(self, argument: Argument) -> str:
        """A mapping of a group's settings, as in `gates={...}`, must not take the place of the group's choice."""
        return f"{argument.key}." if argument.is_mapping and self.choices(argument.key) else argument.key

    def _read(self, arguments: Sequence[Argument]) -> dict[str, list[Option]]:
        """The last argument with a key gives that key's options."""
        last = {self._key_of(argument): argument for argument in arguments}
        found = {key: self._options_of(argument) for key, argument in last.items()}
        if len(found.get("experiment", ())) > 1:
            raise UsageError("One command runs one experiment.", "Run each in turn, or merge them: +experiment=[a,b].")
        return found

    def _read_mapping(self, mapping: Mapping[str, Any]) -> dict[str, list[Option]]:
        """Reads the keys that a config file declares. A YAML list is a sweep too."""
        texts = {key: ",".join(map(str, each)) if isinstance(each, list) else each for key, each in mapping.items()}
        return self._read([split_argument(f"{key}={text}", self._catalog) for key, text in texts.items()])

    def _options_of(self, argument: Argument) -> list[Option]:
        key, choices = argument.key, self.choices(argument.key)
        if argument.is_mapping or not choices:
            return value_options(argument, self._catalog)
        if key not in (*AXES, "experiment"):
            return choice_options(argument, choices)
        # Our own groups take any prefix, and deleting one takes back the sweep that an experiment declares.
        if argument.prefix == "~":
            return []
        is_listed = key in _REQUIRED_AXES or self._is_listed(key)
        return choice_options(argument._replace(prefix="" if is_listed else "+"), choices)

    def _is_listed(self, group: str) -> bool:
        """Hydra wants a `+` for a group that the defaults lack. A user's may lack `prompt` or have `experiment`."""
        if not self._composer.users_primary:
            return group in AXES
        return group in self._composer.compose_master(self._for_hydra).choices

    def _require_every_axis(self) -> None:
        missing = [axis for axis in _REQUIRED_AXES if axis not in self._master.choices]
        if missing:
            raise UsageError(
                f"{self._composer.users_primary or self._composer.config_name} is not a primary config of recbench: "
                f"its defaults list does not choose a {missing[0]}.",
                "If it is another project's, run recbench in another folder. "
                f"Otherwise list {', '.join(_REQUIRED_AXES)} there.",
            )

    def _refuse_new_keys_in_users_nodes(self) -> None:
        """No schema checks a top-level node of the user's own, so there a new key needs its `+`, as in Hydra."""
        for argument in self._for_the_study:
            top, *names = argument.key.split(".")
            if argument.prefix or top in (*AXES, JUDGE, *StudyConfig.model_fields):
                continue
            node, parent = self.master.get(top), f"{top}."
            for name in names:
                if not isinstance(node, dict):
                    break
                if name not in map(str, node):
                    raise unknown_key(f"{parent}{name}", parent, list(map(str, node)))
                node, parent = node.get(name), f"{parent}{name}."

    def _sweeper_params(self, fixed: Mapping[str, Option]) -> dict[str, Any]:
        """An interpolation that stands for a choice or a sweep is resolved here. Any other is left to each cell."""
        params = dict(self.master["hydra"]["sweeper"].get("params") or {})
        interpolated = [key for key, text in params.items() if str(text).startswith("${") and str(text).endswith("}")]
        if interpolated:
            overrides = [each for option in fixed.values() for each in option.overrides]
            node = self._composer.compose_master([*overrides, *self._for_hydra]).config.hydra.sweeper.params
            for key in interpolated:
                with contextlib.suppress(OmegaConfBaseException):  # each cell then fails, with the reason
                    if self.choices(key.lstrip("+")) or "," in str(node[key]):
                        params[key] = node[key]
        return params


@dataclass(frozen=True)
class Point:
    """One combination of the sweep, composed and not yet validated."""

    options: dict[str, Option]
    swept: dict[str, Any]
    """The value that each swept key has here."""
    choices: dict[str, str]
    """The choice of each axis."""
    written: dict[str, Any]
    """The config before its interpolations are resolved."""
    tree: dict[str, Any]
    """The resolved config."""
    with_stand_ins: dict[str, Any]
    """The resolved config with a stand-in for each variable of the environment."""
    users_files: dict[str, Path]
    """The user's own files that it was composed from, by config name."""


class Sweep:
    def __init__(self, arguments: Sequence[str], composer: Composer) -> None:
        self.composer, self.catalog = composer, composer.catalog
        self.grid = Grid(arguments, composer)
        self.first_overrides = self.grid.overrides({key: own[0] for key, own in self.grid.options.items()})
        """They give the first cell, whose `hydra` node holds for the whole study."""
        self._points: dict[tuple[str, ...], Point] = {}

    def points(self, options: Options) -> Iterator[Point]:
        for combination in product(*options.values()):
            cell = dict(zip(options, combination, strict=True))
            yield self._point(cell, {key: option.value for key, option in cell.items() if len(options[key]) > 1})

    def with_model(self, point: Point, choice: str) -> Point:
        """Returns `point` with a router's candidate as its model. An override of the weights is not meant for that."""
        kept = {key: option for key, option in point.options.items() if key not in ("model.name", "model.path")}
        return self._point({**kept, "model": self._model(choice)}, point.swept)

    def with_own_model(self, point: Point, choice: str) -> Point:
        """A system's own model takes its file and `model.<choice>.<key>`, and no other `model` key."""

        def scope_in(tree: dict[str, Any]) -> dict[str, Any]:
            scoped = tree["model"].get(choice) if isinstance(tree["model"], dict) else None
            return {"model": {choice: scoped}} if isinstance(scoped, dict) else {}

        return self._model_alone(choice, point, scope_in)

    def with_the_judge(self, point: Point) -> Point:
        """Returns a point whose model is the judge of `point`. That takes its file and the keys of `judge` alone."""
        node = point.tree.get(JUDGE)
        if not (isinstance(node, dict) and node.get(PRESET)):
            raise UsageError(
                "No model is named.",
                "Pass judge=PRESET with any of `recbench list model`, as in judge=ollama judge.name=qwen3:32b.",
            )

        def keys_in(tree: dict[str, Any]) -> dict[str, Any]:
            keys = {key: value for key, value in (tree[JUDGE] or {}).items() if key != PRESET}
            return {"model": keys, "run": tree.get("run") or {}}

        return self._model_alone(str(node[PRESET]), point, keys_in)

    def _model_alone(self, choice: str, point: Point, take: Callable[[dict[str, Any]], dict[str, Any]]) -> Point:
        """Composes a model's file by itself, and merges over it what `take` takes from the config of `point`."""
        alone = self._composed({"model": self._model(choice)})
        with_stand_ins = merged(alone.with_stand_ins, take(point.with_stand_ins))
        return replace(alone, tree=merged(alone.tree, take(point.tree)), with_stand_ins=with_stand_ins)

    def _model(self, choice: str) -> Option:
        [option] = choice_options(Argument("", "model", quoted(choice)), self.grid.choices("model"))
        return option

    def _point(self, cell: dict[str, Option], swept: dict[str, Any]) -> Point:
        point = self._composed(cell)
        _require_same_hydra(point.written["hydra"], self.grid.master["hydra"])
        return replace(point, options=cell, swept=swept)

    def _composed(self, cell: dict[str, Option]) -> Point:
        overrides = tuple(self.grid.overrides(cell))
        if overrides not in self._points:
            self._points[overrides] = self._from_shared_files(cell) or self._from_scratch(overrides)
        return self._points[overrides]

    def _from_shared_files(self, cell: dict[str, Option]) -> Point | None:
        """Gives None if the cell sets or reads Hydra's own node, or if anything fails. Hydra then composes it alone."""
        with contextlib.suppress(UsageError):
            if found := self.grid.shared_composition(cell):
                shared, choices = found
                written = self.composer.with_values(shared, self.grid.value_overrides(cell))
                if "hydra" not in written:
                    return _new_point(shared, choices, written, self.composer.resolve(written))
        return None

    def _from_scratch(self, overrides: Sequence[str]) -> Point:
        own = self.composer.compose(overrides)
        resolved = self.composer.resolve(own.written, self.composer.own_copy(overrides))
        return _new_point(own, own.choices, own.written, resolved)


def _new_point(source: Composition, choices: dict[str, Any], written: dict[str, Any], resolved: Resolved) -> Point:
    # A user's primary config need not choose a prompt.
    written = {"prompt": {}, "hydra": source.written["hydra"], **written}
    tree, choices = {"prompt": {}, **resolved.tree}, {"prompt": DEFAULT_PROMPT, **choices}
    for axis in AXES:
        if not isinstance(tree.get(axis), dict):
            raise UsageError(
                f"The config has {tree.get(axis)!r} for `{axis}`, where its settings should be.",
                f"Give `{axis}` a choice's name or its settings, or remove it.",
            )
    chosen = {axis: str(choices.get(axis)) for axis in AXES}
    return Point({}, {}, chosen, written, tree, resolved.with_stand_ins, source.users_files)


def sweep_beside_any_application(arguments: Sequence[str], extra: Sequence[Path]) -> Sweep:
    """A program that calls recbench may be a Hydra application, whose own primary config is ./conf/config.yaml."""
    composer = Composer(Catalog(extra))
    primary = composer.users_primary
    if primary and primary.parent == Path("conf").resolve() and not _is_ours(primary, composer):
        composer = Composer(Catalog(extra, conf_is_foreign=True))
    return Sweep(arguments, composer)


def _is_ours(primary: Path, composer: Composer) -> bool:
    try:
        return "family" in composer.compose_master([]).choices
    except UsageError:  # it is ours with a mistake in it, or it composes only in its own application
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
