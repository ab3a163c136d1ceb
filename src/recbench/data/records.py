"""The family `records` in its four versions, which runs the user's own contexts, questions and answers."""

import heapq
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from recbench.console import collected_notices, note
from recbench.core import JUDGE
from recbench.core.errors import UsageError
from recbench.core.item import Item, Phase, Split, Task, document_name
from recbench.core.record import added_later
from recbench.core.settings import Local, Text
from recbench.core.values import sha256_json
from recbench.data.answers import AnswerForm
from recbench.data.base import MAX_ITEMS, Source
from recbench.data.judged import Judgeable
from recbench.data.labels import Labels
from recbench.data.listed import join_names, phase_by_hash, split_names
from recbench.data.near_duplicates import NearDuplicates
from recbench.data.questions import (
    FIRST_COLUMNS,
    NestedQuestionFile,
    Question,
    QuestionFile,
    Role,
    SecondQuestionFile,
    folded_name,
)
from recbench.data.readers.cells import as_text
from recbench.data.readers.text import Encoding
from recbench.formats.protocol import RECORDS_PROMPT, RECORDS_PROMPT_WITH_RETRIEVAL
from recbench.formats.sources import LABELS
from recbench.scorers.checkers import NAMED, Checker, require_named
from recbench.scorers.literal import compile_pattern

_PROMPT_WITHOUT_CONTEXT = "{question}\n\nReply with the answer only."
_SPLITS = {
    **dict.fromkeys(("development", "dev", "train", "validation", "val"), Phase.DEVELOPMENT),
    **dict.fromkeys(("holdout", "test"), Phase.HOLDOUT),
}
_MOST_NAMED = 10


class FirstRecords(Judgeable):
    KIND: ClassVar[str] = "records"
    READER: ClassVar[type[QuestionFile]] = QuestionFile
    DIVIDES_BY_GROUP: ClassVar[bool] = False

    prompt: str = RECORDS_PROMPT_WITH_RETRIEVAL
    """The prompt, with `{context}` and `{question}`. The default leaves the text out for a file that has none."""
    checker: str = "exact"
    """`exact`, `contains`, `number`, `choice`, `json`, `judge`, `f1`, `FILE.py`, or another of docs/scoring.md."""
    columns: Annotated[dict[Role, str], Text.PHRASE] = Field(default_factory=dict)
    """The file's own name for a column, or a JMESPath, as in `family.columns.context=log`."""
    sheet: Annotated[str | None, Text.PHRASE] = None
    """The worksheet, where a workbook has several that fit."""
    encoding: Local[Encoding | None] = None
    """A text file's encoding, such as `cp1251`. Unset, Unicode, Windows-1252 or Windows-1251 is recognised."""
    separator: Annotated[str | None, Text.LITERAL] = Field(default=None, min_length=1)
    """The separator between accepted answers. A list needs none."""
    holdout_share: float | None = Field(default=None, gt=0, lt=1)
    """The share of groups (documents) that a stable hash sets aside as the holdout."""
    query_aware: bool = False
    """Show compressors the question itself, where an item has no `first_question`."""
    keep_columns: Local[Annotated[str | None, Text.PHRASE]] = None
    """The other columns to keep in `labels`: names, `true` or `false`. Unset, those whose few values each recur."""

    @model_validator(mode="before")
    @classmethod
    def _keep_files_out_of_the_checker(cls, values: dict[str, Any]) -> dict[str, Any]:
        return cls.with_checker_file(values)

    @field_validator("keep_columns", mode="before")
    @classmethod
    def _write_as_text(cls, names: object) -> object:
        if str(names).lower() in ("true", "false"):
            return str(names).lower()
        return "false" if names in ([], "[]") else join_names(names)

    @field_validator("checker")
    @classmethod
    def _is_known(cls, name: str) -> str:
        require_named(name, (*NAMED, JUDGE))
        return name

    @field_validator("columns")
    @classmethod
    def _fits_the_version(cls, columns: dict[Role, str]) -> dict[Role, str]:
        if cls.VERSION == "1" and not columns.keys() <= FIRST_COLUMNS.keys():
            raise ValueError("With family.items_version=1 there is no column group or choices")
        return columns

    @model_validator(mode="after")
    def _keeps_json_whole(self) -> Self:
        if self.checker == "json" and (self.separator or self.VERSION == "1"):
            key = "separator" if self.separator else "items_version"
            raise ValueError(f"With family.checker=json each answer is one value, so leave family.{key} out")
        return self

    def source(self, phase: Phase) -> Source:
        return self._records(phase, needs_contexts=True)

    def source_with_optional_contexts(self, phase: Phase) -> Source:
        return self._records(phase, needs_contexts=False)

    def checker_kind(self) -> str:
        return self.checker

    def checker_options(self, item: Item) -> dict[str, Any]:
        if self.checker == "number" and self.used_checker_version() != "1":
            return {"question": item.input.question, "may_quote": True}
        return {}

    def limitations(self) -> list[str]:
        found = ["The items come from the user's own file. The results hold for data like it."]
        aware = (
            "Compression was query-aware: where an item has no first question, the compressor saw the question itself."
        )
        return [*found, aware] if self.query_aware else found

    @property
    def _keeps_groups_whole(self) -> bool:
        return self.DIVIDES_BY_GROUP and not self.independent_questions

    def _records(self, phase: Phase, *, needs_contexts: bool) -> Iterator[dict[str, Any]]:
        """Checks every question of the file, and yields those of `phase` as the records that a study keeps."""
        if self.checker_file and self.checker not in ("exact", "choice"):
            note(f"Notice: family.checker={self.checker} has no effect, since family.checker_file replaces it.")
        file = self.READER(self, needs_contexts)
        # Neither a user's own checker nor a judge is run before there is a reply.
        checker = None if self.checker_file or self.is_judged else self.checker_for(Item("", Task("", ""), ""))
        places: dict[str, str] = {}
        unused: dict[str, None] = {}
        dependence = _Dependence(file.path)
        labels_of = Labels(self.READER(self, needs_contexts), self.keep_columns).of
        for number, question in enumerate(self._questions(file), 1):
            row, record = question.row, self._record(question, number, checker)
            if "id" in question.cells:
                if record["id"] in places:
                    cause = f"repeats the id {record['id']!r} of {places[record['id']]}"
                    raise row.error(cause, "Give each row its own id.")
                places[record["id"]] = row.place
            own_phase = self._phase_of(question)
            dependence.add(question, own_phase)
            if own_phase in (None, phase):
                if "context" not in question.cells:
                    unused.update(dict.fromkeys(name for name in file.other_columns(row) if len(name) > 1))
                elif not question.context.strip():
                    file.warn(row, "an empty context")
                labels = labels_of(row)
                yield {**record, LABELS: labels} if labels else record
        if unused:
            note(
                f"Notice: {file.path} has no context column, so its items have none. "
                f"If it is one of {', '.join(list(unused)[:10])}, pass family.columns.context=NAME."
            )
        file.print_warnings()
        dependence.note_duplicates()
        if self._keeps_groups_whole:
            dependence.note_divided_groups()

    def _questions(self, file: QuestionFile) -> Iterator[Question]:
        return _with_one_spelling(file) if self._keeps_groups_whole else file.questions()

    def _record(self, question: Question, number: int, checker: Checker | None) -> dict[str, Any]:
        item_id = as_text(question.cells.get("id", f"row-{number}")).strip()
        for role, value in {"question": question.question, "answer": question.answers, "id": item_id}.items():
            if not value and not (role == "answer" and self.rubric):
                mapping = f", or correct family.columns.{role}" if role in self.columns else ""
                raise question.row.error(f"has no {role}", f"Fill it in, or remove that row{mapping}.")
        for answer in question.answers:
            if checker and not self._can_accept(checker, answer):
                cause = f"has the answer {answer[:60]!r}, which the {self.checker} checker can never accept"
                raise question.row.error(cause, "Correct it, or choose another family.checker.")
        record = {
            "id": item_id,
            "context": question.context,
            "question": question.question,
            "first_question": question.first_question or (question.question if self.query_aware else None),
            "answers": list(dict.fromkeys(question.answers)),
        }
        return {**record, "group": question.group} if question.group else record

    def _can_accept(self, checker: Checker, answer: str) -> bool:
        try:
            return checker(answer, answer).correct or self.checker == "regex"
        except UsageError:  # the answer is not a valid regular expression
            return False

    def _phase_of(self, question: Question) -> Phase | None:
        """Returns None if the file is not divided."""
        cells = question.cells
        if "split" not in cells:
            if self.holdout_share is None:
                return None
            group = self._keeps_groups_whole and (folded_name(question.group) or document_name(question.context))
            # A row without a group is hashed as it is written, so that it is on the same side in every version.
            key = group or [as_text(cells.get("context")), as_text(cells["question"]).strip()]
            return phase_by_hash(sha256_json(key), self.holdout_share)
        if self.holdout_share is not None:
            raise UsageError(
                f"{question.row.path} has a split column, and family.holdout_share is set too.",
                "Leave out family.holdout_share, or remove the column.",
            )
        if (name := as_text(cells["split"]).strip().lower()) not in _SPLITS:
            raise question.row.error(f"has the split {name!r}", "Write development or holdout.")
        return _SPLITS[name]


class SecondRecords(FirstRecords):
    """Version 2 reads question sets as they are published, with their groups and choices."""

    VERSION: ClassVar[str] = "2"
    READER: ClassVar[type[QuestionFile]] = SecondQuestionFile

    sample: Annotated[int | None, Field(ge=1, le=MAX_ITEMS)] = added_later(None)
    """Draw this many items by the seed. `n` takes the first rows."""
    header: Annotated[str | None, Text.PHRASE] = added_later(None)
    """The names of the columns of a file that has no header, as in `question,A,B,C,D,answer`."""
    answer_form: AnswerForm | None = added_later(None)
    """How an answer names its option: `letter`, `text`, `index0` or `index1`. Unset, the one that fits all rows."""
    decimal_mark: Literal["comma", "point"] | None = added_later(None)
    """For `number`, what stands before the decimals of the file's answers."""
    pattern: Annotated[str | None, Text.LITERAL] = added_later(None)
    """For `regex`, what finds the answer in a reply. Unset, each expected answer is a pattern."""

    @field_validator("columns", mode="before")
    @classmethod
    def _join_lists_of_names(cls, columns: object) -> object:
        return {role: join_names(names) for role, names in columns.items()} if isinstance(columns, dict) else columns

    @field_validator("header", mode="before")
    @classmethod
    def _has_names(cls, names: object) -> object:
        if names is not None and len(split_names(str(join_names(names)))) < 2:
            raise ValueError("For a file without a header, name its columns, as in question,A,B,C,D,answer")
        return join_names(names)

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        if self.sample and self.n not in (None, self.sample):
            raise ValueError("family.n takes the first rows and family.sample draws them, so set only one")
        for key, checker in {"pattern": "regex", "decimal_mark": "number"}.items():
            if getattr(self, key) is not None and (self.checker != checker or self.checker_file):
                raise ValueError(f"family.{key} needs family.checker={checker}")
        if self.independent_questions and "group" in self.columns:
            raise ValueError("family.independent_questions leaves no groups for family.columns.group, so set only one")
        if self.answer_form and not self.shows_choices:
            raise ValueError("family.answer_form needs family.checker=choice")
        if "choices" in self.columns and self.checker not in ("choice", "exact", "regex"):
            raise ValueError("With family.columns.choices the answer is a letter, so pass family.checker=choice")
        if self.pattern:
            compile_pattern(self.pattern)
        return self

    @property
    def shows_choices(self) -> bool:
        return self.checker == "choice" or "choices" in self.columns

    def source(self, phase: Phase) -> Source:
        return self._records(phase, needs_contexts=not self.has_default_prompt)

    def size(self, phase: Phase, source: Source) -> int:
        if self.sample:
            return self._size(phase, source, "sample", self.sample)
        if self.n:
            _note_narrow_start(source, self.n)
        return super().size(phase, source)

    def pinned_settings(self, source: Source) -> dict[str, Any]:
        settings = super().pinned_settings(source)
        if self.has_default_prompt and not any(record["context"].strip() for record in source):
            settings["prompt"] = _PROMPT_WITHOUT_CONTEXT
        return settings

    def items(self, split: Split, seed: int, source: Source) -> Iterator[Item]:
        return super().items(split, seed, self.records_used(split, seed, source))

    def records_used(self, split: Split, seed: int, source: Source) -> Source:
        return _draw(source, self.sample, split, seed) if self.sample else islice(source, self.n)

    def checker_options(self, item: Item) -> dict[str, Any]:
        return {"pattern": self.pattern} if self.pattern else super().checker_options(item)


class ThirdRecords(SecondRecords):
    """Version 3 keeps all the questions of a group in one phase."""

    VERSION: ClassVar[str] = "3"
    DIVIDES_BY_GROUP: ClassVar[bool] = True


class Records(ThirdRecords):
    """Version 4 reads nested questions, groups near-duplicates, and offers retrieval only where it can be used."""

    VERSION: ClassVar[str] = "4"
    READER: ClassVar[type[QuestionFile]] = NestedQuestionFile

    prompt: str = RECORDS_PROMPT
    """The prompt, with `{context}` and `{question}`. The default offers `RETRIEVE` only where `trigger` is `model`."""

    def records_shown(self, source: Source) -> Iterator[str]:
        return (each for record in source for each in record.get("fingerprints", ()))

    def limitations(self) -> list[str]:
        grouped = (
            "Where the file names no group, near-duplicate contexts, which differ only in ids, times or a few words, "
            "count as one piece of evidence. Copies that differ in more count as separate evidence."
        )
        return super().limitations() if self.independent_questions else [*super().limitations(), grouped]

    def _record(self, question: Question, number: int, checker: Checker | None) -> dict[str, Any]:
        record = super()._record(question, number, checker)
        if question.group == document_name(question.context):  # an item has this group without being told
            del record["group"]
        return {**record, "fingerprints": question.fingerprints} if question.fingerprints else record

    def _questions(self, file: QuestionFile) -> Iterator[Question]:
        if self.independent_questions:
            yield from super()._questions(file)
            return
        with collected_notices():  # the file's notices come when it is read for its records
            found = NearDuplicates(lambda: self.READER(self, file.needs_contexts).questions())
        for number, each in enumerate(super()._questions(file), 1):
            yield each._replace(group=found.group_of(each), fingerprints=found.fingerprints(number, each))
        if sizes := found.sizes():
            note(
                f"Notice: {sum(sizes)} contexts of {file.path} are near-duplicates, which differ only in ids, times or "
                f"a few words. They count as {len(sizes)} groups (documents). If they are different documents, name "
                "each in a column group."
            )


def _with_one_spelling(file: QuestionFile) -> Iterator[Question]:
    """Gives each group the first spelling of its name, since two spellings would count one document twice."""
    spellings: dict[str, str] = {}
    for question in file.questions():
        first = spellings.setdefault(folded_name(question.group), question.group)
        if first != question.group:
            file.warn(question.row, "another spelling of an earlier row's group", "They join that group.")
        yield question._replace(group=first)


class _Dependence:
    """Finds the rows of a file that are not separate evidence."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._places: dict[int, str] = {}
        self._duplicates: list[str] = []
        self._groups: dict[Phase, set[int]] = {phase: set() for phase in Phase}

    def add(self, question: Question, phase: Phase | None) -> None:
        content = hash((question.context, question.question))
        if content in self._places:
            self._duplicates.append(f"{question.row.place} repeats {self._places[content]}")
        else:
            self._places[content] = question.row.place
        if phase and (group := question.group or question.context.strip()):
            self._groups[phase].add(hash(group))

    def note_duplicates(self) -> None:
        if self._duplicates:
            more = f"; and {len(self._duplicates) - _MOST_NAMED} more" if self._duplicates[_MOST_NAMED:] else ""
            note(
                f"Warning: {self._file} has duplicate rows, with the same context and question: "
                f"{'; '.join(self._duplicates[:_MOST_NAMED])}{more}. A comparison counts only the first of each."
            )

    def note_divided_groups(self) -> None:
        if divided := self._groups[Phase.DEVELOPMENT] & self._groups[Phase.HOLDOUT]:
            note(
                f"Warning: the split column of {self._file} puts {len(divided)} groups (documents) in both phases, so "
                "the holdout has documents that development has seen. family.holdout_share keeps each on one side."
            )


def _draw(source: Source, size: int, split: Split, seed: int) -> Iterator[dict[str, Any]]:
    """Draws by a hash of each record, so a larger sample holds a smaller one, and sorting the file changes neither."""
    ranks = ((sha256_json([split, seed, each["context"], each["question"]]), at) for at, each in enumerate(source))
    drawn = {at for _, at in heapq.nsmallest(size, ranks)}
    return (record for at, record in enumerate(source) if at in drawn)


def _note_narrow_start(source: Source, n: int) -> None:
    """Warns if the first `n` records come from far fewer documents than a sample would."""
    groups: set[int] = set()
    among_the_first = total = 0
    for total, record in enumerate(source, 1):
        groups.add(hash(record.get("group") or record["context"] or record["question"]))
        if total == n:
            among_the_first = len(groups)
    if n < total and 2 * among_the_first <= min(n, len(groups)):
        note(
            f"Warning: family.n takes the first rows, and these {n} come from only {among_the_first} of the file's "
            f"{len(groups)} groups (articles or documents). family.sample={n} draws from all of them."
        )
