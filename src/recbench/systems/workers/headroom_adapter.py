"""Headroom's public `compress` and its SQLite store."""

import hashlib
from importlib import metadata
from pathlib import Path

import headroom
from chat import tool_result
from headroom.agent_savings import get_agent_savings_profile
from headroom.cache import compression_store
from headroom.cache.backends.sqlite import SQLiteBackend

_A_WEEK_S = 7 * 24 * 3600  # an entry must outlast the slowest model


def version() -> str:
    return metadata.version("headroom-ai")


def compress(
    text: str, question: str | None, _budget: int, ratio: float, store: Path, profile: str | None
) -> dict[str, str]:
    if profile and get_agent_savings_profile(profile).name != profile.strip().lower():  # it would take another
        raise ValueError(f"it has no profile {profile}; correct system.profile")
    opened = compression_store.CompressionStore(backend=SQLiteBackend(str(store / "headroom.db")))
    compression_store.set_request_compression_store(opened)
    try:
        result = headroom.compress(
            tool_result(question, text),
            model="gpt-4o",
            protect_recent=0,
            savings_profile=profile,
            target_ratio=ratio,
            min_tokens_to_compress=0,
        )
    finally:
        compression_store.clear_request_compression_store()
    active = str(result.messages[-1]["content"])
    (store / "handle").write_text(opened.store(original=text, compressed=active, ttl=_A_WEEK_S))
    stored = "".join(retrieve("", None, 0, store))
    return {"text": active, "stored_sha256": hashlib.sha256(stored.encode()).hexdigest()}


def retrieve(_text: str, question: str | None, _budget: int, store: Path) -> list[str]:
    """Answers from the store on disk alone, opened anew. Headroom gives back the whole original."""
    reopened = compression_store.CompressionStore(backend=SQLiteBackend(str(store / "headroom.db")))
    entry = reopened.retrieve((store / "handle").read_text(), query=question)
    return [] if entry is None else [entry.original_content]
