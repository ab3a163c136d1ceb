"""An Ollama server, through the `ollama` package."""

import contextlib
import os
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from recbench.console import note
from recbench.core.errors import ItemError, UsageError
from recbench.core.hashing import sha256_text
from recbench.core.settings import Local
from recbench.formats.rows import Answer
from recbench.models.base import Reader, Weights, answered
from recbench.models.server import PROBE_TIMEOUT_S, Served, Transient, base_address, http_failure

if TYPE_CHECKING:
    import httpx
    import ollama


class Ollama(Served):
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

    def open(self, weights: Weights) -> Reader:
        # The first reply after loading can differ from later ones.
        note(f"Warming {self.name}.")
        with contextlib.suppress(ItemError):
            self.complete("Say hello.")
        return super().open(weights)

    def complete(self, prompt: str) -> Answer:
        import ollama

        request = {
            "model": self.name,
            "messages": [{"role": "user", "content": prompt}],
            "stream": False,
            # Without these two, Ollama cuts a long prompt and still answers 200.
            "truncate": False,
            "shift": False,
            "options": {
                "temperature": self.temperature,
                "seed": self.seed,
                "num_ctx": self.context_tokens,
                "num_predict": self.max_new_tokens,
            },
        }
        with _translated(self.timeout_s):
            # The client's `chat` has no argument for either.
            reply = _client(self.address(), self.timeout_s)._request(
                ollama.ChatResponse, "POST", "/api/chat", json=request
            )
        if not reply.done:
            raise ItemError("Ollama did not finish its reply")
        return answered(
            reply.message.content or "",
            ended=reply.done_reason != "length",
            prompt_tokens=reply.prompt_eval_count or 0,
            output_tokens=reply.eval_count or 0,
        )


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
