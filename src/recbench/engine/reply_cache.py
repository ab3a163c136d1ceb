"""Finds a call among the journals of finished development studies, without reading them all.

Beside each journal lies an index: its size, then the start of each request's hash and the record's offset, as
little-endian 64-bit numbers. It only says where to look. The record itself is checked when it is read.
"""

import contextlib
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from recbench.files import read_lines, write_atomically
from recbench.formats.journal import record_at

_ENTRY = struct.Struct("<qq")
_DIGITS = 15
_REQUEST_HASH = re.compile(rb'"prompt_sha256": ?"([0-9a-f]{%d})' % _DIGITS)


class ReplyCache:
    def __init__(self, folder: Path) -> None:
        import numpy

        self._paths = sorted(folder.glob("calls-*.jsonl"), reverse=True)
        indexes = [index_of(path)[_ENTRY.size :] for path in self._paths]
        entries = numpy.frombuffer(b"".join(indexes), dtype="<i8").reshape(-1, 2)
        files = numpy.repeat(numpy.arange(len(indexes)), [len(index) // _ENTRY.size for index in indexes])
        order = entries[:, 0].argsort(kind="stable")
        self._keys, self._offsets, self._files = entries[order, 0], entries[order, 1], files[order]

    def records(self, prompt_sha256: str) -> Iterator[dict[str, Any]]:
        key = int(prompt_sha256[:_DIGITS], 16)
        for at in range(*self._keys.searchsorted([key, key + 1])):
            with contextlib.suppress(FileNotFoundError):  # the cache may be deleted at any time
                record = record_at(self._paths[self._files[at]], int(self._offsets[at]))
                if record and record["prompt_sha256"] == prompt_sha256:
                    yield record


def index_of(journal: Path) -> bytes:
    """Writes it if it is missing or out of date."""
    path, head = journal.with_suffix(".index-v1"), _ENTRY.pack(journal.stat().st_size, 0)
    with contextlib.suppress(FileNotFoundError):
        index = path.read_bytes()
        if index.startswith(head) and len(index) % _ENTRY.size == 0:
            return index
    entries, offset = [head], 0
    for line in read_lines(journal):
        if found := _REQUEST_HASH.search(line):
            entries.append(_ENTRY.pack(int(found[1], 16), offset))
        offset += len(line)
    index = b"".join(entries)
    with contextlib.suppress(PermissionError):  # another user's cache can still be read
        write_atomically(path, index)
    return index
