"""The durable record of model calls.

Each process appends to a file of its own, so nothing is locked, and a torn record can only be a last one.
"""

import json
import os
import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

from recbench.core.hashing import sha256_json
from recbench.core.messages import Attempt, Reply
from recbench.files import sync_folder
from recbench.formats.journal import journal_line, reply_of, whole_records
from recbench.formats.protocol import Protocol


class NewCall(NamedTuple):
    prompt_sha256: str
    context_sha256: str
    owner: str
    reply: Reply


class _Place(NamedTuple):
    path: Path
    offset: int
    is_taken: bool
    """A row of this run has it already, or it is another study's."""


class Journal:
    """The calls of one model under one dtype, by the hash of their request."""

    def __init__(self, folder: Path, cache: Path | None, protocol: Protocol, model: str, dtype: str) -> None:
        pin = protocol.models[model]
        self._identity = {"model_digest": pin.digest, "settings_sha256": pin.settings_sha256, "dtype": dtype}
        self._protocol_sha256 = protocol.sha256
        subfolder = sha256_json(self._identity)[:16]
        self._path = folder / subfolder / f"calls-{uuid.uuid4().hex[:12]}.jsonl"
        self._file: IO[bytes] | None = None
        self._places: dict[bytes, _Place] = {}
        self._failures: dict[str, tuple[Attempt, ...]] = {}
        if cache and pin.digest:  # without a digest, a name may mean other weights tomorrow
            self._index(cache / subfolder, in_cache=True)
        self._index(folder / subfolder, in_cache=False)

    def find(self, prompt_sha256: str, cell: str) -> tuple[Reply, bool] | None:
        """The recorded reply, and whether it counts as reused in `cell`.

        A call that an earlier run made for this cell belongs to the first item that asks for it now. The item that
        asked then may fail this time.
        """
        key = _short(prompt_sha256)
        place = self._places.get(key)
        if place is None:
            return None
        with place.path.open("rb") as file:
            file.seek(place.offset)
            record = json.loads(file.readline())
        is_own = not place.is_taken and record["owner"].startswith(f"{cell}/")
        if is_own:
            self._places[key] = place._replace(is_taken=True)
        return reply_of(record), not is_own

    def with_history(self, prompt_sha256: str, reply: Reply) -> Reply:
        """`reply` with the attempts that failed in earlier runs put in front of its own."""
        if earlier := self._failures.get(prompt_sha256):
            return reply.model_copy(update={"attempts": earlier + reply.attempts})
        return reply

    def record(self, calls: Sequence[NewCall]) -> None:
        """Returns once all of them are on disk."""
        if self._file is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self._path.open("ab")
            for folder in self._path.parents[:4]:
                sync_folder(folder)
        for call in calls:
            fields = {
                "protocol_sha256": self._protocol_sha256,
                **self._identity,
                "context_sha256": call.context_sha256,
                "prompt_sha256": call.prompt_sha256,
                "owner": call.owner,
            }
            self._places[_short(call.prompt_sha256)] = _Place(self._path, self._file.tell(), is_taken=True)
            self._file.write(journal_line(fields, call.reply))
        self._file.flush()
        os.fsync(self._file.fileno())

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def _index(self, folder: Path, *, in_cache: bool) -> None:
        for path in sorted(folder.glob("calls-*.jsonl")):
            for offset, record in whole_records(path):
                if any(record[key] != value for key, value in self._identity.items()):
                    continue
                if not in_cache and record["protocol_sha256"] != self._protocol_sha256:
                    continue
                key, error = record["prompt_sha256"], record["answer"]["error"]
                if error is None:
                    self._places[_short(key)] = _Place(path, offset, is_taken=in_cache)
                elif not in_cache:
                    failed = reply_of(record)
                    tries = (*failed.attempts, Attempt(error=error, latency_s=failed.latency_s))
                    self._failures[key] = max(tries, self._failures.get(key, ()), key=len)


def move_to_cache(folder: Path, cache: Path) -> None:
    """A finished development study's journal becomes part of the reply cache."""
    for path in folder.glob("*/calls-*.jsonl"):
        (cache / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.move(path, cache / path.parent.name / path.name)


def _short(sha256: str) -> bytes:
    return bytes.fromhex(sha256[:32])
