"""Validates each cell's config against its schemas, and labels the components."""

from pathlib import Path
from typing import Any, Generic

import yaml

from recbench.components import C, component_class
from recbench.compose.sweep import Point, Sweep
from recbench.families.base import Family
from recbench.models.base import Model
from recbench.spec.errors import UsageError
from recbench.spec.settings import Settings, unknown_key
from recbench.tables.text import read_text


class Axis(Generic[C]):
    """The distinct components of one group.

    A key goes to each swept choice that has it, so `system=raw,entroly system.trigger=always` means what it
    seems to. `<group>.<choice>.<key>` goes to that choice alone.
    """

    def __init__(self, base: type[C], sweep: Sweep, points: list[Point]) -> None:
        self._base, self._group, self._sweep = base, base.GROUP, sweep
        self._choices = set(sweep.catalog.choices(self._group))
        self._classes = {point.choices[self._group]: self._class(point) for point in points}
        self.found: dict[str, C] = {}
        self.names: dict[str, str] = {}

    def label(self, point: Point) -> str:
        choice = point.choices[self._group]
        own = self._classes.setdefault(choice, self._class(point))
        component = own.parse(self._values(point, own), self._group)
        name = self._model_name(component, choice) if isinstance(component, Model) else choice
        shown = {
            key: value for key, value in swept_in(self._group, point).items() if key.split(".")[0] in own.model_fields
        }
        shown = {key: value for key, value in shown.items() if key not in ("trigger", "name", "host")}
        if getattr(component, "trigger", None) == "always":
            shown["trigger"] = "always"
        label = register(self.found, labelled(name, shown), component)
        self.names[label] = name
        return label

    def _class(self, point: Point) -> type[C]:
        node = point.tree[self._group]
        if "kind" not in node:
            raise UsageError(
                f"conf/{self._group}/{point.choices[self._group]}.yaml has no `kind`.",
                "Add the line `kind: function` for your own compressor, or copy a shipped file.",
            )
        return component_class(self._base, node)

    def _values(self, point: Point, own: type[C]) -> dict[str, Any]:
        self._refuse_unknown_keys(point)
        node = point.tree[self._group]
        values = {key: value for key, value in node.items() if key in own.model_fields}
        if issubclass(own, Family) and values.get("path") and not self._path_is_for(own, Path(str(values["path"]))):
            del values["path"]
        scoped = node.get(point.choices[self._group])
        return values | scoped if isinstance(scoped, dict) else values

    def _refuse_unknown_keys(self, point: Point) -> None:
        known = {name for each in self._classes.values() for name in each.model_fields}
        for key, value in point.tree[self._group].items():
            if key not in known and not (key in self._choices and isinstance(value, dict)):
                raise unknown_key(f"{self._group}.{key}", f"{self._group}.", sorted(known))

    def _path_is_for(self, own: type[Family], path: Path) -> bool:
        readers = [each for each in self._classes.values() if issubclass(each, Family) and "path" in each.model_fields]
        takers = [each for each in readers if each.recognises(path.expanduser())]
        return own in takers or not takers

    def _model_name(self, model: Model, choice: str) -> str:
        """A preset's label is kept only while it still means the preset's weights."""
        preset = yaml.safe_load(read_text(self._sweep.catalog.require("model", choice))) or {}
        return choice if preset.get("name") == model.name and not getattr(model, "path", None) else model.name


def swept_in(group: str, point: Point) -> dict[str, Any]:
    prefixes = (f"{group}.{point.choices[group]}.", f"{group}.")
    return {
        key.removeprefix(prefixes[0]).removeprefix(prefixes[1]): value
        for key, value in point.swept.items()
        if key.startswith(prefixes)
    }


def labelled(name: str, shown: dict[str, Any]) -> str:
    # A path is cut to its last part, because a label is part of the protocol.
    parts = [f"{key}={Path(value).name[:40] if isinstance(value, str) else value}" for key, value in shown.items()]
    return f"{name}({','.join(parts)})" if parts else name


def register(found: dict[str, Any], label: str, value: Settings) -> str:
    """Adds `value` under `label`, or under a numbered label where another value has that one."""
    for number in range(1, len(found) + 2):
        candidate = label if number == 1 else f"{label}#{number}"
        if found.setdefault(candidate, value) == value:
            break
    return candidate
