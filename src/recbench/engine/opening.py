"""The step between freezing a protocol and showing its first item to a model."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from recbench.console import note
from recbench.core.errors import UsageError
from recbench.core.item import Item, Phase
from recbench.core.prompt import Prompt
from recbench.engine.context_count import ContextCount
from recbench.engine.design import Design
from recbench.engine.ledger import ANY_MODEL, HASH_LENGTH, Ledger, own_entries, standing
from recbench.engine.row_size import require_small_item
from recbench.families.base import cell_items
from recbench.formats import wording
from recbench.formats.ledger import model_identity
from recbench.formats.protocol import Cell, Protocol


class _Made(NamedTuple):
    hashes: set[str]
    has_contexts: bool


def open_items(protocol: Protocol, design: Design, folder: Path, ledger: Ledger) -> None:
    """Checks that every cell's items can be made, and enters them in the ledger where that matters."""
    holdout = protocol.phase is Phase.HOLDOUT
    item_hashes: dict[str, set[str]] = {}
    made: dict[tuple[str, int, bool], _Made] = {}
    context_count = ContextCount(protocol, design)
    for cell in protocol.cells:
        family = design.families[cell.family]
        if holdout:
            models = [model_identity(protocol, label) for label in protocol.models_of(cell)]
        else:
            models = [ANY_MODEL] if family.RECORDS_DEVELOPMENT else []
        for calibration in (False, True) if len(cell.candidates) > 1 else (False,):
            if (key := (cell.family, cell.seed, calibration)) not in made:
                items = cell_items(family, protocol, cell, folder, calibration=calibration)
                made[key] = _make(items, cell, None if calibration else context_count)
            if protocol.uses_prompt(cell):
                _require_contexts_shown(protocol.prompt(cell), cell, made[key].has_contexts)
            for model in models:
                item_hashes.setdefault(model, set()).update(made[key].hashes)
    context_count.report()
    if holdout and not ledger.continues(protocol):
        _warn_if_too_small(protocol, ledger)
    if item_hashes:
        ledger.open(protocol, item_hashes)
    for entry in own_entries(protocol, ledger.entries_for(protocol)):
        if entry.event == "completed":
            note(f"This holdout first ran to its end on {entry.time[:10]}, so this run counts as a replication.")
        for other in entry.overlaps:
            note(f"Warning: this study can make no claim: {wording.ALREADY_OPENED.format(protocol=other[:12])}.")


def _require_contexts_shown(prompt: Prompt, cell: Cell, items_have_contexts: bool) -> None:
    if items_have_contexts and not prompt.shows_context:
        lost = f"The items of {cell.family}"
    elif any(example.context for example in prompt.examples) and "{context}" not in prompt.template:
        lost = "The examples"
    else:
        return
    raise UsageError(f"{lost} have a context, and the template of {cell.name} has no {{context}}.", "Add it there.")


def _make(items: Iterable[Item], cell: Cell, context_count: ContextCount | None) -> _Made:
    hashes, has_contexts = set(), False
    for item in items:
        require_small_item(item)
        if context_count:
            context_count.add(cell.family, cell.seed, item)
        hashes.add(item.sha256[:HASH_LENGTH])
        has_contexts = has_contexts or bool(item.task.context.strip())
    return _Made(hashes, has_contexts)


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
