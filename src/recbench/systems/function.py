"""A user's compressor: a Python file with `compress` and, optionally, `retrieve`."""

import sys
from typing import Any

from pydantic import Field, JsonValue

from recbench.components import code_sha256
from recbench.core.errors import UsageError
from recbench.core.settings import Local, UserPath
from recbench.systems.base import Identity
from recbench.systems.isolated import Isolated, serving
from recbench.systems.worker import Worker, warm_worker


class Function(Isolated):
    file: Local[UserPath | None] = None
    """The Python file. The protocol pins its digest."""
    python: Local[UserPath | None] = None
    """The interpreter to run it in. Unset, recbench's own."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments for the functions that name them."""

    def worker(self) -> Worker:
        if self.file is None:
            raise UsageError(
                "This system is a user's function, and its file was not given.", "Pass system.file=FILE.py."
            )
        return warm_worker(serving(self.python or sys.executable, self.file), False)

    def worker_options(self) -> dict[str, Any]:
        return self.options

    def identify(self) -> Identity:
        digest = code_sha256(self.file) if self.file else None
        hello = self.greet("Run that file with the same interpreter to see why.")
        version = str(hello.get("version") or str(digest)[:12])
        return Identity(version, self.behaviour(retrieves=bool(hello.get("retrieves"))), digest)
