"""Refuses a typed key or value that no composition could take, before Hydra loads.

Loading Hydra and composing is most of the wait for an error. Whatever is not certain here is left to the plan.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import yaml

from recbench.components import component_class
from recbench.compose.catalog import GROUPS, SHIPPED, Catalog
from recbench.compose.overrides import DELETE, Override, assign
from recbench.families.base import Family
from recbench.models.base import Model
from recbench.spec.config import Budget, Seed, StudyConfig
from recbench.spec.errors import nearest
from recbench.spec.settings import Component, Settings, unknown_key
from recbench.systems.base import System

BASES: dict[str, type[Component]] = {base.GROUP: base for base in (Model, System, Family)}
_SCHEMAS: dict[str, type[Settings]] = {"budget": Budget, "seed": Seed, "": StudyConfig}


def screen(overrides: Sequence[Override], catalog: Catalog) -> None:
    typed = {override.key: override.values for override in overrides}
    if catalog.user_folders or any(_changes_the_schema(key, values, catalog) for key, values in typed.items()):
        return
    chosen = typed if "experiment" in typed else _default_choices() | typed
    for key, values in typed.items():
        if key not in GROUPS and "${" not in repr(values):
            group, _, rest = key.partition(".")
            if group not in BASES and group not in _SCHEMAS:
                group, rest = "", key
            _screen(group, rest, values[0], _schemas(group, chosen.get(group), catalog))


def _changes_the_schema(key: str, values: tuple[Any, ...], catalog: Catalog) -> bool:
    group, name, *_ = *key.split("."), ""
    return values == (DELETE,) or (group in BASES and name in ("kind", *catalog.choices(group)))


def _default_choices() -> dict[str, tuple[Any, ...]]:
    defaults = yaml.safe_load((SHIPPED / "config.yaml").read_bytes())["defaults"]
    return {group: (choice,) for each in defaults if isinstance(each, dict) for group, choice in each.items()}


def _schemas(group: str, chosen: Iterable[str] | None, catalog: Catalog) -> Iterator[type[Settings]]:
    """Where no choice is typed, an experiment may pick any."""
    if group in _SCHEMAS:
        yield _SCHEMAS[group]
        return
    files = catalog.choices(group)
    for choice in chosen or files:
        yield component_class(BASES[group], yaml.safe_load(files[choice].read_bytes()))


def _screen(group: str, key: str, value: object, schemas: Iterable[type[Settings]]) -> None:
    tree: dict[str, Any] = {}
    assign(tree, key, value)
    [name], known, objections = tree, set[str](), []
    for schema in schemas:
        known.update(schema.model_fields)
        if name in schema.model_fields:
            if not (objection := schema.objection(tree, group)):
                return
            objections.append(objection)
    if len(set(map(str, objections))) == 1:
        raise objections[0]
    prefix, names = (f"{group}.", sorted(known)) if group else ("", [*GROUPS, *known])
    if not objections and nearest(name, names):
        raise unknown_key(prefix + name, prefix, names)
