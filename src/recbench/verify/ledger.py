"""Checks the ledger entries that a study carries, and what follows from them."""

from typing import Any

from recbench.core.item import Phase
from recbench.formats.aliases import names_in, with_aliases
from recbench.formats.ledger import Entry, Subject, subject_of
from recbench.formats.limits import sha256_with
from recbench.formats.protocol import Pairing
from recbench.formats.study import Study
from recbench.verify.findings import Findings


def own_entries(study: Study) -> list[Entry]:
    """A study carries the entries `continued` of its own holdout only."""
    protocols = {study.protocol.sha256}
    for entry in study.ledger:
        if entry.event == "continued":
            protocols |= {entry.protocol_sha256, str(entry.continues)}
    return [entry for entry in study.ledger if entry.protocol_sha256 in protocols]


def check_ledger(study: Study, findings: Findings) -> None:
    protocol = study.protocol
    if protocol.phase != Phase.HOLDOUT:
        findings.require(not study.ledger, "study.json", "ledger", "a development study relies on no entries")
        return
    for entry in study.ledger:
        if entry.event == "continued":
            is_same = entry.first_limits and sha256_with(protocol, entry.first_limits) == entry.continues
            findings.require(is_same, "study.json", "ledger", "continues a protocol that differs in more than limits")
    own = [entry for entry in own_entries(study) if entry.event == "opened"]
    subjects = {subject_of(protocol, cell) for cell in protocol.cells}
    entered = len(own) == 1 and set(own[0].subjects) == subjects
    findings.require(entered, "study.json", "ledger", "does not record the opening of this holdout exactly once")


def history(study: Study, pairing: Pairing) -> dict[str, Any]:
    protocol = study.protocol
    if protocol.phase != Phase.HOLDOUT:
        return {"threshold": protocol.policy.threshold, "holdout_number": 0, "holdouts_opened": 0}
    sides = [
        [subject_of(protocol, protocol.cell[name]) for name in side] for side in (pairing.a_cells, pairing.b_cells)
    ]
    earlier, total, passed_own = 0, 0, False
    own = own_entries(study)
    names = names_in(protocol, own)
    for stored in study.ledger:
        if stored.event == "opened":
            passed_own |= stored in own
            entry = stored if study.is_before_fourth_format else with_aliases(stored, names)
            same = any(_entered(a, b, entry) for a, b in zip(*sides, strict=True))
            earlier += same and not passed_own
            total += all(any(each.system == side[0].system for each in entry.subjects) for side in sides)
    threshold = protocol.policy.threshold / 2 ** min(earlier, 1000)
    return {"threshold": threshold, "holdout_number": earlier + 1, "holdouts_opened": total}


def _entered(a: Subject, b: Subject, entry: Entry) -> bool:
    if a.prompt != b.prompt and a.without_prompt() == b.without_prompt():
        return a in entry.subjects and b in entry.subjects
    entered = [each.without_prompt() for each in entry.subjects]
    return a.without_prompt() in entered and b.without_prompt() in entered
