"""What `run` and `rerun` share: running a plan and telling the user what came of it."""

from recbench.console import note
from recbench.engine.regression import baseline_of, regressions
from recbench.engine.run import Plan, run_study
from recbench.formats.study import REPORT_FILE, STUDY_FILE
from recbench.report.tracking import Tracker

REGRESSION_EXIT = 3


def run_and_report(plan: Plan) -> int:
    config = plan.config
    baseline = baseline_of(config.regression, plan.design.cells)
    with Tracker(config.tracking, config.paths) as tracker:
        result = run_study(plan, on_frozen=tracker.warm_up)
        from recbench.report.html import write_html
        from recbench.report.terminal import print_findings, print_study

        write_html(result.study, result.folder, result.folder / REPORT_FILE)
        print_study(result.study)
        print_findings(result.findings)
        tracker.log(result.folder)
    if result.study.errors:
        note(f"{result.study.errors} rows have execution errors and count as zeros. The same command retries them.")
    worse = regressions(config.regression, baseline, result.study)
    for line in worse:
        note(f"Regression: {line}")
    print(result.folder / STUDY_FILE)
    if result.study.errors or not result.findings.intact:
        return 1
    return REGRESSION_EXIT if worse else 0
