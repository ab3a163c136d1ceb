"""Joins the rows that the cells have logged into one study folder."""

import contextlib
import hashlib
import platform
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from pydantic_core import to_json

import recbench
from recbench.analysis.bill import Meter
from recbench.analysis.conclusions import Tally, claims_of, conclude
from recbench.analysis.evidence import PlannedGroups
from recbench.core.row import Row
from recbench.core.values import hash_without
from recbench.diagnostics import CellDiagnosis, study_figures
from recbench.engine.design import Design
from recbench.engine.workspace import Workspace
from recbench.files import copy_atomically, read_json, replacing, write_atomically
from recbench.formats.config import Gates
from recbench.formats.ledger import Entry
from recbench.formats.messages import MESSAGES_FILE, packing
from recbench.formats.protocol import Protocol
from recbench.formats.sources import source_file
from recbench.formats.study import ROWS_FILE, STUDY_FILE, STUDY_FORMAT, Calibration, Environment, StoredStudy
from recbench.formats.wording import WORDING, Sentences
from recbench.systems.details import Setup

_LIBRARIES = ("bm25s", "hydra-core", "ollama", "scipy", "tiktoken", "torch", "transformers", "vllm")


def assemble(
    protocol: Protocol,
    design: Design,
    planned: PlannedGroups,
    workspace: Workspace,
    environment: Environment,
    ledger: Sequence[Entry],
    folder: Path,
) -> StoredStudy:
    """Writes the rows and the sources into `folder`, and returns the study for `write_study` to complete."""
    calibrations = {
        cell.name: Calibration.model_validate(read_json(workspace.calibration(index)))
        for index, cell in enumerate(protocol.cells)
        if protocol.behaviour(cell).chooses_model
    }
    tallies = {cell.name: Tally(protocol, cell, planned.least_chance([cell])) for cell in protocol.cells}
    diagnoses = [
        CellDiagnosis(Setup.of(protocol, cell, calibrations.get(cell.name)), type(design.systems[cell.system]))
        for cell in protocol.cells
    ]
    digest, meter = hashlib.sha256(), Meter(protocol.models)
    with replacing(folder / ROWS_FILE) as file, packing(folder / MESSAGES_FILE, protocol) as packed:
        for index, stored in workspace.rows_in_order():
            row, line = Row.model_validate(stored), packed(stored)
            tallies[row.cell].add(row, meter.add(row))
            diagnoses[index].add_row(row, diagnoses[index].details_of(row))
            digest.update(line)
            file.write(line)
    sources = {each for pin in protocol.families.values() for each in (pin.source_sha256, pin.probes_sha256) if each}
    for sha256 in sources | {test.calls_sha256 for test in planned.judge_tests}:
        copy_atomically(source_file(workspace.folder, sha256), source_file(folder, sha256))
    summary = tuple(
        tally.summary().model_copy(update=diagnosis.summary())
        for tally, diagnosis in zip(tallies.values(), diagnoses, strict=True)
    )
    failures = {name: sum(each.sums[name] for each in diagnoses) for name in Gates.model_fields}
    failures["no_errors"] += sum(row.error is not None for each in calibrations.values() for row in each.evidence)
    gates, comparisons = conclude(protocol, planned, tallies, summary, ledger, failures)
    claims, sentences = claims_of(comparisons), Sentences(protocol)
    study = StoredStudy(
        format=STUDY_FORMAT,
        command=None,
        protocol=protocol,
        protocol_sha256=protocol.sha256,
        environment=environment,
        summary=summary,
        routing=tuple(calibrations.values()),
        judge_tests=planned.judge_tests,
        comparisons=comparisons,
        gates=gates,
        claim_data=claims,
        wording=WORDING,
        claims=tuple(sentences.claim(claim, comparisons[claim.comparison]) for claim in claims),
        limitations=sentences.limitations(environment, summary),
        next_step=None,
        regressions=None,
        ledger=tuple(ledger),
        rows_sha256=digest.hexdigest(),
        payload_sha256="",
    )
    return study.model_copy(update=study_figures(study, diagnoses))


def write_study(study: StoredStudy, folder: Path) -> StoredStudy:
    """Returns the study with the hash that it was written with."""
    value = study.plain()
    value["payload_sha256"] = hash_without(value, "payload_sha256")
    write_atomically(folder / STUDY_FILE, to_json(value, indent=1) + b"\n")
    return study.model_copy(update={"payload_sha256": value["payload_sha256"]})


def library_versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "recbench": recbench.__version__}
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def processor_name() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
