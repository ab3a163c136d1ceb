"""Files from a wheel on the user's package index, taken as data. Nothing in the wheel is installed or run."""

import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recbench.console import note


@contextmanager
def unpacked_wheel(requirement: str, prefix: str) -> Iterator[Path]:
    """A temporary folder with the wheel's files whose names start with `prefix`. It is empty if pip fails."""
    with tempfile.TemporaryDirectory() as downloads, tempfile.TemporaryDirectory() as files:
        command = ["-m", "pip", "download", "--no-deps", "--only-binary=:all:", "--dest", downloads, requirement]
        done = subprocess.run([sys.executable, *command], capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            reason = done.stderr.strip().rpartition("\n")[2]
            note(f"pip could not download {requirement}: {reason[:300]}")
        for wheel in Path(downloads).glob("*.whl"):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(files, [name for name in archive.namelist() if name.startswith(prefix)])
        yield Path(files)
