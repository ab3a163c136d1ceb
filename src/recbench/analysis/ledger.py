"""The ledger of holdouts, and what its entries mean for a protocol's comparisons. Entries are never changed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from recbench.core.errors import UsageError
from recbench.core.item import Phase
from recbench.core.record import require_format
from recbench.core.values import canonical_json
from recbench.files import parse_json, read_lines, replacing
from recbench.formats.ledger import (
    LEDGER_FORMATS,
    Entry,
    KnownCode,
    KnownModel,
    Subject,
    is_same_model,
    join_hashes,
    names_in,
    split_hashes,
    subject_of,
    with_aliases,
)
from recbench.formats.limits import design_sha256, limits_of
from recbench.formats.protocol import REFERENCE, Pairing, Protocol, frozen_as
from recbench.formats.study import StoredStudy

ANY_MODEL = "*"

ItemHashes = Mapping[str, set[str]]
"""For each model's identity, the hashes of the items that it is shown."""


class _Line(NamedTuple):
    entry: Entry
    items: dict[str, str]
    """`ItemHashes`, joined."""

    def hashes(self) -> ItemHashes:
        return {model: split_hashes(joined) for model, joined in self.items.items()}


class Ledger:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "ledger.jsonl"

    def entries(self) -> list[Entry]:
        return [line.entry for line in self._lines()]

    def history(self) -> list[Entry]:
        """Returns the entries, with the overlaps that only a merge of two ledgers shows."""
        lines = self._lines()
        return [_with_overlaps(line, lines[:at]) for at, line in enumerate(lines)]

    def has_older_items(self) -> bool:
        return any(line.items and line.entry.format != LEDGER_FORMATS[-1] for line in self._lines())

    def has_used(self, entry: Entry, hashes: set[str]) -> bool:
        own = (line.hashes() for line in self._lines() if line.entry == entry)
        return any(not hashes.isdisjoint(used) for by_model in own for used in by_model.values())

    def open(self, protocol: Protocol, items: ItemHashes, older: ItemHashes, code: Sequence[KnownCode]) -> None:
        """Records the items that a protocol is about to use. Again for the same protocol, it adds nothing.

        `older` has their hashes as entries of earlier formats would.
        """
        with self._lock():
            lines = self._lines()
            if any(line.entry.protocol_sha256 == protocol.sha256 for line in lines):
                return
            if protocol.phase is Phase.DEVELOPMENT:
                if not any(items[ANY_MODEL] <= line.hashes().get(ANY_MODEL, set()) for line in lines):
                    self._append(lines, protocol, "developed", items)
                return
            overlapping = self.overlapping(protocol, items, older)
            if first := self._with_other_limits(protocol, overlapping):
                self._append(lines, protocol, "continued", {}, continues=first.sha256, first_limits=limits_of(first))
                return
            models = names_in(protocol).models
            subjects = list(dict.fromkeys(subject_of(protocol, cell) for cell in protocol.cells))
            overlaps = [entry.protocol_sha256 for entry in overlapping]
            self._append(
                lines, protocol, "opened", items, subjects=subjects, overlaps=overlaps, models=models, code=code
            )

    def overlapping(self, protocol: Protocol, items: ItemHashes, older: ItemHashes) -> list[Entry]:
        """Returns the entries that have used one of the items."""
        models = names_in(protocol).models
        return [line.entry for line in self._lines() if _shares(models, items, line) or _shares(models, older, line)]

    def continues(self, protocol: Protocol) -> bool:
        """Whether its holdout is open already, under these limits or others."""
        return self._with_other_limits(protocol, self.entries_for(protocol)) is not None

    def complete(self, study: StoredStudy) -> None:
        """Records a protocol's first complete run. A replication can change no claim, so it adds nothing."""
        claims = [(each.subject, each.other, study.comparisons[each.comparison].margin) for each in study.claim_data]
        fields = {
            "claimed": [(subject, other) for subject, other, margin in claims if margin is None],
            "no_worse": [(subject, other, margin) for subject, other, margin in claims if margin is not None],
            "results": study.results(),
        }
        with self._lock():
            lines = self._lines()
            completed = {line.entry.protocol_sha256 for line in lines if line.entry.event == "completed"}
            if study.protocol_sha256 not in completed:
                self._append(lines, study.protocol, "completed", {}, **fields)

    def entries_for(self, protocol: Protocol) -> tuple[Entry, ...]:
        """Returns what a holdout's claims rely on: the holdouts that share a system, and its own first complete run."""
        if protocol.phase is not Phase.HOLDOUT:
            return ()
        lines = self._lines()
        own = own_entries(protocol, [line.entry for line in lines])
        systems, names = {subject_of(protocol, cell).system for cell in protocol.cells}, names_in(protocol, own)
        # A claim that comes after the opening must not move the threshold of a holdout that is under way.
        before = list(takewhile(lambda entry: entry not in own, (line.entry for line in lines)))
        opened = [
            _with_overlaps(line, lines[:at]) if line.entry in own else self._with_claims(line.entry, before)
            for at, line in enumerate(lines)
            if systems & {each.system for each in with_aliases(line.entry, names).subjects}
        ]
        continued, completed = ([e for e in own if e.event == event] for event in ("continued", "completed"))
        return (*opened, *continued, *completed[:1])

    def _with_claims(self, opened: Entry, entries: Sequence[Entry]) -> Entry:
        """The entry that completes a holdout names its claims by labels, which its protocol resolves."""
        events = _entries_of(opened.protocol_sha256, entries)
        completed = next(
            (each for each in events if each.event == "completed" and (each.claimed or each.no_worse)), None
        )
        if completed is None or (protocol := frozen_as(opened.stem, self._path.parent)) is None:
            return opened
        won: list[tuple[Subject, Subject]] = []
        failed = set()
        for pairing in protocol.comparisons:
            pairs = _subjects(protocol, pairing)
            if completed.has_claim(pairing.a, pairing.b, pairing.margin):
                won += pairs
            elif pairing.margin is None and completed.has_claim(pairing.b, pairing.a, None):
                won += [(b, a) for a, b in pairs]
            else:
                failed |= {frozenset([a.in_any_version, b.in_any_version]) for a, b in pairs}
        # A claim at one budget must not clear the count of another, at which the same system keeps failing.
        earned = [(a, b) for a, b in won if frozenset([a.in_any_version, b.in_any_version]) not in failed]
        return opened.model_copy(update={"earned": tuple(dict.fromkeys(earned))})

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

    def _lines(self) -> list[_Line]:
        """They come in the order of time, which a merge does not keep. What two branches both opened counts once."""
        lines: dict[object, _Line] = {}
        for number, line in enumerate(sorted(self._read(), key=lambda line: line.entry.time)):
            entry = line.entry
            lines.setdefault(number if entry.event == "completed" else (entry.event, entry.protocol_sha256), line)
        return list(lines.values())

    def _read(self) -> Iterator[_Line]:
        if not self._path.exists():
            return
        for number, line in enumerate(read_lines(self._path), 1):
            if not line.strip():
                continue
            where = f"{self._path}, line {number},"
            value = parse_json(line, where)
            require_format(value, LEDGER_FORMATS, where)
            if not isinstance(items := value.pop("items", None), dict):
                raise UsageError(f"{where} has lost its items.", "Restore the ledger from version control.")
            yield _Line(self._with_names(Entry.load(value, where)), items)

    def _with_names(self, entry: Entry) -> Entry:
        """An entry of an earlier format lacks the names of its models and code, which its protocol has."""
        if entry.event == "opened" and not entry.models and (protocol := frozen_as(entry.stem, self._path.parent)):
            return entry.model_copy(update=names_in(protocol)._asdict())
        return entry

    def _append(self, lines: list[_Line], protocol: Protocol, event: str, items: ItemHashes, **fields: Any) -> None:
        """Replaces the file with a longer one, so that a crash cannot leave half an entry."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        entry = Entry.model_validate(
            {
                "format": LEDGER_FORMATS[-1],
                "event": event,
                "time": max([now, *(line.entry.time for line in lines)]),  # another machine's clock may be ahead
                "name": protocol.name,
                "protocol_sha256": protocol.sha256,
                **dict.fromkeys(("subjects", "overlaps", "claimed", "results"), ()),
                **fields,
            }
        )
        joined = {model: join_hashes(own) for model, own in items.items()}
        with replacing(self._path) as file:
            for line in read_lines(self._path) if self._path.exists() else ():
                file.write(line if line.endswith(b"\n") else line + b"\n")
            file.write(canonical_json({**entry.plain(), "items": joined}).encode() + b"\n")


def _with_overlaps(line: _Line, earlier: Sequence[_Line]) -> Entry:
    """A holdout that was opened on one branch did not see what another branch had used."""
    entry = line.entry
    if entry.event != "opened":
        return entry
    items = line.hashes()
    found = [each.entry.protocol_sha256 for each in earlier if _shares(entry.models, items, each)]
    return entry.model_copy(update={"overlaps": tuple(dict.fromkeys([*entry.overlaps, *found]))})


def _shares(models: Sequence[KnownModel], items: ItemHashes, line: _Line) -> bool:
    """Whether `line` had shown one of the items to the same model, or had used it in development."""
    for identity, own in items.items():
        known = [each for each in models if each.identity == identity]
        aliases = {other.identity for other in line.entry.models if any(is_same_model(each, other) for each in known)}
        if any(not own.isdisjoint(split_hashes(line.items.get(key, ""))) for key in {identity, ANY_MODEL, *aliases}):
            return True
    return False


def own_entries(protocol: Protocol, entries: Sequence[Entry]) -> list[Entry]:
    """Returns the entries of the protocol's holdout, under whichever limits it ran."""
    return _entries_of(protocol.sha256, entries)


def _entries_of(protocol_sha256: str, entries: Sequence[Entry]) -> list[Entry]:
    first_of = {entry.protocol_sha256: entry.continues for entry in entries if entry.continues}
    first = first_of.get(protocol_sha256, protocol_sha256)
    return [entry for entry in entries if first_of.get(entry.protocol_sha256, entry.protocol_sha256) == first]


@dataclass(frozen=True)
class Standing:
    """What the ledger means for one comparison."""

    threshold: float
    level: float
    """The comparison's equal part of the threshold."""
    number: int = 0
    opened: int = 0
    overlaps: tuple[str, ...] = ()
    first_run: Entry | None = None
    """The protocol's first complete run, if this is a replication."""


def standing(protocol: Protocol, pairing: Pairing, entries: Sequence[Entry]) -> Standing:
    threshold, comparisons = protocol.policy.threshold, max(len(protocol.comparisons), 1)
    if protocol.phase is not Phase.HOLDOUT:
        return Standing(threshold, threshold / comparisons)
    pairs, own = _subjects(protocol, pairing), own_entries(protocol, entries)
    own_protocols, names = {entry.protocol_sha256 for entry in own}, names_in(protocol, own)
    opened = [with_aliases(entry, names) for entry in entries if entry.event == "opened"]
    number = 1
    # Before it is opened, a protocol stands where its entry will go.
    for entry in takewhile(lambda entry: entry.protocol_sha256 not in own_protocols, opened):
        if tried := [(a, b) for a, b in pairs if _was_tested(a, b, entry)]:
            number = 1 if all(_was_confirmed(a, b, pairing.margin, entry) for a, b in tried) else number + 1
    threshold *= 0.5 ** (number - 1)
    return Standing(
        threshold=threshold,
        level=threshold / comparisons,
        number=number,
        opened=sum(_has_the_pair(*pairs[0], entry) for entry in opened),
        overlaps=tuple(other for entry in own for other in entry.overlaps),
        first_run=next((entry for entry in own if entry.event == "completed"), None),
    )


def _subjects(protocol: Protocol, pairing: Pairing) -> list[tuple[Subject, Subject]]:
    sides = zip(*protocol.sides(pairing), strict=True)
    return list(dict.fromkeys((subject_of(protocol, a), subject_of(protocol, b)) for a, b in sides))


def _compares_prompts(a: Subject, b: Subject) -> bool:
    return a.in_any_version == b.in_any_version and a.prompt != b.prompt


def _was_tested(a: Subject, b: Subject, entry: Entry) -> bool:
    """No edit resets the count. So of two prompts, it is enough that either was set against another."""
    if _compares_prompts(a, b):
        prompts = {each.prompt for each in entry.subjects if each.in_any_version == a.in_any_version}
        return len(prompts) > 1 and not prompts.isdisjoint([a.prompt, b.prompt])
    return {a.in_any_version, b.in_any_version} <= {each.in_any_version for each in entry.subjects}


def _has_the_pair(a: Subject, b: Subject, entry: Entry) -> bool:
    """Two systems count with any model or family. Two models or prompts of one system count only as they are."""
    if a.system == b.system:
        return _was_tested(a, b, entry)
    return {a.system, b.system} <= {each.system for each in entry.subjects}


def _was_confirmed(a: Subject, b: Subject, margin: float | None, entry: Entry) -> bool:
    """True if the entry earned the claim that is now tried. That the reference is better is no such claim."""
    return any(
        (winner.in_any_version, rival.in_any_version) == (own.in_any_version, other.in_any_version)
        and (not _compares_prompts(own, other) or winner.prompt == own.prompt or rival.prompt == other.prompt)
        and (own.system != REFERENCE or other.system == REFERENCE or margin is not None)
        for own, other in ([(a, b)] if margin else [(a, b), (b, a)])
        for winner, rival in entry.earned
    )
