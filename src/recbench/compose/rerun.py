"""Builds the plan that runs a frozen protocol again."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from recbench.components import component_class
from recbench.compose.catalog import Catalog
from recbench.compose.launch import launcher_of
from recbench.compose.overrides import Override, assign
from recbench.engine.design import Placement, remembered, revive
from recbench.engine.run import Plan
from recbench.families.base import Family
from recbench.models.base import Model
from recbench.spec.config import StudyConfig
from recbench.spec.errors import UsageError, nearest
from recbench.spec.protocol import Protocol
from recbench.spec.settings import Component
from recbench.systems.base import System


def plan_rerun(protocol: Protocol, overrides: Sequence[Override], for_hydra: Sequence[str], catalog: Catalog) -> Plan:
    local = StudyConfig.local_keys()
    values: dict[str, Any] = {key: getattr(protocol, key) for key in ("name", "phase", "gates", "policy", "supersedes")}
    for override in overrides:
        if override.key.partition(".")[0] in local:
            assign(values, override.key, _only_value(override))
    placement = place(protocol, [each for each in overrides if each.key.partition(".")[0] not in local])
    name, launch = "basic", None
    if for_hydra:
        from recbench.compose.composer import Composer

        composer = Composer(catalog)
        name, launch = launcher_of(composer, composer.compose(for_hydra))
    return Plan(StudyConfig.parse(values), revive(protocol, placement), name, launch, frozen=protocol)


def place(protocol: Protocol, overrides: Sequence[Override]) -> Placement:
    """Where this user last ran the protocol, changed by overrides of keys that its hash leaves out."""
    placement = remembered(protocol)
    groups: dict[str, tuple[type[Component], dict[str, Any]]] = {
        "model": (Model, protocol.models),
        "system": (System, protocol.systems),
        "family": (Family, protocol.families),
    }
    for override in sorted(overrides, key=lambda each: not each.key.endswith(".plugin")):
        group, _, rest = override.key.partition(".")
        scope, _, key = rest.rpartition(".")
        key = "path" if (group, key) == ("model", "name") and _is_folder(override) else key
        base, pins = groups.get(group, (Component, {}))
        allowed: set[str] = set()
        takers = {}
        for label, pin in pins.items():
            if scope in ("", label, label.partition("(")[0]):
                placed = placement.setdefault(f"{group}/{label}", {})
                own = base if key == "plugin" else component_class(base, {**placed, "kind": pin.kind})
                allowed |= own.local_keys()
                if key in own.local_keys() and (key != "plugin" or pin.kind == "plugin"):
                    takers[label] = own
        if not takers:
            guess = nearest(key, allowed).replace("mean ", f"mean {group}.")
            raise UsageError(
                f"{override.key} is not a setting that the protocol's hash leaves out, so it cannot change here.",
                guess or "Only paths, hosts, devices and the like can. To change the design, run the experiment.",
            )
        value = _only_value(override)
        if (group, key) == ("family", "path"):
            takers = {label: own for label, own in takers.items() if _recognises(own, value)} or takers
        for label in takers:
            placement[f"{group}/{label}"][key] = value
    return placement


def _only_value(override: Override) -> Any:
    if len(override.values) > 1:
        raise UsageError(f"{override.key} cannot be swept here: the protocol fixes the cells.", "Give one value.")
    return override.values[0]


def _is_folder(override: Override) -> bool:
    return Path(str(override.values[0])).expanduser().is_dir()


def _recognises(family: type[Component], path: object) -> bool:
    return issubclass(family, Family) and family.recognises(Path(str(path)).expanduser())
