"""Tells submitit when Slurm jobs have ended."""

import subprocess
import time
from functools import partial
from typing import Any

from submitit.slurm.slurm import SlurmInfoWatcher, SlurmJob

from recbench.process import undo_later


class _QueueWatcher(SlurmInfoWatcher):  # type: ignore[misc]
    """Asks `squeue`. submitit asks `sacct`, and without accounting it would wait forever for a cancelled job.

    A job counts as ended only when its whole array has left the queue, so a requeued job is waited for, and
    the command does not return while other cells still run.
    """

    def __init__(self) -> None:
        super().__init__()
        self._started = self._asked = time.monotonic()
        self._queued = True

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


def watch_the_queue() -> None:
    undo_later(partial(setattr, SlurmJob, "watcher", SlurmJob.watcher))
    SlurmJob.watcher = _QueueWatcher()
