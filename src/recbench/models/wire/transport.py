"""One HTTP exchange, whose reply is read whole and up to a size."""

import asyncio
import atexit
import urllib.request
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple
from urllib.parse import urlsplit

import aiohttp

from recbench.models.failures import MAX_REPLY_MB, TooLarge, Unreachable

_CONNECT_S = 5
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")


async def exchange(method: str, url: str, headers: Mapping[str, str], body: bytes | None = None) -> Response:
    """The caller sets the deadline."""
    session, proxy = _session_of(asyncio.get_running_loop()), _proxy_for(url)
    received = bytearray()
    try:
        async with session.request(
            method, url, headers=headers, data=body, proxy=proxy, allow_redirects=False
        ) as response:
            async for chunk in response.content.iter_any():
                received += chunk
                if len(received) > MAX_REPLY_MB * 2**20:
                    raise TooLarge
    except (aiohttp.ClientError, OSError) as error:
        raise Unreachable(f"the connection failed ({type(error).__name__})") from None
    return Response(response.status, response.headers, bytes(received))


@cache
def _session_of(loop: asyncio.AbstractEventLoop) -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_S),
    )
    atexit.register(lambda: asyncio.run_coroutine_threadsafe(session.close(), loop).result(_CONNECT_S))
    return session


@cache
def _proxy_for(url: str) -> str | None:
    parts = urlsplit(url)
    is_direct = parts.hostname in _LOOPBACK or urllib.request.proxy_bypass(parts.netloc)
    return None if is_direct else urllib.request.getproxies().get(parts.scheme)
