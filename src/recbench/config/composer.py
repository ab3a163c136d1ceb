"""Has Hydra compose and resolve configs, and refuses those settings of Hydra that a study would ignore.

A composition takes a tenth of a second, most of it for Hydra's own config. So each list of overrides is composed only
once, and cells that are made of the same files apply their own values to a copy of one composition.
"""

import copy
import json
import logging
import os
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import hydra
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.object_type import ObjectType
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException
from hydra.types import RunMode
from hydra.version import VersionBase
from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException
from omegaconf.resolvers import oc

from recbench.config.arguments import BASES, ONLY_GRIDS, PARSER, Argument, keys_of
from recbench.config.catalog import SHIPPED, Catalog
from recbench.config.search_path import on_the_search_path
from recbench.console import note
from recbench.core import JUDGE
from recbench.core.concealing import Concealer, stand_in
from recbench.core.errors import RecbenchError, UsageError
from recbench.core.secrets import redact
from recbench.data.readers.text import read_text
from recbench.formats.config import StudyConfig
from recbench.process import undo_later

QUIET = ("hydra/hydra_logging=none", "hydra/job_logging=none", "hydra.output_subdir=null", "hydra.job.chdir=false")
"""Every study sets Hydra in this way. conf/config.yaml says the same."""

_FOLDERS = "Results go under paths.root, in folders named by their protocol. Set paths.root instead."
_LOGGING = "recbench prints its progress itself and does not use Hydra's logging. Leave it out."
_WHY_NOT = {
    **dict.fromkeys(["run", "sweep"], _FOLDERS),
    "output_subdir": "The protocol file holds the resolved config. Leave it out.",
    "job.chdir": "Paths start from the current folder in every cell. Leave it out.",
    "callbacks": "Cells share a process, so there is no Hydra job to call back from. Act on the exit code instead.",
    "sweeper._target_": ONLY_GRIDS,
    "sweeper.max_batch_size": "All cells are launched at once. Set the launcher's own limit instead.",
    **dict.fromkeys(["hydra_logging", "job_logging", "verbose"], _LOGGING),
    **dict.fromkeys(["help", "hydra_help"], "recbench has its own help. Leave it out."),
}
_HYDRA_INTERPOLATION = re.compile(r"(?<!\\)\$\{hydra:\s*([\w./-]+)\s*\}")


class Composition(NamedTuple):
    """What Hydra makes of one list of overrides. It is shared, so nothing may change it."""

    config: DictConfig
    written: dict[str, Any]
    """The same config as plain values, with its interpolations not yet resolved."""
    users_files: dict[str, Path]
    """The user's own files that went into it, by config name and in the order of merging."""

    @property
    def choices(self) -> dict[str, Any]:
        return dict(self.written["hydra"]["runtime"]["choices"])


class Resolved(NamedTuple):
    tree: dict[str, Any]
    with_stand_ins: dict[str, Any]
    """The same config with a stand-in for every variable, from which `Concealer.passed_on` takes their names."""


class Composer:
    def __init__(self, catalog: Catalog, config_name: str = "config") -> None:
        self.catalog, self.config_name = catalog, config_name.removesuffix(".yaml").removesuffix(".yml")
        self.users_primary = catalog.users_file(self.config_name)
        """The file of the primary config, if it is the user's own."""
        self._warned: set[str] = set()
        self._composed = lru_cache(maxsize=256)(self._compose)
        self._parse = cache(PARSER.parse_override)
        self._moment = OmegaConf.create()
        """Its cache of resolvers goes to every config, so that `${now:...}` is one moment in every cell."""
        undo_later(_hydra_as_it_is())
        GlobalHydra.instance().clear()
        with on_the_search_path(catalog.folders):
            hydra.initialize_config_dir(str(SHIPPED), job_name="recbench", version_base="1.3")
        application = GlobalHydra.instance().hydra
        assert application is not None
        self._application, self.loader = application, application.config_loader

    def compose(self, overrides: Sequence[str]) -> Composition:
        return self._composed(tuple(overrides), RunMode.RUN)

    def compose_master(self, overrides: Sequence[str]) -> Composition:
        """Composes the config before the sweep, in which a group may still lack its choice."""
        try:
            return self.compose(overrides)
        except UsageError:
            return self._composed(tuple(overrides), RunMode.MULTIRUN)

    def compose_without_files(self, overrides: Sequence[str]) -> DictConfig:
        with self._explained():
            return hydra.compose(None, list(overrides), return_hydra_config=True)

    def _compose(self, overrides: tuple[str, ...], mode: RunMode) -> Composition:
        with self._explained():
            config = self.loader.load_configuration(self.config_name, list(overrides), mode, from_shell=False)
            names = []
            if self.catalog.user_folders:
                defaults = self.loader.compute_defaults_list(self.config_name, list(overrides), mode).defaults
                names = [each.config_path for each in defaults]
        files = {name: file for name in names if (file := self.catalog.users_file(name))}
        return Composition(config, unresolved(config), files)

    def with_values(self, composition: Composition, overrides: Sequence[str]) -> dict[str, Any]:
        """Returns the unresolved config without its `hydra` node, after Hydra has applied `overrides` to it.

        They must choose no file. Applying them is the last step of Hydra's composition, which has no public name.
        """
        config = OmegaConf.masked_copy(composition.config, [key for key in composition.written if key != "hydra"])
        HydraConfig.instance().cfg = None  # the composition's own `hydra` node does not know of these overrides
        with self._explained():
            ConfigLoaderImpl._apply_overrides_to_config([self._parse(each) for each in overrides], config)
        return unresolved(config)

    def own_copy(self, overrides: Sequence[str]) -> DictConfig:
        """Returns a composed config that the caller may change."""
        config = copy.deepcopy(self.compose(overrides).config)
        OmegaConf.copy_cache(self._moment, config)
        return config

    def resolve(self, written: Mapping[str, Any], config: DictConfig | None = None) -> Resolved:
        """Resolves the study's keys as a Hydra job would, but with placeholders in place of credentials.

        `${hydra:...}` reads the `hydra` node of `config`, and fails if there is none.
        """
        written = {key: value for key, value in written.items() if key != "hydra"}
        HydraConfig.instance().cfg = None
        if config is not None:
            HydraConfig.instance().set_config(config)
            for key in _HYDRA_INTERPOLATION.findall(repr(written)):
                if OmegaConf.select(config.hydra, key) is None:  # Hydra's resolver would name a folder "None"
                    raise UsageError(
                        f"${{hydra:{key}}} has no value: cells are composed before any job starts.",
                        "Use a key that `--cfg hydra` shows with a value.",
                    )
        concealer = concealer_of(written, is_resolved=False)
        study = OmegaConf.create(concealer.conceal("config", written))
        OmegaConf.copy_cache(self._moment, study)
        try:
            with _reading_the_environment() as read:
                tree: Any = OmegaConf.to_container(study, resolve=True, throw_on_missing=True)
        except MissingMandatoryValue as error:
            raise UsageError(f"{error.full_key} is not set.", f"Pass {error.full_key}=VALUE.") from None
        except OmegaConfBaseException as error:
            raise UsageError(
                f"{error.full_key or 'A value'} cannot be resolved: {str(error).splitlines()[0].rstrip('.')}.",
                "Correct the interpolation, or write \\${ for a literal ${.",
            ) from None
        OmegaConf.copy_cache(study, self._moment)
        named = {name for name in read if name in concealer.variables or concealer.is_credential(name, read[name])}
        with_stand_ins = _with_stand_ins(study, named | (read.keys() - concealer.not_secret)) if read else tree
        if named:  # to store such a variable, it is not enough that its key is in run.not_secret
            tree = Concealer().by_name("config", tree, _with_stand_ins(study, named))
        tree = concealer_of(written).conceal("config", tree)
        return Resolved({str(key): value for key, value in tree.items()}, with_stand_ins)

    def choices(self, group: str, for_hydra: Sequence[str]) -> list[str]:
        """Returns the choices of a config group, or nothing for any other key."""
        with self._explained():
            if for_hydra or self.users_primary:  # either may lengthen the search path, which Hydra is slow to check
                found = self.loader.get_group_options(group, ObjectType.CONFIG, self.config_name, list(for_hydra))
            else:
                sources = [source for source in self.loader.get_sources() if source.is_group(group)]
                found = [name for source in sources for name in source.list(group, ObjectType.CONFIG)]
        return sorted({*found, *self.catalog.choices(group)})  # Hydra does not list those in subfolders

    def refuse_ignored_settings(self, master: Composition, for_hydra: Sequence[Argument]) -> None:
        if not for_hydra and not any("hydra" in name + read_text(file) for name, file in master.users_files.items()):
            return
        settings = master.written["hydra"]
        quiet = default = unresolved(self.compose_without_files(QUIET).hydra)
        if self.users_primary:  # it need not repeat QUIET, and then it has Hydra's defaults without asking for them
            default = unresolved(self.compose_without_files([]).hydra)
        typed = [f"{argument.key.replace('/', '.')}." for argument in for_hydra]
        for key, reason in _WHY_NOT.items():
            value, expected = _select(settings, key), _select(quiet, key)
            is_default = value == _select(default, key) and not any(each.startswith(f"hydra.{key}.") for each in typed)
            if value == expected or is_default or master.choices.get(f"hydra/{key}") == "disabled":
                continue
            name = "hydra/sweeper" if key == "sweeper._target_" else f"hydra.{key}"
            if isinstance(value, dict) and isinstance(expected, dict):  # the user knows it as hydra.sweep.dir
                changed = [each for each in value if value[each] != expected.get(each)]
                name = f"{name}.{changed[0]}" if len(changed) == 1 else name
            raise UsageError(f"recbench does not support setting {name}.", reason)

    def hydra_settings(self, overrides: Sequence[str], *, resolve: bool) -> dict[str, Any]:
        """Answers `--cfg hydra`. The result is redacted, because it holds the overrides as they were typed."""
        config = self.own_copy(overrides)
        if resolve:
            HydraConfig.instance().set_config(self.own_copy(overrides))
            try:
                OmegaConf.resolve(config.hydra)
            except OmegaConfBaseException as error:
                reason = str(error).splitlines()[0]
                raise UsageError(
                    f"Hydra's config cannot be resolved: {reason}.", "Correct the interpolation."
                ) from None
        node = {key: value for key, value in unresolved(config.hydra).items() if key not in ("help", "hydra_help")}
        return dict(json.loads(redact(json.dumps(node, ensure_ascii=False))))

    def show_info(self, topic: str, overrides: Sequence[str]) -> None:
        """Answers `--info`. Hydra prints it through the root logger, and would leave its handler there."""
        root = logging.getLogger()
        level, handlers = root.level, list(root.handlers)
        try:
            with self._explained():
                self._application.show_info(topic, self.config_name, list(overrides))
        finally:
            root.setLevel(level)
            root.handlers = handlers

    def complete(self, arguments: list[str]) -> None:
        """Answers `--shell-completion`. Hydra is told of the keys whose defaults are in the schemas and in no file."""
        keys = {
            group: dict.fromkeys(key.split(".")[1] for key in keys_of(group)) for group in (*BASES, JUDGE, "prompt")
        }
        node = {"defaults": ["_self_", self.config_name], **StudyConfig().model_dump(mode="json"), **keys}
        ConfigStore.instance().store("completion", node)
        try:
            self._application.shell_completion("completion", arguments)
        except (ValueError, HydraException, OmegaConfBaseException) as error:
            raise UsageError(f"Completion failed: {error}", "Use -sc install=bash, zsh or fish.") from None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turns Hydra's errors into usage errors, and passes each of its warnings on once."""
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", UserWarning)
                yield
        except (RecbenchError, BrokenPipeError):
            raise
        except Exception as error:  # for a bad file, Hydra raises anything from KeyError to RecursionError
            reason = f"{error} {error.__cause__ or ''}".split("Config search path")[0]
            origin = f" The primary config is {self.users_primary}." if self.users_primary else ""
            raise UsageError(
                f"The config does not compose: {' '.join(reason.split())[:600].rstrip('.')}.{origin}",
                "Correct that file or override.",
            ) from None
        for text in {str(warning.message) for warning in caught} - self._warned:
            self._warned.add(text)
            note(f"Warning from Hydra: {text}")


@contextmanager
def _reading_the_environment(hidden: Collection[str] = ()) -> Iterator[dict[str, str]]:
    """Collects the variables that `oc.env` reads, and has it give a stand-in for the `hidden` ones."""
    read: dict[str, str] = {}

    def env(name: str, *default: Any) -> str | None:
        if os.environ.get(name):
            read[name] = os.environ[name]
        return stand_in(name) if name in hidden else oc.env(name, *default)

    OmegaConf.register_new_resolver("oc.env", env, replace=True)
    try:
        yield read
    finally:
        OmegaConf.register_new_resolver("oc.env", oc.env, replace=True)


def _with_stand_ins(config: DictConfig, variables: Collection[str]) -> Any:
    """Resolves each value by itself. One that needs a variable's real value to be resolved becomes None."""

    def resolved(parent: Any, key: Any) -> Any:
        try:
            return plain(parent[key])
        except OmegaConfBaseException:
            return None

    def plain(node: Any) -> Any:
        if isinstance(node, DictConfig | dict):
            return {key: resolved(node, key) for key in node}
        return [resolved(node, at) for at in range(len(node))] if isinstance(node, ListConfig | list) else node

    with _reading_the_environment(variables):
        return plain(config)


def concealer_of(config: Mapping[str, Any], *, is_resolved: bool = True) -> Concealer:
    """Returns a concealer that heeds `run.not_secret` in a config that is not yet validated."""
    names = _select(config, "run.not_secret")
    return Concealer([str(name) for name in names] if isinstance(names, list) else (), is_resolved=is_resolved)


def unresolved(config: DictConfig) -> dict[str, Any]:
    tree: Any = OmegaConf.to_container(config, enum_to_str=True)
    return dict(tree)


def _select(tree: Any, key: str) -> Any:
    for name in key.split("."):
        tree = tree.get(name) if isinstance(tree, dict) else None
    return tree


def _hydra_as_it_is() -> Callable[[], None]:
    """Returns a function that gives Hydra's singletons back to the application that has them now."""
    application, config = GlobalHydra.instance().hydra, HydraConfig.instance().cfg
    version_base, job = VersionBase.instance().version_base, copy.deepcopy(JobRuntime().conf)

    def restore() -> None:
        GlobalHydra.instance().hydra, HydraConfig.instance().cfg = application, config
        VersionBase.instance().version_base, JobRuntime().conf = version_base, job

    return restore
