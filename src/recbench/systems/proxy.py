"""An OpenAI-compatible proxy that recbench starts. recbench is its client and its upstream, so it sees every call."""

import json
import secrets
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError

from recbench.core.errors import ItemError, UsageError
from recbench.core.history import history_error
from recbench.core.item import Input
from recbench.core.messages import (
    Constraints,
    Message,
    Reply,
    Request,
    Step,
    Tool,
    ToolCall,
    json_object,
    run_to_the_end,
)
from recbench.core.record import first_problem
from recbench.core.secrets import redact_foreign
from recbench.core.settings import Local, UserPath
from recbench.core.values import sha256_json
from recbench.systems.base import USUAL_MAX_CALLS, WRITES_REQUESTS, Identity, System, Trace
from recbench.systems.exchange import code_changed
from recbench.systems.own_code import PinsCommand
from recbench.systems.packages import KNOWN_INPUT, Package, Release
from recbench.systems.proxy_process import HeldCall, Launch, ProxyProcess, Response, Visit, as_completion
from recbench.systems.worker import MAX_WORKERS, Pool, kept_pool

_TRIAL_MODEL = "gpt-4o"  # a name that any proxy knows
_A_DAY_S = 24 * 3600


class _Lane(Pool[ProxyProcess]):
    """The processes of one cell and repeat."""

    def __init__(self, launch: Callable[[], Launch], timeout_s: float) -> None:
        super().__init__(partial(ProxyProcess, launch, timeout_s))
        self.inputs: set[str] = set()


class Proxy(System):
    """The keys of any proxy, and an item's way through it."""

    MAY_KEEP_REPLIES: ClassVar[bool] = True
    """If so, a process is never sent one input twice, since it would answer a repeat for free."""

    env: Local[dict[str, str]] = Field(default_factory=dict)
    """Variables for the proxy, which inherits only a few such as `PATH`. The protocol pins all but credentials."""
    timeout_s: PositiveFloat = 60.0
    """How long the proxy may work at a stretch. Waiting for a model does not count."""
    workers: Local[int] = Field(default=1, ge=1, le=MAX_WORKERS)
    """How many of its processes may run at once. Each serves one item at a time."""
    max_calls: PositiveInt = USUAL_MAX_CALLS
    """The most calls to its upstream for one item. One more costs that item."""

    @abstractmethod
    def launch(self) -> Launch: ...

    @abstractmethod
    def pinned(self) -> Identity:
        """Says what it is, without starting it."""

    def headers(self, memory: dict[Any, Any]) -> dict[str, str]:
        return {}

    def check_answer(self, answer: Response) -> None:
        """Raises `ItemError` for an answer that shows a failure, though its status does not."""

    def try_out(self) -> None:
        self.calls_for(Request.of("What is in room 7?"))

    def most_own_calls(self) -> int:
        return self.max_calls

    def processes(self) -> int:
        return self.workers

    def identify(self) -> Identity:
        identity = self.pinned()
        _ = self._has_passed_its_trial
        return identity

    def run(self, input: Input, trace: Trace) -> Step[Message]:
        request, lane = input.request(trace.prompt), self._lane(input, trace)
        message = yield from self._relay(request, trace.setup.model_name, lane, trace.memory)
        offered = {tool.name for tool in request.tools}
        if unknown := [call.name for call in message.tool_calls if call.name not in offered]:
            raise ItemError(
                f"the proxy answered with a call of {unknown[0][:60]}, a tool that its client does not have"
            )
        return message

    def calls_for(self, request: Request) -> list[Request]:
        """Starts a process for this request alone, and returns what that asks. No model is called."""
        calls: list[Request] = []

        def answer(call: Request) -> Reply:
            calls.append(call)
            if len(calls) > self.max_calls:
                raise ItemError(f"it made more than {self.max_calls} calls; see system.max_calls")
            return Reply(text="A desk.")

        with closing(_Lane(self.launch, self.timeout_s)) as lane:
            run_to_the_end(self._relay(request, _TRIAL_MODEL, lane, {}), answer)
        if not calls:
            raise ItemError("it answered without calling {upstream}, so it has another provider, or a cache on disk")
        return calls

    @cached_property
    def _has_passed_its_trial(self) -> bool:
        self.launch()  # it installs what is missing, in this thread
        try:
            self.try_out()
        except ItemError as error:
            raise UsageError(
                f"The {self.kind} system fails on a known request for {_TRIAL_MODEL}: {error}.",
                "See docs/own-system.md.",
            ) from None
        return True

    def _lane(self, input: Input, trace: Trace) -> _Lane:
        """Returns the cell's first lane that may take this input. A conversation keeps its lane where it can."""
        setup = trace.setup

        def launch() -> Launch:
            if self.pinned().code_sha256 != setup.pin.code_sha256:  # a new process loads what is on disk by now
                raise code_changed(setup.cell.system)
            return self.launch()

        for number in count(trace.memory.get(_Lane, 0)):
            lane = kept_pool((_Lane, number), setup.cell.name, partial(_Lane, launch, self.timeout_s))
            if not (self.MAY_KEEP_REPLIES and input.sha256 in lane.inputs):
                break
        lane.inputs.add(input.sha256)
        trace.memory[_Lane] = number
        return lane

    def _relay(self, request: Request, model: str, lane: _Lane, memory: dict[Any, Any]) -> Step[Message]:
        """Sends the request to the conversation's process, yields each call that it makes, and returns its answer."""
        visit, needs_restart = Visit(_as_body(request, model), self.headers(memory)), True

        def serve(process: ProxyProcess) -> None:
            memory[lane] = process
            process.serve(visit)

        lane.submit(serve, self.workers, only=memory.get(lane), is_urgent=False)
        try:
            while call := (yield from visit.next_call()):
                body, asked = _read_call(call, model)
                if (problem := _why_invalid(asked)) and not _why_invalid(request):
                    raise ItemError(f"no provider would accept the proxy's call: {problem}")
                call.response.set_result(as_completion((yield asked), body))
            message = _read_answer(visit.answer.result())
            needs_restart = False
        except GeneratorExit:
            # The proxy may still retry. It keeps its state only if those calls can be told from the next item's.
            needs_restart = not visit.has_tagged_calls
            raise
        finally:
            visit.end(needs_restart=needs_restart)
        self.check_answer(visit.answer.result())
        return message


class OwnProxy(Proxy, PinsCommand):
    """Any OpenAI-compatible proxy. Its `command` or `env` has `{port}` and `{upstream}`."""

    KIND: ClassVar[str] = "proxy"

    version: str | None = None
    """Stands for the proxy's code where the command names no file. Change it whenever that code changes."""
    models: tuple[str, ...] = ()
    """Model presets that it may ask besides the cell's model, by giving a preset's name as `model`."""

    def own_models(self) -> tuple[str, ...]:
        return self.models

    def launch(self) -> Launch:
        return Launch(self.required_command(), self.env)

    def pinned(self) -> Identity:
        given = [*self.required_command(), *self.env.values()]
        if not all(any(placeholder in part for part in given) for placeholder in ("{port}", "{upstream}")):
            raise UsageError(
                "A proxy needs both {port} and {upstream}, in system.command or system.env.",
                "It must listen on {port}, and take {upstream} as the base URL of its provider.",
            )
        if not (self.version or self.code_files()):
            raise UsageError(
                "The proxy's command names no file, so nothing pins its code.",
                "Set system.version, and change it whenever that code changes.",
            )
        return self.identity(self.version, WRITES_REQUESTS, self.local_fields().get("env", {}))


class HeadroomProxy(Proxy):
    """`headroom proxy`, in an environment of its own."""

    KIND: ClassVar[str] = "headroom_proxy"
    MAY_KEEP_REPLIES: ClassVar[bool] = False

    version: Release = "0.31.0"
    """The release to install and run."""
    python: Local[UserPath | None] = None
    """An interpreter that already has that release, with its `proxy` extra. Unset, one is made on first use."""
    mode: Literal["cache", "token"] = "cache"
    """Its `--mode`. `cache` compresses only a request's last message, and `token` the earlier ones too."""
    retrieval: bool = True
    """Whether it adds its tool `headroom_retrieve` to a request from which it has dropped something."""

    @property
    def package(self) -> Package:
        companions = (
            "headroom-ai[proxy] fastapi==0.170.7 httpx==0.29.0 litellm==1.115.1 magika==1.0.3 onnxruntime==1.32.0 "
            "tiktoken==0.14.0 transformers==5.27.1 uvicorn==0.58.0"
        )
        return Package(self.kind, "headroom-ai", self.version, tuple(companions.split()), 750, self.python)

    def launch(self) -> Launch:
        server = self.package.server_command()
        arguments = (
            f"--host 127.0.0.1 --port {{port}} --openai-api-url {{upstream}} --mode {self.mode} "
            "--no-subscription-tracking --no-telemetry --no-cache --no-rate-limit --stateless "
            f"--retry-max-attempts 1 --request-timeout-seconds {_A_DAY_S}"  # waiting and retrying are the engine's job
        ).split()
        own = dict.fromkeys(("HOME", "USERPROFILE", "HEADROOM_WORKSPACE_DIR"), "{scratch}") | {
            "PATH": str(Path(server[0]).parent),  # it would run the user's rtk
            "LITELLM_MODE": "PRODUCTION",  # otherwise LiteLLM looks for a .env file
            "HF_HUB_OFFLINE": "1",
        }
        return Launch([*server, self.version, *arguments, *([] if self.retrieval else ["--no-ccr"])], own | self.env)

    def pinned(self) -> Identity:
        digest = sha256_json(self.local_fields()["env"]) if self.env else None
        return Identity(self.version, WRITES_REQUESTS, digest, offers_tools_to=(None,) if self.retrieval else ())

    def headers(self, memory: dict[Any, Any]) -> dict[str, str]:
        """Without this, it takes all conversations that share a system prompt for one."""
        return {"X-Headroom-Session-Id": memory.setdefault("session", secrets.token_hex(8))}

    def check_answer(self, answer: Response) -> None:
        if "x-headroom-compression-failed" in answer.headers:
            raise ItemError("Headroom's compression failed, so it passed the request on as it was")

    def try_out(self) -> None:
        known = Request(
            (
                Message(role="user", content="Which checks have passed?"),
                Message(role="assistant", tool_calls=(ToolCall(id="call_1", name="list_checks"),)),
                Message(role="tool", tool_call_id="call_1", content=KNOWN_INPUT),
            )
        )
        if len(self.calls_for(known)[0].messages[-1].text) >= len(KNOWN_INPUT):
            raise ItemError("it passed its input on unchanged")


def _as_body(request: Request, model: str) -> dict[str, Any]:
    tools = {"tools": [tool.as_openai() for tool in request.tools]} if request.tools else {}
    messages = [message.as_openai() for message in request.messages]
    return {"model": model, "messages": messages, **tools, **request.constraints.as_openai()}


def _read_call(call: HeldCall, model: str) -> tuple[Mapping[str, Any], Request]:
    """Returns the call's body, and the request in it. `model` is the name of the cell's model."""
    if call.endpoint != "/chat/completions":
        raise ItemError(f"the proxy called {call.endpoint[:60]}, and its upstream has only /chat/completions")
    with _in_openais_form("the proxy's call", call.body):
        body = json.loads(call.body)
        messages = tuple(map(Message.from_openai, body["messages"]))
        tools = tuple(map(Tool.from_openai, body.get("tools") or ()))
        named = None if body["model"] == model else str(body["model"])[:200]
        return body, Request(messages, tools, named, constraints=Constraints.from_openai(body))


def _why_invalid(request: Request) -> str | None:
    if broken := [tool.name for tool in request.tools if json_object(tool.parameters) is None]:
        return f"the parameters of the tool {broken[0][:60]} are not a JSON object"
    return history_error(request.messages)


def _read_answer(answer: Response) -> Message:
    if answer.status != 200:
        raise ItemError(f"the proxy answered with HTTP {answer.status}: {_excerpt(answer.body)}")
    with _in_openais_form("the proxy's answer", answer.body):
        return Message.from_openai({"role": "assistant", **json.loads(answer.body)["choices"][0]["message"]})


@contextmanager
def _in_openais_form(what: str, body: bytes) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise ItemError("{} has a bad {}: {}".format(what, *first_problem(error))) from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ItemError(f"{what} is not in OpenAI's chat form: {_excerpt(body)}") from None


def _excerpt(body: bytes) -> str:
    return " ".join(redact_foreign(body[:100_000].decode(errors="replace")).split())[:200] or "it is empty"
