"""LLMLingua-2's `compress_prompt`, on the CPU. It takes no question."""

import os
from functools import cache
from importlib import metadata
from typing import Any


def version() -> str:
    return metadata.version("llmlingua")


def compress(text: str, _question: str | None, _budget: int, ratio: float, weights: str, vocabulary: str) -> str:
    if ratio >= 1:
        return text
    # Its own examples keep line breaks and question marks.
    result = _compressor(weights, vocabulary).compress_prompt(text, rate=ratio, force_tokens=["\n", "?"])
    return str(result["compressed_prompt"])


@cache
def _compressor(weights: str, vocabulary: str) -> Any:
    from llmlingua import PromptCompressor

    os.environ["TIKTOKEN_CACHE_DIR"] = vocabulary
    return PromptCompressor(weights, use_llmlingua2=True, device_map="cpu", model_config={"trust_remote_code": False})
