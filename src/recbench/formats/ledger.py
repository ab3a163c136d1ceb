"""The entries of `protocols/ledger.jsonl`."""

from typing import Literal

from recbench.core.record import Record, Sha256, added_later
from recbench.formats.limits import Limits
from recbench.formats.protocol import Cell, Protocol

FORMATS = ("recbench.ledger.v1", "recbench.ledger.v2", "recbench.ledger.v3")
"""Each entry has the first that can hold it. The second adds a subject's prompt, the third the event `continued`."""


class Subject(Record):
    """What a cell puts to the test, apart from budget and seed."""

    system: str
    version: str
    models: tuple[str, ...]
    family: str
    prompt: Sha256 | None = added_later(None)
    """The digest of the prompt's content, in a study that chooses prompts."""

    def without_prompt(self) -> "Subject":
        return self.model_copy(update={"prompt": None})


class Entry(Record):
    format: Literal["recbench.ledger.v1", "recbench.ledger.v2", "recbench.ledger.v3"]
    event: Literal["opened", "continued", "completed", "developed"]
    """A holdout was about to run; went on with other limits; ran without errors. Development used a file's items."""
    time: str
    name: str
    protocol_sha256: Sha256
    subjects: tuple[Subject, ...]
    overlaps: tuple[Sha256, ...]
    """Earlier protocols that had already used one of its items."""
    claimed: tuple[tuple[str, str], ...]
    results: tuple[str, ...]
    continues: Sha256 | None = added_later(None)
    """The protocol that opened the holdout."""
    first_limits: Limits | None = added_later(None)
    """That protocol's. With them, anyone can check that the two differ in nothing else."""

    @property
    def stem(self) -> str:
        """The name of its protocol's file."""
        return f"{self.name}-{self.protocol_sha256[:12]}"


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
        prompt=protocol.prompt(cell).sha256 if protocol.prompts and protocol.uses_prompt(cell) else None,
    )
