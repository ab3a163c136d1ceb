"""Hydra's composition, over the shipped configs and the user's own."""

import atexit
import re
import shutil
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from recbench.compose.catalog import SHIPPED, Catalog
from recbench.spec.errors import UsageError
from recbench.tables.text import read_text


class Composer:
    def __init__(self, catalog: Catalog) -> None:
        version.setbase("1.3")
        search_path = create_config_search_path(str(SHIPPED))
        self._mirrors = {_mirror(folder): folder for folder in reversed(catalog.user_folders)}
        for mirror in self._mirrors:
            search_path.prepend("user", f"file://{mirror}")
        GlobalHydra.instance().clear()
        self.hydra = Hydra.create_main_hydra2("recbench", search_path)

    def compose(self, overrides: Sequence[str]) -> DictConfig:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return self.hydra.config_loader.load_configuration("config", list(overrides), RunMode.MULTIRUN)
        except (HydraException, OmegaConfBaseException, YAMLError, ValueError, OSError) as error:
            reason = f"{error} {error.__cause__ or ''}".split("Config search path")[0]
            for mirror, folder in self._mirrors.items():
                reason = reason.replace(str(mirror), str(folder))
            raise UsageError(
                f"The config does not compose: {' '.join(reason.split())[:600]}",
                "Mend that file or override.",
            ) from None


def unresolved(config: Any) -> dict[str, Any]:
    tree: Any = OmegaConf.to_container(config, resolve=False) if config else {}
    return {str(key): value for key, value in tree.items() if key != "hydra"}


def resolved(tree: dict[str, Any]) -> dict[str, Any]:
    if "${" not in repr(tree):
        return tree
    try:
        result: Any = OmegaConf.to_container(OmegaConf.create(tree), resolve=True)
    except OmegaConfBaseException as error:
        raise UsageError(
            f"{error.full_key or 'A value'} cannot be resolved: {str(error).splitlines()[0]}.",
            "Write \\${ for a literal ${.",
        ) from None
    return dict(result)


def _mirror(folder: Path) -> Path:
    """A copy as Hydra wants it: UTF-8 without a BOM, `.yaml` names, and experiments in the global package."""
    mirror = Path(tempfile.mkdtemp(prefix="recbench-conf-"))
    atexit.register(shutil.rmtree, mirror, ignore_errors=True)
    for path in folder.rglob("*.y*ml"):
        text, name = read_text(path), path.relative_to(folder)
        if name.parts[0] == "experiment":
            text = "# @package _global_\n" + re.sub(r"\A(?:#\s*@package.*\n)?", "", text)
        # Unquoted, YAML would read release 1.10 as the number 1.1.
        text = re.sub(r"(?m)^( *version: +)(\d[\d.]*)(?=\s*(?:#|$))", r'\1"\2"', text)
        (mirror / name).parent.mkdir(parents=True, exist_ok=True)
        (mirror / name).with_suffix(".yaml").write_text(text, encoding="utf-8", newline="")
    return mirror
