"""The per-user cache: the tokenizer, compressor environments, pinned sources and weight digests."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(*parts: str) -> Path:
    """A folder in the cache, made on first use. `RECBENCH_CACHE` moves the whole cache."""
    folder = Path(os.environ.get("RECBENCH_CACHE") or user_cache_path("recbench")).absolute().joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder
