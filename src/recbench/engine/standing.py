"""What the ledger's entries mean for a protocol's comparisons."""

from collections.abc import Sequence
from dataclasses import dataclass

from recbench.core.item import Phase
from recbench.formats.aliases import names_in, with_aliases
from recbench.formats.ledger import Entry, Subject, subject_of
from recbench.formats.protocol import Pairing, Protocol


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
    first_run: Entry | None = None
    """The protocol's first complete one, if this is a replication."""


def standing(protocol: Protocol, pairing: Pairing, entries: Sequence[Entry]) -> Standing:
    if protocol.phase is not Phase.HOLDOUT:
        return Standing(protocol.policy.threshold)
    pairs = [
        {subject_of(protocol, protocol.cell[name]) for name in names}
        for names in zip(pairing.a_cells, pairing.b_cells, strict=True)
    ]
    own = own_entries(protocol, entries)
    own_protocols, names = {entry.protocol_sha256 for entry in own}, names_in(protocol, own)
    opened = [with_aliases(entry, names) for entry in entries if entry.event == "opened"]
    alike = [entry for entry in opened if any(_was_tested(pair, entry) for pair in pairs)]
    # Before it is opened, a protocol stands where its entry will go.
    places = ((k, entry.overlaps) for k, entry in enumerate(alike, 1) if entry.protocol_sha256 in own_protocols)
    number, overlaps = next(places, (len(alike) + 1, ()))
    systems = {subject.system for subject in pairs[0]}
    return Standing(
        threshold=protocol.policy.threshold * 0.5 ** (number - 1),
        number=number,
        opened=sum(systems <= {subject.system for subject in entry.subjects} for entry in opened),
        overlaps=overlaps,
        first_run=next((entry for entry in own if entry.event == "completed"), None),
    )


def _was_tested(pair: set[Subject], entry: Entry) -> bool:
    """Changing the prompt must not reset the threshold, so prompts count only where they are what is compared."""
    apart_from_prompts = {each.without_prompt() for each in pair}
    if len(pair) == 2 and len(apart_from_prompts) == 1:
        return pair <= set(entry.subjects)
    return apart_from_prompts <= {each.without_prompt() for each in entry.subjects}
