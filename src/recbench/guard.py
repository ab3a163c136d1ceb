"""Ends child processes when this one ends, even by `kill -9`."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from functools import cache
from typing import Any

# Its input closes only when this process ends. The target 0 is its own process group.
_SCRIPT = 'trap "" HUP INT TERM; read -r line; kill -s KILL "$@" 0'


class Guard:
    """A shell that leads a process group, and waits. On Windows there is none."""

    def __init__(self, others: Sequence[int] = ()) -> None:
        """`others` are the ids of processes outside its group that it ends too."""
        self._shell: subprocess.Popen[bytes] | None = None
        if os.name == "posix":
            command = ["/bin/sh", "-c", _SCRIPT, "recbench-guard", *map(str, others)]
            quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            self._shell = subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0, **quiet)

    @property
    def group(self) -> int | None:
        """The `process_group` for a child that is to end with this process. Ctrl-C does not reach it."""
        return self._shell.pid if self._shell else None

    def dismiss(self) -> None:
        """Ends its group now, with the children's own children."""
        if shell := self._shell:
            self._shell = None
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(shell.pid, signal.SIGKILL)
            shell.communicate()


@cache
def end_with(parent: int) -> None:
    """Ends this process soon after `parent`, which started it through a library and so could give it no guard."""
    started_by = os.getppid()

    def watch() -> None:
        with contextlib.suppress(ProcessLookupError):
            while os.getppid() == started_by:
                os.kill(parent, 0)
                time.sleep(0.2)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
