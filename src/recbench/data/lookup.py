"""The family `lookup`, which cuts a log or table into documents and asks for one value of one record."""

import random
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from recbench.core.errors import UsageError
from recbench.core.item import NOT_FOUND, Item, Phase, Score, Task, document_name
from recbench.core.settings import Local, Text
from recbench.core.values import sha256_text
from recbench.data.base import Source
from recbench.data.listed import Documents, join_names, phase_by_hash, split_names
from recbench.data.log_fields import Fact, Fields, NothingToAsk
from recbench.data.log_templates import LONGEST_LINE, Templates
from recbench.data.readers.log_lines import colourless
from recbench.data.readers.logs import Log, LogEntry, read_log
from recbench.data.readers.text import Encoding, misreadings
from recbench.scorers.text import mentions
from recbench.tokens import count_tokens

_DEFAULT_DOCUMENTS = {Phase.DEVELOPMENT: 8, Phase.HOLDOUT: 120}
_SAMPLE_QUESTIONS = 3
_NOT_THERE = (NOT_FOUND, "not found")
_KINDS = ("later", "first", "later", "later", "absent", "later")
_TRIES_FOR_AN_ABSENT_RECORD = 50


class FirstLookup(Documents):
    KIND: ClassVar[str] = "lookup"

    # With NOT_FOUND in the last sentence, granite gives that reply for most records that are there.
    prompt: Annotated[str, Text.LITERAL] = (
        f"Each question is about one record. Answer with the value, or with {NOT_FOUND} if no record fits.\n\n"
        "{context}\n\n{question}"
    )
    tokens: int = Field(default=1000, ge=50, le=1_000_000)
    """About how long a document is. It has whole records, and at least two."""
    id_field: Annotated[str | None, Text.PHRASE] = None
    """The field that identifies a record. Unset, an id or another field with many distinct values."""
    fields: Annotated[str | None, Text.PHRASE, BeforeValidator(join_names)] = None
    """The fields to ask for, as in `city,total`. Unset, all that are short and hard to guess."""
    records: Annotated[str | None, Text.PHRASE] = None
    """Where a JSON document has its list of records, as in `data.items`. Unset, the longest list of objects."""
    line_pattern: Annotated[str | None, Text.LITERAL] = None
    """A regular expression whose named groups are the fields of a line. Unset, the format is recognised."""
    checker: Literal["value", "exact", "contains"] = "value"
    """`value` takes a reply that has the answer, and no other record's value of that field."""
    encoding: Local[Encoding | None] = None
    """The file's encoding, such as `cp1251`. Unset, Unicode, Windows-1252 or Windows-1251 is recognised."""

    @field_validator("line_pattern")
    @classmethod
    def _names_two_fields(cls, pattern: str | None) -> str | None:
        try:
            if pattern is not None and len(re.compile(pattern).groupindex) < 2:
                raise ValueError(r"It needs at least two named groups, as in (?P<job>\S+) took (?P<time>\d+)")
        except re.error as error:
            raise ValueError(f"It is not a regular expression: {error}") from None
        return pattern

    @model_validator(mode="after")
    def _reads_one_way(self) -> Self:
        if self.records and self.line_pattern:
            raise ValueError("family.records is for JSON and family.line_pattern for lines, so set only one")
        return self

    def source(self, phase: Phase) -> Source:
        documents = self._with_questions(self._asker, phase)
        chosen = list(self.up_to_n_questions(documents) if self.n else islice(documents, _DEFAULT_DOCUMENTS[phase]))
        if not chosen:
            raise UsageError(
                f"{self.required_path()} has nothing to ask in the {phase} phase, which gets a share of its "
                f"{self._log.count} records. A document needs two records that a question can tell apart, with values "
                f"other than the commonest. {self._asker.describe()}",
                "Give a longer file, or change family.id_field, family.fields or family.tokens.",
            )
        return chosen

    def describe_items(self) -> list[str]:
        documents = list(islice(self._with_questions(self._asker, Phase.DEVELOPMENT), _SAMPLE_QUESTIONS))
        if len(documents) == _SAMPLE_QUESTIONS:
            samples = [document["questions"][0] for document in documents]
        else:
            samples = [each for document in documents for each in document["questions"]][:_SAMPLE_QUESTIONS]
        log = self._log
        sampled = f", of which {len(log.entries)} were drawn" if len(log.entries) < log.count else ""
        return [
            f"{log.name} is {log.frame.format}, with {log.count} records{sampled}. {self._asker.describe()}",
            "Sample questions, from development records:",
            *(f"  {' '.join(each['question'].splitlines())}  Answer: {each['answer']}" for each in samples),
        ]

    def items_in(self, record: dict[str, Any]) -> Iterator[Item]:
        group = document_name(record["context"])
        for number, asked in enumerate(record["questions"], 1):
            is_absent, values = asked["kind"] == "absent", record["values"][asked["field"]]
            yield Item(
                f"lookup-{group}-{number}-{asked['kind']}",
                Task(record["context"], asked["question"], record["first_question"]),
                asked["answer"],
                accepted=_NOT_THERE[1:] if is_absent else (),
                labels={"kind": asked["kind"], "field": asked["field"], "record": asked["key"]},
                rivals=tuple(values) if is_absent else (*values, *_NOT_THERE),
            )

    def checker_kind(self) -> str:
        return self.checker

    def checker_options(self, item: Item) -> dict[str, Any]:
        if self.checker != "value":
            return {}
        return {"rivals": item.rivals, "question": item.input.question, "key": item.labels["record"]}

    def limitations(self) -> list[str]:
        return [
            "Each question asks for one field of one record, and was made from a parse of the file. "
            "The results show nothing about questions that count, compare or explain."
        ]

    def hashes_if_misread(self, source: Source) -> Iterator[str]:
        """Releases also hashed accents as they were written, and took the lines of a stack trace for records."""
        shown = set(self.records_shown(source))
        for entry in (entry for entry in self._log.entries if self._name_of(entry)[:16] in shown):
            trace = entry.trace.splitlines()
            yield from map(_fingerprint, [entry.identity, *trace, *chain.from_iterable(misreadings(entry.identity))])

    def _name_of(self, entry: LogEntry) -> str:
        """A record's phase depends on this alone. No document size, key or later addition to the file can move it."""
        return _fingerprint(entry.identity)

    @property
    def _room(self) -> int | None:
        """The number of characters that are kept of a log. This version keeps all, and so takes only a small one."""
        return None

    @cached_property
    def _log(self) -> Log:
        return read_log(self.required_path(), self.encoding, self.records, self.line_pattern, self._room)

    @cached_property
    def _asker(self) -> Fields | Templates:
        """Named fields make the more natural questions. Without any, or a choice by the user, templates are tried."""
        path, log = self.required_path(), self._log
        asked = split_names(self.fields) if self.fields else ()
        if self.id_field or asked or self.line_pattern:
            return Fields(path, log, self.id_field, asked)
        try:
            if self._has_questions(fields := Fields(path, log, None, ())):
                return fields
            reason = f"its field {fields.key} tells too few records apart"
        except NothingToAsk as error:
            reason = error.reason
        if self._has_questions(templates := Templates(log)):
            return templates
        raise NothingToAsk(
            path,
            log,
            f"{reason}. Its lines of up to {LONGEST_LINE} characters were then sorted into {templates.count} "
            "templates, but too few have a part that is hard to guess and a rest that is like no other line",
            "Give a longer log. Or choose fields with family.id_field and family.fields, or name them with the groups "
            "of a regular expression in family.line_pattern.",
        )

    def _has_questions(self, asker: Fields | Templates) -> bool:
        return any(any(self._with_questions(asker, phase)) for phase in Phase)

    @cached_property
    def _documents(self) -> dict[Phase, list[list[LogEntry]]]:
        by_phase: dict[Phase, list[LogEntry]] = {phase: [] for phase in Phase}
        for entry in self._log.entries:
            by_phase[phase_by_hash(self._name_of(entry), self.holdout_share)].append(entry)
        return {
            phase: sorted(_documents_of(self._log, entries, self.tokens), key=lambda own: self._name_of(own[0]))
            for phase, entries in by_phase.items()
        }

    def _with_questions(self, asker: Fields | Templates, phase: Phase) -> Iterator[dict[str, Any]]:
        """Yields each document that has something to ask, as a study stores it. Its questions are made only then."""
        documents = self._documents[phase]
        others = [entry for entries in documents for entry in entries if asker.can_be_missed(entry)]
        for number, entries in enumerate(documents):
            text = self._log.text_of(entries)
            rng = random.Random(sha256_text(text))
            facts = asker.facts(entries, rng)
            first = next(facts, None)
            if first is None:
                continue
            questions: dict[Fact, str] = {}
            for position in range(number * self.questions, (number + 1) * self.questions):
                kind = _KINDS[position % len(_KINDS)]
                fact = None
                if kind == "first":
                    fact = first
                elif kind == "absent":
                    tries = (asker.absent(rng.choice(others), entries, rng) for _ in range(_TRIES_FOR_AN_ABSENT_RECORD))
                    fact = next(filter(None, tries), None)
                if fact is None or fact in questions:
                    kind, fact = "later", next(facts, None)
                if fact is None:
                    break
                questions[fact] = kind
            if questions:
                yield {
                    "context": text,
                    "first_question": first.question,
                    "questions": [{"kind": kind, **fact._asdict()} for fact, kind in questions.items()],
                    "values": {fact.field: asker.values(entries, fact.field) for fact in questions},
                    "records": [self._name_of(entry)[:16] for entry in entries if asker.is_asked_about(entry)],
                }


class Lookup(FirstLookup):
    """Version 2 samples a large log, knows a record however its accents are composed, and accepts any right quote."""

    VERSION: ClassVar[str] = "2"

    @property
    def _room(self) -> int:
        """This is enough for about 2,500 documents, unless they are very long."""
        return min(max(self.tokens, 1000) * 8000, 32_000_000)

    def _name_of(self, entry: LogEntry) -> str:
        return _fingerprint(unicodedata.normalize("NFC", entry.identity))

    def judge(self, item: Item, reply: str) -> Score:
        """A reply may quote the right line, though another part of it, such as the 1 of `web-1 |`, is a rival value."""
        verdict = super().judge(item, reply)
        if self.checker != "value" or self.checker_file or verdict.correct:
            return verdict
        for line in map(str.strip, colourless(item.input.context).splitlines()):
            if line in reply and mentions(line, item.labels["record"]) and mentions(line, item.expected):
                return Score(super().judge(item, reply.replace(line, item.expected)).value)
        return verdict

    def limitations(self) -> list[str]:
        return [
            "Each question asks for one value of one record, and was made from a parse of the file. "
            "The results show nothing about questions that count, compare or explain."
        ]


def _fingerprint(text: str) -> str:
    """Hashes letters and digits alone, so that a record keeps its phase when the file is saved another way."""
    return sha256_text(re.sub(r"[\W_]+", "", text.casefold()))


def _documents_of(log: Log, entries: Sequence[LogEntry], tokens: int) -> list[list[LogEntry]]:
    """Cuts one phase's records, in the file's order, into documents of at least two."""
    frame = count_tokens(log.text_of([]))
    documents: list[list[LogEntry]] = [[]]
    used = frame
    for entry in entries:
        size = count_tokens(entry.text + log.frame.separator)
        if len(documents[-1]) >= 2 and used + size / 2 > tokens:
            documents.append([])
            used = frame
        documents[-1].append(entry)
        used += size
    is_only_a_rest = len(documents) > 1 and used < tokens / 2
    if is_only_a_rest or len(documents[-1]) < 2:
        documents.pop()
    return documents
