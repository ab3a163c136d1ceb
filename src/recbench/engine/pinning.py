"""From a design to its protocol: every identity is pinned before anything runs."""

from itertools import combinations
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from recbench import tokens
from recbench.components import code_sha256
from recbench.core.errors import UsageError
from recbench.core.item import Phase
from recbench.core.prompt import DEFAULT_PROMPT
from recbench.core.record import uses_later_fields
from recbench.core.secrets import variables_in
from recbench.core.settings import Component
from recbench.core.values import differences
from recbench.data.base import MAX_ITEMS, Family
from recbench.data.listed import Listed
from recbench.engine.design import Design
from recbench.engine.pairing import SystemFacts, pair_cells
from recbench.formats.config import PromptSettings, StudyConfig
from recbench.formats.protocol import (
    PROTOCOL_FORMATS,
    Behaviour,
    FamilyPin,
    ModelPin,
    Protocol,
    SystemPin,
    Tokenizer,
)
from recbench.formats.sources import StoredSource, source_file, write_source
from recbench.models.base import Model, Weights
from recbench.models.defaults import completed
from recbench.systems.base import System

_IDENTITIES = ("tokenizer", "models", "systems", "families")
_PATIENCE = ("retries", "backoff_s", "rate_limit_wait_s")


def pin(design: Design, config: StudyConfig, folder: Path, *, with_weights: bool = True) -> Protocol:
    """Leaves the families' sources in `folder`. Cheap checks come first, so bad input fails early.

    Without weights, no model is downloaded and no server is asked, and the protocol is only good for planning.
    """
    parts = _pin_parts(design, config, folder, None, with_weights=with_weights)
    ignored, references = {}, set()
    for cell, compared in zip(design.cells, design.compared_cells, strict=True):
        system = parts["systems"][cell.system]
        ignored[compared.system] = _ignored_axes(system.behaviour)
        if system.is_reference:
            references.add(compared.system)
    systems = SystemFacts(design.system_names, ignored, references)
    comparisons = pair_cells(design.compared_cells, systems, config.comparisons, config.policy.margin)
    fields = {**parts, "comparisons": comparisons, "gates": config.gates, "policy": config.policy}
    if config.repeats > 1:
        fields["repeats"] = config.repeats
    oldest = Protocol.model_construct(**fields).oldest_format()
    if "prompts" in fields or uses_later_fields([design.models, design.systems, design.families]):
        oldest = max(oldest, PROTOCOL_FORMATS[1], key=PROTOCOL_FORMATS.index)
    return Protocol.model_validate(to_jsonable_python({"format": oldest, **fields}))


def _ignored_axes(behaviour: Behaviour) -> set[str]:
    unused = {"budget": behaviour.takes == "nothing", "prompt": not behaviour.uses_prompt}
    return {axis for axis, is_unused in unused.items() if is_unused}


def pin_again(design: Design, config: StudyConfig, folder: Path, frozen: Protocol) -> Protocol:
    """Refuses to go on unless every identity is what `frozen` says."""
    now = to_jsonable_python(_pin_parts(design, config, folder, frozen))
    stored = frozen.plain()
    drifted = differences({key: stored[key] for key in _IDENTITIES}, now)
    if drifted:
        fix = "\nRestore them, or run the experiment anew, which freezes another protocol."
        if any(variables_in(system.local_fields().get("command")) for system in design.systems.values()):
            fix += " If the protocol hashed a flag that is named like a credential, pass run.not_secret=[FLAG]."
        raise UsageError(
            "The protocol cannot run as it was frozen. These identities drifted:\n  " + "\n  ".join(map(str, drifted)),
            fix,
        )
    return frozen


def _pin_parts(
    design: Design, config: StudyConfig, folder: Path, frozen: Protocol | None, *, with_weights: bool = True
) -> dict[str, Any]:
    families = {
        label: _family(
            family, design.family_models[label], config.phase, folder, needs_contexts=_uses_own_prompt(design, label)
        )
        for label, family in design.families.items()
    }
    for cell in design.cells:
        design.systems[cell.system].check_budget(design.budgets[cell.budget])
    models = {}
    for label, model in design.models.items():
        with design.speaking_of(label):
            if frozen:
                models[label] = pin_model(model, frozen.models[label])
            else:
                models[label] = pin_new_model(model, with_weights=with_weights)
    if with_weights:
        _refuse_twins(design.answering, models)
    tokens.vocabulary_folder()
    systems = {
        label: pin_system(system, design.system_names[label], design.system_models[label])
        for label, system in design.systems.items()
    }
    prompts = {
        label: each for label, each in design.prompts.items() if (label, each) != (DEFAULT_PROMPT, PromptSettings())
    }
    return {
        "name": config.name,
        "phase": config.phase,
        "supersedes": config.supersedes,
        "tokenizer": Tokenizer(name=tokens.NAME, sha256=tokens.SHA256),
        "models": models,
        "systems": systems,
        "families": families,
        **({"prompts": prompts} if prompts else {}),
        "budgets": design.budgets,
        "cells": design.cells,
    }


def _uses_own_prompt(design: Design, family: str) -> bool:
    """True if any cell fills in the context of the family's own prompt."""
    cells = [cell for cell in design.cells if cell.family == family and design.systems[cell.system].USES_PROMPT]
    is_used = any(design.prompt_settings(cell).template is None for cell in cells)
    return is_used and "{context}" in design.families[family].prompt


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


def pin_system(system: System, name: str, models: dict[str, str]) -> SystemPin:
    identity = system.identify()
    return SystemPin(
        settings=system.hashed_fields(),
        code_sha256=identity.code_sha256 or _plugin_sha256(system),
        name=name,
        version=identity.version,
        behaviour=identity.behaviour,
        models=models,
    )


def pin_new_model(model: Model, *, with_weights: bool) -> ModelPin:
    weights = model.weights() if with_weights else Weights()
    return _model_pin(completed(model, asks_the_model=with_weights), weights)


def pin_model(model: Model, frozen: ModelPin) -> ModelPin:
    return _model_pin(model, model.weights_for(frozen.digest))


def _model_pin(model: Model, weights: Weights) -> ModelPin:
    return ModelPin(
        settings=model.hashed_fields(),
        code_sha256=_plugin_sha256(model),
        digest=weights.digest,
        details=weights.details,
    )


def _family(family: Family, models: dict[str, str], phase: Phase, folder: Path, *, needs_contexts: bool) -> FamilyPin:
    records = family.source(phase) if needs_contexts else family.source_with_optional_contexts(phase)
    has_contexts = isinstance(family, Listed) and not family.HAS_CONVERSATIONS
    digest = None if records is None else write_source(records, folder, share_contexts=has_contexts)
    source = StoredSource(source_file(folder, digest)) if digest else ()
    n = family.size(phase, source)
    if n > MAX_ITEMS:
        raise UsageError(f"The source has {n} items, over the limit of {MAX_ITEMS}.", "Set family.n.")
    probes = family.probes_for(phase)
    return FamilyPin(
        # Spelling out the default size must not make another protocol.
        settings={**family.pinned_settings(source), "n": n},
        code_sha256=_plugin_sha256(family),
        version=family.VERSION,
        checker_version=family.used_checker_version(),
        n=n,
        source_sha256=digest,
        checker_sha256=code_sha256(family.checker_file) if family.checker_file else None,
        limitations=tuple(family.limitations()),
        models=models,
        has_conversations=family.HAS_CONVERSATIONS,
        coverage=family.coverage(source),
        probes_sha256=None if probes is None else write_source(probes, folder, share_contexts=False),
    )


def _plugin_sha256(component: Component) -> str | None:
    return code_sha256(component.plugin) if component.plugin else None
