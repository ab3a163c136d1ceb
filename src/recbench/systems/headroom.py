"""Headroom: structural compression, with the whole original kept in a persistent store."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from recbench.systems.packaged import VERSION_PATTERN, Packaged


class Headroom(Packaged):
    PACKAGE: ClassVar[str] = "headroom-ai"
    COMPANIONS: ClassVar[tuple[str, ...]] = ("httpx==0.29.0", "tiktoken==0.14.0")
    SIZE_MB: ClassVar[int] = 400
    TAKES: ClassVar[Literal["tokens", "ratio"]] = "ratio"
    STORES_SOURCE: ClassVar[bool] = True

    version: str = Field(default="0.31.0", pattern=VERSION_PATTERN)
    """The release to install and run."""
    profile: str = "agent-90"
    """Headroom's savings profile."""

    def worker_options(self) -> dict[str, Any]:
        return {"profile": self.profile}
