"""Refuses the settings of Hydra that a study would otherwise ignore."""

from collections.abc import Sequence
from typing import Any

from omegaconf import DictConfig

from recbench.config.composer import Composer, unresolved
from recbench.config.shorthands.arguments import Argument
from recbench.core.errors import UsageError

QUIET = ("hydra/hydra_logging=none", "hydra/job_logging=none", "hydra.output_subdir=null", "hydra.job.chdir=false")
"""How Hydra is set in every study. conf/config.yaml says the same."""

_FOLDERS = "Results go under paths.root, in folders named by their protocol. Set paths.root instead."
_LOGGING = "recbench prints its progress itself and does not use Hydra's logging. Leave it out."
_SWEEPER = "The protocol fixes every cell before the first one runs, so only a grid can be swept. Leave it out."
_HELP = "recbench has its own help. Leave it out."
_REASONS = {
    "run": _FOLDERS,
    "sweep": _FOLDERS,
    "output_subdir": "The protocol file holds the resolved config. Leave it out.",
    "job.chdir": "Paths start from the current folder in every cell. Leave it out.",
    "callbacks": "Cells share a process, so there is no Hydra job to call back from. Act on the exit code instead.",
    "sweeper._target_": _SWEEPER,
    "sweeper.max_batch_size": "All cells are launched at once. Set the launcher's own limit instead.",
    "hydra_logging": _LOGGING,
    "job_logging": _LOGGING,
    "verbose": _LOGGING,
    "help": _HELP,
    "hydra_help": _HELP,
}


def refuse_other_sweepers(arguments: Sequence[Argument]) -> None:
    """Before composing, since Hydra would only say that the sweeper is not installed."""
    for argument in arguments:
        if argument.key == "hydra/sweeper" and argument.text != "basic":
            raise UsageError(f"recbench does not support {argument}.", _SWEEPER)


def refuse_ignored_settings(composer: Composer, master: DictConfig, arguments: Sequence[Argument]) -> None:
    """`arguments` are the typed ones for Hydra."""
    if not arguments and not composer.catalog.user_folders:
        return
    settings = unresolved(master.hydra)
    accepted = [unresolved(composer.compose_without_files(QUIET).hydra)]
    if composer.users_primary:  # it need not repeat QUIET, and then has Hydra's defaults without asking for them
        accepted.append(unresolved(composer.compose_without_files([]).hydra))
    typed = [f"{argument.key.replace('/', '.')}." for argument in arguments]
    for key, reason in _REASONS.items():
        is_typed = any(each.startswith(f"hydra.{key}.") for each in typed)
        allowed = [_select(each, key) for each in (accepted[:1] if is_typed else accepted)]
        is_switched_off = settings["runtime"]["choices"].get(f"hydra/{key}") == "disabled"
        if _select(settings, key) not in allowed and not is_switched_off:
            raise UsageError(f"recbench does not support setting {_changed_key(settings, accepted[0], key)}.", reason)


def _changed_key(settings: dict[str, Any], accepted: dict[str, Any], key: str) -> str:
    """The name that the user knows: `hydra.sweep.dir`, not `hydra.sweep`."""
    if key == "sweeper._target_":
        return "hydra/sweeper"
    value, expected = _select(settings, key), _select(accepted, key)
    if isinstance(value, dict) and isinstance(expected, dict):
        changed = [name for name in value if value[name] != expected.get(name)]
        if len(changed) == 1:
            return f"hydra.{key}.{changed[0]}"
    return f"hydra.{key}"


def _select(tree: Any, key: str) -> Any:
    for name in key.split("."):
        tree = tree.get(name) if isinstance(tree, dict) else None
    return tree
