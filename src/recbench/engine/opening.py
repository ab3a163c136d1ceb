"""The step between freezing a protocol and showing its first item to a model."""

from pathlib import Path

from recbench.console import note
from recbench.core.item import Phase
from recbench.engine.design import Design
from recbench.engine.ledger import ANY_MODEL, HASH_LENGTH, Ledger, standing
from recbench.families.base import cell_items
from recbench.formats import wording
from recbench.formats.ledger import model_identity
from recbench.formats.protocol import Protocol


def open_items(protocol: Protocol, design: Design, folder: Path, ledger: Ledger) -> None:
    """Checks that every cell's items can be made, and enters them in the ledger where that matters."""
    holdout = protocol.phase is Phase.HOLDOUT
    item_hashes: dict[str, set[str]] = {}
    made: dict[tuple[str, int, bool], set[str]] = {}
    for cell in protocol.cells:
        family = design.families[cell.family]
        models = [model_identity(protocol, label) for label in cell.candidates]
        for calibration in (False, True) if len(models) > 1 else (False,):
            if (key := (cell.family, cell.seed, calibration)) not in made:
                items = cell_items(family, protocol, cell, folder, calibration=calibration)
                made[key] = {item.sha256[:HASH_LENGTH] for item in items}
            for model in models if holdout else [ANY_MODEL] if family.RECORDS_DEVELOPMENT else []:
                item_hashes.setdefault(model, set()).update(made[key])
    if holdout:
        _warn_if_too_small(protocol, ledger)
    if item_hashes:
        ledger.open(protocol, item_hashes)
    for entry in ledger.entries_for(protocol):
        if entry.protocol_sha256 == protocol.sha256:
            if entry.event == "completed":
                note(f"This protocol first ran on {entry.time[:10]}, so this run is a replication.")
            for other in entry.overlaps:
                note(f"Warning: this study can make no claim: {wording.ALREADY_OPENED.format(protocol=other[:12])}.")


def _warn_if_too_small(protocol: Protocol, ledger: Ledger) -> None:
    entries = ledger.entries_for(protocol)
    for pairing in protocol.comparisons:
        n = sum(protocol.families[protocol.cell[name].family].n for name in pairing.a_cells)
        threshold = standing(protocol, pairing, entries).threshold
        # Every comparison has about this size, so even the best p is multiplied by their number.
        if (best := min(1.0, len(protocol.comparisons) * 0.5 ** (n - 1))) > threshold:
            note(
                f"Warning: this holdout is too small ever to make a claim about {pairing.a} against {pairing.b}: "
                f"with {n} items the least adjusted p is {best:.3g}, and the threshold is {threshold:.3g}. "
                "`recbench power` gives a size."
            )
            return
