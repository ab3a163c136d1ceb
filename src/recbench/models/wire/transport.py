"""An HTTP client that reads a whole reply within a time and a size."""

import logging
import time
import urllib.request
from contextlib import closing
from functools import cache
from urllib.parse import urlsplit

import httpx2

from recbench.models.caller import THREAD_NAME
from recbench.models.failures import MAX_REPLY_MB, TimedOut, TooLarge, Unreachable

_CONNECT_S = 5
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# An SDK adds headers about this machine, and others from the environment that may be meant for another host.
_SENT_HEADERS = {b"host", b"accept", b"content-type", b"content-length", b"user-agent", b"authorization", b"api-key"}

# It would write each URL, with any credential in its path, to the log of a program that calls recbench.
logging.getLogger("httpx2").addFilter(lambda record: record.threadName != THREAD_NAME)


@cache
def http_client(origin: str, timeout_s: float) -> httpx2.Client:
    parts = urlsplit(origin)
    is_direct = parts.hostname in _LOOPBACK or urllib.request.proxy_bypass(parts.netloc)
    proxy = None if is_direct else urllib.request.getproxies().get(parts.scheme)
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
    timeout = httpx2.Timeout(timeout_s, connect=min(timeout_s, _CONNECT_S))
    return httpx2.Client(transport=_Bounded(proxy=proxy, limits=limits), timeout=timeout)


class _Bounded(httpx2.HTTPTransport):
    """Raises recbench's own failures."""

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        timeout_s = request.extensions["timeout"]["read"]
        deadline, body = time.monotonic() + timeout_s, bytearray()
        request.headers = httpx2.Headers([pair for pair in request.headers.raw if pair[0].lower() in _SENT_HEADERS])
        try:
            with closing(super().handle_request(request)) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_REPLY_MB * 2**20:
                        raise TooLarge
                    if time.monotonic() > deadline:
                        raise TimedOut(timeout_s)
        except httpx2.ReadTimeout:
            raise TimedOut(timeout_s) from None
        except httpx2.HTTPError as error:
            raise Unreachable(f"the connection failed ({type(error).__name__})") from None
        waits = [pair for pair in response.headers.raw if pair[0].lower().startswith(b"retry-after")]
        return httpx2.Response(response.status_code, headers=waits, content=bytes(body))
