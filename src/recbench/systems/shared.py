"""Compresses each distinct input once, in the background, for all items and cells that have it.

`KEY/compress.json` records a compression, and names the folder that has its store. That folder never moves, and
no retrieval changes it. The record appears by one rename, so of two processes that race, both use the first one's.
"""

import shutil
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path

from recbench.console import note
from recbench.core.errors import ItemError
from recbench.core.hashing import sha256_json
from recbench.files import sync_folder
from recbench.formats.workspace import StepRecord
from recbench.systems.base import Trace
from recbench.systems.compressing import Step
from recbench.systems.recording import Result, read_step, sync_files, write_step
from recbench.systems.worker import Worker
from recbench.systems.worker_pool import WorkerPool

Operation = Callable[[Worker, Path], Result]
"""Runs to its end in that worker, with that store."""

_RECORD = "compress.json"


@dataclass
class SharedCompressions:
    folder: Path
    system_sha256: str
    """Of everything besides the input that decides a compression."""
    pool: WorkerPool
    retrieves: bool
    notice_of_reuse: str | None
    """Printed at the first compression that another run has made."""
    _under_way: dict[str, Future[StepRecord]] = field(default_factory=dict)
    _used: set[str] = field(default_factory=set)

    def compress(self, inputs: object, trace: Trace, operation: Operation) -> Step[Result]:
        """A failure costs only the item whose try it was. The next one that waits tries again."""
        key = sha256_json([self.system_sha256, inputs])[:32]
        while key in self._under_way:
            yield self._under_way[key]
        if (self.folder / key / _RECORD).exists():
            record = read_step(self.folder / key / _RECORD)
            if key in self._used:
                trace.borrowed_usage = record.reported_usage
            elif self.notice_of_reuse:
                note(self.notice_of_reuse)
                self.notice_of_reuse = None
        else:
            future = self._under_way[key] = self.pool.start(lambda worker: self._make(key, trace, operation, worker))
            try:
                yield future
            finally:
                del self._under_way[key]
            record = future.result()
        self._used.add(key)
        trace.reported_usage = record.reported_usage
        return record.result

    def retrieve(self, compression: Result, trace: Trace, operation: Operation) -> Step[Result]:
        """From a copy of the store, so that no item's retrieval depends on another's."""
        assert trace.folder is not None
        folder = trace.folder
        file = folder / f"retrieve-{compression['folder']}.json"
        if file.exists():
            record = read_step(file)
            trace.reported_usage = record.reported_usage
            return record.result
        store = self.folder / compression["folder"] / "store"
        if not store.exists():
            shutil.rmtree(self.folder / compression["key"], ignore_errors=True)  # the next run compresses anew
            raise ItemError("the store of the recorded compression is gone")

        def run(worker: Worker) -> Result:
            copy = folder / "store"
            shutil.rmtree(copy, ignore_errors=True)  # of a try that did not end
            try:
                result = operation(worker, shutil.copytree(store, copy, symlinks=True))
            finally:
                shutil.rmtree(copy, ignore_errors=True)
            write_step(file, result, (), trace.reported_usage)
            return result

        future = self.pool.start(run, urgent=True)  # its item is half done, and a model may still have its prompt
        yield future
        return future.result()

    def _make(self, key: str, trace: Trace, operation: Operation, worker: Worker) -> StepRecord:
        own = self.folder / f"{key}-{uuid.uuid4().hex[:8]}"
        (own / "store").mkdir(parents=True)
        is_kept = False
        try:
            result = operation(worker, own / "store") | {"key": key, "folder": own.name}
            if self.retrieves:
                sync_files(own / "store")
            write_step(own / "draft" / _RECORD, result, (), trace.reported_usage)
            is_kept = _rename_if_first(own / "draft", self.folder / key) and self.retrieves
        finally:
            if not is_kept:
                shutil.rmtree(own, ignore_errors=True)
        return read_step(self.folder / key / _RECORD)


def _rename_if_first(draft: Path, target: Path) -> bool:
    try:
        draft.rename(target)
    except OSError:
        if (target / _RECORD).exists():
            return False
        raise
    sync_folder(target.parent)
    return True
