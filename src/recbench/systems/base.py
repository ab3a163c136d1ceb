"""A system never calls a model. It yields requests and is sent the replies."""

from abc import abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from recbench.core.item import Task
from recbench.core.messages import Episode
from recbench.core.prompt import Prompt
from recbench.core.settings import Component
from recbench.formats.config import Budget
from recbench.formats.protocol import Behaviour
from recbench.formats.rows import Excerpt, ReportedUsage, ToolResult

if TYPE_CHECKING:
    from recbench.systems.shared import SharedCompressions


@dataclass
class Trace:
    """What a system did besides asking. It outlives an episode that fails half-way."""

    folder: Path | None = None
    """Where it may keep, for this item, what a resumed run must find again. It does not exist yet at first."""
    shared: "SharedCompressions | None" = None
    """Where it finds what other items have compressed."""
    active: str | None = None
    stored_sha256: str | None = None
    excerpts: list[Excerpt] | None = None
    """None until retrieval has run."""
    tool_rounds: list[list[ToolResult]] = field(default_factory=list)
    """With the trigger `tool`, in place of `excerpts`: the results of each round of calls."""
    tool: str | None = None
    reported_usage: ReportedUsage | None = None
    borrowed_usage: ReportedUsage | None = None
    """The part of `reported_usage` that an earlier item or study has spent, on a compression that they share."""

    @property
    def tool_results(self) -> tuple[ToolResult, ...]:
        return tuple(result for results in self.tool_rounds for result in results)

    @property
    def retrieved(self) -> list[Excerpt] | None:
        """By any trigger. None if retrieval has not run."""
        if self.tool_rounds:
            return [excerpt for result in self.tool_results for excerpt in result.excerpts]
        return self.excerpts


@dataclass(frozen=True)
class Identity:
    version: str
    behaviour: Behaviour
    code_sha256: str | None = None
    offers_tools_to: tuple[str | None, ...] = ()
    """The models that must take tools, by the system's names for them. None is the cell's model."""


class System(Component):
    GROUP: ClassVar[str] = "system"
    USES_PROMPT: ClassVar[bool] = True
    KEEPS_BUDGET: ClassVar[bool] = False
    """Its context and its evidence are never over the budget, so a plan can rely on that."""

    @abstractmethod
    def identify(self) -> Identity:
        """Makes the system ready and says what it is. Raises `UsageError` if it cannot run."""

    @abstractmethod
    def solve(self, task: Task, prompt: Prompt, budget: Budget, trace: Trace) -> Episode:
        """Raises `ItemError` for a failure that costs this item alone."""

    def own_models(self) -> tuple[str, ...]:
        """The model presets that it asks besides the cell's model."""
        return ()

    def code_files(self) -> list[Path]:
        """The user's files that it is made of."""
        return [self.plugin] if self.plugin else []

    def forget(self) -> None:
        """Drops whatever the user's code has kept from the items so far."""

    def alone_in(self, cell: str) -> "System":
        """One that runs beside other cells' and shares nothing that it keeps with them."""
        return self.model_copy()

    def reply_tokens_needed(self, budget: Budget) -> int:
        """What `model.max_new_tokens` must allow for its requests to make sense."""
        return 0

    def check_budget(self, budget: Budget) -> None:
        """Raises `UsageError` for a budget that it cannot work with."""
