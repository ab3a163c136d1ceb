"""From a design to its protocol: every identity is pinned before anything runs."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from recbench import tokens
from recbench.components import code_sha256
from recbench.engine.design import Design
from recbench.engine.pairing import pair_cells
from recbench.families.base import MAX_ITEMS, Family, Source, StoredSource
from recbench.models.base import Model
from recbench.spec.config import Phase, StudyConfig
from recbench.spec.errors import UsageError
from recbench.spec.hashing import canonical_json
from recbench.spec.protocol import FORMAT, FamilyPin, ModelPin, Protocol, SystemPin, Tokenizer
from recbench.spec.settings import Component
from recbench.spec.study import source_file
from recbench.systems.base import System


def pin(design: Design, config: StudyConfig, folder: Path) -> Protocol:
    """Leaves the families' sources in `folder`. Cheap checks come first, so bad input fails early."""
    families = {label: _family(family, config.phase, folder) for label, family in design.families.items()}
    for cell in design.cells:
        design.systems[cell.system].check_budget(design.budgets[cell.budget])
    models = {label: pin_model(model) for label, model in design.models.items()}
    tokens.vocabulary_folder()
    systems = {label: pin_system(system, design.system_names[label]) for label, system in design.systems.items()}
    return Protocol(
        format=FORMAT,
        name=config.name,
        phase=config.phase,
        supersedes=config.supersedes,
        tokenizer=Tokenizer(name=tokens.NAME, sha256=tokens.SHA256),
        models=models,
        systems=systems,
        families=families,
        budgets=design.budgets,
        cells=design.cells,
        comparisons=pair_cells(design.cells, systems, config.comparisons),
        gates=config.gates,
        policy=config.policy,
    )


def pin_again(design: Design, config: StudyConfig, folder: Path, frozen: Protocol) -> Protocol:
    """Refuses to go on unless every identity is what `frozen` says."""
    now = pin(design, config, folder).model_copy(update={"comparisons": frozen.comparisons})
    if drifted := list(differences(frozen.plain(), now.plain(), "")):
        raise UsageError(
            "The protocol cannot run as it was frozen. These identities drifted:\n  " + "\n  ".join(drifted),
            "\nRestore them, or run the experiment anew, which freezes another protocol.",
        )
    return frozen


def differences(frozen: Any, now: Any, key: str) -> Iterator[str]:
    if isinstance(frozen, dict) and isinstance(now, dict):
        for name in frozen:
            yield from differences(frozen[name], now.get(name), f"{key}.{name}".lstrip("."))
    elif frozen != now:
        yield f"{key}: frozen as {str(frozen)[:70]}, now {str(now)[:70]}"


def pin_system(system: System, name: str) -> SystemPin:
    identity = system.identify()
    return SystemPin(
        settings=system.decided(),
        code_sha256=identity.code_sha256 or _plugin_sha256(system),
        name=name,
        version=identity.version,
        behaviour=identity.behaviour,
    )


def pin_model(model: Model) -> ModelPin:
    weights = model.weights()
    return ModelPin(
        settings=model.decided(),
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
        settings={**family.decided(), "n": n},  # spelling out the default must not make another protocol
        code_sha256=_plugin_sha256(family),
        version=family.VERSION,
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
