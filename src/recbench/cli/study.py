"""What `run` and `rerun` share: running a plan and telling the user what came of it."""

from recbench.api import Advise, RegressionError, run_plan
from recbench.console import note, say
from recbench.engine.run import Plan
from recbench.formats.study import STUDY_FILE
from recbench.report.terminal import print_study
from recbench.report.verdict import print_findings


def run_and_report(plan: Plan, advise: Advise | None, *, verbose: bool) -> int:
    outcome = run_plan(plan, advise)
    result = outcome.result
    print_study(outcome.answer, outcome.next_step, verbose=verbose)
    print_findings(result.findings)
    for line in outcome.logged.lines(verbose=verbose) if outcome.logged else ():
        say(line)
    for line in outcome.regressions:
        note(f"Regression: {line}")
    print(result.folder / STUDY_FILE)
    if result.study.errors or not result.findings.intact:
        return 1
    return RegressionError.exit_code if outcome.regressions else 0
