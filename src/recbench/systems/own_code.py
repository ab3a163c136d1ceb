"""The systems that a user brings: a Python function, a pipeline, any command, and an MCP server."""

import os
import shlex
import sys
from abc import abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import jmespath
from pydantic import Field, JsonValue, PositiveFloat, PositiveInt, field_validator, model_validator

from recbench.components import code_sha256
from recbench.core.errors import UsageError, nearest
from recbench.core.item import Task
from recbench.core.messages import Step
from recbench.core.record import added_later
from recbench.core.settings import Local, Text, UserPath
from recbench.core.values import sha256_json
from recbench.formats.protocol import Behaviour, SystemPin
from recbench.systems.base import USUAL_MAX_CALLS, Identity, System, Trace
from recbench.systems.compressor import Trigger
from recbench.systems.details import Details, Setup
from recbench.systems.exchange import Exchange, code_changed
from recbench.systems.external import External
from recbench.systems.recovery import RecoveryDetails
from recbench.systems.steps import Result
from recbench.systems.transports import McpTransport
from recbench.systems.worker import MAX_WORKERS, WORKERS, Worker, WorkerEnvironment

_PLACEHOLDERS = {
    "command": {"file", "store", "scratch"},
    "env": {"file", "store", "scratch"},
    "compress_arguments": {"file", "store", "text", "question", "budget", "ratio"},
    "fixed_arguments": {"file", "store", "evidence_budget"},
}


class PythonFile(System):
    """A system in a user's Python file."""

    FUNCTION: ClassVar[str]
    """The function that the file must define."""

    file: Local[UserPath | None] = None
    """The Python file. The protocol pins its digest."""
    python: Local[UserPath | None] = None
    """The interpreter to run it in. Unset, recbench's own."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments for the functions that name them."""
    max_calls: PositiveInt = added_later(USUAL_MAX_CALLS)
    """The most calls of `llm` for one item. One more costs that item."""
    models: tuple[str, ...] = added_later(())
    """Model presets that it may ask besides the cell's model, as in `llm(text, model=NAME)`."""
    needs_tools: Local[bool | None] = None
    """Whether the cell's model must take tools. Unset, the file is searched for calls with `tools=`."""

    def code_files(self) -> list[Path]:
        return [self.file] if self.file else []

    def own_models(self) -> tuple[str, ...]:
        return self.models

    def most_own_calls(self) -> int:
        return self.max_calls

    @cached_property
    def environment(self) -> WorkerEnvironment:
        if self.file is None:
            raise UsageError(
                f"This system is a user's {self.kind}, and its file was not given.", "Pass system.file=FILE.py."
            )
        return WorkerEnvironment.serving(self.python or sys.executable, self.file, self.FUNCTION)

    @abstractmethod
    def declared(self, hello: Result) -> Behaviour:
        """Returns its behaviour, given what the file's process says of itself."""

    def identify(self) -> Identity:
        digest = code_sha256(self.file) if self.file else None
        hello = self.environment.greet(self.kind, "Run that file with the same interpreter to see why.")
        behaviour = self.declared(hello)
        if self.models and not behaviour.writes_requests:
            raise UsageError(
                f"No function in {self.file} takes llm, so system.models would do nothing.",
                "Leave it out, or set it for one system, as in system.NAME.models=[...].",
            )
        found = hello["offers_tools_to"] if behaviour.writes_requests else []
        offers_tools_to: list[str | None] = [name for name in found if name in self.models]
        if self.needs_tools or (self.needs_tools is None and None in found):  # None stands for the cell's model
            offers_tools_to.append(None)
        return Identity(str(hello.get("version") or str(digest)[:12]), behaviour, digest, tuple(offers_tools_to))


class Function(PythonFile, External):
    """A Python file with `compress` and, optionally, `retrieve`, or with `rewrite` for conversations."""

    KIND: ClassVar[str] = "function"
    FUNCTION: ClassVar[str] = "compress"

    def worker_options(self) -> dict[str, Any]:
        return self.options

    def declared(self, hello: Result) -> Behaviour:
        takes_llm = hello["takes_llm"] and "llm" not in self.options
        takes = "tokens" if hello["compresses"] else "nothing"
        return self.behaviour(retrieves=hello["retrieves"], writes_requests=takes_llm, takes=takes)

    def check_input(self, kind: type, setup: Setup) -> None:
        super().check_input(kind, setup)
        if kind is Task and not self.environment.loaded().hello["compresses"]:
            raise UsageError(
                f"{self.file} has only rewrite(messages), and the items of {setup.cell.family} are no conversations.",
                "Add compress(text, question, budget) to it, or use family=traffic.",
            )

    def may_have_forgotten(self, worker: Worker, input_sha256: str, files: Path) -> bool:
        remembers = worker.has_compressed.get(input_sha256) == worker.process_number
        return not remembers and "store" not in worker.start().hello["parameters"]


class Pipeline(PythonFile):
    """A Python file with `answer(context, question, llm)`."""

    KIND: ClassVar[str] = "pipeline"
    FUNCTION: ClassVar[str] = "answer"
    DETAILS: ClassVar[type[Details]] = RecoveryDetails
    INPUTS: ClassVar[tuple[type, ...]] = (Task,)
    USES_PROMPT: ClassVar[bool] = False

    timeout_s: PositiveFloat = 60.0
    """How long its code may run at a stretch. Waiting for a model does not count."""
    workers: Local[int | None] = Field(default=None, ge=1, le=MAX_WORKERS)
    """How many of its processes may run at once. Unset, one, unless its own code allows more."""

    def processes(self) -> int:
        return self.environment.processes(self.kind, self.workers)

    def run(self, input: Task, trace: Trace) -> Step[str]:
        message = {"op": "answer", "text": input.context, "question": input.question, "options": self.options}
        result = yield from Exchange(self.environment, self.processes(), self.timeout_s, trace).ask(message)
        return str(result["text"])

    def declared(self, hello: Result) -> Behaviour:
        self.processes()  # it refuses a number that cannot be had
        for name in self.options:
            if name not in hello["parameters"] and not hello["takes_any_keyword"]:
                raise UsageError(
                    f"answer() in {self.file} has no parameter {name}, so system.options.{name} would do nothing.",
                    nearest(name, hello["parameters"]) or "Add it after `llm`, or leave the option out.",
                )
        return Behaviour(mode="pipeline", trigger="never", takes="nothing", stores_source=False, writes_requests=True)


class PinsCommand(System):
    """The keys of a system that a user's command starts."""

    command: Local[tuple[str, ...]] = ()
    """The program and its arguments. No shell is involved."""

    @field_validator("command", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        return _as_arguments(value)

    def required_command(self) -> tuple[str, ...]:
        if not self.command:
            raise UsageError(
                "This system is a user's command, and it was not given.",
                "Pass system.command=[PROGRAM,ARGUMENT].",
            )
        return self.command

    def identity(self, version: object, behaviour: Behaviour, *more: object) -> Identity:
        """Pins the reported version, the arguments and `more`. An argument that is a file counts by its digest."""
        parts = self._pinned_parts()
        files = {part: code_sha256(Path(part)) for part in parts if _is_file(part)}
        if not files and not version:
            raise UsageError(
                "The command reports no version and names no file.",
                "Add a version to its hello reply, and change it whenever the command's code or data changes.",
            )
        digest = sha256_json([*(files.get(part, part) for part in parts), *more])
        return Identity(str(version or digest[:12]), behaviour, digest)

    def code_files(self) -> list[Path]:
        return [Path(part) for part in self._pinned_parts() if _is_file(part)]

    def _pinned_parts(self) -> list[str]:
        """An interpreter differs from machine to machine, so the program counts only when it stands alone."""
        stored = [str(part) for part in _as_arguments(self.local_fields()["command"])]  # it has placeholders
        stored, given = stored[1:] or stored, self.command[1:] or self.command
        if len(stored) != len(given):  # a variable holds several arguments
            return [*stored, *filter(_is_file, given)]
        return [part if _is_file(part) else concealed for concealed, part in zip(stored, given, strict=True)]


class Command(PinsCommand, External):
    """Any program that speaks the JSON Lines protocol of docs/own-system.md."""

    KIND: ClassVar[str] = "command"

    options: dict[str, JsonValue] = Field(default_factory=dict)
    """Sent with every request. Unlike the arguments, they are part of the protocol."""

    @property
    def environment(self) -> WorkerEnvironment:
        return WorkerEnvironment(self.required_command())

    def worker_options(self) -> dict[str, Any]:
        return self.options

    def identify(self) -> Identity:
        hello = self.environment.greet(self.kind, "It must answer the hello request; see docs/own-system.md.")
        return self.identity(hello.get("version"), self.behaviour(retrieves=bool(hello.get("retrieves"))))

    def may_have_forgotten(self, worker: Worker, input_sha256: str, files: Path) -> bool:
        return not any(files.iterdir())


class Mcp(PinsCommand, External):
    """Any MCP server that runs over stdio."""

    KIND: ClassVar[str] = "mcp"

    trigger: Trigger = "tool"
    """Only `tool`: the model calls the server's own tools."""
    env: Local[dict[str, str]] = Field(default_factory=dict)
    """Variables for the server, which inherits only a few such as `PATH`. The protocol pins all but credentials."""
    compress_tool: str | None = None
    """The tool whose result the model gets in place of the text. Unset, it gets a placeholder."""
    compress_arguments: dict[str, JsonValue] = Field(default_factory=dict)
    """Of that tool, with `{text}`, and perhaps `{question}`, `{budget}` or `{ratio}`."""
    tools: dict[str, tuple[str, ...]] = Field(min_length=1)
    """The tools that the model is offered, each with the arguments that it may set, as in `{search: [query]}`."""
    fixed_arguments: dict[str, dict[str, JsonValue]] = Field(default_factory=dict)
    """By tool, arguments that the model does not see. `{evidence_budget}` is the cap on evidence."""
    evidence: Annotated[str | None, Text.LITERAL] = None
    """A JMESPath to the source's passages in a JSON result, as in `hits[].text`. Unset, the whole result is one."""

    @field_validator("evidence")
    @classmethod
    def _is_a_path(cls, expression: str | None) -> str | None:
        if expression is not None:
            jmespath.compile(expression)  # its errors are ValueErrors
        return expression

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        if self.trigger != "tool":
            raise ValueError(
                "An MCP system takes only trigger=tool. To set another system's trigger, pass system.NAME.trigger"
            )
        if self.compress_arguments and not self.compress_tool:
            raise ValueError("system.compress_arguments needs system.compress_tool")
        for name, fixed in self.fixed_arguments.items():
            if name not in self.tools or fixed.keys() & self.tools[name]:
                raise ValueError(
                    f"system.fixed_arguments.{name} must name a tool in system.tools, "
                    "and fix none of the arguments that are listed there"
                )
        return self

    @model_validator(mode="after")
    def _has_placeholders_that_work(self) -> Self:
        known = set().union(*_PLACEHOLDERS.values())
        for key, allowed in _PLACEHOLDERS.items():
            misplaced = sorted(name for name in known - allowed if f"{{{name}}}" in repr(getattr(self, key)))
            if misplaced:
                names = ", ".join(f"{{{name}}}" for name in sorted(allowed))
                raise ValueError(f"system.{key} cannot have {{{misplaced[0]}}}, only {names}")
        return self

    @classmethod
    def advice(cls, pin: SystemPin) -> dict[str, str]:
        return {"nothing_found": "Check system.evidence, and what it keeps in {store}."}

    @property
    def environment(self) -> WorkerEnvironment:
        """The adapter declares no version, since the one that a server reports is often that of its MCP library."""
        return WorkerEnvironment.serving(sys.executable, WORKERS / "mcp_adapter.py")

    @cached_property
    def link(self) -> McpTransport:
        keys = ("evidence", "fixed_arguments", "compress_tool", "compress_arguments")
        passed_on = {key: getattr(self, key) for key in keys}
        return McpTransport(self.required_command(), self.env, self.timeout_s, self.tools, **passed_on)

    def worker_options(self) -> dict[str, Any]:
        """Each step starts a new server, which loads what is on disk by then. So its files are checked each time."""
        if self._first_digests != self._digests():
            raise code_changed("the MCP server")
        return {}

    def identify(self) -> Identity:
        server = repr([self.compress_arguments, self.command, self.env, self.fixed_arguments])
        if not any(placeholder in server for placeholder in ("{text}", "{file}", "{store}")):
            raise UsageError(
                "Nothing gives the MCP server the text.",
                "Put {text} in system.compress_arguments, or the path {file} in system.command or system.env.",
            )
        given = repr(self.compress_arguments)
        takes = "tokens" if "{budget}" in given else "ratio" if "{ratio}" in given else "nothing"
        version = self.link.listing(self.environment)["version"]
        env = self.local_fields().get("env", {})  # with placeholders for credentials
        return self.identity(version, self.behaviour(retrieves=True, takes=takes), env)

    def _digests(self) -> list[str]:
        return [code_sha256(file) for file in self.code_files()]

    @cached_property
    def _first_digests(self) -> list[str]:
        return self._digests()


def _is_file(argument: str) -> bool:
    return os.path.isfile(argument)  # noqa: PTH113 (never raises)


def _as_arguments(command: Any) -> Any:
    return shlex.split(command, posix=os.name == "posix") if isinstance(command, str) else command
