"""Hydra plugins that put the user's config folders, and every integer budget and seed, on the search path."""

import io
from collections.abc import Iterator, Mapping, Sequence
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

from recbench.config.arguments import PRESET, integer_settings, loses_text
from recbench.config.catalog import SHIPPED, find_file
from recbench.core import AXES, JUDGE
from recbench.core.errors import UsageError
from recbench.data.readers.text import read_text

ANY_INTEGER = "any_integer"
"""This choice stands for every integer budget or seed, in a composition that cells share."""


class UserFolderSource(ConfigSource):
    """Reads a user's files, which may end in `.yml` and have any encoding.

    An experiment needs no package line, and a version needs no quotes. A file in the global package may name a choice,
    as in `seed: 7`.
    """

    @staticmethod
    def scheme() -> str:
        return "user"

    def load_config(self, config_path: str) -> ConfigResult:
        file = find_file(Path(self.path), config_path)
        assert file is not None
        header, package, content = self._read(file, config_path)
        names = _named_choices(content) if not package else {}
        if names:  # left in place, `system: bm25` would replace the system's settings with a word
            overrides = [{f"override /{axis}": name} for axis, name in names.items()]
            content = {key: value for key, value in content.items() if key not in names}
            content["defaults"] = [*content.get("defaults", ()), *overrides]
        if not package and isinstance(content, dict) and isinstance(content.get(JUDGE), str):
            content = content | {JUDGE: {PRESET: content[JUDGE]}}
        config = OmegaConf.create(content)
        return ConfigResult(provider=self.provider, path=self.full_path(), config=config, header=header)

    @classmethod
    def last_named_choices(cls, files: Mapping[str, Path]) -> dict[str, str]:
        """Returns each choice that one of `files` names, unless a file that is merged later has settings for it."""
        found: dict[str, str] = {}
        for config_path, file in files.items():
            _, package, content = cls._read(file, config_path)
            if not package and isinstance(content, dict):
                found = {axis: name for axis, name in found.items() if axis not in content} | _named_choices(content)
        return found

    @classmethod
    def _read(cls, file: Path, config_path: str) -> tuple[dict[str, str | None], str, Any]:
        """Returns the file's header, its package (which is empty for the global one) and its content."""
        text, group = read_text(file), config_path.rpartition("/")[0]
        try:
            header = cls._get_header_dict(text)
            if header["package"] is None and config_path.startswith("experiment/"):
                header["package"] = "_global_"
            package = (header["package"] or group.replace("/", ".")).removeprefix("_global_").strip(".")
            return header, package, _parse(text, package)
        except (yaml.YAMLError, OmegaConfBaseException, ValueError, OSError) as error:
            reason = " ".join(str(error).split())[:300]
            if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
                reason = f"{error.problem} at line {mark.line + 1}, column {mark.column + 1}"
            raise UsageError(f"{file} is not a valid config file: {reason}.", "Correct that file.") from None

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


class IntegerSource(ConfigSource):
    """Has the configs `budget/N` and `seed/N` for every integer."""

    @staticmethod
    def scheme() -> str:
        return "integers"

    def load_config(self, config_path: str) -> ConfigResult:
        config = OmegaConf.create(self._settings(config_path))
        return ConfigResult(provider=self.provider, path=self.full_path(), config=config, header={"package": None})

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return False

    def is_config(self, config_path: str) -> bool:
        return bool(self._settings(config_path))

    def _settings(self, config_path: str) -> dict[str, int]:
        group, _, choice = config_path.partition("/")
        return integer_settings(group, "1" if choice == ANY_INTEGER else choice)

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        return []


class RecbenchSearchPath(SearchPathPlugin):
    folders: ClassVar[Sequence[Path]] = ()
    """Hydra makes its plugins without arguments, so `on_the_search_path` sets this."""

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if not self.folders:
            return
        shipped = self.folders.index(SHIPPED)
        for folder in reversed(self.folders[:shipped]):
            search_path.prepend("recbench", f"user://{folder}")
        search_path.prepend("recbench", "integers://")
        for folder in self.folders[shipped + 1 :]:
            search_path.append("recbench", f"user://{folder}")


@contextmanager
def on_the_search_path(folders: Sequence[Path]) -> Iterator[None]:
    """A Hydra that is initialised on the shipped folder in this block looks in `folders`. Any other is left alone."""
    for plugin in (UserFolderSource, IntegerSource, RecbenchSearchPath):
        Plugins.instance().register(plugin)
    RecbenchSearchPath.folders = folders
    try:
        yield
    finally:
        RecbenchSearchPath.folders = ()


def _named_choices(content: Any) -> dict[str, str]:
    settings = content if isinstance(content, dict) else {}
    return {axis: str(settings[axis]) for axis in AXES if isinstance(settings.get(axis), str | int)}


class _SpellingLoader(yaml.SafeLoader):
    """Gives each number as it is written."""


_SpellingLoader.add_constructor("tag:yaml.org,2002:int", lambda _, node: node.value)
_SpellingLoader.add_constructor("tag:yaml.org,2002:float", lambda _, node: node.value)


@lru_cache(maxsize=256)  # each composition loads its files again
def _parse(text: str, package: str) -> Any:
    content = OmegaConf.to_container(OmegaConf.load(io.StringIO(text)))
    return _keep_text(content, yaml.load(io.StringIO(text), _SpellingLoader), package)


def _keep_text(value: Any, spelling: Any, key: str) -> Any:
    """Returns `value`, with its spelling in place of each number that stands for text."""
    if isinstance(value, dict) and isinstance(spelling, dict):
        prefix = f"{key}." if key else ""
        return {name: _keep_text(each, spelling.get(name), f"{prefix}{name}") for name, each in value.items()}
    if isinstance(value, list) and isinstance(spelling, list):
        return [_keep_text(each, spelt, key) for each, spelt in zip(value, spelling, strict=True)]
    if isinstance(value, int | float) and isinstance(spelling, str) and loses_text(key, spelling, value):
        return spelling
    return value
