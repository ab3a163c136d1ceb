"""`labels.json`: a person's marks on a study's replies. It lies beside the study, and no hash covers it."""

from pathlib import Path
from typing import Self

from pydantic_core import to_json

from recbench.core.errors import UsageError
from recbench.core.record import Record, require_format
from recbench.files import read_json, write_atomically
from recbench.formats.study import StoredStudy

LABELS_FORMAT = "recbench.labels.v1"
LABELS_FILE = "labels.json"


class Reading(Record):
    """What one sheet added or changed."""

    file: str
    marks: dict[str, bool]
    """True for a right reply, under the hash of its item and its text."""


class StoredLabels(Record):
    """A reading is only ever added, so no mark is lost. The latest mark of a reply counts."""

    format: str
    rows_sha256: str
    readings: tuple[Reading, ...]

    @classmethod
    def beside(cls, study: StoredStudy, folder: Path) -> Self:
        """It has no readings if the study has no labels yet."""
        if not (path := folder / LABELS_FILE).exists():
            return cls(format=LABELS_FORMAT, rows_sha256=study.rows_sha256, readings=())
        require_format(value := read_json(path), [LABELS_FORMAT], path)
        if (found := cls.load(value, path)).rows_sha256 != study.rows_sha256:
            raise UsageError(f"{path} has the labels of another study.", "Move it back to that study's folder.")
        return found

    @property
    def marks(self) -> dict[str, bool]:
        return {key: mark for reading in self.readings for key, mark in reading.marks.items()}

    @property
    def changes(self) -> int:
        """How often a later sheet changed a mark."""
        return sum(len(reading.marks) for reading in self.readings) - len(self.marks)

    def add(self, file: str, marks: dict[str, bool], folder: Path) -> None:
        """Writes the file again, with those of `marks` that are new."""
        if new := dict(sorted(marks.items() - self.marks.items())):
            value = self.model_copy(update={"readings": (*self.readings, Reading(file=file, marks=new))}).plain()
            write_atomically(folder / LABELS_FILE, to_json(value, indent=1) + b"\n")
