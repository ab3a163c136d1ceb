"""Compression and retrieval by an MCP server.

Each step gets a new server process, so that no item's result depends on another's, and a failure costs one item.
"""

import json
import re
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

from mcp_session import ServerFailure, Session, in_session

T = TypeVar("T")
Json = dict[str, Any]
_SOURCE, _COMPRESSION = "source.txt", "recbench-compression.json"
_WORD = re.compile(r"[\w-]+")


def list_tools(server: Json) -> Json:
    async def use(session: Session) -> Json:
        return {"version": session.version, "tools": await session.tools()}

    with tempfile.TemporaryDirectory() as empty:
        Path(empty, _SOURCE).touch()
        return _run(server, Path(empty), use)


def compress(text: str, question: str | None, budget: int, ratio: float, store: Path, server: Json) -> str:
    if server["compress_tool"] is None:
        return str(server["placeholder"])
    values = {"text": text, "question": question or "", "budget": budget, "ratio": ratio}

    async def use(session: Session) -> str:
        return await _compress(session, server, store, values)

    active = _run(server, store, use)
    (store / _COMPRESSION).write_text(json.dumps({"values": values, "active": active}))
    return active


def call_tool(_text: str, call: Json, budget: int, store: Path, server: Json) -> Json:
    """A server that left nothing in `store` had it in memory, and so first compresses the text again."""
    was_in_memory = {path.name for path in store.iterdir()} == {_SOURCE, _COMPRESSION}
    fixed = _filled(server["fixed_arguments"].get(call["name"], {}), {**_places(store), "evidence_budget": budget})

    async def use(session: Session) -> Json:
        arguments = call["arguments"]
        if was_in_memory:
            earlier = json.loads((store / _COMPRESSION).read_text())
            again = await _compress(session, server, store, earlier["values"])
            arguments = {name: _renamed(value, earlier["active"], again) for name, value in arguments.items()}
        return dict(await session.call(call["name"], arguments | fixed))

    return _run(server, store, use)


async def _compress(session: Session, server: Json, store: Path, values: Json) -> str:
    result = await session.call(server["compress_tool"], _filled(server["compress_arguments"], values | _places(store)))
    if result["is_error"]:
        raise ServerFailure(f"{server['compress_tool']} failed: {' '.join(result['texts'])}")
    return "\n".join(result["texts"])


def _renamed(value: Any, shown: str, again: str) -> Any:
    """A handle that the server draws at random is another one the second time, in the same place."""
    old_words, new_words = _WORD.findall(shown), _WORD.findall(again)
    new_name = dict(zip(old_words, new_words, strict=False))
    gone = set(old_words) - set(new_words)
    if not isinstance(value, str) or gone.isdisjoint(_WORD.findall(value)):
        return value
    if len(old_words) != len(new_words):
        raise ServerFailure("the server compresses one text in different ways; let it keep its data in {store}")
    return _WORD.sub(lambda word: new_name[word[0]] if word[0] in gone else word[0], value)


def _run(server: Json, store: Path, use: Callable[[Session], Awaitable[T]]) -> T:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        places = {**_places(store), "scratch": scratch}
        command, env = _filled(server["command"], places), _filled(server["env"], places)
        result: T = in_session(command, env, server["timeout_s"], use)
    return result


def _places(store: Path) -> Json:
    return {"store": str(store), "file": str(store / _SOURCE)}


def _filled(template: Any, values: Json) -> Any:
    """A text that is one placeholder becomes its value, so a number stays a number."""
    if isinstance(template, dict):
        return {key: _filled(each, values) for key, each in template.items()}
    if isinstance(template, list):
        return [_filled(each, values) for each in template]
    if not isinstance(template, str):
        return template
    placeholder = re.compile(r"\{(" + "|".join(values) + r")\}")
    if whole := placeholder.fullmatch(template):
        return values[whole[1]]
    return placeholder.sub(lambda found: str(values[found[1]]), template)
