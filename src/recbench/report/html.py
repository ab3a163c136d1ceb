"""`report.html`: one file that needs no network."""

import json
import shlex
from itertools import islice
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from recbench.console import escape_controls
from recbench.files import write_atomically
from recbench.formats.reading import read_rows
from recbench.formats.rows import Cause, Row
from recbench.formats.study import Study
from recbench.recovery.trigger import evidence_text
from recbench.report.advice import warnings_of
from recbench.report.flags import flag_lines
from recbench.report.outlook import outlook_lines
from recbench.report.plots import draw_plots
from recbench.report.tables import CAUSES, cause_of, study_tables, verdict_lines

MAX_ROWS = 10_000
MAX_CONTEXT_CHARACTERS = 20_000_000


def write_html(study: Study, folder: Path, target: Path) -> None:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("assets")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        finalize=lambda value: escape_controls(value) if type(value) is str else value,
    )
    data = _explorer_data(study, folder)
    page = templates.get_template("report.html").render(
        study=study,
        verdicts=[*verdict_lines(study), *outlook_lines(study)],
        warnings=warnings_of(study, folder),
        flags=flag_lines(study, folder),
        tables=study_tables(study),
        plots=draw_plots(study),
        commands=commands(study, folder),
        total_rows=sum(entry.n for entry in study.summary),
        shown_rows=len(data["rows"]),
        texts_left_out=data["texts"].count(None),
        # With no "<", nothing in the data can end its element, and the rest stays searchable.
        data=Markup(json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")),
    )
    write_atomically(target, page.encode())


def commands(study: Study, folder: Path) -> list[str]:
    place = f"outputs/{folder.absolute().name}"
    lines = [
        ["verify", place],
        ["verify", place, "--replay", "8"],
        ["rerun", f"protocols/{study.protocol.stem}.yaml"],
    ]
    return [shlex.join(["recbench", *line]) for line in lines]


def _explorer_data(study: Study, folder: Path) -> dict[str, Any]:
    """The first items of every cell. Each distinct context is held once."""
    sizes, rows, room = [entry.n for entry in study.summary], [], MAX_CONTEXT_CHARACTERS
    a_cell = max(sizes) if sum(sizes) <= MAX_ROWS else max(MAX_ROWS // len(sizes), 1)
    numbers: dict[int, int] = {}
    texts: list[str | None] = []

    def held(text: str) -> int:
        nonlocal room
        if (key := hash(text)) not in numbers:
            numbers[key] = len(texts)
            room -= len(text)
            texts.append(escape_controls(text) if room >= 0 else None)
        return numbers[key]

    all_rows, has_repeats = read_rows(folder), study.protocol.repeats > 1
    for index, size in enumerate(sizes):
        for position, row in enumerate(islice(all_rows, size)):
            if position < a_cell:
                context = row.compression.active if row.compression else row.calls[-1].context if row.calls else ""
                rows.append(
                    {
                        "cell": index,
                        "id": escape_controls(f"{row.item_id}, repeat {row.repeat}" if has_repeats else row.item_id),
                        "question": escape_controls(row.question),
                        "answers": [escape_controls(target) for target in (row.expected, *row.accepted)],
                        "replies": [[title, escape_controls(text)] for title, text in _replies(row)],
                        "correct": row.correct,
                        "why": escape_controls(_why(study, row)),
                        "context": held(context) if row.calls or row.compression else None,
                        "evidence": held(evidence_text(row.retrieval.excerpts)) if row.retrieval else None,
                    }
                )
    cells = [
        {key: escape_controls(str(getattr(cell, key))) for key in ("name", "system", "family", "seed")}
        for cell in study.protocol.cells
    ]
    return {"cells": cells, "rows": rows, "texts": texts}


def _replies(row: Row) -> list[tuple[str, str]]:
    """Each under its title."""
    found, prompted = [], 0
    for number, call in enumerate(row.calls, 1):
        if call.written_by_system:
            title = f"Call {number}"
        else:
            title = "Retry" if prompted else "Reply"
            prompted += 1
        found.append((title, call.as_reply().text_with_calls))
    if not prompted:
        found.append((f"Tool: {row.tool}" if row.tool else "Answer", row.reply))
    return found


def _why(study: Study, row: Row) -> str:
    tool_error = row.calls[-1].tool_error if row.calls else None
    if row.cause is Cause.TOKEN_LIMIT:
        return CAUSES[row.cause]
    if 0 < row.score < 1:
        return f"score {row.score:.2f}"
    return row.error or tool_error or (CAUSES[cause_of(study, row.system, row.cause)] if row.cause else "")
