"""Hydra plugins that put the user's config folders, and every integer budget and seed, on the search path."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import yaml
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from recbench.compose.catalog import find_file, integer_settings, is_integer_choice
from recbench.compose.shorthands.text_keys import loses_text
from recbench.spec.errors import UsageError
from recbench.tables.text import read_text

MERGED_AGAIN = "merged_again"


class UserFolderSource(ConfigSource):
    """Reads `.yml` too, in any encoding. An experiment needs no package line, and a version no quotes."""

    @staticmethod
    def scheme() -> str:
        return "user"

    def load_config(self, config_path: str) -> ConfigResult:
        file = find_file(Path(self.path), config_path)
        assert file is not None
        text, group = read_text(file), config_path.rpartition("/")[0]
        try:
            header = self._get_header_dict(text)
            if header["package"] is None and config_path.startswith("experiment/"):
                header["package"] = "_global_"
            package = (header["package"] or group.replace("/", ".")).removeprefix("_global_")
            config = OmegaConf.create(_parse(text, package.strip(".")))
        except (yaml.YAMLError, OmegaConfBaseException, ValueError, OSError) as error:
            reason = " ".join(str(error).replace('in "<file>", ', "at ").split())[:300]
            raise UsageError(f"{file} is not a valid config file: {reason}.", "Correct that file.") from None
        return ConfigResult(provider=self.provider, path=self.full_path(), config=config, header=header)

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        return Path(self.path, config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return find_file(Path(self.path), config_path) is not None

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        entries = list(Path(self.path, config_path).iterdir())
        groups = {entry.name for entry in entries if entry.is_dir()}
        configs = {entry.stem for entry in entries if entry.suffix in (".yaml", ".yml")}
        if results_filter is None:
            return sorted(groups | configs)
        return sorted(groups if results_filter is ObjectType.GROUP else configs)


class GeneratedSource(ConfigSource):
    """Has `budget/N` and `seed/N` for every integer, and `MERGED_AGAIN/NAME`, which includes the config `NAME`."""

    @staticmethod
    def scheme() -> str:
        return "generated"

    def load_config(self, config_path: str) -> ConfigResult:
        group, _, choice = config_path.partition("/")
        if group == MERGED_AGAIN:
            config, package = OmegaConf.create({"defaults": [f"/{choice}"]}), "_global_"
        else:
            config, package = OmegaConf.create(integer_settings(group, choice)), None
        return ConfigResult(provider=self.provider, path=self.full_path(), config=config, header={"package": package})

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return config_path == MERGED_AGAIN

    def is_config(self, config_path: str) -> bool:
        group, _, choice = config_path.partition("/")
        return group == MERGED_AGAIN or is_integer_choice(group, choice)

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        return []


class RecbenchSearchPath(SearchPathPlugin):
    sources: ClassVar[Sequence[str]] = ()
    """Hydra makes its plugins without arguments, so `on_the_search_path` sets this."""

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        for source in reversed(self.sources):
            search_path.prepend("recbench", source)


@contextmanager
def on_the_search_path(folders: Sequence[Path]) -> Iterator[None]:
    """A Hydra that is initialised in this block looks in `folders` first. Any other is left alone."""
    for plugin in (UserFolderSource, GeneratedSource, RecbenchSearchPath):
        Plugins.instance().register(plugin)
    RecbenchSearchPath.sources = ["generated://", *(f"user://{folder}" for folder in folders)]
    try:
        yield
    finally:
        RecbenchSearchPath.sources = ()


class _SpellingLoader(yaml.SafeLoader):
    """Gives each number as it is written."""


_SpellingLoader.add_constructor("tag:yaml.org,2002:int", lambda _, node: node.value)
_SpellingLoader.add_constructor("tag:yaml.org,2002:float", lambda _, node: node.value)


@lru_cache(maxsize=256)  # each cell loads its files again
def _parse(text: str, package: str) -> Any:
    content = OmegaConf.to_container(OmegaConf.load(io.StringIO(text)))
    return _keep_text(content, yaml.load(io.StringIO(text), _SpellingLoader), package)


def _keep_text(value: Any, spelling: Any, key: str) -> Any:
    """`value`, with its spelling in place of each number that stands for text."""
    if isinstance(value, dict) and isinstance(spelling, dict):
        prefix = f"{key}." if key else ""
        return {name: _keep_text(each, spelling.get(name), f"{prefix}{name}") for name, each in value.items()}
    if isinstance(value, list) and isinstance(spelling, list):
        return [_keep_text(each, spelt, key) for each, spelt in zip(value, spelling, strict=True)]
    if isinstance(value, int | float) and isinstance(spelling, str) and loses_text(key, spelling, value):
        return spelling
    return value
