"""A compressor in another process."""

import tempfile
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat

from recbench.core.errors import ItemError, UsageError
from recbench.core.hashing import well_formed
from recbench.formats.config import Budget
from recbench.formats.rows import Excerpt
from recbench.recovery.markers import SPAN_HEADER
from recbench.systems.compressing import Compressed, Compressing
from recbench.systems.worker import Worker
from recbench.tokens import count_tokens

WORKERS = Path(__file__).with_name("workers")


def serving(python: Path | str, file: Path) -> tuple[str, ...]:
    """The command that serves the functions of `file` under that interpreter."""
    return (str(python), str(WORKERS / "serve.py"), str(file))


class Isolated(Compressing):
    timeout_s: PositiveFloat = 60.0
    """The time limit of one compression or retrieval."""

    @abstractmethod
    def worker(self) -> Worker: ...

    @abstractmethod
    def worker_options(self) -> dict[str, Any]: ...

    def greet(self, fix: str) -> dict[str, Any]:
        try:
            return self.worker().hello()
        except ItemError as error:
            raise UsageError(f"The {self.kind} system does not start: {error}.", fix) from None

    @contextmanager
    def compress(self, text: str, question: str | None, budget: Budget) -> Iterator[Compressed]:
        worker = self.worker()
        with tempfile.TemporaryDirectory(prefix="recbench-store-", ignore_cleanup_errors=True) as store:

            def ask(**request: object) -> dict[str, Any]:
                return worker.ask({**request, "store": store, "options": self.worker_options()}, self.timeout_s)

            def retrieve(later: str) -> list[Excerpt]:
                return _excerpts(ask(op="retrieve", question=later, budget=budget.evidence_tokens).get("excerpts"))

            ratio = budget.ratio or min(1.0, budget.active_tokens / max(count_tokens(text), 1))
            reply = ask(op="compress", text=text, question=question, budget=budget.active_tokens, ratio=ratio)
            if not isinstance(active := reply.get("text"), str):
                raise ItemError(f"the compressor returned {type(active).__name__} instead of text")
            stored = str(reply.get("stored_sha256")) if self.STORES_SOURCE else None
            yield Compressed(well_formed(active), retrieve if worker.hello().get("retrieves") else None, stored)


def _excerpts(found: object) -> list[Excerpt]:
    if not isinstance(found, list):
        raise ItemError("retrieval returned no list of excerpts")
    excerpts = []
    for part in found:
        header, text = (part.get("header"), part.get("text")) if isinstance(part, dict) else (None, part)
        # A header is exempt from the check against the source, so it cannot be free text.
        if not isinstance(text, str) or not (header is None or SPAN_HEADER.fullmatch(str(header))):
            raise ItemError("retrieval returned an excerpt that is not text")
        if text:
            excerpts.append(Excerpt(header=header, text=well_formed(text)))
    return excerpts
