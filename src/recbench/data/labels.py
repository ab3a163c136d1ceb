"""Chooses which of a question file's other columns a study keeps, as each row's labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from recbench.console import collected_notices, note
from recbench.core.errors import UsageError, nearest
from recbench.core.values import well_formed
from recbench.data.listed import split_names
from recbench.data.questions import QuestionFile, folded_name
from recbench.data.readers.cells import as_text
from recbench.data.readers.table import TableRow, fold

_MAX_CHARACTERS = 1000
_MOST_VALUES = 100
_SEVERAL = 3
_EMAIL_ADDRESS = re.compile(r"\w@[\w.-]+\.[^\W\d]{2}")


class Labels:
    def __init__(self, file: QuestionFile, wanted: str | None) -> None:
        """`wanted` is the value of `family.keep_columns`."""
        self._file, self._wanted = file, wanted
        self._named = _named_columns(file, split_names(wanted)) if wanted not in (None, "true", "false") else set()

    def of(self, row: TableRow) -> dict[str, str]:
        texts = {} if self._wanted == "false" else _texts(self._file, row)
        return {well_formed(name): text for name, text in texts.items() if self._wanted == "true" or name in self._kept}

    @cached_property
    def _kept(self) -> set[str]:
        """A file without other columns is not read again for this."""
        return self._named or _slicing_columns(self._file)


def _texts(file: QuestionFile, row: TableRow) -> dict[str, str]:
    """Returns the other columns as text. A long value is a document or a vector, which nobody slices by."""
    others = file.other_columns(row).items()
    texts = {name: as_text(value) for name, value in others if not isinstance(value, list) or len(value) <= 100}
    return {name: text for name, text in texts.items() if 0 < len(text) <= _MAX_CHARACTERS}


def _named_columns(file: QuestionFile, names: Sequence[str]) -> set[str]:
    with collected_notices():  # the file's notices come when it is read for its records
        present = {name for question in file.questions() for name in file.other_columns(question.row)}
    for name in names:
        if fold(name) not in map(fold, present):
            others = f"The other columns are {', '.join(sorted(present)[:20])}." if present else "Leave it out."
            raise UsageError(
                f"family.keep_columns names {name!r}, which is not among the other columns of {file.path}.",
                nearest(name, sorted(present)) or others,
            )
    return {name for name in present if fold(name) in map(fold, names)}


def _slicing_columns(file: QuestionFile) -> set[str]:
    """Returns the columns whose few values each recur, in several rows and on several documents of the whole file."""
    columns: defaultdict[str, _Values] = defaultdict(_Values)
    documents: set[int] = set()
    with collected_notices():
        for number, question in enumerate(file.questions()):
            document = hash(folded_name(question.group) or question.context.strip() or number)
            if len(documents) < _SEVERAL:
                documents.add(document)
            for name, value in _texts(file, question.row).items():
                columns[name].add(folded_name(value), document)
    kept = {name for name, values in columns.items() if values.recur(len(documents))}
    if others := [name[:40] for name in columns if name not in kept and fold(name) != "group"]:
        note(
            f"Notice: the study leaves out these columns of {file.path}, which give no slices: "
            f"{', '.join(others[:10])}. To keep any, name them in family.keep_columns."
        )
    return kept


class _Values:
    """Counts the values of one column, until they are too many."""

    def __init__(self) -> None:
        self._rows: Counter[str] = Counter()
        self._documents: defaultdict[str, set[int]] = defaultdict(set)

    def add(self, value: str, document: int) -> None:
        if len(self._rows) <= _MOST_VALUES:
            self._rows[value] += 1
            if len(self._documents[value]) < _SEVERAL:
                self._documents[value].add(document)

    def recur(self, documents: int) -> bool:
        return 2 <= len(self._rows) <= _MOST_VALUES and all(
            rows >= _SEVERAL and len(self._documents[value]) >= documents and not _EMAIL_ADDRESS.search(value)
            for value, rows in self._rows.items()
        )
