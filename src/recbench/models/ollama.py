"""An Ollama server, through the `ollama` package."""

import contextlib
import json
import os
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from recbench.console import note
from recbench.core.errors import ItemError, UsageError
from recbench.core.hashing import sha256_text
from recbench.core.messages import Reply, Request, Stop, ToolCall, Usage
from recbench.core.settings import Local
from recbench.models.base import Backend, Weights
from recbench.models.server import PROBE_TIMEOUT_S, ChatModel, Transient, base_address, http_failure, refusal_of_tools
from recbench.models.tool_syntax import with_unread_calls

if TYPE_CHECKING:
    import httpx
    import ollama


class Ollama(ChatModel):
    host: Local[str | None] = None
    """The server's URL. Unset, `OLLAMA_HOST` or Ollama's default port on this machine."""
    quantization: str | None = None
    """If set, a model with another quantisation is refused."""

    def address(self) -> str:
        host = self.host or os.environ.get("OLLAMA_HOST") or "127.0.0.1"
        address = base_address(host)
        return address if "://" in host or urlsplit(address).port else f"{address}:11434"

    def listed(self) -> dict[str, Any]:
        try:
            with _translated(PROBE_TIMEOUT_S):
                return {str(entry.model): entry for entry in _client(self.address(), PROBE_TIMEOUT_S).list().models}
        except ItemError as error:
            raise UsageError(
                f"No Ollama server answers at {self.address()}: {error}.",
                "Run `ollama serve`, or set model.host.",
            ) from None

    def weights(self) -> Weights:
        models = {name.lower(): entry for name, entry in self.listed().items()}
        entry = models.get(self.name.lower()) or models.get(f"{self.name}:latest".lower())
        if entry is None:
            raise UsageError(f"Ollama at {self.address()} has no model {self.name}.", f"Run `ollama pull {self.name}`.")
        quantization = getattr(entry.details, "quantization_level", None) or ""
        if self.quantization and quantization.lower() != self.quantization.lower():
            raise UsageError(
                f"{self.name} at {self.address()} is {quantization}, not {self.quantization}.",
                f"Pull that quantisation, or pass model.quantization={quantization}.",
            )
        parameters = getattr(entry.details, "parameter_size", None) or ""
        digest = (entry.digest or "").removeprefix("sha256:")
        if digest and not (len(digest) == 64 and set(digest) <= set("0123456789abcdef")):
            digest = sha256_text(digest)
        details: dict[str, str | int] = {
            "quantization": quantization,
            "parameters": parameters,
            "size": int(entry.size or 0),
        }
        return Weights(digest or None, details)

    def open(self, weights: Weights) -> Backend:
        # The first reply after loading can differ from later ones.
        note(f"Warming {self.name}.")
        with contextlib.suppress(ItemError):
            self.chat(Request.of("Say hello."))
        return super().open(weights)

    def cannot_take(self, trial: Request) -> str | None:
        return refusal_of_tools(self, trial)

    def chat(self, request: Request) -> Reply:
        import ollama

        payload = {
            "model": self.name,
            "messages": _messages(request),
            "stream": False,
            # Without these two, Ollama cuts a long prompt and still answers 200.
            "truncate": False,
            "shift": False,
            "options": {
                "temperature": self.temperature,
                "seed": self.seed + request.repeat,
                "num_ctx": self.context_tokens,
                "num_predict": self.max_new_tokens,
            },
        }
        if request.tools:
            payload["tools"] = [tool.as_openai() for tool in request.tools]
        with _translated(self.timeout_s):
            # The client's `chat` has no argument for either.
            body = _client(self.address(), self.timeout_s)._request(
                ollama.ChatResponse, "POST", "/api/chat", json=payload
            )
        if not body.done:
            raise ItemError("Ollama did not finish its reply")
        calls = [call.function for call in body.message.tool_calls or ()]
        reply = Reply(
            text=body.message.content or "",
            tool_calls=tuple(
                ToolCall(name=call.name, arguments=json.dumps(call.arguments, ensure_ascii=False)) for call in calls
            ),
            reasoning=body.message.thinking or "",
            stop=Stop.LENGTH if body.done_reason == "length" else Stop.END,
            usage=Usage(prompt_tokens=body.prompt_eval_count or 0, output_tokens=body.eval_count or 0),
        )
        return with_unread_calls(request, reply)


def _messages(request: Request) -> list[dict[str, Any]]:
    """Ollama's templates know a tool's result by the tool's name."""
    names = {call.id: call.name for message in request.messages for call in message.tool_calls}
    messages = [message.as_openai(parse_arguments=True) for message in request.messages]
    for message in messages:
        if message.get("tool_call_id") in names:
            message["tool_name"] = names[message["tool_call_id"]]
    return messages


@cache
def _client(address: str, timeout_s: float) -> "ollama.Client":
    import ollama

    return ollama.Client(address, timeout=timeout_s, follow_redirects=False, event_hooks={"response": [_check_status]})


def _check_status(response: "httpx.Response") -> None:
    """Runs before the client's own check, whose error has lost `Retry-After`."""
    if response.status_code != 200:
        raise http_failure(response.status_code, response.read().decode(errors="replace"), response.headers)


@contextlib.contextmanager
def _translated(timeout_s: float) -> Iterator[None]:
    import httpx

    try:
        yield
    except httpx.ReadTimeout:
        raise ItemError(f"no reply within {timeout_s:g} s") from None
    except (httpx.HTTPError, ConnectionError) as error:
        raise Transient(f"the connection failed ({type(error).__name__})") from None
    except (ValueError, TypeError, RecursionError):
        raise ItemError("the server's body is not a reply in Ollama's format") from None
