"""Validates and labels the distinct models, systems, families, prompts or budgets of a sweep.

A key goes to each swept choice that has it, so `system=raw,entroly system.trigger=always` means what it seems to.
`<group>.<choice>.<key>` goes to that choice alone.
"""

import inspect
import os
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from recbench.components import component_class
from recbench.config.catalog import Catalog
from recbench.config.composer import concealer_of
from recbench.config.sweep import Point
from recbench.core import AXES
from recbench.core.concealing import Concealer, stand_in
from recbench.core.errors import UsageError
from recbench.core.prompt import DEFAULT_PROMPT
from recbench.core.settings import Component, Settings, reveal, unknown_key
from recbench.core.values import flattened, merged
from recbench.data.base import Family
from recbench.models.base import Model
from recbench.systems.base import System

S = TypeVar("S", bound=Settings)
Values = dict[str, Any]
_NEVER_SHOWN = ("trigger", "name", "host")


class Label(NamedTuple):
    stored: str
    """The protocol stores the component under this label."""
    compared: str
    """This one leaves out the settings that a choice of another axis brought with it.

    If a system's file raises the model's token limit, both systems still ran on one model, and they are compared.
    """


class Axis(Generic[S]):
    def __init__(self, group: str, base: type[S], catalog: Catalog, points: Sequence[Point]) -> None:
        self.components: dict[str, S] = {}
        self.names: dict[str, str] = {}
        """For each label, this has the name without settings."""
        self.least_defaults: dict[str, int] = {}
        """Where the config does not set one of these keys, its default is raised to at least this value."""
        self._group, self._base, self._catalog = group, base, catalog
        self._choices = {*catalog.choices(group), *(point.choices[group] for point in points)}
        self._schemas = {self._schema(point) for point in points}
        self._compared: dict[str, Values] = {}

        # Where all six axes are the same, only a sweep over one of the user's own groups can have changed a key.
        self._also_swept = self._varying(points, lambda point: point.tree, same=lambda axis: axis in AXES)
        """These keys count as swept in this axis, though no override names them."""
        brought = self._varying(
            points, lambda point: point.written, same=lambda axis: axis == group or axis not in AXES
        )
        self._brought = brought - self._also_swept
        """A choice of another axis sets these keys."""
        if group == "family":  # anything but the prompt may change the items or their verdicts
            self._also_swept |= self._brought - {"prompt"}
            self._brought &= {"prompt"}

    def component(self, point: Point) -> S:
        return self.components[self.label(point).stored]

    def label(self, point: Point) -> Label:
        """Validates this group of `point`, and enters it in `components`."""
        choice, schema = point.choices[self._group], self._schema(point)
        self._schemas.add(schema)
        self._refuse_unknown_keys(point)
        values = self._stored_values(point)
        component = schema.parse({**self._defaults(schema, point), **values}, self._group)
        name = self._model_name(component, choice) if isinstance(component, Model) else choice

        shown = _shown(self._swept(point, schema) | _picked(values, self._also_swept))
        if isinstance(component, System):
            own = component.label_settings()
            shown = {key: value for key, value in (shown | own).items() if value is not None or key not in own}
        brought_fields = {key.partition(".")[0] for key in self._brought}
        own_values = {key: value for key, value in component if key not in brought_fields}
        label = Label(
            register(self.components, self._written(name, shown | _shown(_picked(values, self._brought))), component),
            register(self._compared, self._written(name, shown), own_values),
        )
        self.names.update(dict.fromkeys(label, name))
        return label

    def _schema(self, point: Point) -> type[S]:
        if not issubclass(self._base, Component):
            return self._base
        choice = point.choices[self._group]
        node = self._scoped(point.tree[self._group], choice)
        if "kind" not in node:
            file = self._catalog.choices(self._group).get(choice, choice)
            raise UsageError(
                f"{file} has no `kind`, so it is not a {self._group} of recbench.",
                "Add the line `kind: function` for your own compressor, or copy a shipped file.",
            )
        return component_class(self._base, {**node, "plugin": reveal(node.get("plugin"), f"{self._group}.plugin")})

    def _scoped(self, node: Values, choice: str) -> Values:
        """Returns the group's keys for all choices, with those for `choice` merged over them."""
        shared = {key: value for key, value in node.items() if not self._is_scope(key, value)}
        return merged(shared, node[choice]) if self._is_scope(choice, node.get(choice)) else shared

    def _is_scope(self, key: str, value: object) -> bool:
        return key in self._choices and isinstance(value, dict)

    def _values(self, point: Point, tree: Values) -> Values:
        """Returns those of the group's keys in `tree` that are meant for the choice at `point`."""
        schema, node = self._schema(point), tree.get(self._group)
        if not isinstance(node, dict):  # it is an interpolation that is not yet resolved
            return {}
        node = {key: value for key, value in node.items() if key in schema.model_fields or self._is_scope(key, value)}
        path = reveal(point.tree[self._group].get("path"), f"{self._group}.path")
        if issubclass(schema, Family) and path:  # the file goes to the families that recognise it, if any do
            readers = [each for each in self._schemas if issubclass(each, Family) and "path" in each.model_fields]
            takers = [each for each in readers if each.recognises(Path(str(path)).expanduser())]
            if takers and schema not in takers:
                node.pop("path", None)
        return self._scoped(node, point.choices[self._group])

    def _stored_values(self, point: Point) -> Values:
        schema, concealer = self._schema(point), concealer_of(point.tree)
        named = self._values(point, point.with_stand_ins)
        return {
            key: concealer.passed_on(key, value, named.get(key)) if schema.passes_on(key) else value
            for key, value in self._values(point, point.tree).items()
        }

    def _defaults(self, schema: type[S], point: Point) -> Values:
        """Returns the defaults to use in place of the schema's own: the raised ones, and the concealed ones.

        A plugin's field may have a credential as its default, as in `login: str = os.environ["MY_LOGIN"]`.
        """
        concealer, found = concealer_of(point.tree), dict[str, Any]()
        for name, field in schema.model_fields.items():
            if not field.is_required() and not field.default_factory_takes_validated_data:
                default = field.get_default(call_default_factory=True)
                if default and isinstance(default, str | list | dict) and schema.passes_on(name):
                    stored = concealer.passed_on(name, default, _default_with_stand_ins(default, schema, concealer))
                    found |= {name: stored} if stored != default else {}
                elif isinstance(field.default, int) and default < self.least_defaults.get(name, default):
                    found[name] = self.least_defaults[name]
        return found

    def _refuse_unknown_keys(self, point: Point) -> None:
        known = {name for schema in self._schemas for name in schema.model_fields}
        for key, value in point.tree[self._group].items():
            if key not in known and not self._is_scope(key, value):
                if (self._group, key) == ("family", "path"):
                    raise UsageError(
                        "There is no key family.path, since the chosen family reads no file.",
                        "Add family=lookup for a log, or family=records for a file of questions and answers.",
                    )
                raise unknown_key(f"{self._group}.{key}", f"{self._group}.", sorted(known))

    def _model_name(self, model: Model, choice: str) -> str:
        """A model is named after its preset only while it still has the preset's weights."""
        is_preset = self._catalog.preset("model", choice).get("name") == model.name
        return choice if is_preset and not getattr(model, "path", None) else model.name

    def _swept(self, point: Point, schema: type[S]) -> Values:
        scoped, plain = f"{self._group}.{point.choices[self._group]}.", f"{self._group}."
        swept = {
            key.removeprefix(scoped).removeprefix(plain): value
            for key, value in point.swept.items()
            if key.startswith(plain)
        }
        concealer = concealer_of(point.tree, is_resolved=False)
        return {
            key: concealer.under(key, value, in_texts=schema.passes_on(field))
            for key, value in swept.items()
            if (field := key.partition(".")[0]) in schema.model_fields
        }

    def _varying(
        self, points: Sequence[Point], tree_of: Callable[[Point], Values], same: Callable[[str], bool]
    ) -> set[str]:
        """Finds the keys that differ between points that agree in this group's choice and in the axes `same` picks."""
        first: dict[str, Values] = {}
        found = set()
        for point in points:
            values = flattened(self._values(point, tree_of(point)))
            held = [value for key, value in point.swept.items() if same(key.partition(".")[0])]
            other = first.setdefault(repr([point.choices[self._group], held]), values)
            found |= {key for key in values.keys() | other.keys() if values.get(key) != other.get(key)}
        return found

    def _written(self, name: str, shown: Values) -> str:
        if (self._group, name) == ("prompt", DEFAULT_PROMPT) and shown:  # the names of the swept texts say enough
            return "+".join(str(value)[:40] for value in shown.values())
        # A path is cut to its last part, because a label is part of the protocol.
        parts = [f"{key}={Path(value).name[:40] if isinstance(value, str) else value}" for key, value in shown.items()]
        return f"{name}({','.join(parts)})" if parts else name


def _default_with_stand_ins(default: Any, schema: type[Settings], concealer: Concealer) -> Any:
    """A plugin's default is taken to come from a variable if it has that variable's value, and the file names it."""
    if isinstance(default, dict):
        return {key: _default_with_stand_ins(each, schema, concealer) for key, each in default.items()}
    if isinstance(default, list):
        return [_default_with_stand_ins(each, schema, concealer) for each in default]
    for name in _words_quoted_in(schema) if isinstance(default, str) else ():
        if (value := os.environ.get(name)) and name not in concealer.not_secret:
            default = re.sub(rf"(?<![\w$]){re.escape(value)}(?![\w$])", stand_in(name), default)
    return default


@lru_cache(maxsize=32)
def _words_quoted_in(schema: type[Settings]) -> tuple[str, ...]:
    source = Path(inspect.getfile(schema)).read_text("utf-8", errors="replace")
    return tuple(dict.fromkeys(re.findall(r"""['"](\w+)['"]""", source)))


def is_label_of(label: str, name: str) -> bool:
    """Tells whether `label` is `name`, with or without settings. Use it only where the label is all that is known."""
    return label == name or label.startswith(f"{name}(")


def register(found: dict[str, Any], label: str, value: object) -> str:
    """Adds `value` under `label`, or under a numbered label if another value has that one, and returns the label."""
    candidate, number = label, 1
    while found.setdefault(candidate, value) != value:
        number += 1
        candidate = f"{label}#{number}"
    return candidate


def _shown(values: Values) -> Values:
    return {key: value for key, value in values.items() if key not in _NEVER_SHOWN}


def _picked(values: Values, keys: set[str]) -> Values:
    """Returns the values of `keys`, with each text on one line."""
    picked = {key: value for key, value in flattened(values).items() if key in keys}
    return {key: " ".join(value.split()) if isinstance(value, str) else value for key, value in picked.items()}
