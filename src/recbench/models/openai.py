"""Any server with OpenAI's chat completions."""

import json
import os
import re
import time
import urllib.request
from functools import cache
from typing import Any, Literal
from urllib.parse import urlsplit

import urllib3

from recbench.core.errors import ItemError, UsageError, nearest
from recbench.core.settings import Local
from recbench.formats.rows import Answer
from recbench.models.base import Weights, answered
from recbench.models.server import PROBE_TIMEOUT_S, Served, Transient, base_address, http_failure

_MAX_BODY_BYTES = 16 * 2**20


class OpenAI(Served):
    host: Local[str | None] = None
    """The server's URL. Without a path, `/v1` is added."""
    api_key_env: Local[str] = "OPENAI_API_KEY"
    """The environment variable that holds the key. The key itself is never stored."""
    limit_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    """What the server calls the limit on new tokens."""

    def address(self) -> str:
        if not self.host:
            raise UsageError("model.host is not set.", "Pass the server's URL, as in model.host=http://127.0.0.1:8000.")
        address = base_address(self.host)
        return address if urlsplit(address).path else f"{address}/v1"

    def listed(self) -> list[str] | None:
        """The server's models. None if it is alive but does not list them."""
        try:
            status, body, _ = self._send("GET", "/models", None, PROBE_TIMEOUT_S)
        except ItemError as error:
            raise UsageError(
                f"No server answers at {self.address()}: {error}.", "Start it, or correct model.host."
            ) from None
        if status in (401, 403):
            raise UsageError(
                f"{self.address()} refuses the key (HTTP {status}).",
                f"Put a valid one in {self.api_key_env}.",
            )
        if status in (502, 503, 504):
            raise UsageError(f"The server at {self.address()} is not ready (HTTP {status}).", "Wait for it to start.")
        try:
            return [
                str(name) for entry in json.loads(body)["data"] for name in (entry["id"], *entry.get("aliases", ()))
            ]
        except (ValueError, LookupError, TypeError, AttributeError):
            return None

    def weights(self) -> Weights:
        names = self.listed()
        if names and self.name not in names:
            raise UsageError(
                f"The server at {self.address()} has no model {self.name}.",
                nearest(self.name, names) or f"Set model.name to one of {', '.join(names[:12])}.",
            )
        return Weights()

    def complete(self, prompt: str) -> Answer:
        request = {
            "model": self.name,
            "messages": [{"role": "user", "content": prompt}],
            "temperature": self.temperature,
            "seed": self.seed,
            self.limit_field: self.max_new_tokens,
        }
        status, body, headers = self._send("POST", "/chat/completions", request, self.timeout_s)
        if status != 200:
            raise http_failure(status, body, headers)
        try:
            reply = json.loads(body)
            choice, usage = reply["choices"][0], reply.get("usage") or {}
            text = choice["message"]["content"]
            if not isinstance(text, str | None):
                raise TypeError
            answer = answered(
                text or "",
                ended=choice.get("finish_reason") != "length",
                prompt_tokens=usage.get("prompt_tokens") or 0,
                output_tokens=usage.get("completion_tokens") or 0,
            )
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise ItemError(f"the server's body is not a chat completion: {body[:200]!r}") from None
        if (used := answer.usage.prompt_tokens) + self.max_new_tokens > self.context_tokens:
            raise ItemError(f"the prompt has {used} tokens, which is over the context of {self.context_tokens}")
        return answer

    def _send(self, method: str, path: str, request: Any, timeout_s: float) -> tuple[int, str, Any]:
        address, key = self.address(), self._key()
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        body, deadline = b"", time.monotonic() + timeout_s
        try:
            response = _connections(address).request(
                method,
                address + path,
                body=None if request is None else json.dumps(request).encode(),
                headers=headers,
                timeout=urllib3.Timeout(connect=min(timeout_s, PROBE_TIMEOUT_S), read=timeout_s),
                retries=False,
                preload_content=False,
            )
            while chunk := response.read1(2**16):
                body += chunk
                if time.monotonic() > deadline or len(body) > _MAX_BODY_BYTES:
                    response.close()
                    raise ItemError(f"no complete reply within {timeout_s:g} s and {_MAX_BODY_BYTES // 2**20} MB")
            response.release_conn()
        except urllib3.exceptions.ReadTimeoutError:
            raise ItemError(f"no reply within {timeout_s:g} s") from None
        except urllib3.exceptions.HTTPError as error:
            raise Transient(f"the connection failed ({type(error).__name__})") from None
        text = body.decode(errors="replace")
        # Servers echo a key in their errors. A short placeholder such as EMPTY is no secret, and may be a word.
        if key and (len(key) >= 8 or response.status != 200):
            text = text.replace(key, "[key]").replace(json.dumps(key)[1:-1].replace("/", "\\/"), "[key]")
        return response.status, text, response.headers

    def _key(self) -> str:
        if not re.fullmatch(r"[A-Za-z_]\w*", self.api_key_env):
            raise UsageError("model.api_key_env is not the name of a variable.", "Give the name, not the key.")
        key = os.environ.get(self.api_key_env, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise UsageError(f"The key in {self.api_key_env} has characters that HTTP cannot send.", "Copy it again.")
        return key


@cache
def _connections(address: str) -> urllib3.PoolManager:
    parts = urlsplit(address)
    proxy = urllib.request.getproxies().get(parts.scheme)
    direct = parts.hostname in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(parts.netloc)
    return urllib3.ProxyManager(proxy, maxsize=1024) if proxy and not direct else urllib3.PoolManager(maxsize=1024)
