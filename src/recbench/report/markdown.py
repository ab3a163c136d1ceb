"""A summary to paste into a pull request."""

import re
from pathlib import Path

from recbench.console import escape_controls
from recbench.files import write_atomically
from recbench.report.advice import warnings_of
from recbench.report.answer import PROVISIONAL, Answer
from recbench.report.flags import flag_lines
from recbench.report.html import commands
from recbench.report.overview import overview
from recbench.report.subject import data_of, models_of
from recbench.report.tables import Table, gates_line, study_tables

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def write_markdown(answer: Answer, target: Path) -> None:
    study, folder = answer.study, answer.folder
    blocks = [f"# {as_text(study.protocol.name)} ({study.protocol.phase})"]
    blocks.append(as_text(f"Run on {study.environment.started[:10]}: {models_of(study.protocol)} on {data_of(study)}."))
    blocks += map(as_text, [*answer.verdicts(), *([PROVISIONAL] if answer.pick else answer.what_to_do())])
    blocks += [as_text(f"Warning: {warning}") for warning in warnings_of(study, folder)]
    blocks.append(as_text(gates_line(study)))
    blocks += [_table(table) for table in (overview(answer), *study_tables(study)) if not table.detail]
    for title, lines in (("Flags", flag_lines(study, folder)), ("Limitations", study.limitations)):
        blocks += [f"## {title}", "\n".join(f"- {as_text(line)}" for line in lines)] if lines else []
    blocks += ["## Check it", f"Protocol `{study.protocol.sha256}`"]
    blocks.append("\n".join(f"    {' '.join(escape_controls(line).splitlines())}" for line in commands(study, folder)))
    write_atomically(target, "\n\n".join(blocks).encode() + b"\n")


def _table(table: Table) -> str:
    lines = [
        list(map(as_text, table.columns)),
        ["---"] * len(table.columns),
        *(map(as_text, row) for row in table.rows),
    ]
    return f"## {table.title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def as_text(text: str) -> str:
    """One line in which no character is markup. An underscore inside a word is none."""
    flat = " ".join(escape_controls(text).split())
    flat = re.sub(r"[\\`*\[\]|#~$@!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", r"\\\g<0>", flat)
    return re.sub("[<>&]", lambda found: _ENTITIES[found[0]], flat)
