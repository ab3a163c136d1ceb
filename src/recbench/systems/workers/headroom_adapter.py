"""Headroom's public `compress` and its SQLite store."""

import hashlib
import os
from importlib import metadata
from pathlib import Path
from typing import Any

import headroom
import mcp_adapter
from headroom.agent_savings import get_agent_savings_profile
from headroom.cache import compression_store
from headroom.cache.backends.sqlite import SQLiteBackend
from mcp_adapter import call_tool, list_tools
from recbench_llm import as_a_tool_result

__all__ = ["call_tool", "compress", "list_tools", "retrieve", "rewrite", "version"]

_A_WEEK_S = 7 * 24 * 3600  # an entry must outlast the slowest model
# After three failures it would pass every input through for a minute, as if it had found nothing to compress.
os.environ["HEADROOM_PIPELINE_BREAKER_THRESHOLD"] = "0"


def version() -> str:
    return metadata.version("headroom-ai")


def compress(
    text: str, question: str | None, budget: int, ratio: float, store: Path, profile: str | None, server: Any = None
) -> dict[str, str]:
    if server:  # Headroom's MCP server both compresses and retrieves
        return {"text": mcp_adapter.compress(text, question, budget, ratio, store, server)}
    opened = compression_store.CompressionStore(backend=SQLiteBackend(str(store / "headroom.db")))
    settings = {"protect_recent": 0, "min_tokens_to_compress": 0}
    active = str(_compressed(as_a_tool_result(question, text), opened, profile, ratio, **settings)[-1]["content"])
    (store / "handle").write_text(opened.store(original=text, compressed=active, ttl=_A_WEEK_S))
    stored = "".join(retrieve("", None, 0, store))
    return {"text": active, "stored_sha256": hashlib.sha256(stored.encode()).hexdigest()}


def rewrite(messages: list[dict[str, Any]], ratio: float, profile: str | None) -> list[dict[str, Any]]:
    """A replayed turn cannot retrieve, so the originals are not kept."""
    return _compressed(messages, compression_store.CompressionStore(), profile, ratio)


def _compressed(
    messages: list[dict[str, Any]], store: Any, profile: str | None, ratio: float, **settings: int
) -> list[dict[str, Any]]:
    if profile and get_agent_savings_profile(profile).name != profile.strip().lower():  # it would take another
        raise ValueError(f"it has no profile {profile}; correct system.profile")
    compression_store.set_request_compression_store(store)
    try:
        result = headroom.compress(messages, model="gpt-4o", savings_profile=profile, target_ratio=ratio, **settings)
    finally:
        compression_store.clear_request_compression_store()
    if not result.tokens_before:  # this is its only sign of a failure
        raise RuntimeError("Headroom's pipeline failed, and returned its input")
    return list(result.messages)


def retrieve(_text: str, question: str | None, _budget: int, store: Path) -> list[str]:
    """Answers from the store on disk alone, opened anew. Headroom gives back the whole original."""
    reopened = compression_store.CompressionStore(backend=SQLiteBackend(str(store / "headroom.db")))
    entry = reopened.retrieve((store / "handle").read_text(), query=question)
    return [] if entry is None else [entry.original_content]
