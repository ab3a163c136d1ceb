"""A system whose code runs in another process."""

from abc import abstractmethod
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat

from recbench.core.errors import ItemError, UsageError
from recbench.systems.base import System, Trace
from recbench.systems.conversation import Conversation
from recbench.systems.worker import Worker

WORKERS = Path(__file__).with_name("workers")


def serve_command(python: Path | str, file: Path, function: str = "compress") -> tuple[str, ...]:
    """The command that serves `file`, which must define `function`, under that interpreter."""
    return (str(python), str(WORKERS / "serve.py"), str(file), function)


class InWorker(System):
    timeout_s: PositiveFloat = 60.0
    """How long its code may run at a stretch. Waiting for a model does not count."""

    @abstractmethod
    def worker(self) -> Worker: ...

    @abstractmethod
    def worker_options(self) -> dict[str, Any]: ...

    @property
    def time_limit_s(self) -> float:
        """For one answer of its worker."""
        return self.timeout_s

    def conversation(self, trace: Trace) -> Conversation:
        return Conversation(self.worker(), self.time_limit_s, trace)

    def forget(self) -> None:
        self.worker().stop()

    def greet(self, fix: str) -> dict[str, Any]:
        try:
            return self.worker().hello()
        except ItemError as error:
            raise UsageError(f"The {self.kind} system does not start: {error}.", fix) from None
