"""The commands that read stored studies: `verify`, `report`, `log`, `ui` and `history`."""

import argparse
import contextlib
import os
import socket
import sqlite3
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from recbench.console import note, say
from recbench.core.errors import RecbenchError, UsageError
from recbench.core.values import some
from recbench.files import read_json
from recbench.formats.config import StudyConfig
from recbench.formats.labels import LABELS_FILE, StoredLabels
from recbench.formats.ledger import Entry
from recbench.formats.protocol import Protocol, read_protocol
from recbench.formats.reading import read_study
from recbench.formats.study import REPORT_FILE, STUDY_FILE, StoredStudy, study_file

if TYPE_CHECKING:
    from recbench.report.answer import Answer

MARKDOWN_FILE = "report.md"
_MOST_STUDIES = 3


def verify_command(arguments: argparse.Namespace) -> int:
    from recbench.analysis.labels import labelling_of
    from recbench.api import replay_count, verify
    from recbench.components import audit_for
    from recbench.report.labels import Labels
    from recbench.report.terminal import print_findings, print_verdicts

    count = replay_count(arguments.replay)
    value = read_json(file := study_file(arguments.path))
    if audit := audit_for(value):
        if count:
            raise UsageError(
                "A published file does not hold its prompts, so it cannot be replayed.", "Leave --replay out."
            )
        findings = audit.audit(value, file)
    else:
        findings = verify(file, arguments.replay, arguments.code, arguments.overrides)
        if findings.intact:
            study = read_study(file)
            if (file.parent / LABELS_FILE).exists():
                try:
                    labels = Labels(study, labelling_of(study, file.parent), StoredLabels.beside(study, file.parent))
                    findings.notes += [f"Not verified: {labels.verdict(each).finding}" for each in labels.contradicted]
                except UsageError as error:  # no hash covers the labels, so the study is still intact
                    findings.notes.append(f"The labels were not read: {error}")
            print_verdicts(study)
    print_findings(findings)
    return 1 if findings.failure_count else 2 if findings.missing_code else 0


def report_command(arguments: argparse.Namespace) -> int:
    from recbench.report.files import write_csv, write_html, write_markdown
    from recbench.report.terminal import print_study

    if arguments.format == "text" and arguments.output:
        raise UsageError("--format text prints, and writes no file.", "Leave --output out, and redirect the output.")
    answer = stored_answer(arguments.path, arguments.code, otherwise="it gets no report")
    without_code = [each.setup.cell.system for each in answer.diagnosis.cells.values() if not each.has_code]
    for system in dict.fromkeys(without_code):
        note(f"Notice: {system} is a plugin, so the report has its own tables only if you pass its file as --code.")
    chosen = "markdown" if arguments.format == "md" else arguments.format
    if chosen == "text":
        print_study(answer, verbose=True)
    writers = {
        "html": (REPORT_FILE, write_html),
        "markdown": (MARKDOWN_FILE, write_markdown),
        "csv": ("rows.csv", write_csv),
    }
    for kind, (name, write) in writers.items():
        if chosen in (None, kind):
            target = (arguments.output or answer.folder).absolute() / name
            write(answer, target)
            print(target)
    return 0


def log_command(arguments: argparse.Namespace) -> int:
    from recbench.report.tracking import Tracker

    config, folder = _places(arguments), _intact_study(arguments.path, (), otherwise="it is not logged")
    with Tracker(config.tracking.model_copy(update={"enabled": True}), config.paths) as tracker:
        logged = tracker.log(folder)
    if logged is None:
        return 1
    say("\n".join(logged.lines(verbose=True)))
    return 0


def stored_answer(path: Path, code: Sequence[Path], otherwise: str) -> "Answer":
    from recbench.report.answer import Answer

    folder, study = _intact_study(path, code, otherwise), read_study(study_file(path))
    if study.next_step:
        study = study.model_copy(update={"next_step": study.next_step.as_recorded()})
    return Answer(study, folder, code)


def _intact_study(path: Path, code: Sequence[Path], otherwise: str) -> Path:
    """Verifies a study, and returns its folder."""
    from recbench.verify.study import verify_study

    file = study_file(path).absolute()
    if (findings := verify_study(file, code)).failure_count:
        raise RecbenchError(f"{file} is not intact, so {otherwise}.", findings.pointer)
    return file.parent


def _places(arguments: argparse.Namespace) -> StudyConfig:
    """Reads the overrides that say where a project and its MLflow store are. Without any, Hydra is not loaded."""
    if not arguments.overrides:
        return StudyConfig()
    from recbench.config.rerun import places_of

    return places_of(arguments.overrides)


def ui_command(arguments: argparse.Namespace) -> int:
    from recbench.report.tracking import QUIET, RunStore, without_credentials

    config = _places(arguments)
    store = RunStore.of(config.tracking, config.paths)
    if store.is_server:
        say(f"That server has its own UI: {without_credentials(store.uri)}")
        return 0
    if not store.chosen_uri and not store.own_database.is_file():
        raise UsageError(f"There is no MLflow store in {config.paths.mlruns}.", "Run a study first, or set paths.root.")
    try:
        socket.create_server(("127.0.0.1", arguments.port)).close()
    except (OSError, OverflowError):
        raise UsageError(
            f"Port {arguments.port} is not free.", "Pass --port, and use it in the printed links."
        ) from None
    try:
        store.follow_a_move()
        page = store.page_of_runs()
    except sqlite3.DatabaseError as error:
        raise UsageError(
            f"{without_credentials(store.uri)} cannot be used as an MLflow store: {error}.",
            "Check tracking.uri, and that the file can be written. `recbench log STUDY` fills a new store.",
        ) from None
    say(f"MLflow is starting. The runs are at http://127.0.0.1:{arguments.port}/{page}")
    say("Ctrl-C stops it.")
    options = ["--backend-store-uri", store.uri, "--host", "127.0.0.1", "--port", str(arguments.port), "--workers", "1"]
    # Python and uvicorn would both import from the working folder, where a user's six.py would replace the real one.
    options += ["--uvicorn-opts", f"--app-dir {os.devnull}"]
    command = [sys.executable, "-m", "mlflow", "server", "--no-serve-artifacts", *options]
    environment = {**os.environ, **QUIET, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "PYTHONSAFEPATH": "1"}
    if os.name == "posix":  # so that a signal reaches the server itself
        os.execve(sys.executable, command, environment)
    return subprocess.run(command, env=environment, check=False).returncode


def history_command(arguments: argparse.Namespace) -> int:
    from recbench.analysis.ledger import Ledger

    paths = _places(arguments).paths
    protocols = {each.sha256: each for each in map(read_protocol, sorted(paths.protocols.glob("*.yaml")))}
    entries = Ledger(paths.protocols).history()
    studies = _studies(paths.outputs)
    protocols |= {sha256: own[0][0].protocol for sha256, own in studies.items()}
    times = [(entry.time, entry.protocol_sha256) for entry in entries]
    times += [(own[0][0].environment.started, sha256) for sha256, own in studies.items()]
    first_run: dict[str, str] = {}
    for time, sha256 in sorted(times, key=lambda each: each[0]):
        first_run.setdefault(sha256, time)
    if not protocols and not entries:
        say(f"There are no studies in {paths.root}.")
    for sha256 in dict.fromkeys([*first_run, *protocols]):
        own = [entry for entry in entries if entry.protocol_sha256 == sha256]
        date = first_run[sha256][:10] if sha256 in first_run else "no run here"
        protocol = protocols.get(sha256)
        say(f"{date}  {_title(protocol, studies[sha256]) if protocol else f'{own[0].name}, whose protocol is gone'}")
        lines = _study_lines(studies[sha256])
        lines += _lineage(sha256, protocols) + _ledger_lines(own, [e for e in entries if e.continues == sha256])
        for line in [*lines, f"protocol {protocol.stem if protocol else own[0].stem}"]:
            say(f"  {line}")
        say("")
    return 0


def _studies(outputs: Path) -> defaultdict[str, list[tuple[StoredStudy, Path]]]:
    """Groups the studies and their folders by protocol hash, the oldest first. It skips any that cannot be read."""
    found = []
    for file in sorted(outputs.glob(f"*/{STUDY_FILE}")):
        with contextlib.suppress(UsageError):
            found.append((read_study(file), file.parent))
    by_protocol = defaultdict(list)
    for study, folder in sorted(found, key=lambda each: (each[0].environment.started, len(each[0].ledger))):
        by_protocol[study.protocol_sha256].append((study, folder))
    return by_protocol


def _title(protocol: Protocol, studies: list[tuple[StoredStudy, Path]]) -> str:
    """A protocol does not have the name of the data file, so the name is taken from a study if there is one."""
    data = studies[-1][0].data_name if studies else some(protocol.families)
    systems = some((pin.name for pin in protocol.systems.values()), at_most=4)
    return f"{protocol.name} ({protocol.phase}): {systems} with {protocol.short_model_names} on {data}"


def _study_lines(studies: list[tuple[StoredStudy, Path]]) -> list[str]:
    from recbench.report.answer import Answer

    lines = [f"earlier runs: {len(studies) - _MOST_STUDIES}"] if len(studies) > _MOST_STUDIES else []
    for study, folder in studies[-_MOST_STUDIES:]:
        is_replication = any(entry.event == "completed" for entry in study.ledger)
        try:
            verdict = Answer(study, folder).summary()
        except UsageError as error:
            verdict = str(error)
        path = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
        lines += [f"{'replicated' if is_replication else 'ran'} {_minute(study.environment.started)}: {verdict}"]
        lines += [f"  {path}"]
    return lines


def _minute(time: str) -> str:
    return f"{time[:10]} {time[11:16]} UTC"


def _lineage(sha256: str, protocols: dict[str, Protocol]) -> list[str]:
    lines = []
    if sha256 in protocols and (link := protocols[sha256].supersedes):
        earlier = protocols[link.protocol].stem if link.protocol in protocols else link.protocol[:12]
        lines.append(f"supersedes {earlier} ({link.status}): {link.reason}")
    for later in protocols.values():
        if later.supersedes and later.supersedes.protocol == sha256:
            lines.append(f"{later.supersedes.status}, and superseded by {later.stem}")
    return lines


def _ledger_lines(entries: list[Entry], continuations: list[Entry]) -> list[str]:
    """A ledger that was merged, or that an older release wrote, may have several complete runs of one protocol."""
    lines, runs = [], 0
    for entry in entries:
        if entry.event == "opened":
            overlaps = "".join(f"; shares items with {other[:12]}" for other in entry.overlaps)
            lines.append(f"holdout opened {_minute(entry.time)}{overlaps}")
        elif entry.event == "continued":
            lines.append(f"continued the holdout of {str(entry.continues)[:12]} with other limits")
        elif entry.event == "completed":
            claims = [f"claim: {winner} beats {loser}" for winner, loser in entry.claimed]
            claims += [f"claim: {a} is no worse than {b} within {margin:g}" for a, b, margin in entry.no_worse]
            if claims and any(each.overlaps for each in entries):
                claims.append("void, since a merge showed that its items had been used")
            outcome = "; ".join([*entry.results, *(claims or ["no claim"])])
            lines.append(f"{'replicated' if runs else 'completed'} {_minute(entry.time)}: {outcome}")
            runs += 1
    lines += [f"continued by {entry.stem}" for entry in continuations]
    abandoned = not runs and not continuations and any(entry.event == "opened" for entry in entries)
    return [*lines, "abandoned or unfinished"] if abandoned else lines
