"""Refuses a holdout that would count the same records as evidence twice."""

from pathlib import Path

from recbench.core.errors import UsageError
from recbench.core.item import Phase, document_name
from recbench.engine.design import Design
from recbench.families.base import stored_source
from recbench.families.documents import Documents
from recbench.formats.protocol import Protocol


def require_separate_records(protocol: Protocol, design: Design, folder: Path) -> None:
    """Pooled families may cut one log in two ways. Their documents then overlap, and are not separate groups."""
    if protocol.phase is not Phase.HOLDOUT:
        return
    pools = {tuple(dict.fromkeys(protocol.cell[name].family for name in each.a_cells)) for each in protocol.comparisons}
    for pool in sorted(pools):
        labels = [label for label in pool if isinstance(design.families[label], Documents)]
        if len(labels) > 1:
            _require_separate(labels, protocol, folder)


def _require_separate(labels: list[str], protocol: Protocol, folder: Path) -> None:
    first_seen: dict[str, tuple[str, str | None]] = {}
    for label in labels:
        for document in stored_source(protocol.families[label], folder):
            name = document_name(document["context"])
            for record in document["records"]:
                other_label, other_name = first_seen.setdefault(record, (label, name))
                if other_label != label and other_name != name:
                    raise UsageError(
                        f"{other_label} and {label} have the same records in different documents, "
                        "so a comparison that pools them would count that evidence twice.",
                        "Run the holdout with one of them.",
                    )
