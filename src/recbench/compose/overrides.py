"""Reads `key=value` arguments in Hydra's grammar, but leaves paths, names and versions as typed."""

import contextlib
import re
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from recbench.compose.catalog import GROUPS, Catalog, is_number
from recbench.spec.errors import UsageError, nearest

_ARGUMENT = re.compile(r"(?P<prefix>\+{0,2}|~)(?P<key>[\w./@-]+)(?:=(?P<text>.*))?", re.DOTALL)
_ONE_TEXT = {"root", "baseline", "uri", "prompt", "reason", "protocol", "query", "sheet", "separator"}
_SWEPT_TEXT = {
    "path",
    "file",
    "plugin",
    "python",
    "checker",
    "checker_file",
    "name",
    "host",
    "version",
    "revision",
}
_PLAIN_CHOICES = re.compile(r"[\w./-]+(?: *, *[\w./-]+)*")
DELETE = object()


@dataclass(frozen=True)
class Override:
    key: str
    values: tuple[Any, ...]
    """More than one is a sweep."""
    literal: bool = False
    """Text in which `${...}` means nothing."""


def is_for_hydra(argument: str) -> bool:
    return argument.lstrip("+~").startswith(("hydra.", "hydra/"))


def parse_override(argument: str, catalog: Catalog) -> Override:
    found = _ARGUMENT.fullmatch(argument)
    if not found or (found["text"] is None and found["prefix"] != "~"):
        guess = nearest(argument, catalog.choices("experiment")).replace("mean ", "mean +experiment=")
        raise UsageError(f"{argument!r} is not a command or a key=value override.", guess or "See `recbench --help`.")
    key, text = found["key"], found["text"]
    if found["prefix"] == "~":
        return Override(key, (DELETE,))
    if key in GROUPS:
        return Override(key, _choices(key, text, catalog))
    last = key.rpartition(".")[2]
    is_text = last in _ONE_TEXT | _SWEPT_TEXT or ".columns." in key
    if not is_text or text == "null" or (text[:1] in "'\"" and len(text) > 1 and text[0] == text[-1]):
        return Override(key, _by_hydra(key, text), literal=is_text)
    swept = last in _SWEPT_TEXT and "." in key and not _exists(text)
    return Override(key, tuple(text.split(",")) if swept else (text,), literal=True)


def _choices(group: str, text: str, catalog: Catalog) -> tuple[str, ...]:
    if _PLAIN_CHOICES.fullmatch(text):
        choices = [choice.strip() for choice in text.split(",")]
    else:
        choices = [str(choice) for choice in _by_hydra(group, text, list(catalog.choices(group)))]
    if not choices:
        raise UsageError(f"{group}={text} selects nothing.", "See `recbench list`.")
    for choice in choices:
        if not is_number(group, choice):
            catalog.require(group, choice)
    return tuple(dict.fromkeys(str(int(choice)) if is_number(group, choice) else choice for choice in choices))


def _by_hydra(key: str, text: str, options: list[str] | None = None) -> tuple[Any, ...]:
    if re.fullmatch(r"0|[1-9]\d{0,17}", text):  # the commonest value, without loading the grammar
        return (int(text),)
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.core.override_parser.types import Glob, Override, Transformer
    from hydra.errors import HydraException

    try:
        parsed = OverridesParser.create().parse_override(f"key={text}")
        if isinstance(glob := parsed.value(), Glob):
            wanted = [name for name in options or () if any(fnmatch(name, each) for each in glob.include)]
            return tuple(name for name in wanted if not any(fnmatch(name, each) for each in glob.exclude))
        if not parsed.is_sweep_override():
            return (parsed.value(),)
        values = tuple(Override._convert_value(each) for each in parsed.sweep_iterator(Transformer.identity))
    except HydraException:
        raise UsageError(
            f"The value of {key}={text} is not in Hydra's override grammar.", f"""Quote it: "{key}='...'"."""
        ) from None
    if not values:
        raise UsageError(f"{key}={text} selects nothing.", "Give at least one value.")
    return values


def _exists(text: str) -> bool:
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        return Path(text).expanduser().exists()
    return False


def assign(tree: dict[str, Any], key: str, value: object) -> None:
    *parents, last = key.split(".")
    for parent in parents:
        if not isinstance(tree.get(parent), dict):
            tree[parent] = {}
        tree = tree[parent]
    if value is DELETE:
        tree.pop(last, None)
    else:
        tree[last] = value
