"""What a run keeps beside its journal, so that the next one can resume it."""

from typing import Final, Literal

from pydantic import JsonValue

from recbench.core.messages import Message, Tool
from recbench.core.record import Record, Sha256
from recbench.formats.rows import ReportedUsage
from recbench.formats.study import Server

FORMAT: Final = "recbench.workspace.v1"


class KnownServer(Record):
    server: Server
    address_sha256: Sha256
    """Of the whole URL, whose path may hold a credential."""


class Notes(Record):
    """`workspace.json`"""

    format: Literal["recbench.workspace.v1"]
    design_sha256: Sha256
    """The protocol's `questions_sha256`. An earlier release wrote its `design_sha256` in development too."""
    servers: tuple[KnownServer, ...]


class StepCall(Record):
    """A call that a compressor made through `llm`. The journal has its reply."""

    messages: tuple[Message, ...]
    tools: tuple[Tool, ...]
    model: str | None
    repeat: int
    reply_sha256: Sha256


class StepRecord(Record):
    """`compress.json` or `retrieve.json` of one item."""

    format: Literal["recbench.workspace.v1"]
    result: dict[str, JsonValue]
    calls: tuple[StepCall, ...]
    reported_usage: ReportedUsage | None
    """Of the item, up to the end of this step."""
