"""The one scheduler. It runs cells group by group, each for as long as it is needed, and logs their rows.

A study of a fixed size is a single group that every cell needs. Calls run a little ahead of the decisions, to keep the
model busy. Work beyond a stop is dropped, so the rows depend on the order of the groups alone.
"""

import os
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import islice, product, zip_longest
from typing import Any, NamedTuple

from pydantic_core import to_json

from recbench.analysis.evidence import Demand
from recbench.components import component_class
from recbench.core.item import Item, Phase
from recbench.core.row import ReportedUsage, Row
from recbench.core.values import canonical_json, sha256_json
from recbench.data.items import StoredItems, cell_items
from recbench.diagnostics import CellDiagnosis
from recbench.engine.calls import ModelQueue
from recbench.engine.caps import Caps
from recbench.engine.design import Design, Placement, design_from_protocol
from recbench.engine.dispatch import Dispatcher
from recbench.engine.pinning import pin_system
from recbench.engine.progress import TimeLeft, progress
from recbench.engine.work import Crew, Work, require_small_calibration
from recbench.engine.workspace import Workspace
from recbench.files import write_atomically
from recbench.formats.protocol import Cell, Protocol
from recbench.formats.store import STEPS, Store
from recbench.formats.study import Calibration, Runtime
from recbench.process import restored
from recbench.systems.base import System
from recbench.systems.details import Setup
from recbench.systems.exchange import code_changed
from recbench.systems.steps import Steps
from recbench.systems.worker import end_processes

_MOST_AHEAD = 2048  # how far finished items may run ahead of a slow one
_AHEAD_FOR_EACH_CALL = 4  # the same where the work may turn out to be needless

_Source = tuple[str, int]
"""A family and a seed. The cells that have both in common have the same items."""


@dataclass(frozen=True)
class Job:
    """Runs one cell for a launcher. It is sent to other processes, so it holds plain data."""

    protocol: dict[str, Any]
    placement: Placement
    workspace: Workspace

    def __call__(self, index: int) -> list[Runtime]:
        if self.workspace.read_notes() is None:
            return []  # The study is finished. Slurm may start a requeued job again though its first try got through.
        with restored():  # a launcher may keep this process for another run
            if cores := os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE"):
                os.environ.setdefault("OMP_NUM_THREADS", cores)  # torch would take the whole node
            protocol = Protocol.model_validate(self.protocol)
            design, cell = design_from_protocol(protocol, self.placement), protocol.cells[index]
            pin, system = protocol.systems[cell.system], design.systems[cell.system]
            if pin.code_sha256 and pin_system(system, pin.name, pin.models).code_sha256 != pin.code_sha256:
                raise code_changed(cell.system)
            return Scheduler(protocol, design, self.workspace).run([cell], Demand())


class _Part(NamedTuple):
    """The items of one family and seed in one group."""

    numbers: Sequence[int]
    """Their numbers among the stored items, which ascend in the order of their rows."""
    first_position: int
    """How many of that family's items are in earlier groups."""


class Scheduler:
    def __init__(self, protocol: Protocol, design: Design, workspace: Workspace, caps: Caps | None = None) -> None:
        self._protocol, self._design, self._workspace, self._caps = protocol, design, workspace, caps
        self._index = {cell.name: index for index, cell in enumerate(protocol.cells)}
        self._queues: dict[str, ModelQueue[Work]] = {}
        self._stack = ExitStack()
        self._stored = self._stack.enter_context(closing(StoredItems(workspace.folder)))
        self._steps = self._steps_by_system()
        self._time_left = TimeLeft(protocol)
        self._kept_calls: set[int] = set()

    def run(self, cells: Sequence[Cell], demand: Demand) -> list[Runtime]:
        """Calibrates first, so that no scored item is made before every choice of a model is on disk."""
        protocol = self._protocol
        total = protocol.repeats * sum(protocol.families[cell.family].n for cell in cells)
        total += sum(self._design.families[cell.family].calibration * len(cell.measured) for cell in cells)
        with self._stack, progress(total, self._time_left, may_stop_early=protocol.stops_early) as advance:
            self._stack.callback(end_processes, None)
            dispatcher = Dispatcher(self._queue, advance)
            calibrations = self._calibrate(cells, dispatcher)
            crews = [self._crew(Setup.of(protocol, cell, calibrations.get(cell.name))) for cell in cells]
            groups = self._groups(cells)
            with self._workspace.row_log(self._index[cells[0].name], protocol) as log:
                for lane in self._lanes(crews):
                    self._run_together(lane, groups, demand, dispatcher, log)
        return [queue.runtime for queue in self._queues.values()]

    def _lanes(self, crews: list[Crew]) -> Iterator[list[Crew]]:
        """Cells that may stop early run together, since their results decide that.

        Others run model by model, so that one is in memory at a time, and a cell with processes of its own runs alone.
        """
        if self._protocol.stops_early:
            yield crews
            return
        for model in self._protocol.models:
            own = [crew for crew in crews if crew.setup.model == model]
            yield [crew for crew in own if not crew.setup.pin.behaviour.writes_requests]
            yield from ([crew] for crew in own if crew.setup.pin.behaviour.writes_requests)
            if model in self._queues:
                self._queues[model].close()

    def _run_together(
        self,
        crews: list[Crew],
        groups: dict[int, dict[_Source, _Part]],
        demand: Demand,
        dispatcher: Dispatcher,
        log: Callable[[int, int, dict[str, Any]], object],
    ) -> None:
        alike: dict[_Source, list[Crew]] = {}
        for crew in crews:
            alike.setdefault(_items_of(crew.setup.cell), []).append(crew)
            self._stack.callback(end_processes, crew.setup.cell.name)
        most_ahead = _MOST_AHEAD
        if self._protocol.stops_early:
            processes = sum({crew.setup.cell.system: crew.system.processes() for crew in crews}.values())
            most_ahead = _AHEAD_FOR_EACH_CALL * max(processes, *(queue.limit for queue in self._queues.values()))
        works = (work for group, parts in groups.items() for work in self._works(group, parts, alike, demand))
        with closing(dispatcher.run(works, most_ahead)) as finished:
            kept = (work for work in finished if demand.needs(work.cell, work.group))
            for group, parts in groups.items():
                needed = [(crew, part) for items, part in parts.items() for crew in alike.get(items, ())]
                items = sum(len(part.numbers) for crew, part in needed if demand.needs(crew.setup.cell, group))
                for work in islice(kept, items * self._protocol.repeats):
                    row, stored = self._keep(work)
                    log(work.crew.index, work.number, stored)
                    demand.add_row(work.cell, work.number, row)
                demand.end_group(group)
        for crew in crews:
            end_processes(crew.setup.cell.name)

    def _works(
        self, group: int, parts: dict[_Source, _Part], alike: dict[_Source, list[Crew]], demand: Demand
    ) -> Iterator[Work]:
        """A cell's questions on one document share a prefix, so they come together. Cells take turns."""
        own = {items: part for items, part in parts.items() if items in alike}
        repeats = self._protocol.repeats
        latest: dict[tuple[int, int], Work] = {}
        for documents in zip_longest(*(self._stored.by_document(part.numbers) for part in own.values()), fillvalue=()):
            for (items, part), numbers in zip(own.items(), documents, strict=True):
                for crew, number in product(alike[items], numbers):
                    if demand.needs(crew.setup.cell, group):
                        item, position = (
                            self._stored.load(number),
                            part.first_position + bisect_left(part.numbers, number),
                        )
                        for repeat in range(repeats):
                            work = Work(crew, item, position * repeats + repeat, repeat, group)
                            if earlier := latest.get((crew.index, repeat)):
                                work.follow(earlier)
                            latest[crew.index, repeat] = work
                            yield work

    def _groups(self, cells: Sequence[Cell]) -> dict[int, dict[_Source, _Part]]:
        """Stores the scored items, and returns their places by each group's rank, in order."""
        alike: dict[_Source, list[Cell]] = {}
        for cell in cells:
            alike.setdefault(_items_of(cell), []).append(cell)
        groups: dict[int, dict[_Source, _Part]] = {}
        for items, own in alike.items():
            numbers: defaultdict[int, array[int]] = defaultdict(lambda: array("q"))
            for item in self._items(own[0], calibration=False):
                group = self._protocol.group_rank(item.group_name) if self._protocol.stops_early else 0
                numbers[group].append(self._stored.add(item))
                for cell in own:
                    self._time_left.expect(cell, item.input)
            position = 0
            for group in sorted(numbers):
                groups.setdefault(group, {})[items] = _Part(numbers[group], position)
                position += len(numbers[group])
        return dict(sorted(groups.items()))

    def _calibrate(self, cells: Sequence[Cell], dispatcher: Dispatcher) -> dict[str, Calibration]:
        protocol = self._protocol
        rows: defaultdict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
        for model in protocol.models:
            crews = [self._crew(Setup.of(protocol, c).for_calibrating(model)) for c in cells if model in c.measured]
            works = (
                Work(crew, item, number)
                for crew in crews
                for number, item in enumerate(self._items(crew.setup.cell, calibration=True))
            )
            for work in dispatcher.run(works, _MOST_AHEAD):
                rows[work.cell.name, model].append(self._keep(work)[1])
        calibrations = {}
        in_the_study = sum(protocol.behaviour(cell).chooses_model for cell in protocol.cells)
        for cell in (cell for cell in cells if protocol.behaviour(cell).chooses_model):
            scores = {model: sum(row["correct"] for row in rows[cell.name, model]) for model in cell.candidates}
            stored = {
                "cell": cell.name,
                "scores": scores,
                "chosen": self._design.systems[cell.system].choose_model(scores),
                "evidence": [row for model in cell.candidates for row in rows[cell.name, model]],
            }
            stored["sha256"] = sha256_json(stored)
            data = to_json(stored)
            require_small_calibration(len(data), in_the_study)
            write_atomically(self._workspace.calibration(self._index[cell.name]), data)
            calibrations[cell.name] = Calibration.model_validate(stored)
        return calibrations

    def _keep(self, work: Work) -> tuple[Row, dict[str, Any]]:
        """A call belongs to the first row that is kept, though work that was dropped may have asked for it first."""
        for calls in (work.calls, work.scorer_calls):
            for index, call in enumerate(calls):
                identity = hash(
                    (call.model_digest, call.settings_sha256, call.prompt_sha256, call.latency_s, call.reply)
                )
                if identity in self._kept_calls:
                    calls[index] = call.model_copy(update={"reused": True})
                self._kept_calls.add(identity)
        if self._caps and work.trace.reported_usage:
            self._caps.add_reported(work.trace.reported_usage, work.trace.borrowed_usage or ReportedUsage())
        return work.row()

    def _crew(self, setup: Setup) -> Crew:
        cell = setup.cell
        self._queue(setup.model)  # the study records how the model would run, though no item may ask it
        system = self._design.systems[cell.system]
        if setup.pin.kind != system.kind:
            system = component_class(System, setup.pin.settings)(kind=setup.pin.kind)
        scorer = self._design.families[cell.family].scorer(setup.prompt)
        diagnosis = CellDiagnosis(setup, type(system))
        return Crew(self._protocol, setup, system, scorer, self._steps[cell.system], diagnosis, self._index[cell.name])

    def _steps_by_system(self) -> dict[str, Steps]:
        workspace = self._workspace
        store = self._stack.enter_context(closing(Store(workspace.journal / STEPS)))
        cache = None
        if workspace.cache and workspace.caches_steps:
            cache = self._stack.enter_context(closing(Store(workspace.cache / STEPS)))
        by_identity: dict[str, Steps] = {}
        found, is_holdout = {}, self._protocol.phase is Phase.HOLDOUT
        for label, system in self._design.systems.items():
            identity = canonical_json(system.work_identity(self._protocol.systems[label]) or label)
            found[label] = by_identity.setdefault(identity, Steps(store, cache, label, keeps_failures=is_holdout))
        return found

    def _items(self, cell: Cell, *, calibration: bool) -> Iterator[Item]:
        family = self._design.families[cell.family]
        return cell_items(family, self._protocol, cell, self._workspace.folder, calibration=calibration)

    def _queue(self, model: str) -> ModelQueue[Work]:
        if model not in self._queues:
            queue = ModelQueue[Work](self._protocol, model, self._design.models[model], self._workspace, self._caps)
            self._queues[model] = self._stack.enter_context(closing(queue))
        return self._queues[model]


def _items_of(cell: Cell) -> _Source:
    return cell.family, cell.seed
