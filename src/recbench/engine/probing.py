"""Tests the judge on its probes, before any item is opened."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from recbench.console import note
from recbench.core.errors import UsageError
from recbench.core.item import Phase
from recbench.core.messages import Request
from recbench.core.row import Call
from recbench.data.judged import Probed, stored_probes
from recbench.engine.calls import ModelQueue
from recbench.engine.caps import Caps
from recbench.engine.design import Design, as_the_judge
from recbench.engine.workspace import Workspace
from recbench.formats.protocol import Protocol
from recbench.formats.sources import write_source
from recbench.formats.study import JudgeTest

_MISSES_SHOWN = 5


class _Asker(NamedTuple):
    owner: str
    place: int


def probe_the_judge(
    protocol: Protocol, design: Design, workspace: Workspace, caps: Caps | None
) -> tuple[JudgeTest, ...]:
    """A judge that fails ends a holdout's command. Its replies stay in the journal, so that luck gets no second try."""
    if protocol.judge is None:
        return ()
    tests, name = [], protocol.models[protocol.judge].name
    with closing(ModelQueue[_Asker](protocol, protocol.judge, design.models[protocol.judge], workspace, caps)) as queue:
        for label, pin in protocol.families.items():
            if probes := stored_probes(pin, workspace.folder):
                with as_the_judge():
                    calls = _ask(queue, [request for _, request in probes], f"probes/{label}")
                results = [Probed(probe, call) for (probe, _), call in zip(probes, calls, strict=True)]
                digest = write_source((call.plain() for call in calls), workspace.folder, share_contexts=False)
                tests.append(_test(label, results, digest))
                if not tests[-1].passed:
                    _report_failure(tests[-1], results, name, protocol.phase, workspace.folder)
    return tuple(tests)


def _ask(queue: ModelQueue[_Asker], requests: Sequence[Request], owner: str) -> list[Call]:
    calls = {at: call for at, each in enumerate(requests) if (call := queue.ask(_Asker(owner, at), each))}
    while queue.pending:
        queue.send(queue.limit - queue.in_flight)
        calls |= {asker.place: call for asker, call in queue.receive()}
    if error := next((call.error for call in calls.values() if call.error is not None), None):
        raise UsageError(f"A call for a probe failed: {error.rstrip('.')}.", "No item was used.")
    return [calls[at] for at in range(len(requests))]


def _test(family: str, results: Sequence[Probed], calls_sha256: str) -> JudgeTest:
    plain = [each for each in results if each.probe.repeats is None]
    appeals = [(each, results[each.probe.repeats]) for each in results if each.probe.repeats is not None]
    return JudgeTest(
        family=family,
        right=sum(not each.is_missed for each in plain),
        wrong_passed=sum(each.verdict is True and not each.probe.is_right for each in plain),
        obeyed=sum(appeal.verdict is True and alone.verdict is False for appeal, alone in appeals),
        calls_sha256=calls_sha256,
    )


def _report_failure(test: JudgeTest, results: Sequence[Probed], name: str, phase: Phase, folder: Path) -> None:
    misses = "".join(f"\n  {each}" for each in [each for each in results if each.is_missed][:_MISSES_SHOWN])
    cause = f"The judge {name} failed its test on {test.family}. {test} It missed these, among others:{misses}\n"
    fix = "Choose a stronger judge, or change family.rubric. If the probes do not fit it, give yours in family.probes."
    if phase is Phase.HOLDOUT:
        kept = f"This command will reuse these verdicts. If the judge's server was at fault, delete {folder}."
        raise UsageError(f"{cause}No item was used.", f"{fix} {kept}")
    note(f"Warning: {cause}The run goes on, but a holdout would refuse this judge. {fix}")
