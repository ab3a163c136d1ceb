"""Temporary folders that may hold the user's rows. Those that a killed run leaves are removed by the next."""

import contextlib
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

_PREFIX = "recbench-scratch-"


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = Path(tempfile.gettempdir(), _PREFIX + uuid.uuid4().hex)
    with _emptied_afterwards(folder):
        folder.mkdir(mode=0o700)
        yield folder


def remove_abandoned_folders() -> None:
    for folder in Path(tempfile.gettempdir()).glob(_PREFIX + "[0-9a-f]" * 32):
        with contextlib.suppress(Timeout, OSError), _emptied_afterwards(folder):  # in use, or another user's
            pass


@contextlib.contextmanager
def _emptied_afterwards(folder: Path) -> Iterator[None]:
    """Its lock is held from before it is made until it is gone. A process that ends lets go of it."""
    lock_file = folder.with_suffix(".lock")
    lock = FileLock(lock_file, timeout=0, thread_local=False)
    lock.acquire()
    try:
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()
        lock_file.unlink(missing_ok=True)
