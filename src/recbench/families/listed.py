"""A family whose items are listed in a file."""

from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from recbench.core.errors import UsageError
from recbench.core.item import Item, Phase, Split, Task
from recbench.core.settings import Local, UserPath
from recbench.families.base import Family, Source
from recbench.formats.sources import LABELS


class Listed(Family):
    """Its source has `id`, `context`, `question`, `first_question` and `answers`. The seed changes nothing."""

    RECORDS_DEVELOPMENT: ClassVar[bool] = True

    path: Local[UserPath | None] = None
    """The file."""

    def required_path(self) -> Path:
        if self.path is None:
            raise UsageError(f"The {self.kind} family needs a file.", "Pass family.path=FILE.")
        return self.path

    def size(self, phase: Phase, source: Source) -> int:
        available = sum(1 for _ in source)
        if available < (self.n or 1):
            raise UsageError(
                f"{self.path} has {available} items for the {phase} phase{f', not {self.n}' if self.n else ''}.",
                "Lower family.n." if available else "Check its split column or family.holdout_share.",
            )
        return self.n or available

    def items(self, split: Split, seed: int, source: Source) -> Iterator[Item]:
        for record in source if split in (Split.DEVELOPMENT, Split.HOLDOUT) else ():
            expected, *accepted = record["answers"]
            task = Task(record["context"], record["question"], record["first_question"])
            yield Item(record["id"], task, expected, tuple(accepted), labels=record.get(LABELS, {}))
