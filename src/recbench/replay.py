"""`verify --replay`: runs the pinned systems and models again for some of a study's recorded work.

It stands outside `verify`, which must never need either.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from recbench.components import PLUGIN, code_sha256
from recbench.config.arguments import split_argument
from recbench.config.catalog import Catalog
from recbench.config.rerun import place
from recbench.core.errors import ItemError, UsageError
from recbench.core.findings import Check, Findings
from recbench.core.item import Conversation, Item
from recbench.core.messages import OwnRequests, Reply, Request, run_to_the_end
from recbench.core.record import Record
from recbench.core.row import Call, Row
from recbench.core.values import differences
from recbench.diagnostics import CellDiagnosis, setups
from recbench.engine.design import Placement, component_from_pin
from recbench.engine.pinning import pin_model, pin_system
from recbench.engine.work import run_system
from recbench.formats.protocol import Pin, Protocol
from recbench.formats.reading import read_rows, read_study
from recbench.formats.store import Store
from recbench.formats.study import StoredStudy
from recbench.models.base import Model, Weights
from recbench.process import scratch_folder
from recbench.systems.base import System, Trace, as_message
from recbench.systems.steps import Steps
from recbench.systems.worker import end_processes
from recbench.verify.rows import Items


def replay(file: Path, count: int, overrides: Sequence[str], code: Sequence[Path], findings: Findings) -> None:
    """Draws `count` calls. Answers without a call need no model, so all of them are made again.

    A system may remember a conversation's earlier turns, so it runs on all of those too, with the recorded replies.
    """
    study = read_study(file)
    protocol = study.protocol
    placement = _placement(protocol, overrides, code)
    total = sum(len(_answered_calls(row)) for _, row, _ in _rows(study, file, code))
    drawn = set(random.SystemRandom().sample(range(total), min(count, total)))
    systems: dict[str, System] = {}
    calls: dict[str, list[tuple[str, Call]]] = {}
    by_cell, position = {setup.cell.name: setup for setup in setups(study)}, 0
    conversation, memories = ("", ""), dict[int, dict[object, object]]()
    with scratch_folder() as folder, closing(Store(folder)) as store:
        for where, row, item in _rows(study, file, code):
            is_drawn = False
            for name, call in _answered_calls(row):
                if position in drawn:
                    is_drawn = True
                    calls.setdefault(call.model, []).append((f"{where}: {name}", call))
                position += 1
            origin = item.input.origin if item and isinstance(item.input, Conversation) else ""
            if item and (is_drawn or origin or (not row.calls and row.error is None)):
                if row.system not in systems:
                    systems[row.system] = _system(protocol, row.system, placement)
                if not origin or conversation != (row.cell, origin):
                    conversation, memories = (row.cell, origin), {}
                memory = memories.setdefault(row.repeat, {})
                trace = Trace(by_cell[row.cell], Steps(store, label=row.system), key=where, memory=memory)
                _repeat(systems[row.system], trace, row, item, Check(findings, where))
        for cell in (None, *by_cell):
            end_processes(cell)
    for label, own in calls.items():
        _ask_again(study, label, placement, own, findings)
    findings.notes.append(f"Replayed {len(drawn)} of {total} calls, and ran the systems of their rows again.")


def _answered_calls(row: Row) -> list[tuple[str, Call]]:
    lists = {"calls": row.calls, "scorer_calls": row.scorer_calls}
    return [(f"{name}.{at}", call) for name, own in lists.items() for at, call in enumerate(own) if call.error is None]


def _placement(protocol: Protocol, overrides: Sequence[str], code: Sequence[Path]) -> Placement:
    placement = place(protocol, [split_argument(each, Catalog()) for each in overrides])
    files = {code_sha256(path): str(path) for path in code}
    groups: dict[str, dict[str, Pin]] = {"model": dict(protocol.models), "system": dict(protocol.systems)}
    for group, pins in groups.items():
        for label, pin in pins.items():
            if pin.code_sha256 in files:
                key = "plugin" if pin.kind == PLUGIN else "file"
                placement.setdefault(f"{group}/{label}", {})[key] = files[pin.code_sha256]
    return placement


def _rows(study: StoredStudy, file: Path, code: Sequence[Path]) -> Iterator[tuple[str, Row, Item | None]]:
    """Calibration rows come without an item, since no system took part in them."""
    for calibration in study.calibrations:
        for number, row in enumerate(calibration.evidence, 1):
            yield f"calibration row {number} ({row.cell})", row, None
    items, rows = Items(study.protocol, file.parent, code, Findings()), enumerate(read_rows(file, study), 1)
    for cell, entry in zip(study.protocol.cells, study.summary, strict=True):
        own = (item for item, _ in items.of_rows(cell))
        for _, (number, row) in zip(range(entry.n), rows, strict=False):
            yield f"row {number} ({row.cell}, {row.item_id})", row, next(own, None)


def _system(protocol: Protocol, label: str, placement: Placement) -> System:
    frozen = protocol.systems[label]
    system = component_from_pin(System, label, frozen, placement)
    _require_same(label, frozen, pin_system(system, frozen.name, frozen.models))
    return system


def _require_same(label: str, frozen: Record, now: Record) -> None:
    drifted = differences(frozen.plain(), now.plain(), label)
    if drifted:
        raise UsageError(f"Replay needs what the protocol pins. {drifted[0]}.", "Point an override to the pinned one.")


class _Ended(Exception):
    """The recorded calls go no further."""


def _repeat(system: System, trace: Trace, row: Row, item: Item, check: Check) -> None:
    """Runs the system again. Each request must be a recorded one, and is given the recorded reply."""
    setup, unused, own = trace.setup, list(row.calls), OwnRequests()
    behaviour = setup.pin.behaviour

    def answer(request: Request) -> Reply:
        model = setup.model if request.model is None else setup.pin.models.get(request.model)
        is_own = request.context is None or behaviour.writes_all_requests
        sent = setup.as_sent(own.numbered(request) if is_own else request, row.group, row.repeat)
        call = next((each for each in unused if (each.model, each.prompt_sha256) == (model, sent.sha256)), None)
        if behaviour.over_mcp and len(unused) < len(row.calls):  # a server may put the time in its results
            call = next(iter(unused), None)
        if call is None:
            check.require(
                not row.has_output and not unused,
                "calls",
                f"the system now asks what is not recorded: {request.text[-80:]!r}",
            )
            raise _Ended
        unused.remove(call)
        if call.ends_the_item:
            raise _Ended
        return call.as_reply()

    try:
        message = as_message(run_to_the_end(run_system(system, item.input, trace), answer))
    except ItemError as error:
        check.require(not row.has_output, "replay", f"the system now fails: {error}")
        return
    except _Ended:
        message = None
    else:
        check.require(not unused, "calls", f"the system no longer makes {len(unused)} of them")
    if message and row.has_output:
        check.expect(dict(row), {"reply": message.text, "tool_calls": message.tool_calls})
    if trace.details:
        recorded = CellDiagnosis(setup, type(system)).details_of(row)
        is_whole = message is not None and row.has_output
        check.expect(recorded.to_replay(is_whole), trace.details.to_replay(is_whole))


def _ask_again(
    study: StoredStudy, label: str, placement: Placement, calls: list[tuple[str, Call]], findings: Findings
) -> None:
    frozen = study.protocol.models[label]
    model = component_from_pin(Model, label, frozen, placement)
    _require_same(label, frozen, pin_model(model, frozen))
    dtype = min((run.dtype for run in study.environment.runtimes if run.model == label), default="float32")
    distinct = {_identity(call): (call.as_request(), call.as_reply()) for _, call in calls}
    verdicts = model.replay(Weights(frozen.digest, frozen.details), list(distinct.values()), dtype)
    problems = dict(zip(distinct, verdicts, strict=True))
    for where, call in calls:
        if problem := problems[_identity(call)]:
            findings.fail(where, "reply", problem)


def _identity(call: Call) -> tuple[object, ...]:
    return (call.prompt_sha256, call.reply_sha256, call.token_ids, call.stop)
