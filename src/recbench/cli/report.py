"""`recbench report PATH [--format html|markdown|csv|text]`"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

from recbench.console import note
from recbench.core.errors import RecbenchError, UsageError
from recbench.formats.reading import read_study
from recbench.formats.study import REPORT_FILE, study_file

_FILES = {"html": REPORT_FILE, "markdown": "report.md", "csv": "rows.csv"}


def run(arguments: argparse.Namespace) -> int:
    from recbench.report.answer import Answer
    from recbench.report.html import write_html
    from recbench.report.markdown import write_markdown
    from recbench.report.spreadsheet import write_csv
    from recbench.report.terminal import print_study
    from recbench.verify.study import verify_study

    if arguments.format == "text" and arguments.output:
        raise UsageError("--format text prints, and writes no file.", "Leave --output out, and redirect the output.")
    file = study_file(arguments.path).absolute()
    if (findings := verify_study(file)).failure_count:
        raise RecbenchError(f"{file} is not intact, so it gets no report.", findings.pointer)
    answer = Answer(read_study(file), file.parent)
    chosen = "markdown" if arguments.format == "md" else arguments.format
    if chosen == "text":
        print_study(answer, None, verbose=True)
    writers: dict[str, Callable[[Path], None]] = {
        "html": partial(write_html, answer),
        "markdown": partial(write_markdown, answer),
        "csv": partial(write_csv, file.parent),
    }
    for kind, write in writers.items():
        if chosen in (None, kind):
            target = (arguments.output or file.parent).absolute() / _FILES[kind]
            if kind == "html" and target.exists() and answer.pick:
                note("Notice: only a run can write the command that confirms its pick, so the new report lacks it.")
            write(target)
            print(target)
    return 0
