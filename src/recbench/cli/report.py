"""`recbench report PATH [--format html|markdown|csv]`"""

import argparse
from pathlib import Path

from recbench.core.errors import RecbenchError
from recbench.formats.reading import read_study
from recbench.formats.study import REPORT_FILE, study_file

_FILES = {"html": REPORT_FILE, "markdown": "report.md", "csv": "rows.csv"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, help="a study folder or its study.json")
    parser.add_argument("--format", choices=[*_FILES, "md"], help="write only this one (default: all three)")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FOLDER", help="where to write (default: the study's folder)"
    )


def run(arguments: argparse.Namespace) -> int:
    from recbench.report.html import write_html
    from recbench.report.markdown import write_markdown
    from recbench.report.spreadsheet import write_csv
    from recbench.verify.study import verify_study

    file = study_file(arguments.path).absolute()
    if (findings := verify_study(file)).failure_count:
        raise RecbenchError(f"{file} is not intact, so it gets no report.", findings.pointer)
    study, chosen = read_study(file), "markdown" if arguments.format == "md" else arguments.format
    for kind, write in {"html": write_html, "markdown": write_markdown, "csv": write_csv}.items():
        if chosen in (None, kind):
            target = (arguments.output or file.parent).absolute() / _FILES[kind]
            write(study, file.parent, target)
            print(target)
    return 0
