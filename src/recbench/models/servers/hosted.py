"""What the shipped clients of servers share: the address and key, the HTTP client, and the trial call."""

import contextlib
import json
import logging
import os
import time
import urllib.request
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import JsonValue, NonNegativeFloat, field_validator, model_validator

from recbench import __version__
from recbench.console import note
from recbench.core.concealing import Concealer
from recbench.core.errors import ItemError, Stopped, UsageError
from recbench.core.messages import UNCONSTRAINED, Reply, Request, Stop, Usage, json_object
from recbench.core.record import added_later
from recbench.core.secrets import is_variable_name, mark_as_used
from recbench.core.settings import Local, reveal
from recbench.core.values import flattened, merged, sha256_json
from recbench.models.base import (
    CALL_OPENING,
    MAX_REPLY_MB,
    Backend,
    ServerFacts,
    ShippedModel,
    Weights,
    failed,
    over_context,
    with_reasoning_apart,
)
from recbench.models.servers.calls import THREAD_NAME, Caller, Pool, ServerModel, within
from recbench.models.servers.failures import (
    NoAccess,
    TimedOut,
    TooLarge,
    Transient,
    Unreachable,
    Withheld,
    fix_for,
    http_failure,
    is_unreadable_call,
)
from recbench.tokens import count_tokens

if TYPE_CHECKING:
    import httpx2

HARMLESS_REQUEST = Request.of("Say hello.")
_CONNECT_S = _PROBE_S = 5
_LOOPBACK = ("localhost", "127.0.0.1", "::1")

# It would write each URL, with any credential in its path, to the log of a program that calls recbench.
logging.getLogger("httpx2").addFilter(lambda record: record.threadName != THREAD_NAME)


class Address(NamedTuple):
    """A server's URL. Only its origin may be shown, since its path may hold a credential."""

    origin: str
    path: str
    query: dict[str, str]


class Vendor(NamedTuple):
    """The maker of an interface. Its usual variable holds a key to its own service, which no other host may see."""

    domain: str
    key_variable: str

    def owns(self, address: Address) -> bool:
        """A subdomain counts, since OpenAI has one for each region."""
        url = urlsplit(address.origin)
        return url.scheme == "https" and url.port in (None, 443) and f".{url.hostname}".endswith(f".{self.domain}")


def parse_address(host: str, source: str = "model.host") -> Address:
    """Raises a `UsageError` that names `source`, and never repeats `host`."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(host if "://" in host else f"http://{host}")
        query = dict(parse_qsl(parts.query, keep_blank_values=True))
        if parts.username or parts.password or query.keys() - {"api-version"}:
            raise UsageError(
                f"{source} holds credentials or a query other than api-version.",
                "Put the key in the environment instead.",
            )
        is_printable = host.isprintable() and " " not in parts.netloc
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and is_printable:
            reveal(Concealer().conceal("host", host), source)  # so that an error that echoes its path is redacted
            return Address(f"{parts.scheme}://{parts.netloc}", parts.path.rstrip("/"), query)
    raise UsageError(f"{source} is not a server's address.", "Give a URL such as http://127.0.0.1:8000.")


class Hosted(ServerModel, ShippedModel):
    """A model that recbench calls over HTTP."""

    VENDOR: ClassVar[Vendor]
    OWN_FIELDS: ClassVar[dict[str, str]]
    """The request's fields that `extra_body` cannot set, each with the config key that does, if any."""

    api_key_env: Local[str | None] = None
    """The variable that holds the key. Unset, only OpenAI gets `OPENAI_API_KEY`, and ollama.com `OLLAMA_API_KEY`."""
    extra_body: dict[str, JsonValue] = added_later({})
    """Further fields of each request, merged over recbench's own."""
    rate_limit_wait_s: Local[NonNegativeFloat] = 120.0
    """How long the run waits while the server answers only 429. It then stops, and the same command resumes."""

    @field_validator("api_key_env")
    @classmethod
    def _is_no_key(cls, name: str | None) -> str | None:
        if name is not None and not is_variable_name(name):  # a ValueError would be shown with the value
            raise UsageError(
                "model.api_key_env is not the name of a variable that is set.", "Give the name, not the key."
            )
        return name

    @model_validator(mode="after")
    def _extra_body_overrides_no_key(self) -> Self:
        given = {*self.extra_body, *flattened(self.extra_body)}
        for field, key in self.OWN_FIELDS.items():
            if field in given:
                raise UsageError(
                    f"model.extra_body cannot set {field}.", f"Use model.{key}." if key else "Leave it out."
                )
        return self

    @abstractmethod
    def find_address(self) -> Address: ...

    @abstractmethod
    def listed(self) -> list[str] | None:
        """Names the server's models, or gives None if it does not tell. Raises `UsageError` if it is not there."""

    @abstractmethod
    def server_version(self) -> str | None: ...

    @abstractmethod
    def payload(self, request: Request) -> dict[str, Any]: ...

    @abstractmethod
    def send(self, payload: dict[str, Any]) -> Reply: ...

    def clash_with_extra_body(self, request: Request, **own_names: str) -> str | None:
        """`extra_body` would be merged over a constraint. `own_names` has the server's other name for one."""
        fields = [own_names.get(name, name) for name in request.constraints.as_openai()]
        clashes = [each for each in fields if each in self.extra_body]
        return f"model.extra_body.{clashes[0]} would replace the request's own setting" if clashes else None

    def drops_tools(self) -> bool:
        """True if the server is known to accept tools and not show them to the model."""
        return False

    def fix_for_the_name(self) -> str:
        return "Check model.name and model.host."

    @property
    def is_remote(self) -> bool:
        return True

    @cached_property
    def address(self) -> Address:
        return self.find_address()

    @property
    def address_sha256(self) -> str | None:
        return sha256_json(self.address) if self.is_remote else None

    def server(self) -> ServerFacts | None:
        digest = self.address_sha256
        return ServerFacts(self.address.origin, digest, self.server_version()) if digest else None

    def key_variable(self) -> str | None:
        """Names the variable whose key this server gets, if it gets one."""
        return self.api_key_env or (self.VENDOR.key_variable if self.VENDOR.owns(self.address) else None)

    def headers(self) -> dict[str, str]:
        """Gives all the headers that recbench sets, with their names in small letters."""
        key = ""
        if variable := self.key_variable():
            mark_as_used(variable)
            key = os.environ.get(variable, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise UsageError(f"The key in {variable} has characters that HTTP cannot send.", "Copy it again.")
        headers = dict.fromkeys(("accept", "content-type"), "application/json")
        headers["user-agent"] = f"recbench/{__version__}"
        if key:
            headers["authorization"] = f"Bearer {key}"
        if key and self.address.query:  # Azure's dated interface has a header of its own for a key
            headers["api-key"] = key
        return headers

    @cached_property
    def http(self) -> "httpx2.Client":
        """The client for this server. It raises a failure for every status but success."""
        import httpx2

        def require_success(response: httpx2.Response) -> None:
            if not response.is_success:
                raise http_failure(response.status_code, read_body(response, self.timeout_s), response.headers)

        url = urlsplit(self.address.origin)
        is_direct = url.hostname in _LOOPBACK or urllib.request.proxy_bypass(url.netloc)
        proxy = None if is_direct else urllib.request.getproxies().get(url.scheme)
        try:
            transport = httpx2.HTTPTransport(proxy=proxy, limits=httpx2.Limits(max_connections=None))
        except (ValueError, ImportError, httpx2.InvalidURL):  # their messages may show the proxy's password
            raise UsageError(
                f"The proxy in {url.scheme.upper()}_PROXY cannot be used.", "Give a URL such as http://proxy:3128."
            ) from None
        return httpx2.Client(
            headers=self.headers(),
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),  # no call may depend on an earlier one
            transport=transport,
            timeout=httpx2.Timeout(self.timeout_s, connect=_CONNECT_S),
            follow_redirects=False,  # a redirect could take the prompt and the key to another host
            event_hooks={"response": [require_success]},
        )

    def prepare(self) -> None:
        """Does the slow work of a first call, such as imports, so that it counts against no deadline."""
        _ = self.http

    def exchange(
        self, method: str, path: str, timeout_s: float, body: str | None = None
    ) -> tuple[str, Mapping[str, str]]:
        """Makes one request, and returns the body and headers of its response."""
        url, query = self.address.origin + path, self.address.query or None
        with connection_failures(timeout_s), self.http.stream(method, url, params=query, content=body) as response:
            return read_body(response, timeout_s), response.headers

    def probe(self, path: str, query: dict[str, str] | None = None) -> str:
        """Reads a page that tells something about the server, and posts `query` to it. Raises `ItemError`."""
        _ = self.http  # making the client must not count against the deadline
        method, body = ("POST", json.dumps(query)) if query else ("GET", None)
        return within(_PROBE_S, lambda: self.exchange(method, path, _PROBE_S, body)[0])

    def probe_json(self, path: str, query: dict[str, str] | None = None) -> dict[str, Any]:
        """Gives an empty dict if the server has no JSON object at `path`."""
        try:
            return json_object(self.probe(path, query)) or {}
        except ItemError:
            return {}

    def context_error(self, request: Request) -> str | None:
        """Counts with the shared tokenizer, since the server's own is out of reach."""
        if len(request.text.encode()) + self.max_new_tokens <= self.context_tokens:
            return None  # no token is shorter than a byte
        return over_context(count_tokens(request.text), self.max_new_tokens, self.context_tokens)

    def serve_request(self, request: Request) -> Reply:
        try:
            reply = self.send(merged(self.payload(request), self.extra_body))
        except ItemError as failure:
            if not (request.callable_tools and is_unreadable_call(failure)):
                raise
            usage = failure.usage if isinstance(failure, Withheld) else Usage()
            return Reply(tool_error=f"the server could not read a tool call ({failure})", usage=usage)
        # A reply that starts with a stop sequence may count no token of its own.
        has_worked = reply.usage.output_tokens or (self.stop and reply.usage.prompt_tokens)
        if reply.stop is Stop.END and not reply.parts and not has_worked:
            raise Transient("the server sent an empty reply, and counted no token for it")
        # A server leaves a call that it cannot parse in the text, where it would pass for an answer.
        if request.callable_tools and not reply.tool_calls and CALL_OPENING in with_reasoning_apart(reply).text:
            return reply.model_copy(update={"tool_error": "the server could not read a tool call"})
        return reply

    def open(self, weights: Weights) -> Backend:
        self.prepare()
        return Pool(self, weights, Caller(self, self.rate_limit_wait_s))

    def check_after_failure(self, failure: ItemError) -> None:
        if isinstance(failure, Transient | TimedOut):
            self.listed()
        elif isinstance(failure, NoAccess) and (
            failure.is_sure or isinstance(self._ask_once(HARMLESS_REQUEST)[1], NoAccess)
        ):
            raise self._refusal(failure)

    def require_working(self, trial: Request) -> None:
        reply, failure = self._ask_once(trial)
        if failure:
            raise self._refusal(failure)
        has_reasoned = bool(reply.reasoning or reply.usage.reasoning_tokens)
        if has_reasoned and self.thinking is False:
            raise UsageError(
                f"{self.name} reasoned in the trial call, so its server ignores model.thinking=false.",
                "Put the server's own field in model.extra_body, or pass model.thinking=null and raise "
                "model.max_new_tokens.",
            )
        if self.thinking and not has_reasoned:
            note(f"Warning: {self.name} showed no reasoning in the trial call. Its server may ignore model.thinking.")
        if reply.stop is Stop.LENGTH and (has_reasoned or not reply.parts):
            note(
                f"Warning: in the trial call, {self.name} used all {self.max_new_tokens} tokens before it had "
                "answered. Raise model.max_new_tokens, or set model.thinking=false."
            )

    def cannot_take(self, trial: Request) -> str | None:
        """Asks the server, since only it knows. Some count tokens loosely, so a low count alone is only a warning."""
        if reason := self.cannot_honour(trial):
            return reason
        if not trial.tools and trial.constraints == UNCONSTRAINED:
            return None
        reply, failure = self._ask_once(trial)
        if failure:
            # OpenAI's newer models take tools in a chat completion only while they do not reason.
            fix = "; try model.thinking=false" if "reasoning_effort" in str(failure) else ""
            return f"a trial request failed ({failure}){fix}"
        is_short = 0 < reply.usage.prompt_tokens < sum(map(count_tokens, trial.parts)) / 2
        if trial.callable_tools and not reply.tool_calls and is_short:
            if self.drops_tools():
                return "the server's chat template has no tools, and it would leave them out in silence"
            note(
                f"Warning: the server may not show tools to {self.name}: it counted too few prompt tokens in a trial. "
                "If the model never retrieves, turn on the server's tool support."
            )
        return None

    def _ask_once(self, trial: Request) -> tuple[Reply, ItemError | None]:
        if too_long := self.context_error(trial):
            return failed(too_long), ItemError(too_long)
        self.prepare()
        try:
            return Caller(self, self.rate_limit_wait_s).call(trial)
        except Stopped as error:
            raise UsageError(str(error)) from None

    def _refusal(self, failure: ItemError) -> UsageError:
        extra_keys = [key.rpartition(".")[2] for key in (*flattened(self.extra_body), *self.extra_body)]
        fix = fix_for(failure, self.key_variable(), extra_keys, self.fix_for_the_name())
        if isinstance(failure, Unreachable):
            return UsageError(f"No server answers at {self.address.origin}: {failure}.", fix)
        return UsageError(f"A call to {self.name} at {self.address.origin} failed: {failure}.", fix)


def window_to_reserve(longest: int | None) -> int:
    """Returns the default window for a backend that sets memory aside for all of it."""
    return min(longest or 8192, 32_768)


def first_count(*values: object) -> int | None:
    """Returns the first positive whole number among the values that a server may have stated."""
    return next((value for value in values if type(value) is int and value > 0), None)


def stated_name(value: object) -> str | None:
    return value[:200] if isinstance(value, str) and value else None


def read_body(response: "httpx2.Response", timeout_s: float) -> str:
    """Gives up on a body that is too large. It also hangs up on one that drips on after its call has timed out."""
    received, deadline = bytearray(), time.monotonic() + timeout_s
    for chunk in response.iter_bytes():
        received += chunk
        if len(received) > MAX_REPLY_MB * 2**20:
            raise TooLarge
        if time.monotonic() > deadline:
            raise TimedOut(timeout_s)
    return received.decode(errors="replace")


@contextlib.contextmanager
def connection_failures(timeout_s: float, *wrappers: type[Exception]) -> Iterator[None]:
    """Turns the HTTP client's errors into failures of the call. An SDK raises them inside one of its `wrappers`."""
    import httpx2

    errors: tuple[type[Exception], ...] = (httpx2.RequestError, httpx2.InvalidURL, OSError, UnicodeError, *wrappers)
    try:
        yield
    except errors as error:
        cause = error.__cause__ if isinstance(error, wrappers) else error
        if isinstance(cause, httpx2.ReadTimeout | httpx2.WriteTimeout):
            raise TimedOut(timeout_s) from None
        if isinstance(cause, ItemError):
            raise cause from None
        raise Unreachable(f"the connection failed ({type(cause).__name__})") from None
