"""Compression and retrieval by an MCP server over stdio, with release 1 or 2 of the `mcp` package.

Each step gets a new server process, so that no item's result depends on another's, and a failure costs one item.
"""

import asyncio
import errno
import json
import os
import re
import sys
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import IO, Any, TypeVar

T = TypeVar("T")
Json = dict[str, Any]
_SOURCE, _COMPRESSION = "source.txt", "recbench-compression.json"
_WORD = re.compile(r"[\w-]+")
_INVALID_ARGUMENTS = -32602
_INTERRUPTED = "a signal ended the MCP server"


class ServerFailure(Exception):
    pass


class Session:
    """Its results are plain dicts with the protocol's own names."""

    def __init__(self, client: Any, about: Any) -> None:
        self._client = client
        self.version = str(_plain(about)["serverInfo"].get("version", ""))

    async def tools(self) -> list[dict[str, Any]]:
        from mcp.types import PaginatedRequestParams

        pages = [_plain(await self._client.list_tools())]
        while cursor := pages[-1].get("nextCursor"):
            pages.append(_plain(await self._client.list_tools(params=PaginatedRequestParams(cursor=cursor))))
        return [tool for page in pages for tool in page["tools"]]

    async def call(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """The result's `texts`, and `is_error`."""
        try:
            result = _plain(await self._client.call_tool(name, arguments))
        except Exception as error:
            if getattr(getattr(error, "error", None), "code", None) != _INVALID_ARGUMENTS:
                raise
            return {"texts": [str(error)], "is_error": True}
        blocks = [block.get("resource", block) for block in result["content"]]
        if not all("text" in block for block in blocks):
            raise ServerFailure(f"{name} returned something other than text")
        texts = _or_structured([block["text"] for block in blocks], result.get("structuredContent"))
        return {"texts": texts, "is_error": bool(result.get("isError"))}


def _or_structured(texts: list[str], structured: Any) -> list[str]:
    """Gives the structured content as JSON if the result has no text.

    The `mcp` package wraps a function's return value as `{"result": ...}`. An empty one must not become a passage.
    """
    is_wrapped = isinstance(structured, dict) and structured.keys() == {"result"}
    if any(texts) or structured is None or (is_wrapped and (texts or structured["result"] in (None, []))):
        return texts
    return [json.dumps(structured, ensure_ascii=False)]


def _in_session(command: list[str], env: dict[str, str], timeout_s: float, use: Callable[[Session], Awaitable[T]]) -> T:
    """Starts the server, uses it and ends it."""
    from mcp import ClientSession, StdioServerParameters  # an environment that serves no MCP lacks the package
    from mcp.client.stdio import stdio_client

    if os.name == "posix":  # the package starts it in a session of its own, where nothing would end it with this one
        supervisor = str(Path(__file__).with_name("supervise.py"))
        command = [sys.executable, "-S", supervisor, str(os.getpid()), _INTERRUPTED, *command]
    parameters = StdioServerParameters(command=command[0], args=command[1:], env=env)

    async def run(log: Any) -> T:
        async with stdio_client(parameters, errlog=log) as streams, ClientSession(*streams) as client:
            async with asyncio.timeout(timeout_s):
                return await use(Session(client, await client.initialize()))

    with tempfile.TemporaryFile() as log:
        try:
            return asyncio.run(run(log))
        except Exception as error:
            raise _explained(error, timeout_s, log) from None


def _explained(error: BaseException, timeout_s: float, log: IO[bytes]) -> Exception:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return ServerFailure(f"the MCP server gave no valid answer within {timeout_s:g} s; see system.timeout_s")
    if isinstance(error, ServerFailure):
        return error
    log.seek(0)
    last_words = log.read().decode(errors="replace").strip().rpartition("\n")[2]
    if last_words == _INTERRUPTED:
        return InterruptedError(errno.EINTR, _INTERRUPTED)
    cause = " ".join(str(error).split())[:120] or type(error).__name__
    return ServerFailure(f"the MCP server failed ({cause})" + (f", and last wrote: {last_words}" if last_words else ""))


def _plain(message: Any) -> dict[str, Any]:
    return dict(message.model_dump(mode="json", by_alias=True, exclude_none=True))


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
        result: T = _in_session(command, env, server["timeout_s"], use)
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
