"""`recbench history`"""

import argparse
import contextlib

from recbench.cli.places import add_places, places
from recbench.console import say
from recbench.core.errors import UsageError
from recbench.engine.ledger import Ledger
from recbench.formats.ledger import Entry
from recbench.formats.protocol import Protocol, read_protocol
from recbench.formats.reading import read_study
from recbench.formats.study import STUDY_FILE

add_arguments = add_places


def run(arguments: argparse.Namespace) -> int:
    paths = places(arguments).paths
    files = sorted(paths.protocols.glob("*.yaml"), key=lambda path: path.stat().st_mtime)
    protocols = {protocol.sha256: protocol for protocol in map(read_protocol, files)}
    entries = Ledger(paths.protocols).history()
    if not protocols and not entries:
        say(f"There are no protocols in {paths.protocols}.")
    # Holdouts come in the ledger's order, which a checkout keeps and file times do not.
    for sha256 in dict.fromkeys([*(entry.protocol_sha256 for entry in entries), *protocols]):
        own, protocol = [entry for entry in entries if entry.protocol_sha256 == sha256], protocols.get(sha256)
        say(f"{protocol.stem} ({protocol.phase})" if protocol else f"{own[0].name}-{sha256[:12]} (its file is gone)")
        lines = _lineage(sha256, protocols) + _ledger_lines(own, [e for e in entries if e.continues == sha256])
        if protocol and not any(entry.event == "completed" for entry in own):
            for file in sorted(paths.outputs.glob(f"{protocol.stem}-*/{STUDY_FILE}"))[-1:]:
                with contextlib.suppress(UsageError):
                    lines += [f"latest study: {'; '.join(read_study(file).results())}"]
        for line in lines:
            say(f"  {line}")
    return 0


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
    lines, runs = [], 0
    for entry in entries:
        if entry.event == "opened":
            overlaps = "".join(f"; shares items with {other[:12]}" for other in entry.overlaps)
            lines.append(f"opened {entry.time}{overlaps}")
        elif entry.event == "continued":
            lines.append(f"continued the holdout of {str(entry.continues)[:12]} with other limits, {entry.time}")
        elif entry.event == "completed":
            claims = [f"claim: {winner} beats {loser}" for winner, loser in entry.claimed]
            claims += [f"claim: {a} is no worse than {b} within {margin:g}" for a, b, margin in entry.no_worse]
            if claims and any(each.overlaps for each in entries):
                claims.append("void, since a merge showed that its items had been used")
            outcome = "; ".join([*entry.results, *(claims or ["no claim"])])
            lines.append(f"{'replicated' if runs else 'completed'} {entry.time}: {outcome}")
            runs += 1
    lines += [f"continued by {entry.stem}" for entry in continuations]
    abandoned = not runs and not continuations and any(entry.event == "opened" for entry in entries)
    return [*lines, "abandoned or unfinished"] if abandoned else lines
