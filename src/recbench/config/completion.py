"""Hydra's tab completion, over keys whose defaults live in the schemas."""

from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf.errors import OmegaConfBaseException

from recbench.core.errors import UsageError
from recbench.families.records import Records
from recbench.formats.config import PromptSettings, StudyConfig
from recbench.models.ollama import Ollama
from recbench.models.transformers import Transformers
from recbench.systems.entroly import Entroly


def complete(config_name: str, arguments: list[str]) -> None:
    """Handles `install=SHELL`, `uninstall=SHELL` and `query=SHELL`, once a `Composer` has started Hydra."""
    schemas = {"model": (Transformers, Ollama), "system": (Entroly,), "family": (Records,)}
    keys = {group: {key: None for each in own for key in each.model_fields} for group, own in schemas.items()}
    keys["prompt"] = dict.fromkeys(PromptSettings.model_fields)
    node = {"defaults": ["_self_", config_name], **StudyConfig().model_dump(mode="json"), **keys}
    ConfigStore.instance().store("completion", node)
    application = GlobalHydra.instance().hydra
    assert application is not None
    try:
        application.shell_completion("completion", arguments)
    except (ValueError, HydraException, OmegaConfBaseException) as error:
        raise UsageError(f"Completion failed: {error}", "Use -sc install=bash, zsh or fish.") from None
