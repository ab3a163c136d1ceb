"""An Ollama server.

The `ollama` package reads the responses, but its client does not make the requests. Its `chat` cannot send `truncate`
or `shift`, so Ollama would cut a long prompt in silence. It also drops parts of a tool's schema, and `Retry-After`.
"""

import contextlib
import json
import os
import re
from typing import Any, ClassVar
from urllib.parse import urlsplit

from recbench.console import note
from recbench.core.errors import ItemError, UsageError
from recbench.core.messages import Reply, Request, Stop, ToolCall, Usage
from recbench.core.settings import Local
from recbench.core.values import sha256_text, well_formed
from recbench.models.base import Backend, Weights, template_messages, without_unset
from recbench.models.constraints import Ability, lacking, reply_schema
from recbench.models.servers.calls import within
from recbench.models.servers.dialect import with_results_named
from recbench.models.servers.failures import Transient, failure_inside, not_a_reply
from recbench.models.servers.hosted import (
    HARMLESS_REQUEST,
    Address,
    Hosted,
    Vendor,
    first_count,
    parse_address,
    stated_name,
    window_to_reserve,
)

_DEFAULT_PORT = 11434
_FIRST_THAT_KEEPS_PROMPTS = (0, 12, 6)
_last_trial: dict[str, "Ollama"] = {}
"""For each server, the model that its trial call has left loaded."""


class Ollama(Hosted):
    KIND: ClassVar[str] = "ollama"
    VENDOR: ClassVar[Vendor] = Vendor("ollama.com", "OLLAMA_API_KEY")
    OWN_FIELDS: ClassVar[dict[str, str]] = {
        **dict.fromkeys(("messages", "tools", "stream", "truncate", "shift"), ""),
        **{f"options.{name}": name for name in ("temperature", "seed", "stop")},
        **{"model": "name", "options.num_ctx": "context_tokens", "options.num_predict": "max_new_tokens"},
    }

    host: Local[str | None] = None
    """The server's URL. Unset, `OLLAMA_HOST` or Ollama's default port on this machine."""
    quantization: str | None = None
    """If set, a model with another quantisation is refused."""

    def find_address(self) -> Address:
        """Reads the host as Ollama does: it may be quoted, have a path, and lack a scheme, a name or a port."""
        host = (self.host or os.environ.get("OLLAMA_HOST") or "").strip().strip("\"'").strip()
        scheme, _, rest = host.rpartition("://")
        rest = re.sub(r"^(0\.0\.0\.0|\[::\])?(?=[:/]|$)", "127.0.0.1", rest, count=1)
        address = parse_address(f"{scheme or 'http'}://{rest}", "model.host" if self.host else "OLLAMA_HOST")
        if scheme or urlsplit(address.origin).port:
            return address
        return address._replace(origin=f"{address.origin}:{_DEFAULT_PORT}")

    def listed(self) -> list[str]:
        return [str(entry.get("model")) for entry in self._models()]

    def server_version(self) -> str | None:
        version = self.probe_json(f"{self.address.path}/api/version").get("version")
        return str(version)[:100] if version else None

    def stated_window(self) -> int | None:
        return window_to_reserve(trained_window(self, self.address.path))

    def is_self_hosted(self) -> bool:
        return not runs_in_the_cloud(self, self.address.path)

    def weights(self) -> Weights:
        return self.weights_for(None)

    def weights_for(self, pinned_digest: str | None) -> Weights:
        """The digest of a cloud model identifies only a stub. It is kept where an earlier release pinned it."""
        origin, entry = self.address.origin, entry_of(self.name, self._models())
        if not entry:
            raise UsageError(f"Ollama at {origin} has no model {self.name}.", f"Run `ollama pull {self.name}`.")
        stated = entry.get("details") or {}
        quantization = stated.get("quantization_level") or ""
        if self.quantization and quantization.lower() != self.quantization.lower():
            raise UsageError(
                f"{self.name} at {origin} is {quantization}, not {self.quantization}.",
                f"Pull that quantisation, or pass model.quantization={quantization}.",
            )
        parameters = stated.get("parameter_size") or ""
        digest = (entry.get("digest") or "").removeprefix("sha256:")
        if digest and not (len(digest) == 64 and set(digest) <= set("0123456789abcdef")):
            digest = sha256_text(digest)
        details: dict[str, str | int] = {
            "quantization": quantization,
            "parameters": parameters,
            "size": int(entry.get("size") or 0),
        }
        is_stub = entry.get("remote_host") and digest != pinned_digest
        return Weights(None if is_stub else digest or None, details)

    def require_working(self, trial: Request) -> None:
        version = self.server_version()
        numbers = tuple(int(number) for number in re.findall(r"\d+", version or "")[:3])
        if not any(numbers):  # a build from source says 0.0.0
            note("Warning: Ollama does not tell its version. Before 0.12.6, it cuts long prompts in silence.")
        elif numbers < _FIRST_THAT_KEEPS_PROMPTS:
            raise UsageError(
                f"Ollama {version} at {self.address.origin} cuts long prompts in silence.",
                "Upgrade it to 0.12.6 or later.",
            )
        super().require_working(trial)
        _last_trial[self.address.origin] = self

    def open(self, weights: Weights) -> Backend:
        backend = super().open(weights if self.weights().digest else Weights())  # a stub's digest is not watched
        if _last_trial.pop(self.address.origin, None) is not self:
            note(f"Warming {self.name}.")  # the first reply after loading can differ from later ones
            with contextlib.suppress(ItemError):
                within(self.timeout_s, lambda: self.serve_request(HARMLESS_REQUEST))
        return backend

    def cannot_honour(self, request: Request) -> str | None:
        return lacking("Ollama", request, [Ability.JSON]) or self.clash_with_extra_body(
            request, response_format="format"
        )

    def payload(self, request: Request) -> dict[str, Any]:
        options = {
            "temperature": self.temperature,
            "seed": self.seed_for(request),
            "num_ctx": self.context_tokens,
            "num_predict": self.max_new_tokens,
            "stop": list(self.stop),
            # A Modelfile may set these, and before 0.32.10 the first is 1.1 by default.
            "repeat_penalty": 1.0,
            "presence_penalty": 0.0,
            "frequency_penalty": 0.0,
        }
        fields = {
            "model": self.name,
            "messages": with_results_named(template_messages(request), "tool_name"),
            "tools": [tool.as_openai() for tool in request.callable_tools],  # it has no tool_choice
            "format": reply_schema(request),
            "think": self.thinking,
            "stream": False,
            # Without these two, Ollama cuts a long prompt and still answers 200.
            "truncate": False,
            "shift": False,
            "options": without_unset(options),
        }
        return without_unset(fields)

    def send(self, payload: dict[str, Any]) -> Reply:
        from ollama import ChatResponse

        body, headers = self.exchange("POST", f"{self.address.path}/api/chat", self.timeout_s, json.dumps(payload))
        try:
            fields = json.loads(body)
            if fields.get("error"):
                raise failure_inside(fields["error"], headers)
            response = ChatResponse.model_validate(fields)
            calls = [call.function for call in response.message.tool_calls or ()]
            thinking = well_formed(response.message.thinking or "")
            reply = Reply(
                text=response.message.content or "",
                tool_calls=tuple(
                    ToolCall(name=call.name, arguments=json.dumps(call.arguments, ensure_ascii=False)) for call in calls
                ),
                reasoning=thinking,
                stop=Stop.LENGTH if response.done_reason == "length" else Stop.END,
                usage=Usage(
                    prompt_tokens=response.prompt_eval_count or 0,
                    output_tokens=response.eval_count or 0,
                    cached_tokens=fields.get("prompt_eval_cached_count") or 0,
                ),
                opaque={"thinking": thinking} if thinking and calls else {},
                served_model=stated_name(fields.get("remote_model") or response.model),
                provider=stated_name(fields.get("remote_host")),
            )
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise not_a_reply(body, "a reply in Ollama's format") from None
        if not response.done or response.done_reason not in (None, "stop", "length"):
            raise Transient("Ollama did not finish its reply, as when its runner fails or the model repeats one token")
        return reply

    def _models(self) -> list[dict[str, Any]]:
        """The `ollama` package checks the list, but its entries lack `remote_host`."""
        from ollama import ListResponse

        try:
            listing = self.probe(f"{self.address.path}/api/tags")
            ListResponse.model_validate_json(listing)
            return list(json.loads(listing)["models"])
        except (ItemError, ValueError) as error:
            reason = error if isinstance(error, ItemError) else "it does not list models as Ollama does"
            raise UsageError(
                f"No Ollama server answers at {self.address.origin}: {reason}.",
                "Run `ollama serve`, or set model.host.",
            ) from None


def entry_of(name: str, entries: object) -> dict[str, Any]:
    """Finds a model in one of Ollama's lists. Its names ignore case, and their default tag is `latest`."""
    listed = [each for each in entries if isinstance(each, dict)] if isinstance(entries, list) else []
    by_name = {str(each.get("model")).lower(): each for each in listed}
    return by_name.get(name.lower()) or by_name.get(f"{name.lower()}:latest", {})


def trained_window(model: Hosted, root: str) -> int | None:
    facts = model.probe_json(f"{root}/api/show", {"model": model.name}).get("model_info")
    return (
        first_count(facts.get(f"{facts.get('general.architecture')}.context_length"))
        if isinstance(facts, dict)
        else None
    )


def runs_in_the_cloud(model: Hosted, root: str) -> bool:
    if urlsplit(model.address.origin).hostname == "ollama.com" or model.name.endswith((":cloud", "-cloud")):
        return True
    return bool(entry_of(model.name, model.probe_json(f"{root}/api/tags").get("models")).get("remote_host"))
