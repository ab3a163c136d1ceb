"""Hands cells to one of Hydra's launchers."""

import contextlib
import os
import shutil
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbench.engine.cells import Job
from recbench.engine.run import Launch
from recbench.spec.errors import RecbenchError, Stopped, UsageError
from recbench.spec.study import Runtime

if TYPE_CHECKING:
    from omegaconf import DictConfig

    from recbench.compose.composer import Composer


def launcher_of(composer: "Composer", master: "DictConfig") -> tuple[str, Launch | None]:
    name = str(master.hydra.runtime.choices["hydra/launcher"])
    target = str(master.hydra.launcher["_target_"])
    if target.endswith(".SlurmLauncher") and not shutil.which("sbatch"):
        raise UsageError(
            "Slurm's sbatch is not on the PATH.", "Run this on a login node, or use hydra/launcher=joblib."
        )
    return name, None if target.endswith(".BasicLauncher") else partial(_launch, composer, master)


def _launch(composer: "Composer", master: "DictConfig", job: Job, count: int, logs: Path) -> list[list[Runtime]]:
    from hydra._internal.callbacks import Callbacks
    from hydra.core.hydra_config import HydraConfig
    from hydra.core.plugins import Plugins
    from hydra.types import HydraContext

    # Each job composes its config again, and needs no more of it than its launcher and its number.
    own = [*master.hydra.overrides.hydra, f"hydra/launcher={master.hydra.runtime.choices['hydra/launcher']}"]
    folder = str(logs).replace("${", "\\${").replace("'", "\\'")
    config = composer.compose([*own, f"hydra.sweep.dir='{folder}'"])
    config.hydra.launcher = master.hydra.launcher
    if (n_jobs := config.hydra.launcher.get("n_jobs")) is not None:
        # joblib gives each worker cores / n_jobs threads, so idle workers would hold cores back.
        config.hydra.launcher.n_jobs = min(count, n_jobs if n_jobs > 0 else os.cpu_count() or 1)
    HydraConfig.instance().set_config(config)
    context = HydraContext(config_loader=composer.hydra.config_loader, callbacks=Callbacks(config))
    launcher = Plugins.instance().instantiate_launcher(context, partial(_task, job), config)
    if config.hydra.launcher["_target_"].endswith(".SlurmLauncher"):
        from recbench.compose.slurm import watch_the_queue

        watch_the_queue()
    try:
        with contextlib.redirect_stdout(sys.stderr):
            returns = launcher.launch([[f"+job={index}"] for index in range(count)], initial_job_idx=0)
        results = [each.return_value for each in returns]
    except Exception as error:  # each launcher has its own errors for a job that was killed
        reason = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise Stopped(
            f"A job did not finish: {reason}", f"Its logs are in {logs}. The same command resumes."
        ) from error
    for result in results:
        if isinstance(result, Exception):
            raise result
    return [[Runtime.model_validate(each) for each in result] for result in results]


def _task(job: Job, config: Any) -> object:
    try:
        return [runtime.plain() for runtime in job(config.job)]
    except (RecbenchError, OSError) as error:
        return error
