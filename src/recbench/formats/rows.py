"""One line of `rows.jsonl`: a cell's work on one item."""

from enum import StrEnum
from typing import Any

from pydantic import NonNegativeFloat, NonNegativeInt

from recbench.core.hashing import sha256_json
from recbench.core.record import Record


class Stop(StrEnum):
    END = "end"
    LENGTH = "length"
    ERROR = "error"


class Cause(StrEnum):
    READER_MISSED_CONTEXT = "reader_missed_context"
    DID_NOT_ASK = "did_not_ask"
    RETRIEVAL_MISSED = "retrieval_missed"
    READER_MISSED_EVIDENCE = "reader_missed_evidence"
    BAD_FORMAT = "bad_format"
    EXECUTION_ERROR = "execution_error"


class Usage(Record):
    """In the model's own tokens, as the backend reports them."""

    prompt_tokens: NonNegativeInt
    output_tokens: NonNegativeInt


class Attempt(Record):
    """A try that failed before the one that counts."""

    error: str
    latency_s: NonNegativeFloat


class Answer(Record):
    """What came back for one prompt."""

    reply: str
    stop: Stop
    error: str | None
    latency_s: NonNegativeFloat
    usage: Usage
    token_ids: tuple[int, ...] | None
    """The generated tokens, where the backend knows them. Replay forces them through the model."""
    attempts: tuple[Attempt, ...]


class Call(Answer):
    model: str
    model_digest: str | None
    settings_sha256: str
    context: str
    context_sha256: str
    context_tokens: int
    prompt: str
    prompt_sha256: str
    reply_sha256: str
    reused: bool
    """The reply came from an identical call, in this study or the development cache."""


class Excerpt(Record):
    header: str | None
    text: str


class Compression(Record):
    active: str
    active_sha256: str
    stored_sha256: str | None
    """Of the source as the compressor's store gave it back, for one that stores all of it."""
    unchanged: bool
    over_budget: bool


class Retrieval(Record):
    excerpts: tuple[Excerpt, ...]
    evidence_sha256: str
    source_exact: bool


class Row(Record):
    cell: str
    system: str
    system_version: str
    family: str
    item_id: str
    item_sha256: str
    source_sha256: str
    question: str
    expected: str
    accepted: tuple[str, ...]
    reply: str
    canonical_sha256: str
    correct: bool
    format_exact: bool
    cause: Cause | None
    error: str | None
    input_tokens: int
    active_tokens: int
    recovery_tokens: int
    effective_tokens: int
    billed_tokens: int
    retrieved: bool
    retrieval_needed: bool | None
    """Compression dropped the answer. None for an item that has no answer."""
    compression: Compression | None
    retrieval: Retrieval | None
    tool: str | None
    routing_sha256: str | None
    calls: tuple[Call, ...]
    provenance_sha256: str


def provenance(protocol_sha256: str, row: dict[str, Any]) -> str:
    """Binds everything else in a row to its protocol."""
    return sha256_json([protocol_sha256, {key: row[key] for key in row if key != "provenance_sha256"}])
