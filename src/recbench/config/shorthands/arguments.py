"""Rewrites command-line arguments as plain Hydra overrides."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from recbench.config.catalog import Catalog, integer_settings, is_integer_choice, no_such_choice
from recbench.config.schemas import BASES
from recbench.config.shorthands.values import choices_of, quoted, values_of
from recbench.core import AXES
from recbench.core.errors import UsageError, nearest

_ARGUMENT = re.compile(r"(?P<prefix>\+{0,2}|~)(?P<key>[\w./@-]+)(?:=(?P<text>.*))?", re.DOTALL)
_HYDRA_KEY = re.compile(r"[a-z_][\w-]*(?:\.(?:[a-z_][\w-]*|0|[1-9]\d*))*", re.ASCII | re.IGNORECASE)


class Argument(NamedTuple):
    prefix: str
    key: str
    text: str | None
    """None only in a deletion."""

    def __str__(self) -> str:
        return f"{self.prefix}{self.key}" if self.text is None else f"{self.prefix}{self.key}={self.text}"

    @property
    def is_mapping(self) -> bool:
        return self.text is not None and self.text.startswith("{")

    @property
    def is_for_hydra(self) -> bool:
        return self.key.startswith(("hydra.", "hydra/"))


class Option(NamedTuple):
    """One value of a swept or fixed key."""

    value: Any
    overrides: tuple[str, ...]


def split_argument(argument: str, catalog: Catalog) -> Argument:
    found = _ARGUMENT.fullmatch(argument)
    if not found or (found["text"] is None and found["prefix"] != "~"):
        fix = "Quote a value that has a space, and put none after a comma. `recbench --help` lists the commands."
        guess = nearest(argument, catalog.choices("experiment"), prefix="+experiment=")
        raise UsageError(f"{argument!r} is not a command or a key=value override.", guess or fix)
    return Argument(found["prefix"], found["key"], found["text"])


def value_options(argument: Argument, catalog: Catalog) -> list[Option]:
    """Most keys have their default in a schema and are not in Hydra's config, so each is set with `++`."""
    key = argument.key
    if argument.text is None:
        return [Option(None, (_set(key, "0"), f"~{key}"))]  # Hydra deletes only what is there
    if argument.prefix == "~" or "@" in key:
        return [Option(None, (str(argument),))]
    values = values_of(_without_choice(key, catalog), argument.text)
    return [Option(value.meaning, (_set(key, value.written),)) for value in values]


def choice_options(argument: Argument, available: Sequence[str]) -> list[Option]:
    """The options of a config group, which has the `available` choices."""
    if argument.prefix == "~" or argument.text is None:
        return [Option(None, (str(argument),))]
    group, options = argument.key.partition("@")[0], {}
    for choice in choices_of(group, argument.text, available):
        if isinstance(choice, list):
            if argument.key in AXES:
                raise UsageError(f"A cell has one {group}, not a list.", f"To sweep, write {group}={','.join(choice)}.")
            names = [_existing(group, name, available) for name in choice]
            option = Option(names, (f"{argument.prefix}{argument.key}=[{','.join(map(quoted, names))}]",))
        else:
            name = _existing(group, choice, available)
            option = Option(name, (f"{argument.prefix}{argument.key}={quoted(name)}",))
        options[option.overrides] = option
    return list(options.values())


def integer_overrides(axis: str, choice: str) -> list[str]:
    """An integer choice holds against any caps or seed that a file sets."""
    if not is_integer_choice(axis, choice):
        return []
    return [f"++{axis}.{key}={value}" for key, value in integer_settings(axis, choice).items()]


def _without_choice(key: str, catalog: Catalog) -> str:
    """`system.hits` for `system.entroly.hits`."""
    group, _, rest = key.partition(".")
    choice, _, field = rest.partition(".")
    return f"{group}.{field}" if field and group in (*BASES, "prompt") and choice in catalog.choices(group) else key


def _existing(group: str, choice: str, available: Sequence[str]) -> str:
    if is_integer_choice(group, choice):
        return str(int(choice))
    if choice not in available and "${" not in choice:
        raise no_such_choice(group, choice, available)
    return choice


def _set(key: str, written: str) -> str:
    if _HYDRA_KEY.fullmatch(key):
        return f"++{key}={written}"
    if not key.isascii() or "." not in key:
        raise UsageError(f"Hydra's override grammar has no key like {key}.", "Set it in a config file.")
    # In a mapping, Hydra takes more names, such as the choice in model.4bit.dtype.
    parent, _, name = key.rpartition(".")
    return _set(parent, f"{{{name}:{written}}}")
