"""Runs all cells group by group, each for as long as a comparison needs it.

Calls run a little ahead of the decisions, to keep the model busy. Work beyond a stop is dropped, so the rows depend on
the order of the groups alone.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from typing import NamedTuple

from recbench.core.item import Phase
from recbench.engine.caps import Caps
from recbench.engine.cells import CellRunner, by_items
from recbench.engine.demand import Demand
from recbench.engine.design import Design
from recbench.engine.dispatch import Dispatcher
from recbench.engine.outcomes import Outcome, Outcomes
from recbench.engine.row_file import RowFile
from recbench.engine.work import Work, WorkMaker
from recbench.engine.workspace import Workspace
from recbench.families.order import store_by_group
from recbench.files import write_atomically
from recbench.formats.protocol import Cell, Protocol
from recbench.formats.study import Routing

_AHEAD_FOR_EACH_CALL = 4


class _Part(NamedTuple):
    """One cell's items in one group."""

    cell: Cell
    numbers: list[int]
    """Of the stored items, in the order of their rows."""
    first_position: int
    """How many items the cell has in earlier groups."""


Schedule = dict[int, list[_Part]]
"""By each group's rank, in order."""


class EarlyStopRunner(CellRunner):
    def __init__(
        self, protocol: Protocol, design: Design, workspace: Workspace, caps: Caps | None, demand: Demand
    ) -> None:
        super().__init__(protocol, design, workspace, caps)
        self._demand = demand
        self._kept_calls: set[int] = set()

    def _score_all(self, cells: Sequence[Cell], routings: dict[str, Routing], dispatcher: Dispatcher) -> None:
        protocol, demand = self._protocol, self._demand
        schedule = self._schedule(cells)
        makers = {cell.name: self._maker(cell, routings) for cell in cells}
        for cell in cells:
            write_atomically(self._workspace.rows(self._index[cell.name]), b"")
        at_once = max(self._sharing.workers(), *(queue.limit for queue in self._queues.values()))
        with closing(dispatcher.run(self._needed_works(schedule, makers), _AHEAD_FOR_EACH_CALL * at_once)) as finished:
            kept = (work for work in finished if demand.needs(work.cell, protocol.group_rank(work.item.group_name)))
            for group, parts in schedule.items():
                outcomes = {
                    part.cell.name: self._keep(part, kept, routings.get(part.cell.name))
                    for part in parts
                    if demand.needs(part.cell, group)
                }
                self._decide(group, outcomes)

    def _schedule(self, cells: Sequence[Cell]) -> Schedule:
        groups = {
            key: store_by_group(self._protocol, self._expected_items(alike), self._stored)
            for key, alike in by_items(cells).items()
        }
        schedule: Schedule = {}
        for cell in cells:
            position = 0
            for group, numbers in groups[cell.family, cell.seed].items():
                schedule.setdefault(group, []).append(_Part(cell, numbers, position))
                position += len(numbers)
        return dict(sorted(schedule.items()))

    def _maker(self, cell: Cell, routings: dict[str, Routing]) -> WorkMaker:
        system = self._design.systems[cell.system]
        if self._protocol.behaviour(cell).writes_requests:
            # Code that sees replies could keep them and answer another cell for free.
            system = system.alone_in(cell.name)
            self._stack.callback(system.forget)
            self._require_pinned_code(cell, system)
        return self._work_maker(cell, routings[cell.name].chosen if cell.name in routings else cell.model, system)

    def _needed_works(self, schedule: Schedule, makers: dict[str, WorkMaker]) -> Iterator[Work]:
        for group, parts in schedule.items():
            for cell, numbers, first_position in parts:
                positions = {number: position for position, number in enumerate(numbers, first_position)}
                for number in chain.from_iterable(self._stored.by_document(numbers)):
                    if self._demand.needs(cell, group):
                        item = self._stored.load(number)
                        yield from makers[cell.name].works(item, positions[number], self._protocol.repeats)

    def _keep(self, part: _Part, works: Iterator[Work], routing: Routing | None) -> list[Outcome]:
        """Takes the part's works. Its outcomes are in the order of its rows."""
        outcomes, repeats, row_numbers = Outcomes(self._protocol), self._protocol.repeats, []
        with (
            self._workspace.rows(self._index[part.cell.name]).open("ab") as file,
            closing(RowFile(file, self._workspace.folder, part.first_position * repeats)) as rows,
        ):
            for work in islice(works, len(part.numbers) * repeats):
                if self._protocol.phase is Phase.HOLDOUT:
                    self._mark_reuse(work)
                row = self._row(work, routing.sha256 if routing else None)
                rows.write(work.number, row)
                outcomes.add(row)
                row_numbers.append(work.number)
        return [outcome for _, outcome in sorted(zip(row_numbers[::repeats], outcomes, strict=True))]

    def _mark_reuse(self, work: Work) -> None:
        """A call belongs to the first row that is kept, though work that was dropped may have asked it first."""
        for index, call in enumerate(work.calls):
            identity = hash((call.model_digest, call.settings_sha256, call.prompt_sha256, call.reply_sha256))
            work.calls[index] = call.model_copy(update={"reused": identity in self._kept_calls})
            self._kept_calls.add(identity)

    def _decide(self, group: int, outcomes: dict[str, list[Outcome]]) -> None:
        for pairing, evidence in zip(self._protocol.comparisons, self._demand.evidence, strict=True):
            cells = [(a, b) for a, b in zip(pairing.a_cells, pairing.b_cells, strict=True) if a in outcomes]
            if cells and evidence.takes(group):
                evidence.add(group, (pair for a, b in cells for pair in zip(outcomes[a], outcomes[b], strict=True)))
