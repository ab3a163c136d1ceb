"""The entries of `protocols/ledger.jsonl`."""

from typing import Literal

from recbench.core.record import Record, Sha256
from recbench.formats.protocol import Cell, Protocol

FORMAT: Literal["recbench.ledger.v1"] = "recbench.ledger.v1"


class Subject(Record):
    """What a cell puts to the test, apart from prompt, budget and seed."""

    system: str
    version: str
    models: tuple[str, ...]
    family: str


class Entry(Record):
    format: Literal["recbench.ledger.v1"]
    event: Literal["opened", "completed", "developed"]
    """A holdout was about to run; it ran without errors; a development study used items from a file."""
    time: str
    name: str
    protocol_sha256: Sha256
    subjects: tuple[Subject, ...]
    overlaps: tuple[Sha256, ...]
    """Earlier protocols that had already used one of its items."""
    claimed: tuple[tuple[str, str], ...]
    results: tuple[str, ...]


def model_identity(protocol: Protocol, label: str) -> str:
    pin = protocol.models[label]
    return pin.digest or pin.name


def subject_of(protocol: Protocol, cell: Cell) -> Subject:
    system = protocol.systems[cell.system]
    return Subject(
        # A copy of a shipped system under another name is the same system.
        system=system.name if system.code_sha256 or system.kind == "command" else system.kind,
        version=system.version,
        models=tuple(sorted(model_identity(protocol, label) for label in cell.candidates)),
        family=protocol.families[cell.family].kind,
    )
