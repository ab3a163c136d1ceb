"""The entries of `protocols/ledger.jsonl`."""

from typing import Literal

from recbench.core.record import Record, Sha256, added_later
from recbench.formats.limits import Limits
from recbench.formats.protocol import Cell, Protocol

FORMATS = ("recbench.ledger.v1", "recbench.ledger.v2", "recbench.ledger.v3", "recbench.ledger.v4")
"""The second added a subject's prompt, and the third the event `continued`.

The fourth adds `models`, `code` and `no_worse`, and hashes items without regard to white space.
"""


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


class KnownModel(Record):
    identity: str
    """As subjects and items name it: its digest, or else its name."""
    name: str
    backend: str


class KnownCode(Record):
    """The user's code behind a system."""

    system: str
    version: str
    digests: tuple[Sha256, ...]
    """Of its bytes, and of its lines without the white space at their ends."""


class Entry(Record):
    format: Literal["recbench.ledger.v1", "recbench.ledger.v2", "recbench.ledger.v3", "recbench.ledger.v4"]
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
    models: tuple[KnownModel, ...] = added_later(())
    code: tuple[KnownCode, ...] = added_later(())
    no_worse: tuple[tuple[str, str, float], ...] = added_later(())
    """Each claim of that kind, with its margin. `claimed` has those of being better."""

    def has_claim(self, subject: str, other: str, margin: float | None) -> bool:
        return (subject, other) in self.claimed if margin is None else (subject, other, margin) in self.no_worse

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
