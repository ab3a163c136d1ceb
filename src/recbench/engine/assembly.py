"""Joins the cells' rows into one study folder."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from recbench.engine.conclusions import check_gates, claims_of, compare, count_pairs, router_bounds
from recbench.engine.tally import Tally
from recbench.engine.workspace import Workspace
from recbench.files import copy_atomically, read_json, read_lines, replacing, write_atomically
from recbench.formats import wording
from recbench.formats.ledger import Entry
from recbench.formats.protocol import Protocol
from recbench.formats.rows import Row
from recbench.formats.sources import source_file
from recbench.formats.study import FORMAT, ROWS_FILE, STUDY_FILE, Environment, Routing, Study, hash_without


def assemble(
    protocol: Protocol, workspace: Workspace, environment: Environment, ledger: Sequence[Entry], folder: Path
) -> Study:
    tallies = {cell.name: Tally(protocol, cell) for cell in protocol.cells}
    routings, digest = [], hashlib.sha256()
    with replacing(folder / ROWS_FILE) as file:
        for index, cell in enumerate(protocol.cells):
            if protocol.behaviour(cell).mode == "route":
                routings.append(Routing.model_validate(read_json(workspace.routing(index))))
            for line in read_lines(workspace.rows(index)):
                tallies[cell.name].add(Row.model_validate_json(line))
                digest.update(line)
                file.write(line)
    for sha256 in {family.source_sha256 for family in protocol.families.values() if family.source_sha256}:
        copy_atomically(source_file(workspace.folder, sha256), source_file(folder, sha256))
    summary = tuple(tally.summary() for tally in tallies.values())
    gates = check_gates(protocol, list(tallies.values()), routings)
    comparisons = compare(protocol, [count_pairs(pairing, tallies) for pairing in protocol.comparisons], gates, ledger)
    claims, sentences = claims_of(comparisons), wording.wording_of(protocol, wording.NEWEST)
    value = Study(
        format=FORMAT,
        protocol=protocol,
        protocol_sha256=protocol.sha256,
        environment=environment,
        summary=summary,
        routing=tuple(routings),
        router_bounds=router_bounds(protocol, summary),
        comparisons=comparisons,
        gates=gates,
        claim_data=claims,
        wording=wording.NEWEST,
        claims=tuple(sentences.claim(claim, comparisons[claim.comparison]) for claim in claims),
        limitations=sentences.limitations(environment, summary),
        ledger=tuple(ledger),
        rows_sha256=digest.hexdigest(),
        payload_sha256="",
    ).plain()
    value["payload_sha256"] = hash_without(value, "payload_sha256")
    write_atomically(folder / STUDY_FILE, json.dumps(value, indent=1, ensure_ascii=False).encode() + b"\n")
    return Study.model_validate(value)
