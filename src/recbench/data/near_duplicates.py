"""Finds the contexts of a file that are copies of one document, apart from request ids, timestamps and the like.

Likeness alone cannot tell such copies from different documents on one template, so the answers decide too. A protocol
pins the groups that are found here, so any change to these rules needs a new version of `records`.
"""

import tempfile
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from zlib import crc32

from recbench.core.item import document_name
from recbench.core.values import sha256_json
from recbench.data.outlines import Outline
from recbench.data.questions import Question

_KEPT = ((), ("number",), ("number", "time"))
"""The kinds of value that count as facts. Where the answers depend on a blanked value, the next of these is tried."""
_WORDS_FOR_ONE_EDIT = 20
_MOST_EDITS = 100
_TEMPLATE_FACTOR = 10
"""A context with other answers shows a template if it is within this many times the edits that a copy may have."""
_NEIGHBOURS = 4


@dataclass(slots=True)
class _Document:
    """One context, however many rows ask about it."""

    outline: str
    """The name of its outline."""
    group: str
    asked: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The answers to each question, by the name of the question's outline."""
    hidden: tuple[str, ...] = ()
    """The answers that its outline blanks."""


class NearDuplicates:
    """Groups the rows that have a context and no group. It keeps hashes and answers in memory, and no context."""

    def __init__(self, read: Callable[[], Iterable[Question]]) -> None:
        """`read` gives the rows of the file. It is called again only if some answers depend on a blanked value."""
        self._documents: dict[str, _Document] = {}
        self._questions: dict[int, str] = {}
        with closing(_Words()) as words:
            unsettled = self._group_by_outline(_ungrouped(read()), _KEPT[0], words)
            settled = [each for name, each in self._documents.items() if name not in unsettled]
            _join_reworded(settled, words)
        for kept in _KEPT[1:]:
            if unsettled:
                unsettled = self._group_by_outline((row for row in _ungrouped(read()) if row[1] in unsettled), kept)
        for name in unsettled:
            self._documents[name] = _Document(name, name)

    def group_of(self, question: Question) -> str:
        """Returns the group that the row has or that was found for it. A row without a context has none."""
        name = None if question.group else document_name(question.context)
        return self._documents[name].group if name else question.group

    def fingerprints(self, number: int, question: Question) -> list[str]:
        """Returns hashes that the row shares with those that ask its question of a copy, and have its answers.

        `number` counts the rows from 1. A context that is its own outline and group needs none.
        """
        name = document_name(question.context)
        if name is None or number not in self._questions:
            return []
        document = self._documents[name]
        names = sorted({document.outline, document.group})
        hashes = [_name([each, self._questions[number], sorted(set(question.answers))]) for each in names]
        return hashes if names != [name] or self._sizes[name] > 1 else []

    def sizes(self) -> list[int]:
        """Returns the number of different contexts in each group that has several."""
        return [size for size in self._sizes.values() if size > 1]

    @cached_property
    def _sizes(self) -> Counter[str]:
        return Counter(each.group for each in self._documents.values())

    def _group_by_outline(
        self, rows: Iterable[tuple[int, str, Question]], kept: tuple[str, ...], words: "_Words | None" = None
    ) -> set[str]:
        """Returns the names of the contexts whose outline is a template, since one question has several answers."""
        documents: dict[str, _Document] = {}
        outline_of = lru_cache(maxsize=4)(Outline.of)
        for number, name, question in rows:
            outline = outline_of(question.context, kept)
            if name not in documents:
                own = document_name(outline.text) or name
                documents[name] = _Document(own, own)
                if words:
                    words.add(own, outline.text)
            document = documents[name]
            asked = self._questions[number] = _name(outline.blank(question.question))
            document.asked[asked] = _united(document.asked.get(asked, ()), question.answers)
            document.hidden = _united(document.hidden, filter(outline.hides, question.answers))
        self._documents |= documents
        _separate_by_hidden_answers(list(documents.values()))
        templates = _with_conflicting_answers(documents.values())
        return {name for name, each in documents.items() if each.group in templates}


def _ungrouped(questions: Iterable[Question]) -> Iterator[tuple[int, str, Question]]:
    for number, question in enumerate(questions, 1):
        if not question.group and (name := document_name(question.context)):
            yield number, name, question


def _separate_by_hidden_answers(documents: list[_Document]) -> None:
    """An id or a time is a fact where it is the answer, so contexts that differ in such answers are not copies."""
    kinds = Counter(outline for outline, _ in {(each.outline, each.hidden) for each in documents if each.hidden})
    for each in documents:
        if each.hidden and kinds[each.outline] > 1:
            each.group = _name([each.outline, each.hidden])


def _with_conflicting_answers(documents: Iterable[_Document]) -> set[str]:
    """Returns the groups in which a question has no answer that all its contexts accept."""
    common: dict[tuple[str, str], tuple[str, ...]] = {}
    for each in documents:
        for asked, answers in each.asked.items():
            key = each.group, asked
            common[key] = tuple(answer for answer in common.get(key, answers) if answer in answers)
    return {group for (group, _), answers in common.items() if not answers}


def _join_reworded(documents: list[_Document], words: "_Words") -> None:
    """Joins outlines that have the same questions and answers, and differ in a few words such as a host's name.

    Each must be close to the first, so small differences cannot add up. No context with other answers may resemble it.
    """
    alike: dict[tuple[object, ...], list[_Document]] = defaultdict(list)
    for each in documents:
        asked = sorted(each.asked.items())
        alike[tuple(zip(*asked, strict=True))].append(each)
    # In this order, the neighbours of a set have the same questions if any others do.
    sets = [alike[key] for key in sorted(alike)]
    outlines = [sorted({each.outline for each in own}) for own in sets]
    joined: dict[str, str] = {}
    for at, (first, *others) in enumerate(outlines):
        if others:
            edits = min(words.count(first) // _WORDS_FOR_ONE_EDIT, _MOST_EDITS)
            around = outlines[max(at - _NEIGHBOURS, 0) : at] + outlines[at + 1 : at + 1 + _NEIGHBOURS]
            is_template = any(words.are_within(_TEMPLATE_FACTOR * edits, first, own[0]) for own in around)
            if not is_template and all(words.are_within(edits, first, other) for other in others):
                groups = {each.group for each in sets[at]} - joined.keys()
                joined |= dict.fromkeys(groups, min(groups, default=""))
    for each in documents:
        each.group = joined.get(each.group, each.group)


class _Words:
    """Keeps the words of each outline in a temporary file, as numbers."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts until `close`)
        self._spans: dict[str, tuple[int, int]] = {}

    def add(self, name: str, text: str) -> None:
        if name not in self._spans:
            numbers = array("I", map(crc32, text.encode().split()))
            self._spans[name] = self._file.seek(0, 2), len(numbers)
            numbers.tofile(self._file)

    def count(self, name: str) -> int:
        return self._spans[name][1]

    def are_within(self, edits: int, one: str, other: str) -> bool:
        from rapidfuzz.distance import Levenshtein

        return Levenshtein.distance(self._read(one), self._read(other), score_cutoff=edits) <= edits

    def close(self) -> None:
        self._file.close()

    def _read(self, name: str) -> list[int]:
        offset, count = self._spans[name]
        self._file.seek(offset)
        numbers = array("I")
        numbers.fromfile(self._file, count)
        return numbers.tolist()


def _united(answers: Iterable[str], others: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({*answers, *others}))


def _name(value: object) -> str:
    return sha256_json(value)[:16]
