"""Entroly's MCP server only retrieves, from the store that its proxy path has filled."""

from entroly_adapter import compress, version
from mcp_adapter import call_tool, list_tools

__all__ = ["call_tool", "compress", "list_tools", "version"]
