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

    def schema(self, *, is_nested: bool = True) -> dict[str, Any]:
        types = sorted(self._types.keys() - ({"integer"} if "number" in self._types else set()))
        found: dict[str, Any] = {"type": types[0] if len(types) == 1 else types}
        if "array" in types:
            found["items"] = self._items.schema() if self._items else {}
        if "object" in types:
            names = sorted(self._members)
            required = [name for name in names if self._members[name]._types.total() == self._types["object"]]
            # A nested object may be keyed by data, such as users' names, which no other request may show.
            found["properties"] = {name: self._members[name].schema() for name in (required if is_nested else names)}
            found["required"] = required
        return found


class CalledTools:
    """Infers a schema for each tool from its calls. The order of the calls does not change it."""

    def __init__(self) -> None:
        self._shapes: dict[str, _Shape] = defaultdict(_Shape)

    def add(self, call: ToolCall) -> None:
        shape = self._shapes[call.name]
        if (arguments := json_object(call.arguments or "{}")) is not None:
            shape.add(arguments)

    def inferred(self) -> tuple[Tool, ...]:
        return tuple(
            Tool(name=name, parameters=json.dumps(_of_arguments(shape), ensure_ascii=False))
            for name, shape in sorted(self._shapes.items())
        )


def _of_arguments(shape: _Shape) -> dict[str, Any]:
    """The model may never have written valid arguments for a tool."""
    return {"type": "object", "properties": {}} | {
        key: value for key, value in shape.schema(is_nested=False).items() if key != "type"
    }


def tools_in_file(path: Path, needed: Mapping[str, str]) -> tuple[Tool, ...]:
    """`needed` has the name of each tool that the file must define, and a place where it is called."""
    fix = "Give a JSON list of tools, as in the tools of a request to OpenAI or Anthropic."
    try:
        value = json.loads(read_text(path))
        tools = read_tools(value.get("tools", value) if isinstance(value, dict) else value)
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
