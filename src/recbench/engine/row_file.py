"""Writes a cell's rows in their own order, whatever order they ran in."""

import tempfile
from pathlib import Path
from typing import IO

from recbench.formats.rows import Row


class RowFile:
    def __init__(self, file: IO[bytes], folder: Path, first: int = 0) -> None:
        """A row that comes early waits in a file without a name, in `folder`."""
        self._file, self._folder, self._next = file, folder, first
        self._early: IO[bytes] | None = None
        self._offsets: dict[int, int] = {}

    def write(self, number: int, row: Row) -> None:
        line = row.model_dump_json().encode() + b"\n"
        if number != self._next:
            self._early = self._early or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115 (until `close`)
            self._offsets[number] = self._early.seek(0, 2)
            self._early.write(line)
            return
        self._file.write(line)
        self._next += 1
        while self._early and self._next in self._offsets:
            self._early.seek(self._offsets.pop(self._next))
            self._file.write(self._early.readline())
            self._next += 1

    def close(self) -> None:
        if self._early:
            self._early.close()
