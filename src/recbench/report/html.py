"""`report.html`: one file that needs no network."""

import json
import shlex
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from recbench.console import escape_controls
from recbench.files import write_atomically
from recbench.formats.study import Study
from recbench.report import terms
from recbench.report.advice import warnings_of
from recbench.report.answer import PROVISIONAL, Answer, NextStep
from recbench.report.explorer import Explorer
from recbench.report.flags import flag_lines
from recbench.report.overview import overview
from recbench.report.plots import draw_plots
from recbench.report.subject import data_file, data_of
from recbench.report.tables import CAUSES, COMPARISONS, Table, study_tables

_WITHOUT_A_COMMAND = NextStep("Run the sweep again to print the command that confirms it on the holdout.")


def write_html(answer: Answer, target: Path, next_step: NextStep | None = None) -> None:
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
        study=study,
        title=f"{study.protocol.name} on {data_of(study)}",
        facts=_facts(study),
        verdicts=[*answer.claims_in_short(), *answer.verdicts()],
        headlines=max(len(study.claims), 1),
        what_to_do=answer.what_to_do(),
        provisional=PROVISIONAL,
        next_step=(next_step or _WITHOUT_A_COMMAND) if answer.pick else None,
        other_verdicts=answer.other_verdicts(),
        warnings=warnings_of(study, folder),
        flags=flag_lines(study, folder),
        gate_terms=terms.GATES,
        overview=overview(answer),
        tables=study_tables(study),
        terms_of=_terms_of,
        links={COMPARISONS: explorer.comparison_links},
        pick_link=explorer.pick_link,
        plots=draw_plots(answer),
        commands=commands(study, folder),
        total_rows=sum(entry.n for entry in study.summary),
        shown_rows=len(explorer.rows),
        texts_left_out=explorer.texts.count(None),
        # With no "<", nothing in the data can end its element, and the rest stays searchable.
        data=Markup(json.dumps(explorer.data(), ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")),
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


def _facts(study: Study) -> dict[str, str]:
    protocol = study.protocol
    data = []
    for label, family in protocol.families.items():
        file = data_file(study, label)
        size = f"up to {family.n} items" if protocol.stops_early else f"{family.n} items"
        data.append(f"{file} ({size} of {label})" if file else f"{label} ({size})")
    versions = {f"{pin.name} {pin.version}": None for pin in protocol.systems.values()}
    recbench_version = study.environment.libraries.get("recbench")
    return {
        "Data": ", ".join(data),
        "Model": ", ".join(dict.fromkeys(pin.name for pin in protocol.models.values())),
        "Versions": ", ".join([*versions, *([f"recbench {recbench_version}"] if recbench_version else [])]),
        "Run": f"{study.environment.started[:10]}, on {protocol.phase} ({terms.PHASES[protocol.phase]})",
    }


def _terms_of(table: Table) -> dict[str, str]:
    known = terms.COLUMNS | {label: terms.CAUSES[cause] for cause, label in CAUSES.items()}
    names = ["difference" if column.startswith("difference") else column for column in table.columns]
    return {name: known[name] for name in names if name in known}
