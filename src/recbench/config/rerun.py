"""Reads the overrides of the commands that compose no cells: `rerun`, `verify`, `history`, `log` and `ui`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from recbench.components import component_class
from recbench.config.arguments import BASES, Argument, split_argument, values_of
from recbench.config.axis import is_label_of
from recbench.config.catalog import Catalog
from recbench.config.composer import Composer, unresolved
from recbench.config.launch import launcher_of
from recbench.core import JUDGE
from recbench.core.concealing import Concealer
from recbench.core.errors import UsageError, nearest
from recbench.core.secrets import variables_in
from recbench.core.settings import Component
from recbench.data.base import Family
from recbench.engine.design import Placement, design_from_protocol, remembered
from recbench.engine.run import Launch, Plan
from recbench.formats.config import StudyConfig
from recbench.formats.protocol import Protocol, SystemPin
from recbench.models.openai import OPENAI_KEY


def plan_rerun(protocol: Protocol, overrides: Sequence[str]) -> Plan:
    """Builds the plan that runs a frozen protocol again."""
    catalog = Catalog()
    arguments = [split_argument(each, catalog) for each in overrides]
    for_hydra = [each for each in arguments if each.is_for_hydra]
    for_study = [each for each in arguments if each.key.partition(".")[0] in StudyConfig.local_keys()]
    frozen = {key: getattr(protocol, key) for key in ("name", "phase", "gates", "policy", "repeats", "supersedes")}
    config = StudyConfig.parse({**frozen, **_nested_values(for_study)})
    others = [each for each in arguments if each not in for_hydra and each not in for_study]
    placement = place(protocol, others, config.run.not_secret)
    name, launch = _launcher(for_hydra, catalog) if for_hydra else ("basic", None)
    return Plan(config, design_from_protocol(protocol, placement), name, launch, frozen=protocol)


def _launcher(arguments: Sequence[Argument], catalog: Catalog) -> tuple[str, Launch | None]:
    for argument in arguments:
        if argument.key.startswith("hydra.sweeper."):
            raise UsageError(f"{argument.key} cannot change here: the protocol fixes the cells.", "Leave it out.")
    composer, overrides = Composer(catalog), [str(each) for each in arguments]
    master = composer.compose_master(overrides)
    composer.refuse_ignored_settings(master, arguments)
    return launcher_of(composer, master.written["hydra"], overrides)


def place(protocol: Protocol, overrides: Sequence[Argument], not_secret: Sequence[str] = ()) -> Placement:
    """Returns the paths and hosts with which this user last ran the protocol, as `overrides` change them."""
    placement = remembered(protocol)
    if not placement:
        _refuse_to_send_credentials(protocol)
    pins: dict[str, dict[str, Any]] = {
        "model": protocol.answering,
        JUDGE: {protocol.judge: protocol.models[protocol.judge]} if protocol.judge else {},
        "system": protocol.systems,
        "family": protocol.families,
    }
    first = {"plugin": 0, "host": 1}  # a plugin's class says which keys there are, and a new host may drop a key
    for override in sorted(overrides, key=lambda each: first.get(each.key.rpartition(".")[2], 2)):
        typed_group, _, rest = override.key.partition(".")
        group = "model" if typed_group == JUDGE else typed_group
        scope, _, key = rest.rpartition(".")
        key = "path" if (group, key) == ("model", "name") and _is_folder(override) else key
        allowed: set[str] = set()
        takers = {}
        for label, pin in pins.get(typed_group, {}).items():
            # A protocol has the name of each system, but only the label of a model or a family.
            if scope in ("", label) or (scope == pin.name if isinstance(pin, SystemPin) else is_label_of(label, scope)):
                local = placement.setdefault(f"{group}/{label}", {})
                own = BASES[group] if key == "plugin" else component_class(BASES[group], {**local, "kind": pin.kind})
                allowed |= own.local_keys()
                if key in own.local_keys() and (key != "plugin" or pin.kind == "plugin"):
                    takers[label] = own
        if not takers:
            guess = nearest(key, allowed, prefix=f"{typed_group}.")
            raise UsageError(
                f"{override.key} is not a setting that the protocol's hash leaves out, so it cannot change here.",
                guess or "Only paths, hosts, devices and the like can. To change the design, run the experiment.",
            )
        is_passed_on = any(own.passes_on(key) for own in takers.values())
        value = _only_value(override, f"{group}.{key}", not_secret, is_passed_on=is_passed_on)
        if (group, key) == ("family", "path"):
            takers = {label: own for label, own in takers.items() if _recognises(own, value)} or takers
        for label in takers:
            local = placement[f"{group}/{label}"]
            if key == "host" and value != local.get(key) and local.get("api_key_env") == OPENAI_KEY:
                del local["api_key_env"]  # it was named for the earlier host
            local[key] = value
    return placement


def _refuse_to_send_credentials(protocol: Protocol) -> None:
    """A stranger's protocol could name any variable, and have the model repeat it in a reply."""
    for pin in protocol.models.values():
        if variables := variables_in(pin.settings.get("extra_body")):
            raise UsageError(
                f"This protocol has not run here, and would send the variable {variables[0]} in model.extra_body.",
                "If you mean that, run the experiment from its config.",
            )


def _is_folder(argument: Argument) -> bool:
    return Path(str(_only_value(argument, "model.name"))).expanduser().is_dir()


def _recognises(family: type[Component], path: object) -> bool:
    return issubclass(family, Family) and family.recognises(Path(str(path)).expanduser())


def places_of(overrides: Sequence[str]) -> StudyConfig:
    """Reads the overrides that say where a project and its MLflow store are."""
    arguments = [split_argument(each, Catalog()) for each in overrides]
    for each in arguments:
        if each.key not in ("paths.root", "tracking.uri", "tracking.experiment", "tracking.enabled", "tracking.rows"):
            raise UsageError(f"This command does not take {each.key}.", "It takes paths.root and the keys of tracking.")
    return StudyConfig.parse(_nested_values(arguments))


def _only_value(argument: Argument, key: str, not_secret: Sequence[str] = (), *, is_passed_on: bool = False) -> Any:
    """Reads the value of `argument` as a run would read it for `key`."""
    if argument.text is None:
        raise UsageError(f"{argument} has nothing to delete here.", "Leave it out.")
    first, *others = values_of(key, argument.text)
    if others:
        raise UsageError(f"{argument.key} cannot be swept here.", "Give one value.")
    name, concealer = key.rpartition(".")[2], Concealer(not_secret)
    value = with_stand_ins = first.meaning
    if "${" in first.written:
        composer = Composer(Catalog())
        config = composer.compose_without_files([f"++{name}={first.written}"])
        resolved = composer.resolve({**unresolved(config), "run": {"not_secret": list(not_secret)}}, config)
        value, with_stand_ins = resolved.tree[name], resolved.with_stand_ins[name]
    return concealer.passed_on(name, value, with_stand_ins) if is_passed_on else concealer.conceal(name, value)


def _nested_values(arguments: Sequence[Argument]) -> dict[str, Any]:
    """Turns arguments such as `paths.root=x` into `{"paths": {"root": "x"}}`."""
    tree: dict[str, Any] = {}
    for argument in arguments:
        *parents, last = argument.key.split(".")
        node = tree
        for parent in parents:
            if not isinstance(node.get(parent), dict):
                node[parent] = {}
            node = node[parent]
        if argument.prefix == "~":
            node.pop(last, None)
        else:
            node[last] = _only_value(argument, argument.key)
    return tree
