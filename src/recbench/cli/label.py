"""`recbench label`: writes a study's blind sheet, or reads it back."""

import argparse
from dataclasses import replace
from pathlib import Path

from recbench.analysis.labels import Labelling
from recbench.cli.stored import MARKDOWN_FILE, stored_answer
from recbench.console import note, say
from recbench.formats.labels import LABELS_FILE, StoredLabels
from recbench.formats.sides import counted
from recbench.formats.study import REPORT_FILE
from recbench.report.answer import Answer, command_line
from recbench.report.files import write_html, write_markdown
from recbench.report.sheet import SHEET_FILE, read_marks, write_sheet
from recbench.report.terminal import print_table, print_verdict

_MOST_DIFFERENCES = 20


def label_command(arguments: argparse.Namespace) -> int:
    answer = stored_answer(arguments.path, arguments.code, otherwise="it cannot be labelled")
    labelling = answer.labelling
    if not labelling.rows:
        say("The sides gave equal replies wherever they gave any, so there is nothing to mark.")
    elif arguments.file is None:
        _write(answer, labelling, arguments.code)
    else:
        _read(answer, labelling, arguments.file)
    return 0


def _write(answer: Answer, labelling: Labelling, code: list[Path]) -> None:
    target, total = answer.folder / SHEET_FILE, counted(len(labelling.rows), "row")
    if target.exists():
        note(f"Notice: {SHEET_FILE} may hold someone's work, so it is left as it is. Move it to get an empty one.")
    else:
        write_sheet(labelling.rows, answer.study.protocol, answer.folder, code)
    needs = [labelling.rows_needed(test, test.checkers_marks) for test in labelling.tests]
    if known := [each for each in needs if each is not None]:
        others = f" For {len(needs) - len(known)} of the comparisons, even all may not do." if None in needs else ""
        say(f"The sheet has {total}. If the marks agree with the checker, a verdict takes {max(*known, 1)}.{others}")
    else:
        say(f"The sheet has {total}. If the marks agree with the checker, even all of them will not give a verdict.")
    if any(each.stopped_early for each in answer.study.comparisons):
        say("The study stopped as soon as its checker allowed, so the marks may run out before they give a verdict.")
    say("Give it to someone who has not seen the replies. When it is filled in, wholly or from the top, run:")
    say(f"\n  {command_line(['label', str(answer.folder), str(target)])}\n")
    print(target)


def _read(answer: Answer, labelling: Labelling, file: Path) -> None:
    marks, earlier = read_marks(file, labelling.rows), StoredLabels.beside(answer.study, answer.folder)
    earlier.add(file.name, marks, answer.folder)
    if kept := earlier.marks.keys() - marks.keys():
        note(f"Notice: {LABELS_FILE} keeps {counted(len(kept), 'earlier mark')} that this file does not have.")
    labels = answer.labels
    assert labels
    for index in dict.fromkeys([*labels.contradicted, *labels.claimed, *range(len(labelling.tests))]):
        print_verdict(labels.verdict(index))
    if (table := labels.differences()).rows:
        say("")
        more = f" (the report has all {len(table.rows)})" if table.rows[_MOST_DIFFERENCES:] else ""
        print_table(replace(table, title=table.title + more, rows=table.rows[:_MOST_DIFFERENCES]))
    if (answer.folder / MARKDOWN_FILE).exists():
        write_markdown(answer, answer.folder / MARKDOWN_FILE)
    write_html(answer, answer.folder / REPORT_FILE)
    print(answer.folder / REPORT_FILE)
