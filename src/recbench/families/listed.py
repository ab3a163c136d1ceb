"""A family whose items are listed in a file."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from recbench.core.errors import UsageError
from recbench.core.item import Item, Phase, Split, Task
from recbench.core.record import Sha256, added_later
from recbench.core.settings import Local
from recbench.families.base import Family, Source
from recbench.files import sha256_file
from recbench.formats.sources import LABELS
from recbench.inputs.download import Location, is_address, local_file

SCORED_SPLITS = (Split.DEVELOPMENT, Split.HOLDOUT)
"""A file gives items for these alone, and none for a router's calibration."""
_NO_ITEMS_FIX = (
    "Check its split column or family.holdout_share, which keeps a document's questions on one side. "
    "For questions on one fixed document, pass family.independent_questions=true."
)


class Listed(Family):
    """Its source has `id`, `context`, `question`, `first_question` and `answers`, and perhaps `group`."""

    RECORDS_DEVELOPMENT: ClassVar[bool] = True

    path: Local[Location | None] = None
    """The file: a path, an `https://` address, or `hf://datasets/OWNER/NAME/FILE`."""
    sha256: Sha256 | None = added_later(None)
    """The digest that the file must have. For a download, the protocol sets it."""

    def required_path(self) -> Path:
        if self.path is None:
            raise UsageError(f"The {self.kind} family needs a file.", "Pass family.path=FILE.")
        return self._local_file

    @cached_property
    def _local_file(self) -> Path:
        return local_file(str(self.path), self.sha256)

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
            raise UsageError(
                f"{self.required_path()} has {available} items for the {phase} phase"
                + (f", not {wanted}." if wanted else "."),
                f"Lower family.{key}." if available else _NO_ITEMS_FIX,
            )
        return wanted or available

    def items(self, split: Split, seed: int, source: Source) -> Iterator[Item]:
        if split not in SCORED_SPLITS:
            return
        for record in source:
            expected, *accepted = record["answers"]
            task = Task(record["context"], record["question"], record["first_question"])
            yield Item(record["id"], task, expected, tuple(accepted), record.get("group"), record.get(LABELS, {}))


def phase_by_hash(sha256: str, holdout_share: float) -> Phase:
    return Phase.HOLDOUT if int(sha256[-12:], 16) / 16**12 < holdout_share else Phase.DEVELOPMENT
