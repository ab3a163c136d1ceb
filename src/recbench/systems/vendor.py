"""A packaged compressor that has an MCP server of its own."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, Literal

from pydantic import model_validator

from recbench.core.errors import ItemError
from recbench.core.messages import ToolCall
from recbench.core.record import added_later
from recbench.systems.compressing import Compressed, result_of
from recbench.systems.in_worker import WORKERS
from recbench.systems.mcp_server import McpServer
from recbench.systems.packaged import Packaged


class Vendor(Packaged):
    transport: Literal["library", "mcp"] = added_later("library")
    """`mcp` runs its own MCP server, and offers the model that server's retrieval tools. It implies `trigger=tool`."""

    @model_validator(mode="before")
    @classmethod
    def _calls_tools_over_mcp(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("transport") != "mcp":
            return values
        if values.get("trigger", "tool") != "tool":
            raise ValueError("With system.transport=mcp the model calls tools, so leave system.trigger out")
        return {**values, "trigger": "tool"}

    @abstractmethod
    def own_server(self, command: tuple[str, ...]) -> McpServer: ...

    @abstractmethod
    def trial_call(self, active: str) -> ToolCall:
        """One that must retrieve something of the known input, which was compressed to `active`."""

    def mcp_server(self) -> McpServer | None:
        if self.transport != "mcp":
            return None
        return self.own_server((str(self.interpreter()), str(WORKERS / "vendor_server.py"), self.kind))

    def adapter(self) -> Path:
        return WORKERS / f"{self.kind}_mcp_adapter.py" if self.transport == "mcp" else super().adapter()

    def extras(self) -> tuple[str, ...]:
        return ("mcp==1.30.0",) if self.transport == "mcp" else ()

    def try_retrieval(self, compressed: Compressed) -> None:
        if self.transport != "mcp":
            super().try_retrieval(compressed)
        elif not (result := result_of(compressed.run_tool(self.trial_call(compressed.active)))).excerpts:
            raise ItemError(f"its MCP server retrieved nothing: {' '.join(result.text.split())[:200]}")
