"""The ledger of holdouts. Entries are added and never changed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock

from recbench.core.errors import UsageError
from recbench.core.hashing import canonical_json
from recbench.core.item import Phase
from recbench.core.record import require_format, uses_later_fields
from recbench.files import parse_json, read_lines, replacing
from recbench.formats.ledger import FORMATS, Entry, Subject, subject_of
from recbench.formats.limits import design_sha256, limits_of
from recbench.formats.protocol import Pairing, Protocol, frozen_as

ANY_MODEL = "*"
HASH_LENGTH = 12

ItemHashes = Mapping[str, set[str]]
"""For each model, the start of the hash of each item that it is shown."""


class Ledger:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "ledger.jsonl"

    def entries(self) -> list[Entry]:
        return [entry for entry, _ in self._read()]

    def open(self, protocol: Protocol, item_hashes: ItemHashes) -> None:
        """Records the items that a protocol is about to use. Again for the same protocol, it adds nothing."""
        event: Literal["opened", "developed"] = "opened" if protocol.phase is Phase.HOLDOUT else "developed"
        with self._lock():
            overlapping = []
            for entry, used in self._read():
                if entry.event in (event, "continued") and entry.protocol_sha256 == protocol.sha256:
                    return
                if event == "developed" and entry.event == event and item_hashes[ANY_MODEL] <= _split(used[ANY_MODEL]):
                    return
                if event == "opened" and _shares_an_item(item_hashes, used):
                    overlapping.append(entry)
            if first := self._with_other_limits(protocol, overlapping):
                self._append(_entry(protocol, "continued", continues=first.sha256, first_limits=limits_of(first)), {})
            else:
                overlaps = [entry.protocol_sha256 for entry in overlapping]
                self._append(_entry(protocol, event, overlaps=overlaps), item_hashes)

    def continues(self, protocol: Protocol) -> bool:
        """Whether its holdout is open already, under these limits or others."""
        return self._with_other_limits(protocol, self.entries_for(protocol)) is not None

    def complete(self, protocol: Protocol, claimed: Sequence[tuple[str, str]], results: Sequence[str]) -> None:
        with self._lock():
            self._append(_entry(protocol, "completed", claimed=claimed, results=results), {})

    def entries_for(self, protocol: Protocol) -> tuple[Entry, ...]:
        """What a holdout's claims rely on: holdouts that share a system, and its own first complete run."""
        if protocol.phase is not Phase.HOLDOUT:
            return ()
        systems = {subject_of(protocol, cell).system for cell in protocol.cells}
        entries = self.entries()
        opened = [e for e in entries if e.event == "opened" and systems & {each.system for each in e.subjects}]
        own = own_entries(protocol, entries)
        continued, completed = ([e for e in own if e.event == event] for event in ("continued", "completed"))
        return (*opened, *continued, *completed[:1])

    def _with_other_limits(self, protocol: Protocol, entries: Sequence[Entry]) -> Protocol | None:
        """The first protocol of `entries` that differs from `protocol` only in its limits and prices."""
        design = design_sha256(protocol)
        for entry in entries:
            if entry.event == "opened" and entry.name == protocol.name:
                earlier = frozen_as(entry.stem, self._path.parent)
                if earlier and design_sha256(earlier) == design:
                    return earlier
        return None

    def _lock(self) -> FileLock:
        return FileLock(self._path.with_suffix(".lock"))

    def _read(self) -> Iterator[tuple[Entry, dict[str, str]]]:
        for number, line in enumerate(read_lines(self._path) if self._path.exists() else (), 1):
            if not line.strip():
                continue
            where = f"{self._path}, line {number},"
            value = parse_json(line, where)
            require_format(value, FORMATS, where)
            if not isinstance(used := value.pop("items", None), dict):
                raise UsageError(f"{where} has lost its items.", "Restore the ledger from version control.")
            yield Entry.load(value, where), used

    def _append(self, entry: Entry, item_hashes: ItemHashes) -> None:
        """Replaces the file with a longer one, so that a crash cannot leave half an entry."""
        items = {model: "".join(sorted(own)) for model, own in item_hashes.items()}
        with replacing(self._path) as file:
            for line in read_lines(self._path) if self._path.exists() else ():
                file.write(line if line.endswith(b"\n") else line + b"\n")
            file.write(canonical_json({**entry.plain(), "items": items}).encode() + b"\n")


def own_entries(protocol: Protocol, entries: Sequence[Entry]) -> list[Entry]:
    """Those of the protocol's holdout, under whichever limits it ran."""
    first_of = {entry.protocol_sha256: entry.continues for entry in entries if entry.continues}
    first = first_of.get(protocol.sha256, protocol.sha256)
    return [entry for entry in entries if first_of.get(entry.protocol_sha256, entry.protocol_sha256) == first]


@dataclass(frozen=True)
class Standing:
    """What the ledger means for one comparison."""

    threshold: float
    number: int = 0
    opened: int = 0
    overlaps: tuple[str, ...] = ()
    first_claims: tuple[tuple[str, str], ...] | None = None
    """Of the protocol's first complete run, if this is a replication."""


def standing(protocol: Protocol, pairing: Pairing, entries: Sequence[Entry]) -> Standing:
    if protocol.phase is not Phase.HOLDOUT:
        return Standing(protocol.policy.threshold)
    pairs = [
        {subject_of(protocol, protocol.cell[name]) for name in names}
        for names in zip(pairing.a_cells, pairing.b_cells, strict=True)
    ]
    opened = [entry for entry in entries if entry.event == "opened"]
    alike = [entry for entry in opened if any(_was_tested(pair, entry) for pair in pairs)]
    # Before it is opened, a protocol stands where its entry will go.
    own = own_entries(protocol, entries)
    places = ((k, entry.overlaps) for k, entry in enumerate(alike, 1) if entry in own)
    number, overlaps = next(places, (len(alike) + 1, ()))
    systems = {subject.system for subject in pairs[0]}
    return Standing(
        threshold=protocol.policy.threshold * 0.5 ** (number - 1),
        number=number,
        opened=sum(systems <= {subject.system for subject in entry.subjects} for entry in opened),
        overlaps=overlaps,
        first_claims=next((entry.claimed for entry in entries if entry.event == "completed"), None),
    )


def _was_tested(pair: set[Subject], entry: Entry) -> bool:
    """Prompts tell holdouts apart only where the sides differ in nothing else, or a new one would buy a new try."""
    apart_from_prompts = {each.without_prompt() for each in pair}
    if len(pair) == 2 and len(apart_from_prompts) == 1:
        return pair <= set(entry.subjects)
    return apart_from_prompts <= {each.without_prompt() for each in entry.subjects}


def _entry(protocol: Protocol, event: str, **fields: Any) -> Entry:
    subjects = dict.fromkeys(subject_of(protocol, cell) for cell in protocol.cells) if event == "opened" else ()
    first, with_prompts, with_continuing = FORMATS
    entry_format = with_prompts if uses_later_fields(list(subjects)) else first
    return Entry.model_validate(
        {
            "format": with_continuing if event == "continued" else entry_format,
            "event": event,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "name": protocol.name,
            "protocol_sha256": protocol.sha256,
            "subjects": tuple(subjects),
            **dict.fromkeys(("overlaps", "claimed", "results"), ()),
            **fields,
        }
    )


def _shares_an_item(item_hashes: ItemHashes, used: Mapping[str, str]) -> bool:
    return any(
        not own.isdisjoint(_split(used.get(model, "") + used.get(ANY_MODEL, ""))) for model, own in item_hashes.items()
    )


def _split(joined: str) -> set[str]:
    return {joined[at : at + HASH_LENGTH] for at in range(0, len(joined), HASH_LENGTH)}
