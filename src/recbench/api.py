"""Runs and opens studies. The command line and a notebook both come through here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from recbench.console import note
from recbench.core.errors import RecbenchError, UsageError
from recbench.formats.study import REPORT_FILE
from recbench.process import restored
from recbench.results import StrPath, Study

if TYPE_CHECKING:
    from recbench.engine.run import Plan, Result
    from recbench.formats.study import Study as StoredStudy
    from recbench.report.answer import Answer, NextStep
    from recbench.report.pick import Pick
    from recbench.report.tracking import Logged

Advise = Callable[["StoredStudy", "Pick"], "NextStep"]
"""Says how to confirm a development sweep's pick."""


class RegressionError(RecbenchError):
    """The study ran, and failed the gate that the `regression` keys set."""

    exit_code = 3

    def __init__(self, study: Study, reasons: Sequence[str]) -> None:
        super().__init__(f"Regression: {' '.join(reasons)}", f"The study is in {study.path}.")
        self.study = study


@dataclass(frozen=True)
class Outcome:
    result: "Result"
    answer: "Answer"
    next_step: "NextStep | None"
    regressions: list[str]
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
        from recbench.report.advice import warnings_of

        extra = [] if config_dir is None else [Path(config_dir).expanduser()]
        plan = plan_study(sweep_beside_any_application(arguments, extra))
        outcome = run_plan(plan)
    result = outcome.result
    for warning in warnings_of(result.study, result.folder):
        note(f"Warning: {warning}")
    if not result.findings.intact:
        raise RecbenchError(f"The study in {result.folder} is not intact.", " ".join(result.findings.failures[:3]))
    study = Study(result.folder, plan.design.family_code())
    if outcome.regressions:
        raise RegressionError(study, outcome.regressions)
    return study


def load(path: StrPath) -> Study:
    """Opens a study of any release, given its folder or its study.json. `verify()` says whether it is intact."""
    return Study(Path(path).expanduser())


def run_plan(plan: "Plan", advise: Advise | None = None) -> Outcome:
    from recbench.engine.errors import reason_lines
    from recbench.engine.regression import RegressionGate
    from recbench.engine.run import run_study
    from recbench.report.tracking import Tracker

    config = plan.config
    gate = RegressionGate(config, plan.design)
    with Tracker(config.tracking, config.paths) as tracker:
        result = run_study(plan, on_frozen=tracker.warm_up)
        from recbench.report.answer import Answer
        from recbench.report.html import write_html

        answer = Answer(result.study, result.folder)
        next_step = advise(result.study, answer.pick) if advise and answer.pick else None
        write_html(answer, result.folder / REPORT_FILE, next_step)
        logged = tracker.log(result.folder)
    if result.study.errors:
        note(f"{result.study.errors} rows have execution errors and count as zeros. The same command retries them.")
        for line in reason_lines(result.study, result.folder):
            note(line)
    return Outcome(result, answer, next_step, gate.failures(result.study, result.folder), logged)
