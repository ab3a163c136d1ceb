"""Runs and opens studies. The command line and a notebook both come through here."""

import contextlib
import gc
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbench.console import note
from recbench.core import AXES
from recbench.core.errors import RecbenchError, UsageError
from recbench.core.findings import Findings
from recbench.formats.protocol import Protocol, read_protocol
from recbench.formats.reading import read_study
from recbench.formats.study import REPORT_FILE, STUDY_FILE, Comparison, NextStep, StoredStudy, study_file
from recbench.process import restored, undo_later

if TYPE_CHECKING:
    from pandas import DataFrame

    from recbench.analysis.pick import Pick
    from recbench.config.sweep import Sweep
    from recbench.engine.run import Plan
    from recbench.report.answer import Answer
    from recbench.report.tracking import Logged

StrPath = str | os.PathLike[str]


class Study:
    """What `recbench.run` and `recbench.load` return."""

    def __init__(self, path: Path, code: Sequence[Path] = ()) -> None:
        """`code` has the user's files that may be run."""
        self.path = study_file(path).absolute().parent
        """The study's folder."""
        self._stored, self._code = read_study(path), list(code)

    def __repr__(self) -> str:
        return f"<recbench study {self.path.name}: {'; '.join(self._stored.results()[:8])}>"

    @property
    def claims(self) -> list[str]:
        """What the evidence carries, each with its finding in the first line. Only a holdout has any."""
        return list(self._stored.claims)

    @property
    def limitations(self) -> list[str]:
        return list(self._stored.limitations)

    @property
    def command(self) -> list[str] | None:
        """The arguments that made it, without credentials. A released study does not have them."""
        return None if self._stored.command is None else list(self._stored.command)

    @property
    def confirm_command(self) -> list[str] | None:
        """The arguments that test a development sweep's pick on the holdout, if there are such."""
        step = self._answer.next_step
        return list(step.arguments) if step and step.arguments else None

    def rows(self) -> "DataFrame":
        """Returns the keys of rows.jsonl, the cell's axes, and a column for each of the user's own."""
        records, labels = [], []
        for values in self._answer.diagnosis.row_values():
            cell = self._stored.protocol.cell[values["cell"]]
            record = {"cell": cell.name, **{axis: getattr(cell, axis) for axis in AXES}, **values}
            labels.append(record.pop("labels"))
            records.append(record)
        frame, own = _frame(records), _frame(labels)
        return frame.join(own.rename(columns={name: f"data.{name}" for name in own if name in frame}))

    def summary(self) -> "DataFrame":
        """Returns one line for each cell."""
        return _frame(list(self._answer.diagnosis.figures.values()))

    def comparisons(self) -> "DataFrame":
        """Returns one line for each paired comparison."""
        return _frame([each.plain() for each in self._stored.comparisons], list(Comparison.model_fields))

    def verify(
        self, *, replay: int | str = 0, code: StrPath | Sequence[StrPath] = (), overrides: str | Sequence[str] = ()
    ) -> Findings:
        """Does what `recbench verify` does. The result is true if the study is intact, or else lists its `failures`."""
        overrides = [overrides] if isinstance(overrides, str) else overrides
        return verify(self.path, str(replay), [*self._code, *_files(code)], overrides)

    @cached_property
    def _answer(self) -> "Answer":
        from recbench.report.answer import Answer

        return Answer(self._stored, self.path, self._code)


class RegressionError(RecbenchError):
    """The study ran, and failed the gate that the `regression` keys set."""

    exit_code = 3

    def __init__(self, study: Study, reasons: Sequence[str]) -> None:
        super().__init__(f"Regression: {' '.join(reasons)}", f"The study is in {study.path}.")
        self.study = study


@dataclass(frozen=True)
class Ran:
    """A study that has just run, with all that the user is told of it."""

    answer: "Answer"
    findings: Findings
    logged: "Logged | None"


def run(*overrides: str, config_dir: StrPath | None = None) -> Study:
    """Runs the study that `recbench OVERRIDES` would, and prints only its progress."""
    for override in overrides:
        if not isinstance(override, str):
            raise UsageError(f"{override!r} is not an override.", 'Pass each as a string, as in "system=raw,bm25".')
    arguments = [each for each in overrides if each not in ("-m", "--multirun")]
    with restored():
        from recbench.config.plan import plan_study
        from recbench.config.sweep import sweep_beside_any_application
        from recbench.report.caveats import warnings_of

        sweep = sweep_beside_any_application(arguments, [] if config_dir is None else [Path(config_dir).expanduser()])
        plan = plan_study(sweep)
        ran = run_sweep(sweep, plan)
    for warning in warnings_of(ran.answer):
        note(f"Warning: {warning}")
    if not ran.findings.intact:
        raise RecbenchError(f"The study in {ran.answer.folder} is not intact.", " ".join(ran.findings.failures[:3]))
    study = Study(ran.answer.folder, plan.design.code())
    if regressions := ran.answer.study.regressions:
        raise RegressionError(study, regressions)
    return study


def load(path: StrPath, code: StrPath | Sequence[StrPath] = ()) -> Study:
    """Opens a study of any release, given its folder or its study.json. `verify()` says whether it is intact."""
    return Study(Path(path).expanduser(), _files(code))


def check(checker: str, reply: str, expected: object) -> bool:
    """Returns whether `reply` is right under the named checker, which means a score of 1."""
    return score(checker, reply, expected) == 1


def score(checker: str, reply: str, expected: object) -> float:
    """Scores `reply` from 0 to 1, under the newest version of a checker that `family.checker` can name.

    `expected` is a text. For `json` it may also be the value itself, such as a dict or a list.
    """
    from recbench.scorers.checkers import make_checker, require_named
    from recbench.scorers.json_values import value_in

    require_named(checker)
    if checker == "json" and not isinstance(expected, str):
        with contextlib.suppress(TypeError, ValueError, RecursionError):
            expected = json.dumps(expected)
    if not isinstance(reply, str):
        raise UsageError(f"The reply is a {type(reply).__name__}.", "Pass the text that the model wrote.")
    if not isinstance(expected, str) or (checker == "json" and value_in(expected) is None):
        form = "JSON" if checker == "json" else "a text"
        raise UsageError(f"The expected answer {expected!r:.60} is not {form}.", f"Pass it as {form}.")
    return float(make_checker(checker)(reply, expected).value)


def run_sweep(sweep: "Sweep", plan: "Plan") -> Ran:
    """Runs a sweep, given the plan that was made from it."""
    from recbench.config.next_step import command_of, next_step

    return run_plan(replace(plan, command=command_of(sweep)), partial(next_step, sweep, plan))


def rerun(path: Path, overrides: Sequence[str]) -> Ran:
    """Runs the protocol in that file or study again. It passes on the commands that the earlier study stored."""
    from recbench.config.next_step import with_overrides
    from recbench.config.rerun import plan_rerun

    earlier = read_study(path) if path.is_dir() or path.suffix == ".json" else None
    protocol = earlier.protocol if earlier else read_protocol(path)
    plan = plan_rerun(protocol, overrides)
    earlier = earlier or _latest_study(protocol, plan.config.paths.outputs)
    command, step = (earlier.command, earlier.next_step) if earlier else (None, None)
    if step and step.arguments:
        step = step.model_copy(update={"arguments": with_overrides(step.arguments, overrides)})
    return run_plan(
        replace(plan, command=None if command is None else with_overrides(command, overrides)),
        lambda study, pick: step.as_recorded() if step and step.pick == pick.name else None,
    )


def _latest_study(protocol: Protocol, outputs: Path) -> StoredStudy | None:
    for file in sorted(outputs.glob(f"{protocol.stem}-*/{STUDY_FILE}"), reverse=True):
        with contextlib.suppress(UsageError):
            return read_study(file)
    return None


def run_plan(plan: "Plan", advise: "Callable[[StoredStudy, Pick], NextStep | None]") -> Ran:
    """`advise` says how to confirm a development sweep's pick."""
    from recbench.engine.regression import RegressionGate
    from recbench.engine.run import run_study
    from recbench.report.answer import Answer
    from recbench.report.caveats import reason_lines
    from recbench.report.files import write_html
    from recbench.report.tracking import Tracker

    def annotated(study: StoredStudy, folder: Path) -> StoredStudy:
        pick = Answer(study, folder).pick
        regressions = gate.failures(study, folder)
        return study.model_copy(update={"next_step": advise(study, pick) if pick else None, "regressions": regressions})

    undo_later(partial(gc.set_threshold, *gc.get_threshold()))
    gc.set_threshold(20_000)  # rows make few cycles, so Python need not look for them so often
    gate = RegressionGate(plan.config, plan.design)
    with Tracker(plan.config.tracking, plan.config.paths) as tracker:
        finished = run_study(plan, tracker.warm_up, annotated)
        study, folder = finished.study, finished.folder
        answer = Answer(study, folder, plan.design.code())
        logged = tracker.log(folder, meanwhile=partial(write_html, answer, folder / REPORT_FILE))
    if study.errors:
        final = study.errors - study.errors_to_retry
        retried = f" The same command retries {'the others' if final else 'them'}." if study.errors_to_retry else ""
        own = f" On a holdout a system's own failure is final, and {final} are such." if final else ""
        note(f"{study.errors} rows have execution errors and count as zeros.{own}{retried}")
        for line in reason_lines(study, folder):
            note(line)
    return Ran(answer, finished.findings, logged)


def verify(path: Path, replay: str, code: Sequence[Path], overrides: Sequence[str]) -> Findings:
    from recbench.verify.study import verify_study

    count = replay_count(replay)
    if overrides and not count:
        raise UsageError(f"{overrides[0]} has no effect without a replay.", "Add --replay N, or leave it out.")
    with restored():
        findings = verify_study(path, code)
        if count and not findings.failure_count:
            from recbench.replay import replay as replay_study

            replay_study(study_file(path), count, overrides, code, findings)
    return findings


def replay_count(text: str) -> int:
    if text == "all":
        return 2**62
    if not (text.isascii() and text.isdigit()):
        raise UsageError(f"replay cannot be {text!r}.", "Give a number of calls, or `all`.")
    return int(text)


def _files(code: StrPath | Sequence[StrPath]) -> list[Path]:
    return [Path(file).expanduser() for file in ([code] if isinstance(code, str | os.PathLike) else code)]


def _frame(records: list[dict[str, Any]], columns: list[str] | None = None) -> "DataFrame":
    from pandas import DataFrame

    return DataFrame(records, columns=columns)
