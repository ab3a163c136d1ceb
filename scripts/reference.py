"""Writes docs/reference.md from the schemas, the configs and the commands. A test fails when it is stale."""

import argparse
import ast
import contextlib
import inspect
import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import yaml
from pydantic.fields import FieldInfo

from recbench.cli.parser import make_parsers
from recbench.components import component_class
from recbench.config.arguments import BASES
from recbench.config.catalog import GROUPS, Catalog, describe
from recbench.core.settings import Settings
from recbench.formats.config import Budget, PromptSettings, Seed, StudyConfig
from recbench.systems.base import System

TARGET = Path(__file__).absolute().parents[1] / "docs" / "reference.md"
_OWN_SYSTEMS = ("function", "pipeline", "command", "mcp", "proxy")
_HEAD = "| Key | Default | Meaning |\n|---|---|---|"


def reference() -> str:
    with tempfile.TemporaryDirectory() as empty, contextlib.chdir(empty):  # so that no ./conf shows up
        return "\n\n".join([*_commands(), *_config(Catalog())]) + "\n"


def _commands() -> Iterator[str]:
    yield "# Reference\n\n`python scripts/reference.py` generates this page.\n\n## Commands"
    program, commands = make_parsers()
    yield f"```text\n{program.epilog}\n```"
    for name, parser in commands.items():
        summary = str(parser.description)
        lines = [f"- `{_as_typed(action)}`: {action.help}" for action in parser._actions[1:]]
        yield f"### recbench {name}\n\n{summary[0].upper()}{summary[1:]}.\n\n" + "\n".join(lines)


def _as_typed(action: argparse.Action) -> str:
    value = action.metavar or ("" if action.nargs == 0 else "|".join(action.choices or [action.dest.upper()]))
    return f"{', '.join(action.option_strings)} {value}".strip()


def _config(catalog: Catalog) -> Iterator[str]:
    yield "## Config\n\nA key marked *local* is left out of the protocol's hash, so `rerun` takes it."
    yield "\n".join(
        [
            _HEAD,
            *_rows(StudyConfig, ""),
            *_rows(PromptSettings, "prompt."),
            *_rows(Budget, "budget."),
            *_rows(Seed, "seed."),
        ]
    )
    for group in GROUPS:
        choices = catalog.choices(group)
        yield f"### {group}\n\n" + "\n".join(f"- `{name}`: {describe(path)}" for name, path in choices.items())
        if base := BASES.get(group):
            kinds = [yaml.safe_load(path.read_text())["kind"] for path in choices.values()]
            yield _keys_by_kind(group, base, [*kinds, *(_OWN_SYSTEMS if base is System else ())])
        if group == "model":
            yield "A [judge](scoring.md#a-judge) takes the same choices and keys, as in `judge=ollama judge.name=NAME`."


def _keys_by_kind(group: str, base: type[Settings], kinds: list[str]) -> str:
    """Each key stands once, with the kinds that have it. Those that all kinds have come first."""
    shared = list(_rows(base, f"{group}."))
    owners: dict[str, list[str]] = defaultdict(list)
    for kind in dict.fromkeys(kinds):
        for row in _rows(component_class(base, {"kind": kind}), f"{group}."):
            if row not in shared:
                owners[row].append(kind)
    lines = ["| Key | Default | Meaning | With `kind` |\n|---|---|---|---|", *(f"{row} any |" for row in shared)]
    return "\n".join([*lines, *(f"{row} {', '.join(owners[row])} |" for row in sorted(owners))])


def _rows(schema: type[Settings], prefix: str, *, local: bool = False) -> Iterator[str]:
    for name, field in schema.model_fields.items():
        is_local = local or name in schema.local_keys()
        if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
            yield from _rows(field.annotation, f"{prefix}{name}.", local=is_local)
        else:
            key = f"`{prefix}{name}` *local*" if is_local else f"`{prefix}{name}`"
            yield f"| {key} | {_default(field)} | {_description(schema, name)} |"


def _description(schema: type[Settings], name: str) -> str | None:
    """The docstring under a field. pydantic could read these, but would at every start of the program."""
    for owner in schema.__mro__[: schema.__mro__.index(Settings)]:
        [definition] = ast.parse(inspect.getsource(owner)).body
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=own)), ast.Expr(value=ast.Constant(value=text)) if own == name:
                    return str(text)
    return None


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "from its file"
    value = field.get_default(call_default_factory=True)
    text = json.dumps(value, default=os.fspath)
    return "unset" if value is None else "see `--cfg job`" if len(text) > 50 else f"`{text}`"


if __name__ == "__main__":
    TARGET.write_text(reference(), encoding="utf-8")
