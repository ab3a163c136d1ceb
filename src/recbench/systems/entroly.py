"""Entroly: evidence-locked compression with source-exact search."""

from typing import Any, ClassVar, Literal

from pydantic import Field, PositiveInt

from recbench.core.errors import UsageError
from recbench.formats.config import Budget
from recbench.recovery.markers import FIELD_GAP
from recbench.systems.packaged import VERSION_PATTERN, Packaged


class Entroly(Packaged):
    PACKAGE: ClassVar[str] = "entroly"
    COMPANIONS: ClassVar[tuple[str, ...]] = ("tiktoken==0.14.0",)  # without it, Entroly estimates tokens
    SIZE_MB: ClassVar[int] = 50

    version: str = Field(default="1.0.60", pattern=VERSION_PATTERN)
    """The release to install and run."""
    hits: PositiveInt = 3
    """The most stored spans that one retrieval returns."""
    strategy: Literal["object", "span", "windows", "fields"] = "object"
    """What a hit returns: the complete JSON object, the full span, capped windows, or named fields."""

    def worker_options(self) -> dict[str, Any]:
        return {"hits": self.hits, "strategy": self.strategy, "field_gap": FIELD_GAP}

    def check_budget(self, budget: Budget) -> None:
        if budget.evidence_tokens < 32:
            raise UsageError("Entroly cannot retrieve under a cap of fewer than 32 tokens.", "Raise the budget.")
