"""The bases of the families whose items come from a file: one for each record, or several for each document."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from recbench.core.errors import UsageError
from recbench.core.item import Item, Phase, Split, Task
from recbench.core.record import Sha256, added_later
from recbench.core.settings import Local
from recbench.data.base import Family, Source
from recbench.data.readers.download import Location, is_address, local_file
from recbench.data.readers.text import misreadings
from recbench.files import sha256_file
from recbench.formats.ledger import item_hash
from recbench.formats.sources import LABELS


class Listed(Family):
    """A record of its source has `id`, `context`, `question`, `first_question` and `answers`, and perhaps `group`."""

    RECORDS_DEVELOPMENT: ClassVar[bool] = True

    path: Local[Location | None] = None
    """A file, an `https://` address or `hf://datasets/OWNER/NAME/FILE`. For logs and traffic, also a folder or glob."""
    sha256: Sha256 | None = added_later(None)
    """The digest that the file must have. For a download, the protocol sets it."""

    def required_path(self) -> Path:
        if self.path is None:
            raise UsageError(f"The {self.kind} family needs a file.", "Pass family.path=FILE.")
        return self._local_file

    @cached_property
    def _local_file(self) -> Path:
        return local_file(str(self.path), self.sha256)

    def hashes_if_misread(self, source: Source) -> Iterator[str]:
        """Yields the hashes by which a ledger knows these records, if a release took the file for another encoding."""
        for record in source:
            for context, question in misreadings(record["context"], record["question"]):
                yield item_hash(Task(context, question))

    def pinned_settings(self, source: Source) -> dict[str, Any]:
        settings = super().pinned_settings(source)
        if self.path and is_address(self.path):
            settings["sha256"] = sha256_file(self.required_path())
        return settings

    def size(self, phase: Phase, source: Source) -> int:
        return self._size(phase, source, "n", self.n)

    def _size(self, phase: Phase, source: Source, key: str, wanted: int | None) -> int:
        available = sum(1 for _ in source)
        if available < (wanted or 1):
            cause = f"{self.required_path()} has {available} items for the {phase} phase"
            fix = (
                "Check its split column or family.holdout_share, which keeps a document's questions on one side. "
                "For questions on one fixed document, pass family.independent_questions=true."
            )
            raise UsageError(
                f"{cause}, not {wanted}." if wanted else f"{cause}.", f"Lower family.{key}." if available else fix
            )
        return wanted or available

    def items(self, split: Split, seed: int, source: Source) -> Iterator[Item]:
        if split in (Split.DEVELOPMENT, Split.HOLDOUT):  # a file has none for a router's calibration
            for record in source:
                yield from self.items_in(record)

    def items_in(self, record: dict[str, Any]) -> Iterator[Item]:
        """Yields the items of one record of the source."""
        expected, *accepted = record["answers"] or [""]  # a judge's rubric may need none
        task = Task(record["context"], record["question"], record["first_question"])
        yield Item(record["id"], task, expected, tuple(accepted), record.get("group"), record.get(LABELS, {}))


class Documents(Listed):
    """Asks several questions on each document, after a first question that compressors see.

    Each record of the source is a document, with `context`, `first_question`, `questions` and `records`.
    """

    questions: int = Field(default=6, ge=1, le=1000)
    """The most questions on one document."""
    holdout_share: float = Field(default=0.75, gt=0, lt=1)
    """The share of the file that a stable hash sets aside as the holdout."""

    def up_to_n_questions(self, documents: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        """Yields the first documents, cut so that they have at most `n` questions in all. Without `n` it yields all."""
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


def phase_by_hash(sha256: str, holdout_share: float) -> Phase:
    return Phase.HOLDOUT if int(sha256[-12:], 16) / 16**12 < holdout_share else Phase.DEVELOPMENT


def split_names(text: str) -> list[str]:
    """Reads a setting that names several columns, as `A,B` or `[A, B]`."""
    return [name.strip().strip("\"'") for name in text.strip().removeprefix("[").removesuffix("]").split(",")]


def join_names(names: object) -> object:
    """Writes a list of names as `A,B`, which `split_names` reads. Any other value stays as it is."""
    return ",".join(map(str, names)) if isinstance(names, list) else names
