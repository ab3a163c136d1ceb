"""Joins the cells' rows into one study folder."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from recbench.engine.comparisons import claims_of, compare
from recbench.engine.conclusions import check_gates, router_bounds
from recbench.engine.demand import Demand
from recbench.engine.evidence import paired_groups
from recbench.engine.planned import PlannedGroups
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
    protocol: Protocol,
    planned: PlannedGroups,
    workspace: Workspace,
    environment: Environment,
    ledger: Sequence[Entry],
    folder: Path,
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
    demand, outcomes = Demand(protocol, planned, ledger), {name: tally.outcomes for name, tally in tallies.items()}
    for pairing, evidence in zip(protocol.comparisons, demand.evidence, strict=True):
        evidence.add_all(paired_groups(pairing, outcomes))
    gates = check_gates(protocol, list(tallies.values()), routings, demand)
    comparisons = compare(protocol, demand.evidence, gates, ledger, _mostly_cut_off(protocol, tallies))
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


def _mostly_cut_off(protocol: Protocol, tallies: Mapping[str, Tally]) -> set[tuple[str, ...]]:
    sides = {side for pairing in protocol.comparisons for side in (pairing.a_cells, pairing.b_cells)}
    return {
        side
        for side in sides
        if 2 * sum(tallies[name].counts["misses_at_limit"] for name in side) > sum(tallies[name].rows for name in side)
    }
