"""The evidence of all of a study's comparisons, and which groups each cell has to run for them."""

from collections.abc import Sequence

from recbench.engine.evidence import Evidence
from recbench.engine.planned import PlannedGroups
from recbench.engine.standing import standing
from recbench.formats.ledger import Entry
from recbench.formats.protocol import Cell, Pairing, Protocol
from recbench.stats.stopping import StoppingRule


class Demand:
    def __init__(self, protocol: Protocol, planned: PlannedGroups, ledger: Sequence[Entry]) -> None:
        self._protocol, self._planned = protocol, planned
        self.evidence = [Evidence(self._rule(pairing, ledger)) for pairing in protocol.comparisons]
        """For each of the protocol's comparisons."""
        self._evidence_of: dict[str, list[Evidence]] = {}
        for pairing, evidence in zip(protocol.comparisons, self.evidence, strict=True):
            for name in (*pairing.a_cells, *pairing.b_cells):
                self._evidence_of.setdefault(name, []).append(evidence)
        self._first_group = {cell.name: min(planned.sizes(cell)) for cell in protocol.cells}

    def needs(self, cell: Cell, group: int) -> bool:
        """Every cell runs its first group. One that is in no comparison runs until the last of them ends."""
        if not self._protocol.stops_early or group == self._first_group[cell.name]:
            return True
        return any(evidence.takes(group) for evidence in self._evidence_of.get(cell.name, self.evidence))

    def rows(self, cell: Cell) -> int:
        sizes = self._planned.sizes(cell)
        return self._protocol.repeats * sum(size for group, size in sizes.items() if self.needs(cell, group))

    def _rule(self, pairing: Pairing, ledger: Sequence[Entry]) -> StoppingRule | None:
        protocol = self._protocol
        if not protocol.stops_early:
            return None
        threshold = standing(protocol, pairing, ledger).threshold
        return StoppingRule(pairing.margin, self._planned.groups(pairing), threshold, len(protocol.comparisons))
