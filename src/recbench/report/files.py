"""Writes a study's report as one HTML file that needs no network, as Markdown for a pull request, and as CSV."""

import csv
import html
import io
import json
import re
import shlex
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from recbench.console import escape_controls
from recbench.files import replacing, write_atomically
from recbench.formats.config import GATE_MEANINGS
from recbench.formats.study import CSV_COLUMNS, StoredStudy
from recbench.report.answer import PROVISIONAL, Answer, command_line
from recbench.report.caveats import flag_lines, warnings_of
from recbench.report.explorer import Explorer
from recbench.report.plots import draw_plots
from recbench.report.tables import COMPARISONS, gates_line, overview, study_tables, terms_of
from recbench.report.verdicts import Verdict
from recbench.systems.details import Table

_PHASES = {
    "development": "items for trying things out, which make no claims",
    "holdout": "items that were set aside, the only ones that can make a claim",
}


def write_html(answer: Answer, target: Path) -> None:
    study, folder = answer.study, answer.folder
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("assets")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        finalize=lambda value: escape_controls(value) if type(value) is str else value,
    )
    explorer = Explorer(answer)
    page = templates.get_template("report.html").render(
        answer=answer,
        study=study,
        explorer=explorer,
        title=f"{study.protocol.name} on {study.data_name}",
        facts=_facts(study),
        provisional=PROVISIONAL,
        command_line=command_line,
        warnings=warnings_of(answer),
        flags=flag_lines(answer),
        gate_terms=GATE_MEANINGS,
        overview=overview(answer),
        tables=study_tables(answer),
        terms_of=terms_of,
        links={COMPARISONS: explorer.comparison_links},
        plots=draw_plots(answer),
        commands=_commands(study, folder),
        # With no "<", nothing in the data can end its element, and the rest stays searchable.
        data=Markup(json.dumps(explorer.data(), ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")),
    )
    write_atomically(target, page.encode())


def _commands(study: StoredStudy, folder: Path) -> list[str]:
    """A report is shared, so it shows no more of a folder outside the working one than its last two names."""
    folder = folder.resolve()
    place = str(folder.relative_to(Path.cwd() if folder.is_relative_to(Path.cwd()) else folder.parent.parent))
    lines = ["verify", place], ["verify", place, "--replay", "8"], ["rerun", f"protocols/{study.protocol.stem}.yaml"]
    return [shlex.join(["recbench", *line]) for line in lines]


def _facts(study: StoredStudy) -> dict[str, str]:
    protocol = study.protocol
    data = []
    for label, family in protocol.families.items():
        file = study.data_file(label)
        size = f"up to {family.n} items" if protocol.stops_early else f"{family.n} items"
        data.append(f"{file} ({size} of {label})" if file else f"{label} ({size})")
    versions = {f"{pin.name} {pin.version}": None for pin in protocol.systems.values()}
    recbench_version = study.environment.libraries.get("recbench")
    return {
        "Data": ", ".join(data),
        "Model": ", ".join(protocol.model_names),
        "Versions": ", ".join([*versions, *([f"recbench {recbench_version}"] if recbench_version else [])]),
        "Run": f"{study.environment.started[:10]}, on {protocol.phase} ({_PHASES[protocol.phase]})",
    }


def write_markdown(answer: Answer, target: Path) -> None:
    study, folder = answer.study, answer.folder
    run = f"Run on {study.environment.started[:10]}: {study.protocol.short_model_names} on {study.data_name}."
    blocks = [f"# {as_markdown(study.protocol.name)} ({study.protocol.phase})", as_markdown(run)]
    blocks += [*map(verdict_as_markdown, answer.verdicts), *([as_markdown(PROVISIONAL)] if answer.pick else [])]
    if step := answer.next_step:
        blocks.append(as_markdown(step.advice))
        blocks += [_code_block([command_line(step.arguments)])] if step.arguments else []
        blocks += [as_markdown(" ".join(step.remarks))] if step.remarks else []
    blocks += map(as_markdown, answer.about_the_judge)
    blocks += [as_markdown(f"Warning: {warning}") for warning in warnings_of(answer)]
    blocks.append(as_markdown(gates_line(study)))
    blocks += [_markdown_table(table) for table in (overview(answer), *study_tables(answer)) if not table.is_minor]
    for title, lines in (("Flags", flag_lines(answer)), ("Limitations", study.limitations)):
        blocks += [f"## {title}", "\n".join(f"- {as_markdown(line)}" for line in lines)] if lines else []
    blocks += ["## Check it", f"Protocol `{study.protocol.sha256}`", _code_block(_commands(study, folder))]
    write_atomically(target, "\n\n".join(blocks).encode() + b"\n")


def verdict_as_markdown(verdict: Verdict) -> str:
    lines = "\n".join(f"- {as_markdown(line)}" for line in verdict.lines)
    return f"{as_markdown(verdict.finding)}\n\n{lines}".strip()


def _code_block(lines: list[str]) -> str:
    return "\n".join(f"    {' '.join(escape_controls(line).splitlines())}" for line in lines)


def _markdown_table(table: Table) -> str:
    lines = [map(as_markdown, line) for line in (table.columns, ["---"] * len(table.columns), *table.rows)]
    return f"## {as_markdown(table.title)}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def as_markdown(text: str) -> str:
    """Returns one line in which no character is markup. An underscore inside a word is none."""
    flat = " ".join(escape_controls(text).split())
    flat = re.sub(r"[\\`*\[\]|#~$@!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", r"\\\g<0>", flat)
    return html.escape(flat, quote=False)


def write_csv(answer: Answer, target: Path) -> None:
    """Writes the rows so that a spreadsheet can open them safely."""
    with replacing(target) as file:
        text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")  # Excel needs the BOM
        writer = csv.writer(text)
        writer.writerow(CSV_COLUMNS)
        for values in answer.diagnosis.row_values():
            writer.writerow(_field(values.get(column)) for column in CSV_COLUMNS)
        text.detach()


def _field(value: str | float | None) -> str | float | None:
    if not isinstance(value, str):
        return int(value) if isinstance(value, bool) else value
    text = escape_controls(value)
    return f"'{text}" if text.startswith("\t") or text.lstrip().startswith(tuple("=+-@＝＋－＠")) else text
