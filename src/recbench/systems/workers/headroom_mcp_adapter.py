"""Headroom's MCP server both compresses and retrieves."""

from importlib import metadata

from mcp_adapter import call_tool, compress, list_tools

__all__ = ["call_tool", "compress", "list_tools", "version"]


def version() -> str:
    return metadata.version("headroom-ai")
