"""A summary to paste into a pull request."""

import re
from pathlib import Path

from recbench.console import escape_controls
from recbench.files import write_atomically
from recbench.formats.study import Study
from recbench.report.advice import warnings_of
from recbench.report.flags import flag_lines
from recbench.report.html import commands
from recbench.report.outlook import outlook_lines
from recbench.report.tables import Table, gate_lines, study_tables, verdict_lines

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def write_markdown(study: Study, folder: Path, target: Path) -> None:
    blocks = [f"# {_text(study.protocol.name)} ({study.protocol.phase})"]
    blocks += [_text(f"Warning: {warning}") for warning in warnings_of(study, folder)]
    blocks += map(_text, [*verdict_lines(study), *outlook_lines(study)])
    blocks.append(_text(f"Gates: {', '.join(gate_lines(study)) or 'none declared'}."))
    blocks += [_table(table) for table in study_tables(study) if not table.detail]
    for title, lines in (("Flags", flag_lines(study, folder)), ("Limitations", study.limitations)):
        blocks += [f"## {title}", "\n".join(f"- {_text(line)}" for line in lines)] if lines else []
    blocks += ["## Check it", f"Protocol `{study.protocol.sha256}`"]
    blocks.append("\n".join(f"    {' '.join(escape_controls(line).splitlines())}" for line in commands(study, folder)))
    write_atomically(target, "\n\n".join(blocks).encode() + b"\n")


def _table(table: Table) -> str:
    lines = [
        list(map(_text, table.columns)),
        ["---"] * len(table.columns),
        *(map(_text, row) for row in table.rows),
    ]
    return f"## {table.title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _text(text: str) -> str:
    """One line in which no character is markup. An underscore inside a word is none."""
    flat = " ".join(escape_controls(text).split())
    flat = re.sub(r"[\\`*\[\]|#~$@!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", r"\\\g<0>", flat)
    return re.sub("[<>&]", lambda found: _ENTITIES[found[0]], flat)
