"""Reads a file whose records each hold a list of questions, as one row for each question."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import regex

from recbench.core.errors import UsageError
from recbench.core.values import sha256_json
from recbench.data.readers.cells import as_text
from recbench.data.readers.table import Names, TableFile, TableRow, fold

RECORD = "recbench.record"
"""Among a row's other columns, this names its record, unless the context alone identifies that."""
_QUESTIONS = regex.compile(r"(?:questions|queries|(?:^|_)qas?|(?:qa|question)_?(?:list|pairs))$")
_DOCUMENT = regex.compile(r"(?:^|_)(?:text|passage|paragraph|table|doc|document|article|story|report|body|content)s?$")
_NO_DOCUMENT = regex.compile(
    r"answer|question|solution|explanation|rationale|annotat|(?:^|_)meta(?:data|_|$)"
    r"|^(?:gold|ground_truth|label|response|target|author|owner|reviewer|contact|user)s?$"
)
"""These fields give answers away, or say who made the record."""
_SENTENCE = regex.compile(r"[ \P{ASCII}].*\p{Sentence_Terminal}\W*$|\n|(?: \S+){5}|\P{ASCII}{30}")


@dataclass(frozen=True, kw_only=True)
class NestedTable(TableFile):
    """A row that holds no list of questions is read as in any other table."""

    names: dict[str, Names]
    """These are the names that each role's column may have."""
    gathered: dict[str, None]
    """Reading fills this with the names of the fields that contexts were made of."""
    _lists: set[str] = field(default_factory=set)
    """Earlier records had their questions under these keys."""

    def records_in(self, document: dict[str, Any]) -> list[Any] | None:
        """Tells a JSON object that is one record from one that wraps the rows. For any other layout it returns None."""
        key = self._list_of(document, "the outer object")
        if key is None:
            by_name = list(document.values())
            return by_name if all(self._list_of(each, "an entry") for each in by_name) else None
        entries = self._entries(document, key)
        if not any(self._key(each, "question") for each in entries):
            return [document] if key == "paragraphs" else entries  # SQuAD's paragraphs need their article's title
        has_a_document = _QUESTIONS.search(fold(key)) and _documents_in(_without(document, key, "description"))
        is_needed = not any(self._key(each, "context") for each in entries)
        return [document] if is_needed and (has_a_document or self._key(document, "context")) else entries

    def named_rows(self, rows: Iterable[tuple[str, Any]]) -> Iterator[TableRow]:
        return super().named_rows(self._flattened(rows))

    def _flattened(self, rows: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
        earlier_ids: set[str] = set()
        for number, (place, record) in enumerate(rows, 1):
            if self._list_of(record, place) is None:
                yield place, record
                continue
            questions = list(self._questions_in(record, {}, place))
            group = self._group(record, questions)
            ids = {self._text(each, "id") for each in questions} - {""}
            for at, each in enumerate(questions, 1):
                if (key := self._key(each, "id")) and not ids.isdisjoint(earlier_ids):  # each record counts anew
                    each[key] = f"{number}-{as_text(each[key])}"
                yield f"{place}, question {at}", each | group
            earlier_ids |= ids

    def _group(self, record: dict[str, Any], questions: list[dict[str, Any]]) -> dict[str, str]:
        """Names the record by its content, so that sorting the file moves nothing into the holdout."""
        contexts = {self._text(each, "context").strip() for each in questions}
        if len(contexts) <= 1 and all(contexts):
            return {}
        content = self._text(record, "id") or [self._text(questions[0], role) for role in ("context", "question")]
        return {RECORD: sha256_json(content)[:16]}

    def _questions_in(self, record: Any, outer: dict[str, Any], place: str) -> Iterator[dict[str, Any]]:
        """Yields each question with the fields of the objects around it, apart from their ids and answers."""
        if not isinstance(record, dict):
            raise UsageError(
                f"{self.path}, {place}, has a question that is not an object.",
                'Write each as {"question": ..., "answer": ...}, or give a list of as many answers.',
            )
        if (key := self._list_of(record, place)) is not None:
            shared = _without(outer | record, key, *self.names["id"], *self.names["answer"])
            for entry in filter(None, self._entries(record, key)):
                yield from self._questions_in(entry, shared, place)
            return
        is_named = self.names["context"][0] != "context" or _first_of(tuple(outer), ("context", "contexts"))
        parts = {} if is_named or self._key(record, "context") else _documents_in(outer)
        if len(parts) > 1 and not any(_DOCUMENT.search(fold(key)) for key in parts):
            raise UsageError(
                f"{self.path}, {place}, has no context, and its questions could be about {' or '.join(parts)}.",
                "Name the fields that the model may see, as in family.columns.context=NAME,NAME.",
            )
        self.gathered.update(dict.fromkeys(parts))
        context = {"context": parts if len(parts) > 1 else next(iter(parts.values()))} if parts else {}
        yield _without(outer, *record, *parts) | record | context

    def _list_of(self, record: Any, place: str) -> str | None:
        """Returns the key of the record's list of questions, or of its list of objects that have one."""
        if not isinstance(record, dict) or self._is_a_question(record):
            return None
        lists = {key: self._entries(record, key) for key, value in record.items() if isinstance(value, list | None)}
        keys = [
            key
            for key, entries in lists.items()
            if any(self._is_a_question(each) or self._list_of(each, place) for each in entries)
        ]
        if len(keys) > 1:
            raise UsageError(
                f"{self.path}, {place}, reads two ways: the questions could be {keys[0]!r} or {keys[1]!r}.",
                "Keep one list.",
            )
        self._lists.update(keys)
        if not keys and not self._key(record, "question"):  # the list is empty, or its keys need a mapping
            keys = [key for key in lists if key in self._lists or _QUESTIONS.search(fold(key))]
        return keys[0] if keys else None

    def _entries(self, record: dict[str, Any], key: str) -> list[Any]:
        """Questions without answers take them from a list of the same length beside their own."""
        entries, name = record[key] or [], self._key(record, "answer")
        answers = record[name] if name and _QUESTIONS.search(fold(key)) else None
        if not isinstance(answers, list) or len(answers) != len(entries):
            return entries
        asked = (each if isinstance(each, dict) else {self.names["question"][0]: each} for each in entries)
        return [{name: answer} | each for each, answer in zip(asked, answers, strict=True)]

    def _is_a_question(self, entry: object) -> bool:
        return bool(self._key(entry, "question") and self._key(entry, "answer"))

    def _key(self, entry: object, role: str) -> str | None:
        return _first_of(tuple(entry), self.names[role]) if isinstance(entry, dict) else None

    def _text(self, entry: dict[str, Any], role: str) -> str:
        return as_text(entry[key]) if (key := self._key(entry, role)) else ""


@lru_cache(maxsize=64)
def _first_of(keys: Names, names: Names) -> str | None:
    by_folded = {fold(key): key for key in keys}
    return next((by_folded[name] for name in map(fold, names) if name in by_folded), None)


def _without(record: dict[str, Any], *names: str) -> dict[str, Any]:
    unwanted = set(map(fold, names))
    return {key: value for key, value in record.items() if fold(key) not in unwanted}


def _documents_in(record: dict[str, Any]) -> dict[str, Any]:
    """Returns the fields that are named like a document. If there are none, it returns those that could be one."""
    fields = {
        key: _documents_only(value) for key, value in record.items() if value and not _NO_DOCUMENT.search(fold(key))
    }
    named = {key: value for key, value in fields.items() if _DOCUMENT.search(fold(key))}
    return named or {key: value for key, value in fields.items() if _is_a_document(value)}


def _documents_only(value: Any) -> Any:
    """Takes the same fields out of an object. The rows of a table, which are in a list, stay whole."""
    if not isinstance(value, dict):
        return value
    return {key: _documents_only(each) for key, each in value.items() if not _NO_DOCUMENT.search(fold(key))}


def _is_a_document(value: object) -> bool:
    """Returns whether `value` is sentences or a table. An object is neither, since it may well describe a person."""
    if isinstance(value, list):
        return any(isinstance(each, list) or _is_a_document(each) for each in value)
    return isinstance(value, str) and bool(_SENTENCE.search(value[:200]))
