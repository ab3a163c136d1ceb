"""A baseline: the chunks that BM25 ranks first, with retrieval from the dropped ones."""

import importlib
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cache, lru_cache
from types import ModuleType
from typing import ClassVar

from pydantic import Field, PositiveInt

from recbench.formats.config import Budget
from recbench.formats.rows import Excerpt
from recbench.process import environment
from recbench.systems.base import Identity, Trace
from recbench.systems.compressing import Compressed, Compressing, Step, without_calls
from recbench.tokens import count_tokens


class Bm25(Compressing):
    KEEPS_BUDGET: ClassVar[bool] = True

    chunk_tokens: int = Field(default=100, ge=8)
    """The largest chunk. Chunks end at a record's or a line's end where they can."""
    hits: PositiveInt = 3
    """The most chunks that one retrieval returns."""

    def identify(self) -> Identity:
        return Identity("1", self.behaviour(retrieves=True))

    def compress(
        self, text: str, question: str | None, budget: Budget, trace: Trace, cleanup: ExitStack
    ) -> Step[Compressed]:
        """Without a question, the first chunks are kept."""
        size = min(self.chunk_tokens, budget.active_tokens, budget.evidence_tokens)
        active, dropped = _kept_and_dropped(text, question or "", size, budget.active_tokens)

        def retrieve(later: str) -> Step[list[Excerpt]]:
            found = _scores(dropped, later)
            best = sorted((at for at, score in enumerate(found) if score > 0), key=lambda at: -found[at])
            chosen = _within(best[: self.hits], dropped, budget.evidence_tokens)
            return without_calls([Excerpt(header=None, text=dropped[at]) for at in chosen])

        return without_calls(Compressed(active, retrieve))


@lru_cache(maxsize=16)  # a document's questions come one after the other
def _kept_and_dropped(text: str, question: str, size: int, cap: int) -> tuple[str, tuple[str, ...]]:
    chunks = list(_chunks(text, size))
    scores = _scores(chunks, question)
    order = sorted(range(len(chunks)), key=lambda at: -scores[at])
    kept = set(order if count_tokens(text) <= cap else _within(order, chunks, cap))
    dropped = tuple(chunk for at, chunk in enumerate(chunks) if at not in kept)
    return "".join(chunks[at] for at in sorted(kept)), dropped


def _within(order: Sequence[int], chunks: Sequence[str], cap: int) -> Iterator[int]:
    for at in order:
        if (cap := cap - count_tokens(chunks[at])) < 0:
            return
        yield at
        cap -= 1  # for the seam


def _scores(chunks: Sequence[str], question: str) -> list[float]:
    documents, terms = [_terms(chunk) for chunk in chunks], _terms(question)
    if not set(terms) & {term for document in documents for term in document}:
        return [0.0] * len(chunks)
    index = _bm25s().BM25()
    index.index(documents, show_progress=False)
    return [float(score) for score in index.get_scores(terms)]


@cache
def _bm25s() -> ModuleType:
    """Its import starts JAX where that is installed, which would reserve three quarters of the model's GPU."""
    with environment(XLA_PYTHON_CLIENT_PREALLOCATE="false"):
        return importlib.import_module("bm25s")


def _terms(text: str) -> list[str]:
    return re.findall(r"[\u3040-\u9fff]|[^\W_]+", text.casefold())  # Chinese and Japanese have no spaces


# After a JSON record, after a line, after a sentence, after a word, anywhere.
_BREAKS = (r"(?<=\},\n)", r"(?<=\n)", r"(?<=[.!?;}][ ,])", r"(?<= )", r"(?s)(?<=.)")


def _chunks(text: str, size: int, level: int = 0) -> Iterator[str]:
    """Pieces that join to `text` exactly."""
    chunk, used = "", 0
    for part in re.split(_BREAKS[level], text):
        tokens = count_tokens(part)
        if chunk and used + tokens > size:
            yield chunk
            chunk, used = "", 0
        if tokens > size and level + 1 < len(_BREAKS):
            yield from _chunks(part, size, level + 1)
        else:
            chunk, used = chunk + part, used + tokens
    if chunk:
        yield chunk
