"""Hydra's composition, over the user's configs and the shipped ones."""

import copy
import logging
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.object_type import ObjectType
from hydra.core.utils import JobRuntime
from hydra.types import RunMode
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from recbench.config.catalog import SHIPPED, Catalog
from recbench.config.credentials import concealer_of, placeholders_in_the_environment
from recbench.config.shorthands.files import on_the_search_path
from recbench.console import note
from recbench.core.errors import RecbenchError, UsageError
from recbench.process import undo_later

_HYDRA_INTERPOLATION = re.compile(r"(?<!\\)\$\{hydra:\s*([\w./-]+)\s*\}")


class Composer:
    def __init__(self, catalog: Catalog, config_name: str = "config") -> None:
        self.catalog, self.config_name = catalog, config_name
        self.users_primary = catalog.users_file(config_name)
        """The primary config, where it is the user's own."""
        self._warned: set[str] = set()
        undo_later(_hydra_as_it_is())
        GlobalHydra.instance().clear()
        with on_the_search_path(catalog.folders):
            hydra.initialize_config_dir(str(SHIPPED), job_name="recbench", version_base="1.3")
        self.loader = GlobalHydra.instance().config_loader()

    def compose(self, overrides: Sequence[str]) -> DictConfig:
        """One cell's config, with its `hydra` node."""
        with self._explained():
            return hydra.compose(self.config_name, list(overrides), return_hydra_config=True)

    def compose_master(self, overrides: Sequence[str]) -> DictConfig:
        """The config before the sweep, in which a group may still lack its choice."""
        with self._explained():
            return self.loader.load_configuration(self.config_name, list(overrides), RunMode.MULTIRUN)

    def compose_without_files(self, overrides: Sequence[str]) -> DictConfig:
        with self._explained():
            return hydra.compose(None, list(overrides), return_hydra_config=True)

    def choices(self, group: str, overrides: Sequence[str]) -> list[str]:
        """Empty for a key that is not a group. `overrides` may lengthen the search path."""
        with self._explained():
            found = self.loader.get_group_options(group, ObjectType.CONFIG, self.config_name, list(overrides))
        return sorted({*found, *self.catalog.choices(group)})  # Hydra does not list those in subfolders

    def users_files(self, overrides: Sequence[str]) -> dict[str, Path]:
        """The user's own files that a composition reads, by config name, in the order of merging."""
        if not self.catalog.user_folders:
            return {}
        with self._explained():
            defaults = self.loader.compute_defaults_list(self.config_name, list(overrides), RunMode.MULTIRUN).defaults
        files = {each.config_path: self.catalog.users_file(each.config_path) for each in defaults}
        return {name: file for name, file in files.items() if file}

    def show_info(self, topic: str, overrides: Sequence[str]) -> None:
        """Hydra's `--info`. It prints through the root logger, and leaves its handler there."""
        application, root = GlobalHydra.instance().hydra, logging.getLogger()
        assert application is not None
        level, handlers = root.level, list(root.handlers)
        try:
            with self._explained():
                application.show_info(topic, self.config_name, list(overrides))
        finally:
            root.setLevel(level)
            root.handlers = handlers

    @contextmanager
    def _explained(self) -> Iterator[None]:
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


def _hydra_as_it_is() -> Callable[[], None]:
    """A function that gives Hydra's singletons back to the application that has them now."""
    application, config = GlobalHydra.instance().hydra, HydraConfig.instance().cfg
    version_base, job = VersionBase.instance().version_base, copy.deepcopy(JobRuntime().conf)

    def restore() -> None:
        GlobalHydra.instance().hydra, HydraConfig.instance().cfg = application, config
        VersionBase.instance().version_base, JobRuntime().conf = version_base, job

    return restore


def unresolved(config: DictConfig) -> dict[str, Any]:
    tree: Any = OmegaConf.to_container(config, enum_to_str=True)
    return dict(tree)


def resolved(config: DictConfig) -> dict[str, Any]:
    """The config without its `hydra` node, as a Hydra job would see it, but with placeholders for credentials."""
    HydraConfig.instance().set_config(config)
    OmegaConf.set_readonly(config.hydra, None)  # Hydra has just locked it
    written = unresolved(OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]))
    concealer = concealer_of(written, is_resolved=False)
    job = OmegaConf.create(concealer.conceal("config", written))
    OmegaConf.copy_cache(config, job)
    for key in _HYDRA_INTERPOLATION.findall(repr(written)):
        if OmegaConf.select(config.hydra, key) is None:  # Hydra's resolver would give None, and so the folder "None"
            raise UsageError(
                f"${{hydra:{key}}} has no value: cells are composed before any job starts.",
                "Use a key that `--cfg hydra` shows with a value.",
            )
    try:
        with placeholders_in_the_environment(concealer):
            tree: Any = OmegaConf.to_container(job, resolve=True, throw_on_missing=True)
    except MissingMandatoryValue as error:
        raise UsageError(f"{error.full_key} is not set.", f"Pass {error.full_key}=VALUE.") from None
    except OmegaConfBaseException as error:
        raise UsageError(
            f"{error.full_key or 'A value'} cannot be resolved: {str(error).splitlines()[0].rstrip('.')}.",
            "Correct the interpolation, or write \\${ for a literal ${.",
        ) from None
    OmegaConf.copy_cache(job, config)
    return {str(key): value for key, value in concealer_of(written).conceal("config", tree).items()}
