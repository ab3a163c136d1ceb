"""Any server with OpenAI's chat completions."""

import contextlib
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
from recbench.core.messages import Reply, Request, Stop, ToolCall, Usage
from recbench.core.settings import Local
from recbench.models.base import Weights
from recbench.models.server import PROBE_TIMEOUT_S, ChatModel, Transient, base_address, http_failure, refusal_of_tools
from recbench.models.tool_syntax import with_unread_calls

_MAX_BODY_BYTES = 16 * 2**20


class OpenAI(ChatModel):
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

    def cannot_take(self, trial: Request) -> str | None:
        return refusal_of_tools(self, trial, self._drops_tools)

    def _drops_tools(self) -> bool:
        """llama.cpp accepts tools for any model, and says in /props whether its template has them."""
        with contextlib.suppress(ItemError, ValueError, LookupError, TypeError):
            _, body, _ = self._send("GET", "/props", None, PROBE_TIMEOUT_S, beside_v1=True)
            return json.loads(body)["chat_template_caps"]["supports_tools"] is False
        return False

    def chat(self, request: Request) -> Reply:
        payload = {
            "model": self.name,
            "messages": [message.as_openai() for message in request.messages],
            "temperature": self.temperature,
            "seed": self.seed + request.repeat,
            self.limit_field: self.max_new_tokens,
        }
        if request.tools:
            payload["tools"] = [tool.as_openai() for tool in request.tools]
        status, body, headers = self._send("POST", "/chat/completions", payload, self.timeout_s)
        if status != 200:
            raise http_failure(status, body, headers)
        try:
            reply = _read_completion(json.loads(body))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise ItemError(f"the server's body is not a chat completion: {body[:200]!r}") from None
        if (used := reply.usage.prompt_tokens) + self.max_new_tokens > self.context_tokens:
            raise ItemError(f"the prompt has {used} tokens, which is over the context of {self.context_tokens}")
        return with_unread_calls(request, reply)

    def _send(
        self, method: str, path: str, payload: Any, timeout_s: float, *, beside_v1: bool = False
    ) -> tuple[int, str, Any]:
        address, key = self.address(), self._key()
        if beside_v1:
            address = address.removesuffix("/v1")
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        body, deadline = b"", time.monotonic() + timeout_s
        try:
            response = _connections(address).request(
                method,
                address + path,
                body=None if payload is None else json.dumps(payload).encode(),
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


def _read_completion(body: Any) -> Reply:
    choice, usage = body["choices"][0], body.get("usage") or {}
    message, reason = choice["message"], choice.get("finish_reason")
    if reason in ("content_filter", "error"):
        raise ItemError(f"the server ended the reply with the reason {reason}")
    calls = [
        ToolCall(
            id=call.get("id") or "", name=call["function"]["name"], arguments=call["function"]["arguments"] or "{}"
        )
        for call in message.get("tool_calls") or ()
    ]
    text = message.get("content") if calls or message.get("refusal") else message["content"]
    stop = Stop.LENGTH if reason == "length" else Stop.END
    if message.get("refusal"):
        text, stop = message["refusal"], Stop.REFUSAL
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    return Reply(
        text="" if text is None else text,
        tool_calls=tuple(calls),
        reasoning=reasoning if isinstance(reasoning, str) else "",
        stop=stop,
        usage=Usage(
            prompt_tokens=usage.get("prompt_tokens") or 0,
            output_tokens=usage.get("completion_tokens") or 0,
            cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
            reasoning_tokens=(usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0,
        ),
    )


@cache
def _connections(address: str) -> urllib3.PoolManager:
    parts = urlsplit(address)
    proxy = urllib.request.getproxies().get(parts.scheme)
    direct = parts.hostname in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(parts.netloc)
    return urllib3.ProxyManager(proxy, maxsize=1024) if proxy and not direct else urllib3.PoolManager(maxsize=1024)
