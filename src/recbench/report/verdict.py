"""What `recbench verify` prints: only what the verifier has checked."""

from recbench.console import say
from recbench.formats.study import Study
from recbench.report.tables import gates_line
from recbench.verify.findings import Findings


def verdict_lines(study: Study) -> list[str]:
    """Every claim, and every reason for withholding one."""
    lines = [f"Claim: {claim}" for claim in study.claims]
    by_reasons: dict[tuple[str, ...], list[str]] = {}
    for result in study.comparisons:
        if result.withheld:
            margin = f" at a margin of {result.margin:g}" if result.margin else ""
            by_reasons.setdefault(result.withheld, []).append(f"{result.a} against {result.b}{margin}")
    for reasons, names in by_reasons.items():
        which = ", ".join(names) if len(names) <= 3 else f"{len(names)} comparisons"
        lines.append(f"No claim for {which}: {'; '.join(reasons)}.")
    return lines or ["No claim: the study has nothing to compare."]


def print_verdicts(study: Study) -> None:
    say(gates_line(study))
    for line in verdict_lines(study):
        say(line)


def print_findings(findings: Findings) -> None:
    groups = {"": findings.notes, "Not checkable: ": findings.unchecked, "FAIL ": findings.failures}
    for prefix, lines in (*groups.items(), ("Not checked: ", findings.missing_code)):
        for line in lines:
            say(prefix + line)
    if findings.failure_count:
        unlisted = findings.failure_count - len(findings.failures)
        remark = f", {unlisted} of them not listed" if unlisted else ""
        say(f"NOT INTACT: {findings.failure_count} checks failed{remark}.")
    elif findings.missing_code:
        say("Not verified. Everything else holds; if you trust that code, pass it with --code FILE.")
    else:
        say("Verified: intact.")
