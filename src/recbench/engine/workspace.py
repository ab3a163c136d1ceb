"""What an unfinished study has on disk. A cluster's nodes must all see it."""

import contextlib
import json
import shutil
import uuid
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from recbench.core.record import Record, Sha256, added_later, require_format
from recbench.core.values import canonical_json
from recbench.files import read_json, replacing, write_atomically
from recbench.formats.messages import StoredMessages, packing
from recbench.formats.protocol import ModelPin, Protocol
from recbench.formats.released import journals
from recbench.formats.store import STEP_FILES, STEPS, store_name
from recbench.formats.study import Server

_NOTES_FORMAT = "recbench.workspace.v1"


class KnownServer(Record):
    server: Server
    address_sha256: Sha256
    """The hash of the whole URL, whose path may hold a credential."""


class Notes(Record):
    """The content of `workspace.json`."""

    format: str = _NOTES_FORMAT
    design_sha256: Sha256
    """The protocol's `questions_sha256`."""
    servers: tuple[KnownServer, ...]
    settings_mark: str = added_later("")
    """The `settings_mark` of the values that the protocol has only by name."""


@dataclass(frozen=True)
class Workspace:
    folder: Path
    cache: Path | None = None
    """The stores of earlier development studies, if this one may use them."""
    caches_steps: bool = False
    in_flight: int | None = None
    """Unset, each model has its own default."""
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex[:8])
    """It is the same in all jobs of one command."""

    @property
    def journal(self) -> Path:
        """The folder of the study's own stores."""
        return self.folder / "journal"

    @property
    def cells(self) -> Path:
        """The folder in which this run's jobs leave their rows and calibrations."""
        return self.folder / "cells"

    def calls(self, model: ModelPin) -> Path:
        return self.journal / store_name(model.digest, model.settings_sha256)

    def calibration(self, index: int) -> Path:
        return self.cells / f"{index}.calibration.json"

    def migrate(self) -> None:
        """Brings what a release recorded here into the current format."""
        journals.migrate(self.journal, self.folder / "compressions")
        if self.cache:
            with contextlib.suppress(PermissionError):  # another user's cache is left as it is
                journals.migrate(self.cache, self.cache / "compressions")

    def read_notes(self) -> Notes | None:
        """Returns None in a new workspace, and in one of the first release."""
        if not self._notes_file.exists():
            return None
        stored = read_json(self._notes_file)
        require_format(stored, [_NOTES_FORMAT], self._notes_file)
        return Notes.load(stored, self._notes_file)

    def write_notes(self, notes: Notes) -> None:
        write_atomically(self._notes_file, canonical_json(notes.plain()).encode())

    def forget_steps(self) -> None:
        """Removes the compressors' work, which a later development study may take only from the cache."""
        shutil.rmtree(self.journal / STEPS, ignore_errors=True)

    def keep_records_in(self, target: Path) -> None:
        """Keeps the calls in `target`, so that a run with new prices or another checker can reuse them."""
        if target.exists():
            return
        for done_with in (self.journal / STEPS / STEP_FILES, *self.folder.iterdir()):
            if done_with.is_dir() and done_with != self.journal:
                shutil.rmtree(done_with, ignore_errors=True)
        target.parent.mkdir(exist_ok=True)
        self.folder.rename(target)

    @contextmanager
    def row_log(self, job: int, protocol: Protocol) -> Iterator[Callable[[int, int, dict[str, Any]], object]]:
        """Gives a function that takes a cell's index, a row's number in that cell, and the row, in any order."""
        with replacing(self.cells / f"{job}.rows") as file, packing(self.cells / f"{job}.messages", protocol) as packed:
            yield lambda cell, number, row: file.write(b"%d %d %b" % (cell, number, packed(row)))

    def rows_in_order(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yields the rows that all jobs have logged, each with its cell's index."""
        places: dict[int, tuple[Path, array[int], array[int]]] = {}
        for path in self.cells.glob("*.rows"):
            offset = 0
            with path.open("rb") as file:
                for logged in file:
                    cell, number, line = logged.split(b" ", 2)
                    _, numbers, offsets = places.setdefault(int(cell), (path, array("q"), array("q")))
                    offset += len(logged)
                    numbers.append(int(number))
                    offsets.append(offset - len(line))
        for index, (path, numbers, offsets) in sorted(places.items()):
            messages = StoredMessages(path.with_suffix(".messages"))
            with path.open("rb") as file:
                for at in sorted(range(len(numbers)), key=numbers.__getitem__):
                    file.seek(offsets[at])
                    yield index, messages.unpacked(json.loads(file.readline()))

    @property
    def _notes_file(self) -> Path:
        return self.folder / "workspace.json"
