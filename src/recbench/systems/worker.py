"""Runs a system's code in warm child processes that speak JSON Lines. A hang or a crash costs one item, not the run."""

import contextlib
import json
import os
import queue
import shutil
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, Generic, NamedTuple, Protocol, Self, TypeVar, cast

from recbench.components import code_sha256
from recbench.core.errors import ItemError, OutsideFailure, UsageError
from recbench.core.secrets import redact_foreign
from recbench.process import Guard, undo_later
from recbench.tokens import vocabulary_folder

WORKERS = Path(__file__).with_name("workers")
MAX_WORKERS = 64
T = TypeVar("T")
W = TypeVar("W", bound="_Stoppable")
P = TypeVar("P", bound="Pool[Any]")
_QUIET = {
    "DO_NOT_TRACK": "1",
    "ENTROLY_DISABLE_TELEMETRY": "1",
    "ENTROLY_DISABLE_UPDATE_CHECK": "1",
    "ENTROLY_NO_SELF_HEAL": "1",
    "HEADROOM_BEACON": "off",
    "HEADROOM_OFFLINE": "1",
    "HEADROOM_TELEMETRY": "off",
    "HEADROOM_UPDATE_CHECK": "off",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "ORT_DISABLE_TELEMETRY": "1",  # ONNX Runtime reports from native code, which no audit hook sees
    "PYTHONHASHSEED": "0",
}
START_TIMEOUT_S = 120
TICK_S = 0.25
_INTERRUPTED = (-1, -2, -15, 129, 130, 143)
"""The exit codes after SIGHUP, SIGINT and SIGTERM, as Python and as a shell give them."""


def quiet_environment() -> dict[str, str]:
    """With it, a compressor sends no telemetry, checks for no update and downloads no tokenizer."""
    return {**_QUIET, "TIKTOKEN_CACHE_DIR": str(vocabulary_folder())}


class ReportedFailure(ItemError):
    """The worker answered with an error, and is still there."""

    def __init__(self, operation: str, reply: dict[str, Any]) -> None:
        super().__init__(f"the system failed in {operation}: {redact_foreign(str(reply['error']))[:300]}")
        self.reply = reply


@dataclass(frozen=True)
class WorkerEnvironment:
    """Where a system's code runs. Cells with the same environment share its processes, unless they see replies."""

    command: tuple[str, ...]
    is_packaged: bool = False
    """True for the interpreter of a shipped compressor."""
    version_covers_all: bool = True
    """False where the version that it reports is one package's, and the user decides what else it loads."""

    @classmethod
    def serving(cls, python: Path | str, file: Path, function: str = "compress") -> Self:
        """Serves a Python file, which must define `function`."""
        return cls((str(python), str(WORKERS / "serve.py"), str(file), function))

    def loaded(self) -> "Loaded":
        if self not in _first_loaded:
            _first_loaded[self] = self.pool().workers[0].start()
            undo_later(lambda: _first_loaded.pop(self))  # the next run may have edited its file
        return _first_loaded[self]

    def greet(self, kind: str, fix: str = "Run it by itself to see why.") -> dict[str, Any]:
        """Returns what the run's first process says of itself, or raises `UsageError` if that does not start."""
        try:
            return self.loaded().hello
        except ItemError as error:
            raise UsageError(f"The {kind} system does not start: {error}.", fix) from None

    def is_pinned(self) -> bool:
        """No digest shows all that code reads or imports, so only a version that it declares can stand for that."""
        return self.version_covers_all and bool(self.loaded().hello.get("version"))

    def processes(self, kind: str, wanted: int | None) -> int:
        """Returns how many may run at once: the number that the user wants, or else the one that the code allows."""
        number = wanted or self.greet(kind).get("workers")
        if number is None:
            return 1
        if type(number) is not int or not 1 <= number <= MAX_WORKERS:
            raise UsageError(
                f"The {kind} system declares {redact_foreign(repr(number)):.40} workers.",
                f"Give a whole number from 1 to {MAX_WORKERS}.",
            )
        return number

    def pool(self, cell: str | None = None) -> "Pool[Worker]":
        """Returns the shared processes, or with a cell's name, processes that no other cell has used."""

        def make() -> Pool[Worker]:
            common = _pools.get((self, None))
            return _pools.pop((self, None)) if common and common.is_unused else Pool(partial(Worker, self))

        return kept_pool(self, cell, make)


class Loaded(NamedTuple):
    """What a process loaded, as far as that can be told."""

    hello: dict[str, Any]
    files: list[object]
    """Its program's size and time, and the digest of each file among its arguments."""


_first_loaded: dict[WorkerEnvironment, Loaded] = {}
_pools: dict[tuple[Hashable, str | None], "Pool[Any]"] = {}


def kept_pool(key: Hashable, cell: str | None, make: Callable[[], P]) -> P:
    """Returns the cell's pool with this key. It is made on first use, and ends with the cell or the run."""
    if (key, cell) not in _pools:
        _pools[key, cell] = make()
        undo_later(partial(end_processes, cell))
    return cast(P, _pools[key, cell])


def end_processes(cell: str | None) -> None:
    """Ends the processes of that cell, or for None those that cells share."""
    for key in [key for key in _pools if key[1] == cell]:
        _pools.pop(key).close()


def have_work_waiting() -> bool:
    """True if some pool has a job and the next one for each process, which is enough to keep it busy."""
    return any(len(pool.unfinished) > 2 * pool.size for pool in _pools.values())


class _Stoppable(Protocol):
    def stop(self) -> None: ...


class _Job(NamedTuple):
    run: Callable[[Any], Any]
    future: Future[Any]
    workers: Container[int]
    """The numbers of those that may take it."""


class Pool(Generic[W]):
    """Runs jobs in the background, each in the next free process. Another process starts only when all are busy."""

    def __init__(self, make_worker: Callable[[], W]) -> None:
        self._make_worker = make_worker
        self.workers = [make_worker()]
        self.size = 1
        self.unfinished: set[Future[Any]] = set()
        self._threads: list[threading.Thread] = []
        self._jobs: list[_Job] = []
        self._changed = threading.Condition()
        self._is_closed = False

    @property
    def is_unused(self) -> bool:
        return not self._threads

    def submit(self, run: Callable[[W], T], size: int, *, only: W | None, is_urgent: bool) -> Future[T]:
        """The job goes to the worker `only`, or else to any of the first `size`."""
        job = _Job(run, Future(), [self.workers.index(only)] if only else range(size))
        with self._changed:
            self.size = max(self.size, size)
            self.unfinished.add(job.future)
            self._jobs.insert(0 if is_urgent else len(self._jobs), job)
            self._changed.notify_all()
            number = len(self._threads)
            if not only and number < min(size, len(self.unfinished)):
                if number:
                    self.workers.append(self._make_worker())
                self._threads.append(in_background(self._serve, number))
        return job.future

    def close(self) -> None:
        """Drops the jobs that are waiting, and ends those that are under way."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        for worker, thread in zip(self.workers, self._threads, strict=False):
            while thread.is_alive():  # its job may be about to start the process
                worker.stop()
                thread.join(0.05)
        for worker in self.workers:
            worker.stop()

    def _serve(self, number: int) -> None:
        while job := self._next_job(number):
            try:
                finish = partial(job.future.set_result, job.run(self.workers[number]))
            except Exception as error:
                finish = partial(job.future.set_exception, error)
            self.unfinished.discard(job.future)  # first, so that whoever waits for it finds the room
            finish()

    def _next_job(self, number: int) -> _Job | None:
        with self._changed:
            while not self._is_closed:
                for at, job in enumerate(self._jobs):
                    if number in job.workers:
                        return self._jobs.pop(at)
                self._changed.wait()
        return None


class Child:
    """A process that ends with recbench, and takes its own children with it."""

    def __init__(self, command: Sequence[str], variables: Mapping[str, str], streams: int) -> None:
        """`streams` is `PIPE` or `DEVNULL`, for its input and its output."""
        self._guard = Guard()
        options: dict[str, Any] = {"stdin": streams, "stdout": streams, "stderr": subprocess.PIPE, "env": variables}
        try:
            self.process: subprocess.Popen[bytes] = subprocess.Popen(
                command, process_group=self._guard.group, **options
            )
        except OSError as error:
            self._guard.dismiss()
            raise OutsideFailure(f"{command[0]} could not be started: {error.strerror}") from None
        self._last_stderr_lines: deque[bytes | None] = deque(maxlen=5)
        self._stderr_reader = in_background(_drain, self.process.stderr, self._last_stderr_lines.append)

    def stop(self) -> None:
        self._guard.dismiss()
        self.process.kill()
        self.process.wait()

    def failure(self, what: str, operation: str) -> ItemError:
        """Ends a process that has stopped talking, and returns the error, which says `what` it did."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(1)  # for its own exit code
        self.stop()
        if self.process.returncode in _INTERRUPTED:
            return OutsideFailure(f"a signal ended the system during {operation}")
        self._stderr_reader.join(1)
        last = [redact_foreign(text.decode(errors="replace").strip()) for text in list(self._last_stderr_lines) if text]
        return ItemError(f"the system {what} during {operation}: {last[-1][:300] if last else 'no message'}")


class Worker:
    """One process. It starts again when it is next needed after a crash."""

    def __init__(self, environment: WorkerEnvironment) -> None:
        self.environment = environment
        self._child: Child | None = None
        self._serial = 0
        self._one_at_a_time = threading.RLock()
        self.process_number = 0
        """It goes up when the process ends, and with it whatever was waiting there."""
        self.has_compressed: dict[str, int] = {}
        """For the digest of each input, the number of the process that compressed it and may remember it."""

    def start(self) -> Loaded:
        """Starts the process unless it is running. It has seen no item yet, so a failure here is no item's result."""
        with self._one_at_a_time:
            if self._child is None:
                files = _files_of(self.environment.command)
                self._start()
                try:
                    self._loaded = Loaded(self._exchange({"op": "hello"}, START_TIMEOUT_S, "hello"), files)
                except ItemError as error:
                    self.stop()
                    raise OutsideFailure(str(error)) from None
            return self._loaded

    def ask(self, request: dict[str, Any], timeout_s: float, operation: str) -> dict[str, Any]:
        """An error names `operation`, which `request` starts or continues."""
        with self._one_at_a_time:
            self.start()
            return self._exchange(request, timeout_s, operation)

    def tell(self, message: dict[str, Any], process_number: int) -> None:
        """Sends what needs no reply, unless that process has ended."""
        if (child := self._child) and process_number == self.process_number:
            in_background(_send, child.process.stdin, message)

    def stop(self) -> None:
        if child := self._child:
            self._child = None
            self.process_number += 1
            child.stop()

    def _start(self) -> None:
        variables = {**os.environ, **quiet_environment()}
        if self.environment.is_packaged:
            variables["HF_HUB_OFFLINE"] = "1"
            for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):  # the environment is ours, and compiles on first use
                variables.pop(name, None)
        child = self._child = Child(self.environment.command, variables, subprocess.PIPE)
        self._lines: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        in_background(_drain, child.process.stdout, self._lines.put)

    def _exchange(self, request: dict[str, Any], timeout_s: float, operation: str) -> dict[str, Any]:
        child = self._child
        assert child is not None
        self._serial += 1
        # A worker that has stopped reading would block this thread on a long text.
        in_background(_send, child.process.stdin, {"id": self._serial, **request})
        for left in time_left(timeout_s):
            try:
                line = self._lines.get(timeout=min(left, TICK_S))
            except queue.Empty:
                continue
            if line is None:
                failure = child.failure("exited", operation)
                self.stop()
                raise failure
            with contextlib.suppress(ValueError, RecursionError):  # anything else that it prints is not for us
                reply = json.loads(line)
                if isinstance(reply, dict) and reply.get("id") == self._serial:
                    if reply.get("error"):
                        raise ReportedFailure(operation, reply)
                    return reply
        self.stop()
        raise ItemError(f"the system gave no answer to {operation} within {timeout_s:g} s; see system.timeout_s")


def time_left(seconds: float) -> Iterator[float]:
    """Counts down. A long gap means that recbench was suspended, as by Ctrl-Z, which must not become a timeout."""
    while seconds > 0:
        before = time.monotonic()
        yield seconds
        seconds -= min(time.monotonic() - before, 2 * TICK_S)


def _files_of(command: tuple[str, ...]) -> list[object]:
    found: list[object] = [code_sha256(Path(part)) for part in command[1:] if os.path.isfile(part)]  # noqa: PTH113
    if program := shutil.which(command[0]):
        status = Path(program).stat()
        found += [status.st_size, status.st_mtime_ns]
    return found


def in_background(function: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _drain(stream: IO[bytes], put: Callable[[bytes | None], None]) -> None:
    with stream:
        for line in stream:
            put(line)
    put(None)


def _send(stream: IO[bytes], message: dict[str, Any]) -> None:
    with contextlib.suppress(OSError):  # the thread that reads its output sees the exit
        stream.write(json.dumps(message).encode() + b"\n")
        stream.flush()
