"""Any server with OpenAI's chat completions."""

import json
from collections.abc import Mapping
from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal
from urllib.parse import urlsplit

from recbench.console import note
from recbench.core.errors import ItemError, UsageError, nearest
from recbench.core.messages import Reply, Request, Stop, ToolCall, Usage, with_calls_read
from recbench.core.secrets import redact_foreign
from recbench.core.settings import Local
from recbench.core.values import well_formed
from recbench.models.base import with_reasoning_apart, without_unset
from recbench.models.constraints import Ability, lacking, reply_schema
from recbench.models.ollama import entry_of, runs_in_the_cloud, trained_window
from recbench.models.servers.dialect import Demands, renamed, wire_names, with_names, with_results_named
from recbench.models.servers.failures import (
    Refused,
    TimedOut,
    Transient,
    Unreachable,
    Withheld,
    failure_inside,
    not_a_reply,
)
from recbench.models.servers.hosted import (
    Address,
    Hosted,
    Vendor,
    connection_failures,
    first_count,
    parse_address,
    read_body,
    stated_name,
)

if TYPE_CHECKING:
    import openai

OPENAI_KEY = "OPENAI_API_KEY"
# Each of these names itself as the owner of its models. Ollama does so only for those of its own library.
VLLM, LLAMA_CPP, OLLAMA = "vllm", "llamacpp", "library"
_NO_PENALTY = {VLLM: {"repetition_penalty": 1.0}, LLAMA_CPP: {"repeat_penalty": 1.0}}
_VERSION_AT = {VLLM: ("/version", "version"), LLAMA_CPP: ("/props", "build_info"), OLLAMA: ("/api/version", "version")}
# They accept the other constraints too, and ignore them. Any other server is trusted as far as its replies bear out.
_ABILITIES = {
    VLLM: ("vLLM", [Ability.JSON, Ability.OTHER_FORMAT, Ability.ANY_CALL, Ability.NAMED_CALL]),
    LLAMA_CPP: ("llama.cpp", [Ability.JSON, Ability.ANY_CALL]),
    OLLAMA: ("Ollama", [Ability.JSON]),
}
# Any other reason, such as a content filter's, means that the text is not the model's whole reply.
_STOPS = {
    **dict.fromkeys(("", "stop", "stop_sequence", "end_turn", "eos", "eos_token", "complete"), Stop.END),
    **dict.fromkeys(("tool_calls", "tool_call", "tool_use", "function_call"), Stop.END),
    **dict.fromkeys(("length", "max_tokens", "model_length"), Stop.LENGTH),
    "refusal": Stop.REFUSAL,
}
# vLLM, OpenRouter, Groq, Mistral and Anthropic each have their own word for the window in their list of models.
_WINDOW_KEYS = ("max_model_len", "context_length", "context_window", "max_context_length", "max_input_tokens")
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")


class OpenAI(Hosted):
    KIND: ClassVar[str] = "openai"
    VENDOR: ClassVar[Vendor] = Vendor("api.openai.com", OPENAI_KEY)
    OWN_FIELDS: ClassVar[dict[str, str]] = {
        **dict.fromkeys(("messages", "tools", "stream", "n"), ""),
        **dict.fromkeys(("max_tokens", "max_completion_tokens"), "max_new_tokens"),
        **{"model": "name", "temperature": "temperature", "seed": "seed", "stop": "stop"},
    }

    host: Local[str | None] = None
    """The server's URL. Without a path, `/v1` is added."""
    limit_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    """What the server calls the limit on new tokens."""

    def find_address(self) -> Address:
        if not self.host:
            raise UsageError("model.host is not set.", "Pass the server's URL, as in model.host=http://127.0.0.1:8000.")
        address = parse_address(self.host)
        return address._replace(path=address.path.removesuffix("/chat/completions") or "/v1")

    def listed(self) -> list[str] | None:
        origin = self.address.origin
        try:
            return _names(json.loads(self.probe(f"{self.address.path}/models"))["data"])
        except (Unreachable, TimedOut) as error:
            raise UsageError(f"No server answers at {origin}: {error}.", "Start it, or correct model.host.") from None
        except (ItemError, ValueError, LookupError, TypeError, AttributeError) as error:
            if str(error).startswith(("HTTP 502", "HTTP 503", "HTTP 504")):
                raise UsageError(f"The server at {origin} is not ready ({error}).", "Wait for it.") from None
            return None

    @cached_property
    def _models(self) -> list[dict[str, Any]]:
        entries = self.probe_json(f"{self.address.path}/models").get("data")
        if not isinstance(entries, list):
            return []
        return [each for each in entries if isinstance(each, dict) and "id" in each]

    @cached_property
    def software(self) -> str | None:
        owners = [entry.get("owned_by") for entry in self._models]
        if self._models and all(map(_is_named_as_in_ollama, self._models)):
            return OLLAMA
        return next((name for name in _VERSION_AT if name in owners), None)

    def stated_window(self) -> int | None:
        if self.software == OLLAMA:  # its loaded window would make the default depend on what has run before
            return trained_window(self, self._root)
        entry = next((each for each in self._models if self.name in _names([each])), {})
        if self.software == LLAMA_CPP:
            places = (self._beside_v1("/props").get("default_generation_settings"), entry.get("meta"))
            return first_count(*(place.get("n_ctx") for place in places if isinstance(place, dict)))
        return first_count(*map(entry.get, _WINDOW_KEYS))

    def silent_limit(self) -> int | None:
        """Through /v1, Ollama cannot be told to leave a long prompt whole. It names its window only while loaded."""
        if self.software != OLLAMA:
            return None
        return first_count(entry_of(self.name, self._beside_v1("/api/ps").get("models")).get("context_length"))

    def billing_url(self) -> str | None:
        return self.address.origin + self.address.path

    def is_self_hosted(self) -> bool:
        return not runs_in_the_cloud(self, self._root) if self.software == OLLAMA else self.software is not None

    def server_version(self) -> str | None:
        if self.software is None:
            return None
        path, key = _VERSION_AT[self.software]
        version = self._beside_v1(path).get(key)
        return str(version)[:100] if version else None

    def require_working(self, trial: Request) -> None:
        super().require_working(trial)
        names = _names(self._models)
        if self.software == LLAMA_CPP and self.name not in names:  # it answers to any name with the model that it has
            raise UsageError(self.fix_for_the_name())
        if names and self.name not in (*names, *(name.removeprefix("models/") for name in names)):
            note(f"Notice: the server answers for {self.name}, though it does not list that model.")

    def fix_for_the_name(self) -> str:
        names = _names(self._models)
        if not names or self.name in names:
            return super().fix_for_the_name()
        guess = nearest(self.name, names, prefix="model.name=") or f"Set model.name to one of {', '.join(names[:12])}."
        return f"The server at {self.address.origin} has no model {self.name} in its list. {guess}"

    def drops_tools(self) -> bool:
        """llama.cpp accepts tools for any model, and says in /props whether its template has them."""
        abilities = self._beside_v1("/props").get("chat_template_caps")
        return isinstance(abilities, dict) and abilities.get("supports_tools") is False

    def cannot_honour(self, request: Request) -> str | None:
        who, abilities = _ABILITIES.get(self.software or "", ("the server", list(Ability)))
        return lacking(who, request, abilities) or self.clash_with_extra_body(request)

    def payload(self, request: Request) -> dict[str, Any]:
        messages = [each.as_plain_openai() if self.software else each.as_openai() for each in request.messages]
        tools = request.callable_tools if self.software == OLLAMA else request.tools  # it ignores tool_choice
        fields = {
            "model": self.name,
            "messages": with_results_named(messages, "name") if self.software == OLLAMA else messages,
            "tools": [tool.as_openai() for tool in tools],
            **request.constraints.as_openai(),
            "temperature": self.temperature,
            "seed": self.seed_for(request),
            "max_tokens" if self.software == OLLAMA else self.limit_field: self.max_new_tokens,  # it knows no other
            "stop": list(self.stop),
        }
        if self.software == LLAMA_CPP and (schema := reply_schema(request)):  # it ignores a format without a schema
            fields["response_format"] = {"type": "json_schema", "json_schema": {"schema": schema}}
        return (
            without_unset(fields) | self._thinking_field() | self._routing() | _NO_PENALTY.get(self.software or "", {})
        )

    def prepare(self) -> None:
        _ = self._sdk, self.software, self._demands  # reading them fills their caches

    def serve_request(self, request: Request) -> Reply:
        """The servers that people run themselves take any tool name, so only the others get names mapped."""
        names = {} if self.software else wire_names(request)
        if not names:
            return super().serve_request(request)
        request = with_names(request, names)
        reply = with_calls_read(request, with_reasoning_apart(super().serve_request(request)))
        own_names = {sent: name for name, sent in names.items()}
        return reply.model_copy(update={"tool_calls": renamed(reply.tool_calls, own_names)})

    def send(self, payload: dict[str, Any]) -> Reply:
        """Sends a refused request again if the refusal has shown how its messages must change."""
        while True:
            messages = self._demands.met(payload["messages"])
            try:
                return self._complete(payload | {"messages": messages})
            except Refused as refusal:
                self._demands.learn(str(refusal))
                if self._demands.met(payload["messages"]) == messages:
                    raise

    @cached_property
    def _demands(self) -> Demands:
        return Demands()

    def _complete(self, payload: dict[str, Any]) -> Reply:
        """It uses none of the SDK's types, which fit only OpenAI's own server. It streams, to limit the size."""
        from httpx2 import Response
        from openai import APIConnectionError

        client, options = self._sdk
        with connection_failures(self.timeout_s, APIConnectionError):
            response: Any = client.post(
                "/chat/completions", cast_to=Response, body=payload, options=options, stream=True
            )
            with closing(response):
                body = read_body(response, self.timeout_s)
        try:
            return _read_completion(json.loads(body), response.headers)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise not_a_reply(body, "a chat completion") from None

    @cached_property
    def _sdk(self) -> tuple["openai.OpenAI", "openai.RequestOptions"]:
        """The SDK's client, and the options for each request.

        The SDK's default headers are left out. They describe this machine, or come from variables that are meant for
        OpenAI alone, such as OPENAI_ORG_ID and OPENAI_CUSTOM_HEADERS.
        """
        import openai

        client = openai.OpenAI(
            base_url=self.address.origin + self.address.path,
            api_key="unused",  # or else it would take OPENAI_API_KEY, whichever host this is
            default_query=self.address.query or None,
            http_client=self.http,
            timeout=self.http.timeout,
            max_retries=0,  # recbench makes the retries, and records them
        )
        left_out = {name.lower(): openai.omit for name in (*client.default_headers, "Authorization")}
        return client, {"headers": {**left_out, **self.headers()}}

    def _thinking_field(self) -> dict[str, Any]:
        if self.thinking is None:
            return {}
        if self.software in (VLLM, LLAMA_CPP):
            return {"chat_template_kwargs": {"enable_thinking": self.thinking}}
        return {"reasoning_effort": "medium" if self.thinking else "none"}

    def _routing(self) -> dict[str, Any]:
        """Keeps OpenRouter with one provider, and from cutting the middle out of a long prompt."""
        is_its_host = f".{urlsplit(self.address.origin).hostname}".endswith(".openrouter.ai")
        if self.software or not (is_its_host or any("top_provider" in entry for entry in self._models)):
            return {}
        # Unsorted, it balances its load, and prefers other providers for a request with tools.
        order = {} if self.name.endswith((":nitro", ":exacto")) else {"sort": "price"}
        fields: dict[str, Any] = {"provider": {"allow_fallbacks": False, **order}}
        if "transforms" not in self.extra_body:  # the older name of that plugin
            fields |= {"transforms": [], "plugins": [{"id": "context-compression", "enabled": False}]}
        return fields

    @property
    def _root(self) -> str:
        return self.address.path.removesuffix("/v1")

    def _beside_v1(self, path: str) -> dict[str, Any]:
        return self.probe_json(self._root + path)


def _is_named_as_in_ollama(entry: dict[str, Any]) -> bool:
    """Ollama lists a model as `namespace/name:tag`, and gives that namespace as its owner."""
    *path, name = str(entry["id"]).split("/")
    return ":" in name and path[-1:] == [entry.get("owned_by")]


def _names(entries: list[dict[str, Any]]) -> list[str]:
    return [str(name) for entry in entries for name in (entry["id"], *(entry.get("aliases") or ()))]


def _read_completion(completion: Any, headers: Mapping[str, str]) -> Reply:
    """Reads a chat completion as the many servers with OpenAI's interface write it."""
    if completion.get("error"):
        raise failure_inside(completion["error"], headers)
    choice, usage = completion["choices"][0], _usage(completion.get("usage") or {})
    if choice.get("error"):
        raise failure_inside(choice["error"], headers)
    reason = (choice.get("finish_reason") or "").lower()
    if reason not in _STOPS:
        problem = f"the server ended the reply with the reason {redact_foreign(reason)[:100]}"
        raise Transient(problem) if reason in _BROKEN_OFF else Withheld(problem, usage)
    stop = _STOPS[reason]
    # Gemini leaves the message out when reasoning has used the whole limit.
    message = (choice.get("message") or {}) if stop is Stop.LENGTH else choice["message"]
    text, reasoning, refusal = _texts(message)
    if not (reason or text or refusal or message.get("tool_calls")):
        raise Transient("the server sent no answer, and no reason why it ended")
    reply = Reply(
        text=refusal or text,
        tool_calls=tuple(map(_tool_call, message.get("tool_calls") or ())),
        reasoning=reasoning,
        stop=Stop.REFUSAL if refusal else stop,
        usage=usage,
        served_model=stated_name(completion.get("model")),
        provider=stated_name(completion.get("provider")),
    )
    if not reply.tool_calls:
        return reply
    # The content is kept only where the reply's text would not give it back, as when it is null or holds reasoning.
    is_the_text = message.get("content") == with_reasoning_apart(reply).text
    opaque = _other_fields({"content": None, **message}, "role", "tool_calls", *(["content"] if is_the_text else []))
    return Reply(**dict(reply) | {"opaque": opaque})


def _other_fields(fields: dict[str, Any], *known: str) -> Any:
    """Raises `ValueError` for a value that could not be stored."""
    others = {key: value for key, value in fields.items() if key not in known}
    return json.loads(well_formed(json.dumps(others, ensure_ascii=False, allow_nan=False)))


def _texts(message: Any) -> tuple[str, str, str]:
    """Returns the answer, the reasoning and the refusal."""
    content = message.get("content")
    beside = message.get("reasoning_content") or message.get("reasoning")
    reasoning, refusal = beside if isinstance(beside, str) else "", message.get("refusal") or ""
    if not isinstance(content, list):
        return "" if content is None else content, reasoning, refusal
    return _joined(content, "text"), reasoning or _joined(content, "thinking"), refusal or _joined(content, "refusal")


def _joined(parts: list[Any], kind: str) -> str:
    """Joins the parts of one kind. Mistral's reasoning is itself a list of parts."""
    values = [part[kind] for part in parts if part["type"] == kind]
    return "".join(_joined(value, "text") if isinstance(value, list) else value for value in values)


def _tool_call(call: Any) -> ToolCall:
    function = call["function"]
    return ToolCall(
        id=call.get("id") or "",
        name=function["name"],
        arguments=function.get("arguments") or "{}",
        opaque=_other_fields(call, "id", "type", "function"),
    )


def _usage(usage: Any) -> Usage:
    """Counts cached tokens within the prompt and reasoning within the output, though some servers list them apart."""
    counts = [usage.get("prompt_tokens_details") or {}, usage.get("completion_tokens_details") or {}, usage]

    def count(*keys: str) -> Any:
        return next((place[key] for place in counts for key in keys if place.get(key)), 0)

    prompt, output, total = count("prompt_tokens"), count("completion_tokens"), count("total_tokens")
    cached = count("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
    written = count("cache_write_tokens", "created_cache_tokens", "cache_creation_input_tokens")
    reasoning = count("reasoning_tokens")
    if max(cached, written) > prompt or total - prompt - output == cached + written != reasoning:
        prompt += cached + written
    # Gemini bills reasoning as output, and counts it in the total alone.
    unlisted = max(total - prompt - output, 0) if prompt else 0
    if reasoning > output + unlisted:
        unlisted = reasoning
    return Usage(
        prompt_tokens=prompt,
        output_tokens=output + unlisted,
        cached_tokens=cached,
        cache_write_tokens=min(written, prompt - cached),
        reasoning_tokens=reasoning or unlisted,
    )
