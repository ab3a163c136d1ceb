"""A system in a user's Python file."""

import sys
from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field, JsonValue, PositiveInt, PrivateAttr

from recbench.components import code_sha256
from recbench.core.errors import UsageError
from recbench.core.record import added_later
from recbench.core.settings import Local, UserPath
from recbench.formats.protocol import Behaviour
from recbench.systems.base import Identity, Trace
from recbench.systems.conversation import AllowedCalls, Conversation
from recbench.systems.in_worker import InWorker, serve_command
from recbench.systems.worker import Worker, warm_worker


class PythonFile(InWorker):
    FUNCTION: ClassVar[str]
    """The one that the file must define."""

    file: Local[UserPath | None] = None
    """The Python file. The protocol pins its digest."""
    python: Local[UserPath | None] = None
    """The interpreter to run it in. Unset, recbench's own."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments for the functions that name them."""
    max_calls: PositiveInt = added_later(16)
    """The most calls of `llm` for one item. One more costs that item."""
    models: tuple[str, ...] = added_later(())
    """Model presets that it may ask besides the cell's model, as in `llm(text, model=NAME)`."""
    needs_tools: Local[bool | None] = None
    """Whether the cell's model must take tools. Unset, the file is searched for calls with `tools=`."""

    _cell: str | None = PrivateAttr(default=None)
    """Where it has a process for this cell alone."""

    @abstractmethod
    def declared_behaviour(self, hello: dict[str, Any]) -> Behaviour: ...

    def worker(self) -> Worker:
        if self.file is None:
            raise UsageError(
                f"This system is a user's {self.kind}, and its file was not given.", "Pass system.file=FILE.py."
            )
        command = serve_command(self.python or sys.executable, self.file, self.FUNCTION)
        return warm_worker(command, packaged=False, cell=self._cell)

    def alone_in(self, cell: str) -> "PythonFile":
        own = self.model_copy()
        own._cell = cell
        return own

    def worker_options(self) -> dict[str, Any]:
        return self.options

    def code_files(self) -> list[Path]:
        return [self.file] if self.file else []

    def own_models(self) -> tuple[str, ...]:
        return self.models

    def conversation(self, trace: Trace) -> Conversation:
        return Conversation(self.worker(), self.timeout_s, trace, AllowedCalls(self.max_calls, self.models))

    def identify(self) -> Identity:
        digest = code_sha256(self.file) if self.file else None
        hello = self.greet("Run that file with the same interpreter to see why.")
        behaviour = self.declared_behaviour(hello)
        if self.models and not behaviour.writes_requests:
            raise UsageError(
                f"No function in {self.file} takes llm, so system.models would do nothing.",
                "Leave it out, or set it for one system, as in system.NAME.models=[...].",
            )
        found = hello["offers_tools_to"] if behaviour.writes_requests else []
        offers_tools_to: list[str | None] = [name for name in found if name in self.models]
        needs_tools = self.needs_tools
        if needs_tools is None:
            needs_tools = None in found  # None stands for the cell's model
        if needs_tools:
            offers_tools_to.append(None)
        return Identity(str(hello.get("version") or str(digest)[:12]), behaviour, digest, tuple(offers_tools_to))
