"""`recbench history`"""

import argparse
import contextlib
from collections import defaultdict
from pathlib import Path

from recbench.cli.places import places
from recbench.console import say
from recbench.core.errors import UsageError
from recbench.engine.ledger import Ledger
from recbench.formats.ledger import Entry
from recbench.formats.protocol import Protocol, read_protocol
from recbench.formats.reading import read_study
from recbench.formats.study import STUDY_FILE, Study
from recbench.report.answer import Answer
from recbench.report.subject import data_of, models_of, some, systems_of

_MOST_STUDIES = 3


def run(arguments: argparse.Namespace) -> int:
    paths = places(arguments).paths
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


def _studies(outputs: Path) -> defaultdict[str, list[tuple[Study, Path]]]:
    """Each with its folder, by its protocol's hash and the oldest first. `verify` says why one cannot be read."""
    found = []
    for file in sorted(outputs.glob(f"*/{STUDY_FILE}")):
        with contextlib.suppress(UsageError):
            found.append((read_study(file), file.parent))
    by_protocol = defaultdict(list)
    for study, folder in sorted(found, key=lambda each: (each[0].environment.started, len(each[0].ledger))):
        by_protocol[study.protocol_sha256].append((study, folder))
    return by_protocol


def _title(protocol: Protocol, studies: list[tuple[Study, Path]]) -> str:
    """Only a study knows the name of its file."""
    data = data_of(studies[-1][0]) if studies else some(protocol.families)
    return f"{protocol.name} ({protocol.phase}): {systems_of(protocol)} with {models_of(protocol)} on {data}"


def _study_lines(studies: list[tuple[Study, Path]]) -> list[str]:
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
