"""The compressors from PyPI. Each has a pinned environment of its own, and Entroly and Headroom an MCP server too."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NoReturn, Self

from filelock import FileLock
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from recbench.console import note
from recbench.core.errors import ItemError, UsageError
from recbench.core.messages import Request, Step, ToolCall, json_object, run_to_the_end
from recbench.core.prompt import Prompt
from recbench.core.record import added_later
from recbench.core.settings import Local, UserPath
from recbench.files import cache_folder
from recbench.formats.config import Budget
from recbench.formats.protocol import Behaviour, Cell, SystemPin
from recbench.formats.store import Store
from recbench.models.local.weights import snapshot
from recbench.process import scratch_folder
from recbench.systems.base import Identity, Trace
from recbench.systems.details import Setup
from recbench.systems.external import External
from recbench.systems.retrieval import FIELD_GAP
from recbench.systems.steps import Steps
from recbench.systems.transports import DirectTransport, McpTransport, Transport
from recbench.systems.worker import WORKERS, WorkerEnvironment
from recbench.tokens import CL100K, vocabulary_folder

_KNOWN_QUERY = "id 77 status"
KNOWN_INPUT = json.dumps([{"id": n, "event": "check passed", "status": "ok"} for n in range(120)], indent=2)
_LINGUA_MODEL = "microsoft/llmlingua-2-bert-base-multilingual-cased-meetingbank"
_LINGUA_REVISION = "5f0c82792b7ea14c6484e015b6a072009496b7f2"
_ENTROLY_HITS = 3
_ENTROLY_SEARCH = "search_compressed_spans"
_HEADROOM_RETRIEVE = "headroom_retrieve"

# A protocol from a stranger must not be able to say more to pip.
Release = Annotated[str, Field(pattern=r"^\d[\w.]{0,31}$")]
TransportName = Literal["library", "mcp"]


@dataclass(frozen=True)
class Package:
    """A release of a compressor, and the interpreter that has it."""

    kind: str
    name: str
    version: str
    companions: tuple[str, ...]
    size_mb: int
    python: Path | None
    """The user's own interpreter. Without one, an environment is installed on first use."""
    over_mcp: bool = False

    def is_installed(self) -> bool:
        return self._marker.is_file()

    def environment(self) -> WorkerEnvironment:
        served = WorkerEnvironment.serving(self._interpreter(), WORKERS / f"{self.kind}_adapter.py")
        return replace(served, is_packaged=True, version_covers_all=self.python is None)

    def server_command(self) -> tuple[str, ...]:
        return (str(self._interpreter()), str(WORKERS / "vendor_server.py"), self.kind)

    def identify(
        self, system: External, trial_call: Callable[[str], ToolCall] | None = None, **declared: object
    ) -> Identity:
        """Tries the system on a known input, since with a dependency missing Headroom returns that and says nothing.

        `trial_call` is given the compressed text, and returns a tool call that must retrieve something over MCP.
        """
        fix = f"Use a release that has these calls, or point system.python to an interpreter with {self._wanted}."
        if (found := system.environment.greet(self.kind, fix)["version"]) != self.version:
            raise UsageError(
                f"{self.python} has {self.name} {found}, not {self.version}.",
                f"Pass system.version={found}, or leave system.python out.",
            )
        behaviour = system.behaviour(retrieves=not system.lacks_retrieval(dict(system)), **declared)
        try:
            with scratch_folder() as folder, closing(Store(folder)) as store:
                trace = Trace(_trial_setup(self.kind, behaviour), Steps(store))
                run_to_the_end(self._trial(system, trace, trial_call), _refuse_to_answer)
        except ItemError as error:
            raise UsageError(f"{self.name} {self.version} fails on a known input: {error}.", fix) from None
        return Identity(self.version, behaviour)

    def _trial(self, system: External, trace: Trace, trial_call: Callable[[str], ToolCall] | None) -> Step[None]:
        compressed = yield from system.compress(KNOWN_INPUT, "status", trace)
        if len(compressed.active) >= len(KNOWN_INPUT):
            raise ItemError("it returned its input unchanged")
        if self.over_mcp and trial_call:
            result = yield from compressed.run_tool(trial_call(compressed.active))
            if not result.excerpts:
                raise ItemError(f"its MCP server retrieved nothing: {' '.join(result.text.split())[:200]}")
        elif compressed.retrieve and trace.setup.pin.behaviour.retrieves:
            yield from compressed.retrieve(_KNOWN_QUERY)

    @property
    def _extras(self) -> tuple[str, ...]:
        return ("mcp==1.30.0",) if self.over_mcp else ()

    @property
    def _wanted(self) -> str:
        return " ".join([f"{self.name}=={self.version}", *self.companions, *self._extras])

    @property
    def _folder(self) -> Path:
        return cache_folder("environments") / f"{self.kind}-{self.version}-{sys.implementation.cache_tag}"

    @property
    def _marker(self) -> Path:
        return self._folder / "-".join(["ready", *self._extras])

    def _interpreter(self) -> Path:
        python = self.python or self._folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        if not (self.python or (self.is_installed() and python.exists())):
            with FileLock(f"{self._folder}.lock"):
                if not (self.is_installed() and python.exists()):  # another command may have installed it meanwhile
                    self._install(python)
        return python

    def _install(self, python: Path) -> None:
        folder = self._folder
        pip = [str(python), "-P", "-m", "pip", "install", "--quiet", "--no-compile", *self._wanted.split()]
        if (folder / "ready").is_file() and python.exists():
            note(f"Adding {' and '.join(self._extras)} to the environment of {self.name} {self.version}.")
            self._run_installer(pip)
        else:
            note(f"Installing {self.name} {self.version} in its own environment (about {self.size_mb} MB).")
            try:
                self._run_installer([sys.executable, "-P", "-m", "venv", "--clear", str(folder)])
                self._run_installer(pip)
            except UsageError:
                shutil.rmtree(folder, ignore_errors=True)
                raise
        (folder / "ready").touch()
        self._marker.touch()

    def _run_installer(self, command: list[str]) -> None:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            reason = (done.stderr or done.stdout or "no message").strip().splitlines()[-1][:300]
            raise UsageError(
                f"{self.name} {self.version} could not be installed: {reason}",
                "Check system.version and your access to PyPI, or set system.python.",
            )


def _trial_setup(kind: str, behaviour: Behaviour) -> Setup:
    cell = Cell(name=kind, model="", system=kind, family="", budget="", seed=0, candidates=())
    pin = SystemPin(settings={}, code_sha256=None, name=kind, version="", behaviour=behaviour)
    return Setup(cell, pin, Prompt("{question}"), Budget(active_tokens=300, evidence_tokens=300))


def _refuse_to_answer(request: Request) -> NoReturn:
    raise ItemError("it asked for a model")


def _with_tools_over_mcp(values: dict[str, Any]) -> dict[str, Any]:
    if values.get("trigger", "tool") != "tool":
        raise ValueError("With system.transport=mcp the model calls tools, so leave system.trigger out")
    return {**values, "trigger": "tool"}


class Entroly(External):
    """Entroly's evidence-locked compression, with a search that returns the source's exact text."""

    KIND: ClassVar[str] = "entroly"

    version: Release = "1.0.60"
    """The release to install and run."""
    python: Local[UserPath | None] = None
    """An interpreter that already has that release. Unset, an environment is made on first use."""
    transport: TransportName = added_later("library")
    """`mcp` runs its own MCP server, and offers the model that server's retrieval tools. It implies `trigger=tool`."""
    hits: PositiveInt = _ENTROLY_HITS
    """The most stored spans that one retrieval returns."""
    strategy: Literal["object", "span", "windows", "fields"] = "object"
    """What a hit returns: the complete JSON object, the full span, capped windows, or named fields."""
    entry: Literal["proxy", "compress"] = added_later("proxy")
    """`proxy` stores what it drops, and declines prose and plain logs. `compress` cuts those, and stores nothing."""

    @classmethod
    def lacks_retrieval(cls, values: dict[str, Any]) -> bool:
        return values.get("entry") == "compress" and values.get("transport") != "mcp"

    @model_validator(mode="before")
    @classmethod
    def _calls_tools_over_mcp(cls, values: dict[str, Any]) -> dict[str, Any]:
        return _with_tools_over_mcp(values) if values.get("transport") == "mcp" else values

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        retrieval = (self.transport, self.strategy, self.hits)
        if self.entry == "compress" and retrieval != ("library", "object", _ENTROLY_HITS):
            raise ValueError("system.entry=compress stores nothing, so it takes no transport, strategy or hits")
        if self.transport == "mcp" and self.strategy != "object":
            raise ValueError("Over MCP, Entroly's server decides what a hit returns, so leave out system.strategy")
        return self

    @classmethod
    def advice(cls, pin: SystemPin) -> dict[str, str]:
        if pin.settings.get("entry") == "compress":
            return {}
        return {"unchanged": "Its proxy path declines prose and plain logs: try system.entry=compress."}

    @property
    def package(self) -> Package:
        tokenizer = "tiktoken==0.14.0"  # without it, Entroly estimates tokens
        return Package(self.kind, "entroly", self.version, (tokenizer,), 50, self.python, self.transport == "mcp")

    @cached_property
    def environment(self) -> WorkerEnvironment:
        return self.package.environment()

    @cached_property
    def link(self) -> Transport:
        if self.transport != "mcp":
            return DirectTransport()
        return McpTransport(
            self.package.server_command(),
            {"ENTROLY_COMPRESSION_STORE": "{store}/entroly.json", "ENTROLY_DIR": "{scratch}"},
            self.timeout_s,
            offered={_ENTROLY_SEARCH: ("query",), "retrieve_compressed_span": ("receipt_id", "span_id")},
            evidence="spans[].content || span.content",
            fixed_arguments={_ENTROLY_SEARCH: {"limit": self.hits, "max_tokens_per_span": "{evidence_budget}"}},
        )

    def identify(self) -> Identity:
        search = ToolCall(name=_ENTROLY_SEARCH, arguments=json.dumps({"query": _KNOWN_QUERY}))
        return self.package.identify(self, lambda _: search)

    def label_settings(self) -> dict[str, str | None]:
        return {"trigger": None, "transport": "mcp"} if self.transport == "mcp" else super().label_settings()

    def worker_options(self) -> dict[str, Any]:
        return {"hits": self.hits, "strategy": self.strategy, "field_gap": FIELD_GAP, "entry": self.entry}

    def check_budget(self, budget: Budget) -> None:
        if budget.evidence_tokens < 32 and self.entry == "proxy":
            raise UsageError(
                "Entroly cannot retrieve under a cap of fewer than 32 tokens.",
                "Set budget.evidence_tokens to 32 or more.",
            )


class Headroom(External):
    """Headroom's structural compression, which keeps the whole original in a store."""

    KIND: ClassVar[str] = "headroom"

    version: Release = "0.31.0"
    """The release to install and run."""
    python: Local[UserPath | None] = None
    """An interpreter that already has that release. Unset, an environment is made on first use."""
    transport: TransportName = added_later("library")
    """`mcp` runs its own MCP server, and offers the model that server's retrieval tools. It implies `trigger=tool`."""
    profile: str | None = "agent-90"
    """Its savings profile, which sets the ratio whatever the budget. `null` passes the budget on, as a ratio."""

    @model_validator(mode="before")
    @classmethod
    def _has_no_profile_over_mcp(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("transport") != "mcp":
            return values
        if values.get("profile") is not None:
            raise ValueError("Headroom's MCP server takes no profile, so leave out system.profile")
        return _with_tools_over_mcp({**values, "profile": None})

    def worker_options(self) -> dict[str, Any]:
        return {"profile": self.profile}

    @classmethod
    def advice(cls, pin: SystemPin) -> dict[str, str]:
        found = {
            "unchanged": "It cuts long JSON arrays and logs: try longer documents. "
            "Prose needs headroom-ai[ml] in system.python."
        }
        if pin.settings.get("profile"):
            found["same_output"] = "Its profile overrides the budget: system.profile=null passes that on."
        elif pin.gets_budget:
            found["same_output"] = (
                "Its ratio acts only on its text compressor, "
                "which needs headroom-ai[ml] and its weights in system.python."
            )
        return found

    @property
    def package(self) -> Package:
        companions = ("httpx==0.29.0", "tiktoken==0.14.0")
        return Package(self.kind, "headroom-ai", self.version, companions, 400, self.python, self.transport == "mcp")

    @cached_property
    def environment(self) -> WorkerEnvironment:
        return self.package.environment()

    @cached_property
    def link(self) -> Transport:
        if self.transport != "mcp":
            return DirectTransport()
        return McpTransport(
            self.package.server_command(),
            # On disk, its entries would expire after an hour.
            {"HEADROOM_WORKSPACE_DIR": "{scratch}", "HEADROOM_CCR_BACKEND": "memory", "HF_HUB_OFFLINE": "1"},
            self.timeout_s,
            offered={_HEADROOM_RETRIEVE: ("hash",)},
            evidence="original_content",
            compress_tool="headroom_compress",
            compress_arguments={"content": "{text}"},
        )

    def identify(self) -> Identity:
        def retrieve(active: str) -> ToolCall:
            arguments = json.dumps({"hash": (json_object(active) or {}).get("hash")})
            return ToolCall(name=_HEADROOM_RETRIEVE, arguments=arguments)

        if self.transport == "mcp":  # its tool takes the text alone
            return self.package.identify(self, retrieve, takes="nothing")
        return self.package.identify(self, takes="ratio", stores_source=True)

    def label_settings(self) -> dict[str, str | None]:
        return {"trigger": None, "transport": "mcp"} if self.transport == "mcp" else super().label_settings()


class LlmLingua(External):
    """LLMLingua-2, in which a small encoder drops the words that it takes for the least needed."""

    KIND: ClassVar[str] = "llmlingua"
    RETRIEVES: ClassVar[bool] = False

    timeout_s: PositiveFloat = 300.0
    """How long one compression may take. The first also loads the encoder."""
    version: Release = "0.2.2"
    """The release to install and run."""
    python: Local[UserPath | None] = None
    """An interpreter that already has that release. Unset, an environment is made on first use."""

    @property
    def package(self) -> Package:
        companions = ("torch==2.13.0", "transformers==5.27.1", "tiktoken==0.14.0")
        return Package(self.kind, "llmlingua", self.version, companions, 1200, self.python)

    @cached_property
    def environment(self) -> WorkerEnvironment:
        return self.package.environment()

    def identify(self) -> Identity:
        return self.package.identify(self, takes="ratio")

    def worker_options(self) -> dict[str, Any]:
        return {"weights": str(snapshot(_LINGUA_MODEL, _LINGUA_REVISION)), "vocabulary": str(vocabulary_folder(CL100K))}
