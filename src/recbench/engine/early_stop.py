"""Runs all cells group by group, each for as long as a comparison needs it.

Calls run a little ahead of the decisions, to keep the model busy. Work beyond a stop is dropped, so the rows depend on
the order of the groups alone.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice

from recbench.core.item import Phase
from recbench.engine.caps import Caps
from recbench.engine.cells import CellRunner
from recbench.engine.demand import Demand
from recbench.engine.design import Design
from recbench.engine.dispatch import Dispatcher
from recbench.engine.outcomes import Outcomes
from recbench.engine.work import Work, WorkMaker
from recbench.engine.workspace import Workspace
from recbench.families.order import ItemsByGroup
from recbench.files import write_atomically
from recbench.formats.protocol import Cell, Protocol
from recbench.formats.study import Routing

_AHEAD_FOR_EACH_CALL = 4

Schedule = dict[int, list[tuple[Cell, list[int]]]]
"""For each group's rank, in order, the cells that have it, each with the places of its items."""


class EarlyStopRunner(CellRunner):
    def __init__(
        self, protocol: Protocol, design: Design, workspace: Workspace, caps: Caps | None, demand: Demand
    ) -> None:
        super().__init__(protocol, design, workspace, caps)
        self._demand = demand
        self._kept_calls: set[int] = set()

    def _score_all(self, cells: Sequence[Cell], routings: dict[str, Routing], dispatcher: Dispatcher) -> None:
        protocol, demand = self._protocol, self._demand
        items = self._stack.enter_context(closing(ItemsByGroup(protocol)))
        schedule = self._schedule(cells, items)
        makers = {cell.name: self._maker(cell, routings) for cell in cells}
        for cell in cells:
            write_atomically(self._workspace.rows(self._index[cell.name]), b"")
        works = self._needed_works(schedule, items, makers)
        with closing(dispatcher.run(works, _AHEAD_FOR_EACH_CALL * self._workspace.in_flight)) as finished:
            kept = (work for work in finished if demand.needs(work.cell, protocol.group_rank(work.item.group_name)))
            for group, parts in schedule.items():
                outcomes = {
                    cell.name: self._keep(cell, islice(kept, len(places) * protocol.repeats), routings.get(cell.name))
                    for cell, places in parts
                    if demand.needs(cell, group)
                }
                self._decide(group, outcomes)

    def _schedule(self, cells: Sequence[Cell], items: ItemsByGroup) -> Schedule:
        stored: dict[tuple[str, int], dict[int, list[int]]] = {}
        schedule: Schedule = {}
        for cell in cells:
            if (cell.family, cell.seed) not in stored:
                stored[cell.family, cell.seed] = items.store(self._items(cell, calibration=False))
            for group, places in stored[cell.family, cell.seed].items():
                schedule.setdefault(group, []).append((cell, places))
        return dict(sorted(schedule.items()))

    def _maker(self, cell: Cell, routings: dict[str, Routing]) -> WorkMaker:
        system = self._design.systems[cell.system]
        if self._protocol.behaviour(cell).writes_requests:
            # Code that sees replies could keep them and answer another cell for free.
            system = system.alone_in(cell.name)
            self._stack.callback(system.forget)
            self._require_pinned_code(cell, system)
        return self._work_maker(cell, routings[cell.name].chosen if cell.name in routings else cell.model, system)

    def _needed_works(self, schedule: Schedule, items: ItemsByGroup, makers: dict[str, WorkMaker]) -> Iterator[Work]:
        for group, parts in schedule.items():
            for cell, places in parts:
                for place in places:
                    if self._demand.needs(cell, group):
                        yield from makers[cell.name].works(items.load(place), self._protocol.repeats)

    def _keep(self, cell: Cell, works: Iterator[Work], routing: Routing | None) -> Outcomes:
        outcomes = Outcomes(self._protocol)
        with self._workspace.rows(self._index[cell.name]).open("ab") as file:
            for work in works:
                if self._protocol.phase is Phase.HOLDOUT:
                    self._mark_reuse(work)
                row = self._row(work, routing.sha256 if routing else None)
                file.write(row.model_dump_json().encode() + b"\n")
                outcomes.add(row)
        return outcomes

    def _mark_reuse(self, work: Work) -> None:
        """A call belongs to the first row that is kept, though work that was dropped may have asked it first."""
        for index, call in enumerate(work.calls):
            identity = hash((call.model_digest, call.settings_sha256, call.prompt_sha256, call.reply_sha256))
            work.calls[index] = call.model_copy(update={"reused": identity in self._kept_calls})
            self._kept_calls.add(identity)

    def _decide(self, group: int, outcomes: dict[str, Outcomes]) -> None:
        for pairing, evidence in zip(self._protocol.comparisons, self._demand.evidence, strict=True):
            cells = [(a, b) for a, b in zip(pairing.a_cells, pairing.b_cells, strict=True) if a in outcomes]
            if cells and evidence.takes(group):
                evidence.add(group, (pair for a, b in cells for pair in zip(outcomes[a], outcomes[b], strict=True)))
