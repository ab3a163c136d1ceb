"""Hydra's tab completion, over keys whose defaults live in the schemas."""

from hydra.core.config_store import ConfigStore

from recbench.compose.catalog import Catalog
from recbench.compose.composer import Composer
from recbench.families.records import Records
from recbench.models.ollama import Ollama
from recbench.models.transformers import Transformers
from recbench.spec.config import StudyConfig
from recbench.spec.errors import UsageError
from recbench.systems.entroly import Entroly


def complete(catalog: Catalog, arguments: list[str]) -> None:
    """Handles `install=SHELL`, `uninstall=SHELL` and the shell's own `query=SHELL`."""
    from hydra.errors import HydraException
    from omegaconf.errors import OmegaConfBaseException

    schemas = {"model": (Transformers, Ollama), "system": (Entroly,), "family": (Records,)}
    keys = {group: {key: None for each in own for key in each.model_fields} for group, own in schemas.items()}
    node = {"defaults": ["_self_", "config"], **StudyConfig().model_dump(mode="json"), **keys}
    ConfigStore.instance().store("completion", node)
    try:
        Composer(catalog).hydra.shell_completion("completion", arguments)
    except (ValueError, HydraException, OmegaConfBaseException) as error:
        raise UsageError(f"Completion failed: {error}", "Use -sc install=bash, zsh or fish.") from None
