"""A family that asks several questions on each document of a file, after a first question that compressors see."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from pydantic import Field

from recbench.core.errors import UsageError
from recbench.core.item import Phase
from recbench.families.base import Source
from recbench.families.listed import Listed


class Documents(Listed):
    """Its source has a line for each document, with `context`, `first_question`, `questions` and `records`."""

    REPLY_TOKENS_NEEDED: ClassVar[int] = 64  # a model may repeat the question before it answers

    questions: int = Field(default=6, ge=1, le=1000)
    """The most questions on one document."""
    holdout_share: float = Field(default=0.75, gt=0, lt=1)
    """The share of the file that a stable hash sets aside as the holdout."""

    def up_to_n_questions(self, documents: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        """The first documents, cut so that they have at most `n` questions in all. Without `n`, every document."""
        left = self.n
        for document in documents:
            kept = document["questions"][:left]
            yield document | {"questions": kept}
            if left is not None:
                left -= len(kept)
                if not left:
                    return

    def size(self, phase: Phase, source: Source) -> int:
        available = sum(len(document["questions"]) for document in source)
        if self.n and available < self.n:
            raise UsageError(
                f"{self.required_path()} gives {available} questions for the {phase} phase, not {self.n}.",
                "Lower family.n, or raise family.questions.",
            )
        return available

    def records_shown(self, source: Source) -> Iterator[str]:
        return (name for document in source for name in document["records"])
