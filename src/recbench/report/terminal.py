"""Results on standard output."""

import shutil
import sys
import textwrap

from recbench.console import escape_controls, say
from recbench.core.findings import Findings
from recbench.formats.study import NextStep, StoredStudy
from recbench.report.answer import MOST_WITHHELD, NOTHING_TO_COMPARE, PROVISIONAL, Answer, command_line, withheld_lines
from recbench.report.caveats import flag_lines, warnings_of
from recbench.report.tables import gates_line, overview, study_tables
from recbench.report.verdicts import NoClaim, Verdict
from recbench.systems.details import Table

_MOST_FLAGS = 4
_WIDEST_PROSE = 100


def print_study(answer: Answer, *, verbose: bool) -> None:
    """The answer comes first. Without `verbose`, one table follows it."""
    study = answer.study
    for verdict in answer.verdicts:
        print_verdict(verdict)
    if answer.next_step:
        _print_next_step(answer.next_step)
    for line in [*answer.about_the_judge, *(f"Warning: {warning}" for warning in warnings_of(answer))]:
        _prose(line)
    say("")
    for table in [overview(answer), *(study_tables(answer) if verbose else ())]:
        print_table(table)
    flags = flag_lines(answer)
    is_cut = not verbose and len(flags) > _MOST_FLAGS
    for line in flags[: _MOST_FLAGS - 1] if is_cut else flags:
        _prose(f"Flag: {line}")
    if is_cut:
        say(f"Flag: and {len(flags) - _MOST_FLAGS + 1} more.")
    _prose(gates_line(study))
    for line in answer.other_verdicts() if verbose else ():
        _prose(line)
    if verbose or answer.is_holdout:
        say("Limitations:")
        for line in study.limitations:
            _prose(f"  - {line}", indent="    ")
    if not verbose:
        say("Every table and comparison is in the study's report.html, and --verbose prints them.")


def print_table(table: Table) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table as RichTable
    from rich.text import Text

    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in table.columns:
        drawn.add_column(Text(escape_controls(column)), overflow="fold")
    for row in table.rows:
        drawn.add_row(*(Text(escape_controls(value)) for value in row))
    say(table.title)
    Console(width=None if sys.stdout.isatty() else 240).print(drawn, "", sep="")


def print_verdicts(study: StoredStudy) -> None:
    """Prints only what the verifier has checked."""
    say(gates_line(study))
    for finding, *lines in (f"Claim: {claim}".split("\n") for claim in study.claims):
        print_verdict(Verdict(finding, lines))
    withheld = [index for index, each in enumerate(study.comparisons) if each.withheld and each.holdout_number]
    for index in withheld[:MOST_WITHHELD]:
        _prose(NoClaim(study, index).verdict().finding)
    for line in withheld_lines(study) if study.comparisons else [NOTHING_TO_COMPARE]:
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


def print_verdict(verdict: Verdict) -> None:
    _prose(verdict.finding)
    for line in verdict.lines:
        _prose(f"  {line}", indent="    ")


def _print_next_step(step: NextStep) -> None:
    _prose(f"{PROVISIONAL} {step.advice}")
    if step.arguments:
        say(f"\n  {command_line(step.arguments)}\n")
    for line in step.remarks:
        _prose(line)


def _prose(text: str, indent: str = "") -> None:
    """A terminal gets it broken between words. A pipe gets one line, which grep can find."""
    if sys.stdout.isatty():
        width = min(shutil.get_terminal_size().columns, _WIDEST_PROSE)
        text = textwrap.fill(text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    say(text)
