"""From a design to its protocol: every identity is pinned before anything runs."""

import hashlib
from itertools import combinations
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from recbench import tokens
from recbench.components import code_sha256
from recbench.core.differences import differences
from recbench.core.errors import UsageError
from recbench.core.hashing import canonical_json
from recbench.core.item import Phase
from recbench.core.settings import Component
from recbench.engine.design import Design
from recbench.engine.pairing import pair_cells
from recbench.families.base import MAX_ITEMS, Family, Source, StoredSource
from recbench.formats.config import StudyConfig
from recbench.formats.protocol import FORMAT, FamilyPin, ModelPin, Protocol, SystemPin, Tokenizer
from recbench.formats.study import source_file
from recbench.models.base import Model
from recbench.systems.base import System

_IDENTITIES = ("tokenizer", "models", "systems", "families")
_PATIENCE = ("retries", "backoff_s")


def pin(design: Design, config: StudyConfig, folder: Path) -> Protocol:
    """Leaves the families' sources in `folder`. Cheap checks come first, so bad input fails early."""
    parts = _pin_parts(design, config, folder)
    budgeted = {
        compared.system
        for cell, compared in zip(design.cells, design.compared_cells, strict=True)
        if parts["systems"][cell.system].behaviour.takes != "nothing"
    }
    comparisons = pair_cells(design.compared_cells, design.system_names, budgeted, config.comparisons)
    stored = {**parts, "comparisons": comparisons, "gates": config.gates, "policy": config.policy}
    return Protocol.model_validate(to_jsonable_python(stored))


def pin_again(design: Design, config: StudyConfig, folder: Path, frozen: Protocol) -> Protocol:
    """Refuses to go on unless every identity is what `frozen` says."""
    now = to_jsonable_python(_pin_parts(design, config, folder))
    stored = frozen.plain()
    drifted = differences({key: stored[key] for key in _IDENTITIES}, now)
    if drifted:
        raise UsageError(
            "The protocol cannot run as it was frozen. These identities drifted:\n  " + "\n  ".join(map(str, drifted)),
            "\nRestore them, or run the experiment anew, which freezes another protocol.",
        )
    return frozen


def _pin_parts(design: Design, config: StudyConfig, folder: Path) -> dict[str, Any]:
    families = {label: _family(family, config.phase, folder) for label, family in design.families.items()}
    for cell in design.cells:
        design.systems[cell.system].check_budget(design.budgets[cell.budget])
    models = {label: pin_model(model) for label, model in design.models.items()}
    _refuse_twins(design.models, models)
    tokens.vocabulary_folder()
    systems = {label: pin_system(system, design.system_names[label]) for label, system in design.systems.items()}
    return {
        "format": FORMAT,
        "name": config.name,
        "phase": config.phase,
        "supersedes": config.supersedes,
        "tokenizer": Tokenizer(name=tokens.NAME, sha256=tokens.SHA256),
        "models": models,
        "systems": systems,
        "families": families,
        "budgets": design.budgets,
        "cells": design.cells,
    }


def _refuse_twins(models: dict[str, Model], pins: dict[str, ModelPin]) -> None:
    """Calls are shared by weights, settings and dtype, so one of two such models would get the other's replies."""
    for (a, first), (b, second) in combinations(models.items(), 2):
        if (pins[a].digest, pins[a].settings_sha256) != (pins[b].digest, pins[b].settings_sha256):
            continue
        here, there = first.local_fields(), second.local_fields()
        keys = sorted(key for key in here | there if here.get(key) != there.get(key) and key not in _PATIENCE)
        if keys and first.compute().dtype == second.compute().dtype:
            raise UsageError(
                f"The models {a} and {b} differ only in model.{keys[0]}, which a protocol does not record, "
                "so one study cannot tell their replies apart.",
                "Run one command for each with run.cache=false, and pair the studies with `recbench compare`.",
            )


def pin_system(system: System, name: str) -> SystemPin:
    identity = system.identify()
    return SystemPin(
        settings=system.hashed_fields(),
        code_sha256=identity.code_sha256 or _plugin_sha256(system),
        name=name,
        version=identity.version,
        behaviour=identity.behaviour,
    )


def pin_model(model: Model) -> ModelPin:
    weights = model.weights()
    return ModelPin(
        settings=model.hashed_fields(),
        code_sha256=_plugin_sha256(model),
        digest=weights.digest,
        details=weights.details,
    )


def _family(family: Family, phase: Phase, folder: Path) -> FamilyPin:
    records = family.source(phase)
    digest = None if records is None else _keep(records, folder)
    n = family.size(phase, StoredSource(source_file(folder, digest)) if digest else ())
    if n > MAX_ITEMS:
        raise UsageError(f"The source has {n} items, over the limit of {MAX_ITEMS}.", "Set family.n.")
    return FamilyPin(
        settings={**family.hashed_fields(), "n": n},  # spelling out the default must not make another protocol
        code_sha256=_plugin_sha256(family),
        version=family.VERSION,
        checker_version=family.used_checker_version(),
        n=n,
        source_sha256=digest,
        checker_sha256=code_sha256(family.checker_file) if family.checker_file else None,
        limitations=tuple(family.limitations()),
    )


def _keep(records: Source, folder: Path) -> str:
    draft, digest = source_file(folder, "draft"), hashlib.sha256()
    draft.parent.mkdir(exist_ok=True)
    with draft.open("wb") as file:
        for record in records:
            line = canonical_json(record).encode() + b"\n"
            digest.update(line)
            file.write(line)
    draft.replace(source_file(folder, digest.hexdigest()))
    return digest.hexdigest()


def _plugin_sha256(component: Component) -> str | None:
    return code_sha256(component.plugin) if component.plugin else None
