"""Results on standard output."""

import shutil
import sys
import textwrap

from recbench.console import escape_controls, say
from recbench.report.advice import warnings_of
from recbench.report.answer import PROVISIONAL, Answer, NextStep
from recbench.report.flags import flag_lines
from recbench.report.overview import overview
from recbench.report.tables import Table, gates_line, study_tables

_MOST_FLAGS = 4
_WIDEST_PROSE = 100


def print_study(answer: Answer, next_step: NextStep | None, *, verbose: bool) -> None:
    """The answer comes first. Without `verbose`, one table follows it."""
    study, folder = answer.study, answer.folder
    for line in answer.verdicts():
        _prose(line)
    if answer.pick:
        _print_next_step(next_step)
    for line in answer.what_to_do():
        _prose(line)
    for warning in warnings_of(study, folder):
        _prose(f"Warning: {warning}")
    say("")
    for table in [overview(answer), *(study_tables(study) if verbose else ())]:
        print_table(table)
    flags = flag_lines(study, folder)
    is_cut = not verbose and len(flags) > _MOST_FLAGS
    for line in flags[: _MOST_FLAGS - 1] if is_cut else flags:
        _prose(f"Flag: {line}")
    if is_cut:
        say(f"Flag: and {len(flags) - _MOST_FLAGS + 1} more.")
    _prose(gates_line(study))
    if verbose:
        for line in answer.other_verdicts():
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


def _print_next_step(step: NextStep | None) -> None:
    _prose(f"{PROVISIONAL} {step.advice}" if step else PROVISIONAL)
    if step and step.command:
        say(f"\n  {step.command}\n")  # on one line, so that any shell takes it
    for line in step.remarks if step else ():
        _prose(line)


def _prose(text: str, indent: str = "") -> None:
    """A terminal gets it broken between words. A pipe gets one line, which grep can find."""
    if sys.stdout.isatty():
        width = min(shutil.get_terminal_size().columns, _WIDEST_PROSE)
        text = textwrap.fill(text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    say(text)
