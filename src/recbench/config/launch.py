"""Hands cells to one of Hydra's launchers."""

import contextlib
import copy
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from recbench.config.arguments import literal, quoted
from recbench.config.composer import QUIET, Composer, unresolved
from recbench.core.concealing import Concealer
from recbench.core.errors import RecbenchError, Stopped, UsageError
from recbench.core.settings import reveal
from recbench.engine.run import Launch
from recbench.engine.schedule import Job
from recbench.formats.study import Runtime
from recbench.process import end_with, environment, undo_later
from recbench.systems.worker import end_processes

_SAFE_PATH = "PYTHONSAFEPATH"


def launcher_of(composer: Composer, settings: dict[str, Any], overrides: Sequence[str]) -> tuple[str, Launch | None]:
    """Returns the name of the launcher and its call, or None for the basic one, which runs cells in this process.

    `settings` is the study's `hydra` node, and `overrides` compose the config that its interpolations read.
    """
    name, target = settings["runtime"]["choices"]["hydra/launcher"], settings["launcher"]["_target_"]
    if target.endswith(".BasicLauncher"):
        if settings["job"]["env_set"].keys() - set(settings["job"]["env_copy"]):
            raise UsageError(
                "hydra.job.env_set needs a launcher that starts jobs, and the basic one runs cells in this process.",
                "Set those variables in the shell, or use hydra/launcher=joblib.",
            )
        return name, None
    if target.endswith(".SlurmLauncher") and not shutil.which("sbatch"):
        raise UsageError(
            "Slurm's sbatch is not on the PATH.", "Run this on a login node, or use hydra/launcher=joblib."
        )
    config = composer.own_copy(overrides)
    return name, partial(_launch, composer, config, _environment_overrides(composer, config))


def _environment_overrides(composer: Composer, config: DictConfig) -> list[str]:
    """Passes `hydra.job.env_set` on. Each job resolves it with its own number, and without the study's keys."""
    written = Concealer(is_resolved=False).conceal("env_set", unresolved(config.hydra.job.env_set), in_texts=True)
    overrides = [f"++hydra.job.env_set.{name}={quoted(str(value))}" for name, value in written.items()]
    if overrides:
        trial = composer.compose_without_files([*overrides, "hydra.job.num=0", "hydra.job.id=0"])
        HydraConfig.instance().set_config(trial)
        try:
            OmegaConf.to_container(trial.hydra.job.env_set, resolve=True)
        except OmegaConfBaseException as error:
            raise UsageError(
                f"{error.full_key} cannot be resolved in a job: {str(error).splitlines()[0]}.",
                "It can read only the environment and Hydra's own keys, such as ${hydra:job.num}.",
            ) from None
    return overrides


def _launch(
    composer: Composer, config: DictConfig, variables: list[str], job: Job, count: int, logs: Path
) -> list[list[Runtime]]:
    # Each job composes a config again, perhaps on another machine and hours later. Its cell is in the protocol, so
    # it gets no config file: only its number, its folder and its environment.
    for_jobs = [*QUIET, f"hydra.sweep.dir={literal(str(logs))}", *variables]
    quiet = composer.compose_without_files(for_jobs).hydra
    config = copy.deepcopy(config)
    config.hydra.job.config_name = None
    config.hydra.job.override_dirname = ""
    config.hydra.job.env_set = {}
    for key in ("overrides", "sweep", "hydra_logging"):
        config.hydra[key] = quiet[key]
    if (n_jobs := config.hydra.launcher.get("n_jobs")) is not None:
        # joblib gives each worker cores / n_jobs threads, so idle workers would hold cores back.
        config.hydra.launcher.n_jobs = min(count, n_jobs if n_jobs > 0 else os.cpu_count() or 1)
    _drop_the_studys_keys(config)
    HydraConfig.instance().set_config(config)
    target = str(config.hydra.launcher["_target_"])
    is_local = target.endswith((".JoblibLauncher", ".LocalLauncher"))
    no_callbacks = cast(Any, Callback())
    context = HydraContext(config_loader=composer.loader, callbacks=no_callbacks)
    task = partial(_task, job, os.getpid() if is_local else None, os.environ.get(_SAFE_PATH))
    launcher = Plugins.instance().instantiate_launcher(context, task, config)
    if target.endswith(".SlurmLauncher"):
        from submitit.slurm.slurm import SlurmJob

        undo_later(partial(setattr, SlurmJob, "watcher", SlurmJob.watcher))
        SlurmJob.watcher = _QueueWatcher()
    # The launchers start `python -m`, where a user's six.py in the working folder would replace the real one.
    with contextlib.redirect_stdout(sys.stderr), environment(**{_SAFE_PATH: "1"}):
        try:
            returns = launcher.launch([[f"+job={index}"] for index in range(count)], initial_job_idx=0)
            results = [each.return_value for each in returns]
        except Exception as error:  # each launcher has its own errors for a job that was killed
            reason = next(iter(str(error).strip().splitlines()), type(error).__name__)
            fix = f"Its logs are in {logs}. The same command resumes."
            raise Stopped(f"A job did not finish: {reason}", fix) from error
        finally:
            if target.endswith(".JoblibLauncher"):  # it would keep its workers for minutes, with this run's environment
                from joblib.externals.loky import get_reusable_executor

                get_reusable_executor(reuse=True).shutdown(kill_workers=True)
    for result in results:
        if isinstance(result, Exception):
            raise result
    return [[Runtime.model_validate(each) for each in result] for result in results]


def _drop_the_studys_keys(config: DictConfig) -> None:
    """A launcher writes its config to disk, and the study's keys may hold credentials."""
    HydraConfig.instance().set_config(copy.deepcopy(config))
    OmegaConf.resolve(config.hydra.launcher)
    with open_dict(config):
        for key in [key for key in config if key != "hydra"]:
            del config[key]


def _task(job: Job, parent: int | None, users_safe_path: str | None, config: Any) -> object:
    """Runs one job. `parent` is the process that waits for it, if that is on this machine."""
    if parent and parent != os.getpid():
        end_with(parent)
    variables = HydraConfig.get().job.env_set
    if not users_safe_path and _SAFE_PATH not in variables:
        os.environ.pop(_SAFE_PATH, None)  # a user's own script must still find the modules beside it
    if variables:
        end_processes(None)  # one that this process started earlier has the environment of that time
    try:
        for name in variables:
            os.environ[name] = reveal(os.environ[name], f"hydra.job.env_set.{name}")
        return [runtime.plain() for runtime in job(config.job)]
    except (RecbenchError, OSError) as error:
        return error


class _QueueWatcher:
    """Tells submitit when Slurm jobs have ended, by asking `squeue`.

    submitit's own watcher asks `sacct`, so without accounting it would wait forever for a cancelled job. A job counts
    as ended only when its whole array has left the queue. So a requeued job is waited for, and the command does not
    return while other cells still run.
    """

    def __init__(self) -> None:
        self._started = self._asked = time.monotonic()
        self._queued = True

    def register_job(self, job_id: str) -> None:
        """The jobs are one array, so nothing is kept for each."""

    def is_done(self, job_id: str, mode: str = "standard") -> bool:
        now = time.monotonic()
        if self._queued and now - self._asked > min(30, 1 + (now - self._started) / 20):
            command = ["squeue", "--noheader", "--format=%i", f"--jobs={job_id.partition('_')[0]}"]
            answer = subprocess.run(command, capture_output=True, text=True, check=False)
            unreachable = answer.returncode != 0 and "Invalid job id" not in answer.stderr
            self._asked, self._queued = now, unreachable or bool(answer.stdout.strip())
        return not self._queued

    def get_state(self, job_id: str, mode: str = "standard") -> str:
        return "RUNNING" if self._queued else "gone from the queue"

    def get_info(self, job_id: str, mode: str = "standard") -> dict[str, Any]:
        return {}
