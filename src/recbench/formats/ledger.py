"""The entries of `protocols/ledger.jsonl`, and the rules by which they know a system, a model and an item again."""

import re
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Literal, NamedTuple

from recbench.core.item import Conversation, Input
from recbench.core.record import Record, Sha256, added_later
from recbench.core.values import sha256_json
from recbench.formats.limits import Limits
from recbench.formats.protocol import Cell, Protocol

LEDGER_FORMATS = tuple(f"recbench.ledger.v{number}" for number in range(1, 5))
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

    @property
    def in_any_version(self) -> tuple[str, tuple[str, ...], str]:
        """What stays the same when its code or its prompt is edited."""
        return self.system, self.models, self.family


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
    earned: tuple[tuple[Subject, Subject], ...] = added_later(())
    """Only in a later study's copy of an entry `opened`: each side that went on to earn a claim, with its rival."""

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
        prompt=protocol.prompt(cell).sha256 if protocol.prompts and protocol.behaviour(cell).uses_prompt else None,
    )


# What hubs and servers add to a model's name, or leave out: its tuning, file type, precision and a version's ".0".
_PACKAGING = re.compile(r"[-_:.](latest|instruct|it|chat|hf|gguf|awq|gptq|(q|f|fp|bf|int)\d\w*)\b|\.0(?![\da-z])")


class Names(NamedTuple):
    """What one holdout knows its models and its user's code by."""

    models: tuple[KnownModel, ...]
    code: tuple[KnownCode, ...]


def names_in(protocol: Protocol, entries: Sequence[Entry] = ()) -> Names:
    """`entries` are the protocol's own. They may have further digests of its code."""
    models = [
        KnownModel(identity=model_identity(protocol, label), name=pin.name, backend=pin.kind)
        for label, pin in protocol.models.items()
    ]
    code = [each for entry in entries for each in entry.code] or [
        KnownCode(system=pin.name, version=pin.version, digests=(pin.code_sha256,))
        for pin in protocol.systems.values()
        if pin.code_sha256
    ]
    return Names(tuple(dict.fromkeys(models)), tuple(dict.fromkeys(code)))


def is_same_model(one: KnownModel, other: KnownModel) -> bool:
    """Stored studies are verified by this rule and the next, so another rule needs another study format.

    Each backend has its own digest of the same weights, and some have none. Then the name has to tell."""
    if one.identity == other.identity:
        return True
    digests_tell = one.backend == other.backend and one.identity != one.name and other.identity != other.name
    return not digests_tell and _plain_name(one.name) == _plain_name(other.name)


def with_aliases(entry: Entry, names: Names) -> Entry:
    """Returns the entry with each subject repeated under every name that `names` has for its system and models."""
    subjects = [alias for subject in entry.subjects for alias in _aliases(subject, entry, names)]
    earned = [pair for sides in entry.earned for pair in product(*(_aliases(each, entry, names) for each in sides))]
    return entry.model_copy(update={"subjects": tuple(dict.fromkeys(subjects)), "earned": tuple(earned)})


def _aliases(subject: Subject, entry: Entry, names: Names) -> list[Subject]:
    system = (subject.system, subject.version)
    digests = {digest for each in entry.code if (each.system, each.version) == system for digest in each.digests}
    systems = [system, *((own.system, own.version) for own in names.code if digests & set(own.digests))]
    models = [subject.models]
    if len(subject.models) == 1:
        known = [each for each in entry.models if each.identity in subject.models]
        models += [(own.identity,) for own in names.models if any(is_same_model(own, each) for each in known)]
    else:  # a router's candidates
        models.append(tuple(sorted(_own_identity(each, entry, names) for each in subject.models)))
    return [
        subject.model_copy(update={"system": name, "version": version, "models": identities})
        for (name, version), identities in product(systems, models)
    ]


def _own_identity(identity: str, entry: Entry, names: Names) -> str:
    known = [each for each in entry.models if each.identity == identity]
    return next((own.identity for own in names.models for each in known if is_same_model(own, each)), identity)


def _plain_name(name: str) -> str:
    """Gives `ibm-granite/granite-4.0-350m` and `granite4:350m` the same name."""
    bare = _PACKAGING.sub("", name.casefold().rpartition("/")[2]).removeprefix("meta-")
    return "".join(re.findall(r"\d\.\d|[^\W_]", bare)) or name


_LENGTH = 12


def item_hash(input: Input) -> str:
    """White space does not change a question's hash, so neither does a file that an editor or Git has tidied."""
    if isinstance(input, Conversation):
        return input.sha256[:_LENGTH]
    return _hash(" ".join(input.context.split()), " ".join(input.question.split()))


def record_hashes(records: Iterable[str]) -> set[str]:
    """A record that was shown once is used, whatever document it is later cut into and whatever is asked of it."""
    return {name[:_LENGTH] for name in records}


def older_hashes(task: Input) -> set[str]:
    """Entries before the fourth format hashed the exact text. These are the forms that it commonly had."""
    if isinstance(task, Conversation):
        return set()
    bare = task.context.strip().replace("\r\n", "\n")
    with_crlf = bare.replace("\n", "\r\n")
    return {_hash(text, task.question) for text in {task.context, bare, f"{bare}\n", with_crlf, f"{with_crlf}\r\n"}}


def join_hashes(hashes: Iterable[str]) -> str:
    return "".join(sorted(hashes))


def split_hashes(joined: str) -> set[str]:
    return {joined[at : at + _LENGTH] for at in range(0, len(joined), _LENGTH)}


def _hash(context: str, question: str) -> str:
    return sha256_json([context, question])[:_LENGTH]
