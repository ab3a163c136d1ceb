"""The values that each key of a sweep takes, from the command line and from the config files."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from omegaconf.errors import OmegaConfBaseException

from recbench.compose.composer import Composer, unresolved
from recbench.compose.hydra_settings import refuse_ignored_settings, refuse_other_sweepers
from recbench.compose.limits import require_few_cells
from recbench.compose.shorthands.arguments import (
    Argument,
    Option,
    choice_options,
    holding_overrides,
    split_argument,
    value_options,
)
from recbench.compose.shorthands.values import quoted
from recbench.spec import AXES
from recbench.spec.errors import UsageError

Options = Mapping[str, Sequence[Option]]
"""By key. A cell takes one option of each."""


class Grid:
    """`typed` and `declared` are the options of the command line and of the files, and `options` those that hold."""

    def __init__(self, arguments: Sequence[str], composer: Composer) -> None:
        self._composer, self._catalog = composer, composer.catalog
        self._choices: dict[str, list[str]] = {}
        given = [split_argument(each, self._catalog) for each in arguments]
        for_hydra = [each for each in given if each.is_for_hydra]
        refuse_other_sweepers(for_hydra)
        self._for_hydra = [str(each) for each in for_hydra]
        self.typed = self._read([each for each in given if not each.is_for_hydra])

        # As in Hydra, the master config has the choices that are not swept, and declares the rest of the sweep.
        fixed = {key: options[0] for key, options in self.typed.items() if len(options) == 1}
        master = composer.compose_master([*self._of_groups(fixed), *self._for_hydra])
        self.master = unresolved(master)
        self._require_every_axis()
        refuse_ignored_settings(composer, master, for_hydra)
        # An experiment may say `seed: 7` or `system: bm25`.
        self._named = {axis: self.master[axis] for axis in AXES if isinstance(self.master.get(axis), str | int)}
        named = self._read_mapping(self._named)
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
        found += holding_overrides({axis: cell[axis].value for axis in AXES if axis in cell}, self._named)
        if "experiment" in cell and "name" not in self.master:
            chosen = cell["experiment"].value
            name = "-".join(chosen)[:64] if isinstance(chosen, list) else chosen
            found.append(f"++name={quoted(name.replace('/', '-'))}")
        found += [each for key, option in cell.items() if not self.choices(key) for each in option.overrides]
        return [*found, *self._for_hydra]

    def choices(self, key: str) -> list[str]:
        """Empty unless `key` names a config group."""
        group = key.partition("@")[0]
        if group not in self._choices:
            self._choices[group] = [] if "." in group else self._composer.choices(group, self._for_hydra)
        return self._choices[group]

    def _of_groups(self, cell: Mapping[str, Option]) -> list[str]:
        return [each for key, option in cell.items() if self.choices(key) for each in option.overrides]

    def _read(self, arguments: Sequence[Argument]) -> dict[str, list[Option]]:
        """A key's last argument counts."""
        last = {argument.key: argument for argument in arguments}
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
        is_mapping = (argument.text or "").startswith("{")
        if key not in (*AXES, "experiment"):
            is_choice = choices and not is_mapping
            return choice_options(argument, choices) if is_choice else value_options(argument, self._catalog)
        # Our own groups take any prefix, and deleting one takes back the sweep that an experiment declares.
        if argument.prefix == "~":
            return []
        if is_mapping:
            raise UsageError(f"{key} takes a choice, not a mapping.", f"Set each key, as in {key}.KEY=VALUE.")
        is_listed = key in AXES or self._lists_an_experiment()
        return choice_options(argument._replace(prefix="" if is_listed else "+"), choices)

    def _lists_an_experiment(self) -> bool:
        """A user's primary config may have `- experiment: null` in its defaults, and then Hydra takes no `+`."""
        if not self._composer.users_primary:
            return False
        return "experiment" in unresolved(self._composer.compose_master(self._for_hydra).hydra.runtime.choices)

    def _require_every_axis(self) -> None:
        missing = [axis for axis in AXES if axis not in self.master["hydra"]["runtime"]["choices"]]
        if missing:
            raise UsageError(
                f"{self._composer.users_primary or self._composer.config_name} is not a primary config of recbench: "
                f"its defaults list does not choose a {missing[0]}.",
                f"If it is another project's, run recbench in another folder. Otherwise list {', '.join(AXES)} there.",
            )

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
