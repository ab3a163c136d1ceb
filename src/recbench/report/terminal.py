"""Results on standard output."""

import sys
from pathlib import Path

from recbench.console import escape_controls, say
from recbench.formats.study import Study
from recbench.report.advice import warnings_of
from recbench.report.flags import flag_lines
from recbench.report.outlook import outlook_lines
from recbench.report.tables import Table, study_tables
from recbench.report.verdict import print_verdicts


def print_study(study: Study, folder: Path) -> None:
    for warning in warnings_of(study, folder):
        say(f"Warning: {warning}\n")
    for table in study_tables(study):
        if not table.detail:
            print_table(table)
    for line in flag_lines(study, folder):
        say(f"Flag: {line}")
    print_verdicts(study)
    for line in outlook_lines(study):
        say(line)
    say("Limitations:\n" + "\n".join(f"  - {line}" for line in study.limitations))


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
