"""The values that each key of a sweep takes, from the command line and from the config files."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from omegaconf.errors import OmegaConfBaseException

from recbench.config.composer import Composer, unresolved
from recbench.config.hydra_settings import refuse_ignored_settings, refuse_other_sweepers
from recbench.config.limits import require_few_cells
from recbench.config.shorthands.arguments import (
    Argument,
    Option,
    choice_options,
    integer_overrides,
    split_argument,
    value_options,
)
from recbench.config.shorthands.files import UserFolderSource
from recbench.config.shorthands.values import quoted
from recbench.core import AXES
from recbench.core.errors import UsageError
from recbench.core.settings import unknown_key
from recbench.formats.config import StudyConfig

REQUIRED_AXES = tuple(axis for axis in AXES if axis != "prompt")
"""Those that a primary config must choose."""
Options = Mapping[str, Sequence[Option]]
"""By key. A cell takes one option of each."""


class Grid:
    """`typed` and `declared` are the options of the command line and of the files, and `options` those that hold."""

    def __init__(self, arguments: Sequence[str], composer: Composer) -> None:
        self._composer, self._catalog = composer, composer.catalog
        self._choices: dict[str, list[str]] = {}
        self.arguments = given = [split_argument(each, self._catalog) for each in arguments]
        for_hydra = [each for each in given if each.is_for_hydra]
        refuse_other_sweepers(for_hydra)
        self._for_hydra = [str(each) for each in for_hydra]
        self._for_the_study = [each for each in given if not each.is_for_hydra]
        self.typed = self._read(self._for_the_study)

        # As in Hydra, the master config has the choices that are not swept, and declares the rest of the sweep.
        fixed = {key: options[0] for key, options in self.typed.items() if len(options) == 1}
        master_overrides = [*self._of_groups(fixed), *self._for_hydra]
        master = composer.compose_master(master_overrides)
        self.master = unresolved(master)
        self._require_every_axis()
        self._refuse_new_keys_in_users_nodes()
        refuse_ignored_settings(composer, master, for_hydra)
        named = self._read_mapping(UserFolderSource.last_named_choices(composer.users_files(master_overrides)))
        self.declared = named | self._read_mapping(self._sweeper_params(fixed))

        options = self.declared | self.typed
        ordered = {axis: options.get(axis) or named.get(axis, []) for axis in AXES}  # this is the order of the cells
        ordered |= {key: own for key, own in options.items() if key not in AXES}
        self.options: Options = {key: own for key, own in ordered.items() if own}
        self.sizes = {key: len(own) for key, own in self.options.items()}
        require_few_cells(self.sizes)

    def overrides(self, cell: Mapping[str, Option]) -> list[str]:
        """What Hydra's `compose` is given for a cell."""
        found = self._of_groups(cell)
        for axis in AXES:
            if axis in cell:
                found += integer_overrides(axis, cell[axis].value)
        if "experiment" in cell and "name" not in self.master:
            chosen = cell["experiment"].value
            name = "-".join(chosen)[:64] if isinstance(chosen, list) else chosen
            found.append(f"++name={quoted(name.replace('/', '-'))}")
        return [*found, *self._of_values(cell), *self._for_hydra]

    def choices(self, key: str) -> list[str]:
        """Empty unless `key` names a config group."""
        group = key.partition("@")[0]
        if group not in self._choices:
            self._choices[group] = [] if "." in group else self._composer.choices(group, self._for_hydra)
        return self._choices[group]

    def _of_groups(self, cell: Mapping[str, Option]) -> list[str]:
        return [each for key, option in cell.items() if self.choices(key) for each in option.overrides]

    def _of_values(self, cell: Mapping[str, Option]) -> list[str]:
        """Those that files declare, then every typed one in its order: `~a +a={b:1}` needs both."""
        values = {key: option for key, option in cell.items() if not self.choices(key)}
        found = [each for key, option in values.items() if key not in self.typed for each in option.overrides]
        last = {self._key_of(argument): argument for argument in self._for_the_study}
        for argument in self._for_the_study:
            key = self._key_of(argument)
            if key in values:
                option = values[key] if argument is last[key] else value_options(argument, self._catalog)[0]
                found += option.overrides
        return found

    def _key_of(self, argument: Argument) -> str:
        """A mapping of a group's settings, as in `gates={...}`, must not take the place of the group's choice."""
        return f"{argument.key}." if argument.is_mapping and self.choices(argument.key) else argument.key

    def _read(self, arguments: Sequence[Argument]) -> dict[str, list[Option]]:
        """A key's last argument gives its options."""
        last = {self._key_of(argument): argument for argument in arguments}
        found = {key: self._options_of(argument) for key, argument in last.items()}
        if len(found.get("experiment", ())) > 1:
            raise UsageError("One command runs one experiment.", "Run each in turn, or merge them: +experiment=[a,b].")
        return found

    def _read_mapping(self, mapping: Mapping[str, Any]) -> dict[str, list[Option]]:
        """A YAML list is a sweep too."""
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
        is_listed = key in REQUIRED_AXES or self._is_listed(key)
        return choice_options(argument._replace(prefix="" if is_listed else "+"), choices)

    def _is_listed(self, group: str) -> bool:
        """Hydra wants a `+` for a group that the defaults lack. A user's may lack `prompt` or have `experiment`."""
        if not self._composer.users_primary:
            return group in AXES
        return group in unresolved(self._composer.compose_master(self._for_hydra).hydra.runtime.choices)

    def _require_every_axis(self) -> None:
        missing = [axis for axis in REQUIRED_AXES if axis not in self.master["hydra"]["runtime"]["choices"]]
        if missing:
            raise UsageError(
                f"{self._composer.users_primary or self._composer.config_name} is not a primary config of recbench: "
                f"its defaults list does not choose a {missing[0]}.",
                "If it is another project's, run recbench in another folder. "
                f"Otherwise list {', '.join(REQUIRED_AXES)} there.",
            )

    def _refuse_new_keys_in_users_nodes(self) -> None:
        """No schema checks a top-level node of the user's own, so there a new key needs its `+`, as in Hydra."""
        for argument in self._for_the_study:
            top, *names = argument.key.split(".")
            if argument.prefix or top in (*AXES, *StudyConfig.model_fields):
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
            node = self._composer.compose_master([*overrides, *self._for_hydra]).hydra.sweeper.params
            for key in interpolated:
                with contextlib.suppress(OmegaConfBaseException):  # each cell then fails, with the reason
                    if self.choices(key.lstrip("+")) or "," in str(node[key]):
                        params[key] = node[key]
        return params
