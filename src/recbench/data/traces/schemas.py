"""The schemas of tools that an export does not record: from the user's file, or inferred from the calls."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from recbench.core.errors import UsageError
from recbench.core.messages import Tool, ToolCall, json_object
from recbench.core.values import some
from recbench.data.readers.text import read_text
from recbench.data.traces.dialects import read_tools

_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_DEEPEST = 8


class _Shape:
    """What the values in one place of a tool's arguments have in common."""

    def __init__(self) -> None:
        self._types: Counter[str] = Counter()
        self._members: dict[str, _Shape] = defaultdict(_Shape)
        self._items: _Shape | None = None

    def add(self, value: object, depth: int = 0) -> None:
        self._types[_TYPES.get(type(value), "null")] += 1
        if isinstance(value, dict) and depth < _DEEPEST:
            for name, member in value.items():
                self._members[name].add(member, depth + 1)
        elif isinstance(value, list) and depth < _DEEPEST:
            for item in value:
                self._items = self._items or _Shape()
                self._items.add(item, depth + 1)

    def schema(self) -> dict[str, Any]:
        types = sorted(self._types.keys() - ({"integer"} if "number" in self._types else set()))
        found: dict[str, Any] = {"type": types[0] if len(types) == 1 else types}
        if "array" in types:
            found["items"] = self._items.schema() if self._items else {}
        # A nested object may be keyed by data, such as users' names, so only the keys that it always has are shown.
        return found | self.members(all_of_them=False) if "object" in types else found

    def members(self, *, all_of_them: bool) -> dict[str, Any]:
        names = sorted(self._members)
        required = [name for name in names if self._members[name]._types.total() == self._types["object"]]
        shown = names if all_of_them else required
        return {"properties": {name: self._members[name].schema() for name in shown}, "required": required}


class CalledTools:
    """Infers a schema for each tool from its calls. The order of the calls does not change it."""

    def __init__(self) -> None:
        self._shapes: dict[str, _Shape] = defaultdict(_Shape)

    def add(self, call: ToolCall) -> None:
        shape = self._shapes[call.name]
        if (arguments := json_object(call.arguments or "{}")) is not None:
            shape.add(arguments)

    def inferred(self) -> tuple[Tool, ...]:
        schemas = {name: {"type": "object", **shape.members(all_of_them=True)} for name, shape in self._shapes.items()}
        return tuple(Tool.from_openai({"name": name, "parameters": schemas[name]}) for name in sorted(schemas))


def tools_in_file(path: Path, needed: Mapping[str, str]) -> tuple[Tool, ...]:
    """`needed` has the name of each tool that the file must define, and a place where it is called."""
    fix = "Give a JSON list of tools, as in the tools of a request to OpenAI or Anthropic."
    try:
        tools = read_tools(json.loads(read_text(path)))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} cannot be read as tool schemas: {str(error)[:200]}.", fix) from None
    if not tools:
        raise UsageError(f"{path} has no tool schemas.", fix)
    if missing := sorted(needed.keys() - {tool.name for tool in tools}):
        raise UsageError(
            f"{path} has no schema for {some(missing)}. One call is in {needed[missing[0]]}.",
            "Add each tool that is called, or leave family.tools out to infer the schemas.",
        )
    return tools
