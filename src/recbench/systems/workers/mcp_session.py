"""One session with an MCP server over stdio. It works with the releases 1 and 2 of the `mcp` package."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import IO, Any, TypeVar

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

T = TypeVar("T")
_INVALID_ARGUMENTS = -32602


class ServerFailure(Exception):
    pass


class Session:
    """Its results are plain dicts with the protocol's own names."""

    def __init__(self, client: ClientSession, about: Any) -> None:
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
        return {"texts": [block["text"] for block in blocks], "is_error": bool(result.get("isError"))}


def in_session(command: list[str], env: dict[str, str], timeout_s: float, use: Callable[[Session], Awaitable[T]]) -> T:
    """Starts the server, uses it and ends it."""
    if os.name == "posix":  # the package starts it in a session of its own, where nothing would end it with this one
        command = [sys.executable, "-S", str(Path(__file__).with_name("supervise.py")), str(os.getpid()), *command]
    parameters = StdioServerParameters(command=command[0], args=command[1:], env=env)

    async def run(log: Any) -> T:
        async with stdio_client(parameters, errlog=log) as streams, ClientSession(*streams) as client:
            async with asyncio.timeout(timeout_s):
                return await use(Session(client, await client.initialize()))

    with tempfile.TemporaryFile() as log:
        try:
            return asyncio.run(run(log))
        except Exception as error:
            raise ServerFailure(_explanation(error, timeout_s, log)) from None


def _explanation(error: BaseException, timeout_s: float, log: IO[bytes]) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return f"the MCP server gave no valid answer within {timeout_s:g} s; see system.timeout_s"
    if isinstance(error, ServerFailure):
        return str(error)
    log.seek(0)
    last_words = log.read().decode(errors="replace").strip().rpartition("\n")[2]
    cause = " ".join(str(error).split())[:120] or type(error).__name__
    return f"the MCP server failed ({cause})" + (f", and last wrote: {last_words}" if last_words else "")


def _plain(message: Any) -> dict[str, Any]:
    return dict(message.model_dump(mode="json", by_alias=True, exclude_none=True))
