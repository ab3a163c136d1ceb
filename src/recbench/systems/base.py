"""A system never calls a model. It yields contexts and is sent the replies."""

from abc import abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from typing import ClassVar

from recbench.core.item import Task
from recbench.core.settings import Component
from recbench.formats.config import Budget
from recbench.formats.protocol import Behaviour
from recbench.formats.rows import Excerpt

Episode = Generator[str, str, str]
"""Yields each context to put in the family's prompt, is sent the reply, and returns the final answer."""


@dataclass
class Trace:
    """What a system did besides asking. It outlives an episode that fails half-way."""

    active: str | None = None
    stored_sha256: str | None = None
    excerpts: list[Excerpt] | None = None
    """None until retrieval has run."""
    tool: str | None = None


@dataclass(frozen=True)
class Identity:
    version: str
    behaviour: Behaviour
    code_sha256: str | None = None


class System(Component):
    GROUP: ClassVar[str] = "system"

    @abstractmethod
    def identify(self) -> Identity:
        """Makes the system ready and says what it is. Raises `UsageError` if it cannot run."""

    @abstractmethod
    def solve(self, task: Task, budget: Budget, trace: Trace) -> Episode:
        """Raises `ItemError` for a failure that costs this item alone."""

    def check_budget(self, budget: Budget) -> None:
        """Raises `UsageError` for a budget that it cannot work with."""
