"""One line of a journal: a call, with a hash of its own that shows whether it was written whole."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from recbench.core.hashing import canonical_json
from recbench.core.messages import Reply
from recbench.core.record import require_format
from recbench.files import read_lines
from recbench.formats.rows import RecordedReply, reply_fields
from recbench.formats.study import hash_without
from recbench.formats.v1.upgrade import upgrade_reply

FIRST_FORMAT, FORMAT = "recbench.journal.v1", "recbench.journal.v2"


def journal_line(fields: dict[str, Any], reply: Reply) -> bytes:
    answer = RecordedReply(**reply_fields(reply)).plain()
    return sealed_line({"format": FORMAT, **fields, "reply_sha256": reply.sha256, "answer": answer})


def sealed_line(record: dict[str, Any]) -> bytes:
    """With the record's own hash, in place of any that it had."""
    return canonical_json(record | {"sha256": hash_without(record, "sha256")}).encode() + b"\n"


def reply_of(record: dict[str, Any]) -> Reply:
    answer = upgrade_reply(record["answer"]) if record["format"] == FIRST_FORMAT else record["answer"]
    return RecordedReply.model_validate(answer).as_reply()


def whole_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each with its byte offset."""
    offset = 0
    for line in read_lines(path):
        try:
            record = json.loads(line)
            whole = record["sha256"] == hash_without(record, "sha256")
        except (ValueError, KeyError, TypeError, RecursionError):
            whole = False
        if whole:
            require_format(record, [FIRST_FORMAT, FORMAT], path)
            yield offset, record
        offset += len(line)
