"""Timing processes and printing what was measured."""

import operator
import os
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

ENVIRONMENT = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}
ENVIRONMENT["PYTHONDONTWRITEBYTECODE"] = ""  # no contender should pay for compiling its source on every run
NEARLY = 0.9
"""A ratio that was measured before must hold to within a tenth."""


@dataclass
class Timings:
    seconds: list[float] = field(default_factory=list)
    peak_mb: float = 0

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def __str__(self) -> str:
        digits = 2 if self.median < 2 else 1
        spread = ""
        if len(self.seconds) > 1:
            spread = f" ({min(self.seconds):.{digits}f} to {max(self.seconds):.{digits}f})"
        return f"{self.median:.{digits}f} s{spread}, {self.peak_mb:.0f} MB"

    def run(self, command: Sequence[object], folder: Path, cap_mb: int | None = None) -> None:
        """Times a whole command. Its memory is the peak of its largest process, which fails beyond `cap_mb`."""
        with tempfile.TemporaryFile() as log:
            started = time.perf_counter()
            process = subprocess.Popen(
                list(map(str, command)), cwd=folder, env=os.environ | ENVIRONMENT, stdout=log, stderr=log
            )
            if cap_mb:
                resource.prlimit(process.pid, resource.RLIMIT_DATA, (cap_mb * 2**20, cap_mb * 2**20))
            _, status, usage = os.wait4(process.pid, 0)
            self.seconds.append(time.perf_counter() - started)
            self.peak_mb = max(self.peak_mb, usage.ru_maxrss / 1024)
            if os.waitstatus_to_exitcode(status) != 0:
                log.seek(0)
                raise SystemExit(f"{command[0]} failed:\n{log.read().decode(errors='replace')[-3000:]}")


def verdict(what: str, ratio: float, target: float, goal: float | None = None, *, at_most: bool = False) -> bool:
    """Returns whether the target is met. A goal is only printed."""
    reaches, bound = (operator.le, "at most ") if at_most else (operator.ge, "")
    met = bool(reaches(ratio, target))
    beyond = f"; the goal is {goal:.3g}x: {'met' if reaches(ratio, goal) else 'not met'}" if goal else ""
    print(f"  => {what}: {ratio:.2f}x; the target is {bound}{target:.3g}x: {'met' if met else 'MISSED'}{beyond}")
    return met


def print_timings(title: str, timings: dict[str, Timings]) -> None:
    print(f"\n{title}:", *(f"  {name}: {timing}" for name, timing in timings.items()), sep="\n")
