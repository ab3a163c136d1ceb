"""The durable record of model calls.

Each process appends to a file of its own, so nothing is locked, and a torn record can only be a last one.
"""

import json
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, Literal

from recbench.core.hashing import canonical_json, sha256_json, sha256_text
from recbench.core.record import require_format
from recbench.files import read_lines, sync_folder
from recbench.formats.protocol import Protocol
from recbench.formats.rows import Answer, Attempt
from recbench.formats.study import hash_without

FORMAT: Literal["recbench.journal.v1"] = "recbench.journal.v1"
_OFFSET_BITS = 48


class Journal:
    """The calls of one model under one dtype, by the hash of their prompt."""

    def __init__(self, folder: Path, cache: Path | None, protocol: Protocol, model: str, dtype: str) -> None:
        pin = protocol.models[model]
        self._identity = {"model_digest": pin.digest, "settings_sha256": pin.settings_sha256, "dtype": dtype}
        self._protocol_sha256 = protocol.sha256
        shelf = sha256_json(self._identity)[:16]
        self._path = folder / shelf / f"calls-{uuid.uuid4().hex[:12]}.jsonl"
        self._file: IO[bytes] | None = None
        # A call's place is one integer, file and offset, so that the index stays small.
        self._files = [self._path]
        self._places: dict[bytes, int] = {}
        self._failures: dict[str, tuple[Attempt, ...]] = {}
        if cache and pin.digest:  # without a digest, a name may mean other weights tomorrow
            self._index(cache / shelf, own=False)
        self._first_own = len(self._files)
        self._index(folder / shelf, own=True)

    def find(self, prompt_sha256: str, owner: str) -> tuple[Answer, bool] | None:
        """The recorded answer, and whether it was made for anything but `owner` in this study."""
        if (place := self._places.get(_short(prompt_sha256))) is None:
            return None
        number, offset = divmod(place, 1 << _OFFSET_BITS)
        with self._files[number].open("rb") as file:
            file.seek(offset)
            record = json.loads(file.readline())
        from_cache = 0 < number < self._first_own
        return Answer.model_validate(record["answer"]), from_cache or record["owner"] != owner

    def with_history(self, prompt_sha256: str, answer: Answer) -> Answer:
        """`answer` with the attempts that failed in earlier runs put in front of its own."""
        if earlier := self._failures.get(prompt_sha256):
            return answer.model_copy(update={"attempts": earlier + answer.attempts})
        return answer

    def record(self, calls: Sequence[tuple[str, str, str, Answer]]) -> None:
        """Takes (prompt hash, context hash, owner, answer) and returns once all of them are on disk."""
        if self._file is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self._path.open("ab")
            for folder in self._path.parents[:4]:
                sync_folder(folder)
        for prompt_sha256, context_sha256, owner, answer in calls:
            record = {
                "format": FORMAT,
                "protocol_sha256": self._protocol_sha256,
                **self._identity,
                "context_sha256": context_sha256,
                "prompt_sha256": prompt_sha256,
                "reply_sha256": sha256_text(answer.reply),
                "owner": owner,
                "answer": answer.plain(),
            }
            self._places[_short(prompt_sha256)] = self._file.tell()
            self._file.write(canonical_json({**record, "sha256": sha256_json(record)}).encode() + b"\n")
        self._file.flush()
        os.fsync(self._file.fileno())

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _index(self, folder: Path, *, own: bool) -> None:
        for path in sorted(folder.glob("calls-*.jsonl")):
            self._files.append(path)
            for offset, record in _whole_records(path):
                if any(record[key] != value for key, value in self._identity.items()):
                    continue
                if own and record["protocol_sha256"] != self._protocol_sha256:
                    continue
                key, answer = record["prompt_sha256"], record["answer"]
                if answer["error"] is None:
                    self._places[_short(key)] = (len(self._files) - 1 << _OFFSET_BITS) + offset
                elif own:
                    failed = Answer.model_validate(answer)
                    tries = (*failed.attempts, Attempt(error=answer["error"], latency_s=failed.latency_s))
                    self._failures[key] = max(tries, self._failures.get(key, ()), key=len)


def move_to_cache(folder: Path, cache: Path) -> None:
    """A finished development study's journal becomes part of the reply cache."""
    for path in folder.glob("*/calls-*.jsonl"):
        (cache / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.move(path, cache / path.parent.name / path.name)


def _short(sha256: str) -> bytes:
    return bytes.fromhex(sha256[:32])


def _whole_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    offset = 0
    for line in read_lines(path):
        try:
            record = json.loads(line)
            whole = record["sha256"] == hash_without(record, "sha256")
        except (ValueError, KeyError, TypeError, RecursionError):
            whole = False
        if whole:
            require_format(record, FORMAT, path)
            yield offset, record
        offset += len(line)
