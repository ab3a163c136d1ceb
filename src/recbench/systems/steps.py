"""Records each compression and retrieval, so that it is done once and a resumed study asks the model the same."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from recbench.console import note
from recbench.core.errors import ItemError, OutsideFailure
from recbench.core.messages import Message, Reply, Request, Step, Tool, without_calls
from recbench.core.row import ReportedUsage
from recbench.formats.protocol import SystemPin
from recbench.formats.store import STEP_FILES, Store, Stored

if TYPE_CHECKING:
    from recbench.systems.base import Trace

Result = dict[str, Any]
_FAILURE = "failure/"


class Made(NamedTuple):
    result: Result
    calls: Sequence[tuple[Request, Reply]] = ()
    """Those that the step made through `llm`."""
    is_reusable: bool = True
    """False if no later study may take it from the cache."""


Make = Callable[[Path], Step[Made]]
"""Does a step. It is given an empty folder for the compressor's files."""


def can_fail(pin: SystemPin) -> bool:
    """True if the system runs a user's code, or a package in another process. No other has failures of its own."""
    return pin.code_sha256 is not None or "timeout_s" in pin.settings


class Recorded(NamedTuple):
    store: Store
    record: Stored

    @property
    def result(self) -> Result:
        return dict(self.record["result"])

    @property
    def name(self) -> str:
        """No other step has this name, even for the same input."""
        return str(self.record["name"])

    @property
    def files(self) -> Path:
        return self.store.folder / STEP_FILES / self.name

    @property
    def usage(self) -> ReportedUsage | None:
        """What the item had reported by the end of this step."""
        return self.record["reported_usage"] and ReportedUsage(**self.record["reported_usage"])

    def discard(self) -> None:
        """The step is done again when it is next needed."""
        self.store.add([{"key": self.record["key"], "number": self.record["number"] + 1, "result": None}])


class Steps:
    """The steps of one or more systems that share their work. `label` is that of the first of those systems."""

    def __init__(
        self, store: Store, cache: Store | None = None, label: str = "", *, keeps_failures: bool = False
    ) -> None:
        """With `keeps_failures`, as on a holdout, a system's own failure is recorded like any other result."""
        self._store, self._cache, self.label, self._keeps_failures = store, cache, label, keeps_failures
        self._under_way: dict[str, Future[None]] = {}
        self._used: set[str] = set()
        self._has_noted_reuse = False

    def failure(self, key: str) -> Result | None:
        """Returns what `add_failure` was given in an earlier run."""
        found = self._store.find(_FAILURE + key) if self._keeps_failures else []
        return dict(found[0]["result"]) if found else None

    def add_failure(self, key: str, failure: Result) -> None:
        if self._keeps_failures:
            self._store.add([{"key": _FAILURE + key, "result": failure}])

    def own(self, key: str, trace: "Trace", make: Make, *, keeps_files: bool = False) -> Step[Recorded]:
        """Does a step that belongs to one item, unless it is recorded."""
        found = _latest(self._store, f"{trace.key}/{key}")
        if found is None:
            return (yield from _record(self._store, f"{trace.key}/{key}", trace, make, keeps_files))
        for call in found.record["calls"]:  # they are asked again so that the row has them, and the journal answers
            messages, tools = map(Message.model_validate, call["messages"]), map(Tool.model_validate, call["tools"])
            reply = yield Request(tuple(messages), tuple(tools), call["model"])
            if reply.sha256 != call["reply_sha256"]:
                found.discard()
                raise OutsideFailure("a recorded step rests on a reply that is no longer in the journal")
        trace.reported_usage = found.usage
        return found

    def shared(
        self, key: str, cache_key: str | None, trace: "Trace", make: Make, *, keeps_files: bool
    ) -> Step[Recorded]:
        """Does a step once for all items and cells that have its key.

        Where failures are kept, they all share a failure too, or a step would be tried until it passed. Elsewhere a
        failure costs only the item whose try it was, and the next one that waits tries again.
        """
        while key in self._under_way:
            yield self._under_way[key]
        cache = self._cache
        found, is_paid_for = _latest(self._store, key), key in self._used
        if found is None and cache and cache_key and (found := self._from_the_cache(cache, cache_key, keeps_files)):
            is_paid_for = True
        if found is None:
            self._under_way[key] = Future()
            try:
                if cache and cache_key:  # the study keeps a copy, so that it can resume without the cache
                    cached = yield from _record(cache, cache_key, trace, make, keeps_files, is_a_cache=True)
                    make = partial(_copy, cached)
                if self._keeps_failures:
                    make = partial(_or_its_failure, make)
                found = yield from _record(self._store, key, trace, make, keeps_files)
            finally:
                self._under_way.pop(key).set_result(None)
        self._used.add(key)
        trace.reported_usage = found.usage
        trace.borrowed_usage = found.usage if is_paid_for else None
        if "error" in found.result:
            raise ItemError(found.result["error"])
        return found

    def _from_the_cache(self, cache: Store, key: str, needs_files: bool) -> Recorded | None:
        found = _latest(cache, key)
        if found and needs_files and not found.files.exists():
            found.discard()
            return None
        if found and not self._has_noted_reuse:
            note(f"Reusing compressions of {self.label} from an earlier study. run.cache=false makes them anew.")
            self._has_noted_reuse = True
        return found


def copy_failures(source: Path, target: Path) -> None:
    """Copies the systems' own failures from one store of steps to another, and no other record."""
    with contextlib.closing(Store(source)) as earlier:
        failures = [record for record in earlier if record["key"].startswith(_FAILURE)]
    if failures:
        with contextlib.closing(Store(target)) as store:
            store.add({"key": record["key"], "result": record["result"]} for record in failures)


def copy_files(source: Path, target: Path) -> None:
    def copy_if_a_file(source: str, target: str) -> None:
        if Path(source).is_file():  # a pipe or a socket holds nothing
            shutil.copy2(source, target)

    shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True, copy_function=copy_if_a_file)


def _copy(original: Recorded, folder: Path) -> Step[Made]:
    if original.files.exists():
        copy_files(original.files, folder)
    return without_calls(Made(original.result))


def _or_its_failure(make: Make, folder: Path) -> Step[Made]:
    try:
        return (yield from make(folder))
    except OutsideFailure:
        raise
    except ItemError as error:
        return Made({"error": error.text})


def _latest(store: Store, key: str) -> Recorded | None:
    store.catch_up()
    record = max(store.find(key), key=lambda record: record["number"], default=None)
    return Recorded(store, record) if record and record["result"] is not None else None


def _record(
    store: Store, key: str, trace: "Trace", make: Make, keeps_files: bool, *, is_a_cache: bool = False
) -> Step[Recorded]:
    """Of two processes that do one step at the same time, both go on with the record that was first."""
    name, recorded = uuid.uuid4().hex, None
    (folder := store.folder / STEP_FILES / name).mkdir(parents=True)
    try:
        made = yield from make(folder)
        if keeps_files:
            _sync_files(folder)
        calls = [_stored_call(request, reply) for request, reply in made.calls]
        usage = trace.reported_usage and trace.reported_usage.plain()
        if is_a_cache and not made.is_reusable:
            key = name  # no study will look for it there
        with store.locked():
            if (recorded := _latest(store, key)) is None:
                record = {"key": key, "number": len(store.find(key)), "name": name, "result": made.result}
                recorded = Recorded(store, record | {"calls": calls, "reported_usage": usage})
                store.add([recorded.record])
        return recorded
    finally:
        if not (keeps_files and recorded and recorded.name == name):
            shutil.rmtree(folder, ignore_errors=True)


def _stored_call(request: Request, reply: Reply) -> Result:
    messages, tools = [each.plain() for each in request.messages], [each.plain() for each in request.tools]
    return {"model": request.model, "reply_sha256": reply.sha256, "messages": messages, "tools": tools}


def _sync_files(folder: Path) -> None:
    """A record must not outlast its files in a power cut."""
    if os.name != "posix":
        return
    for path in folder.rglob("*"):
        with contextlib.suppress(OSError):  # the compressor may still be tidying up
            if path.is_file():
                with path.open("rb") as file:
                    os.fsync(file.fileno())
