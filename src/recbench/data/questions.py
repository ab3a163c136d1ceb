"""Reads the rows of a question file, whichever of the usual names its columns have."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from string import ascii_uppercase
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, get_args

from recbench.console import note
from recbench.core.errors import UsageError
from recbench.data.answers import AnswerReader, MultipleChoice, answer_form, read_options
from recbench.data.listed import split_names
from recbench.data.readers.cells import Number, as_text, is_list_of_texts, is_missing, list_in, structure_in
from recbench.data.readers.formats import read_table
from recbench.data.readers.json_rows import InvalidJson
from recbench.data.readers.nested import RECORD, NestedTable
from recbench.data.readers.table import MissingColumns, Names, TableFile, TableRow, fold
from recbench.data.readers.text import ENCODING_FIX

if TYPE_CHECKING:
    from recbench.data.records import FirstRecords, SecondRecords

Role = Literal["context", "question", "answer", "id", "first_question", "split", "group", "choices"]
FIRST_COLUMNS: dict[Role, Names] = {role: (role,) for role in get_args(Role) if role not in ("group", "choices")}
_SECOND_COLUMNS: dict[Role, Names] = FIRST_COLUMNS | {
    "context": ("context", "contexts"),
    "question": ("question", "input"),
    "answer": ("answer", "answers", "target", "ground_truth", "ground_truths"),
    "group": ("group",),
}
_CHOICES = ("choices", "options")
_AN_OPTION = re.compile(r"(?<!\w)[Bb][.):]")
_GIVE_QUESTIONS = "Give a file of questions with their answers."


class Question(NamedTuple):
    """A row, and what one version of the family made of its cells."""

    row: TableRow
    cells: dict[Role, Any]
    context: str
    question: str
    first_question: str
    answers: list[str]
    group: str = ""
    fingerprints: Sequence[str] = ()
    """The hashes by which the ledger recognises its near-duplicates."""


class QuestionFile:
    """Reads as version 1 of `records` does. Frozen protocols pinned the results, so they never change."""

    def __init__(self, family: "FirstRecords", needs_contexts: bool, usual: dict[Role, Names] = FIRST_COLUMNS) -> None:
        self.family, self.path, mapped = family, family.required_path(), family.columns
        self.needs_contexts = needs_contexts
        self._columns: dict[Role, _Column] = {}
        for role, (own, *others) in usual.items():
            # A column that the user gave one role is not taken for another by its name.
            self._columns[role] = _Column(own, *(name for name in others if name not in mapped.values()))
        self._columns |= {role: _MappedColumn(f"family.columns.{role}", text) for role, text in mapped.items()}
        needed = {"question", *mapped, *([] if family.rubric else ["answer"]), *(["context"] if needs_contexts else [])}
        self._required = {role: column.names for role, column in self._columns.items() if role in needed}
        self._warnings: Counter[tuple[str, str]] = Counter()
        self._first_warned: dict[tuple[str, str], str] = {}

    def questions(self) -> Iterator[Question]:
        for row, cells in self._rows():
            context, question, first = (as_text(cells.get(role)) for role in ("context", "question", "first_question"))
            value, separator = cells.get("answer"), self.family.separator
            if isinstance(value, str) and value.lstrip().startswith('["'):
                with suppress(ValueError, RecursionError):
                    value = json.loads(value, parse_int=str, parse_float=str)
            texts = map(as_text, value if isinstance(value, list) else [value])
            parts = (part.strip() for text in texts for part in (text.split(separator) if separator else [text]))
            yield Question(row, cells, context, question.strip(), first.strip(), list(filter(None, parts)))

    def other_columns(self, row: TableRow) -> dict[str, Any]:
        used = {name for role, column in self._columns.items() if role != "group" for name in column.names_in(row)}
        return {name: value for name, value in (row.others | row.values).items() if name not in used}

    def warn(self, row: TableRow, what: str, advice: str = "") -> None:
        """Counts a warning, which is printed once for all its rows. `what` continues "has 3 rows with"."""
        self._first_warned.setdefault((what, advice), row.place)
        self._warnings[what, advice] += 1

    def print_warnings(self) -> None:
        for (what, advice), place in self._first_warned.items():
            count = self._warnings[what, advice]
            note(f"Warning: {self.path} has {count} rows with {what}; the first is at {place}. {advice}".strip())

    def _rows(self) -> Iterator[tuple[TableRow, dict[Role, Any]]]:
        """Yields each row with the value of every role whose column it has."""
        row = None
        try:
            for row in read_table(self._table()):
                yield row, {role: column.value(row) for role, column in self._columns.items() if column.name_in(row)}
        except MissingColumns as error:
            raise self._explained(error) from None
        except InvalidJson:
            if row is None and self.path.suffix.lower() == ".log":
                raise UsageError(f"{self.path} is a log, and has no questions.", _GIVE_QUESTIONS) from None
            raise

    def _table(self) -> TableFile:
        required, known = list(self._required.values()), [column.names for column in self._columns.values()]
        return TableFile(self.path, required, known, self.family.sheet, self.family.encoding, ENCODING_FIX)

    def _explained(self, error: MissingColumns) -> UsageError:
        roles = [role for role, names in self._required.items() if names in error.lacking]
        mappings = " ".join(f"family.columns.{role}=NAME" for role in roles)
        if "question" not in self.family.columns and {"question", "answer"} <= set(roles):
            return UsageError(
                f"{self.path} has no questions: it has no column question or answer, and begins with {error.found}.",
                f"{_GIVE_QUESTIONS} If this is one, name its columns: {mappings}, "
                "or family.header=question,answer for one without a header.",
            )
        fix = f"Rename it, or pass {mappings}."
        if "answer" in roles and self.family.is_judged:
            fix += " To judge replies without expected answers, say which are right in family.rubric."
        if "context" in roles and "context" not in self.family.columns:
            fix += " For questions without a context, choose a prompt, such as prompt=answer_only."
        return UsageError(str(error), fix)


class SecondQuestionFile(QuestionFile):
    """Reads question sets as they are published, for versions 2 and 3 of `records`."""

    COLUMNS: ClassVar[dict[Role, Names]] = _SECOND_COLUMNS
    family: "SecondRecords"

    def __init__(self, family: "SecondRecords", needs_contexts: bool) -> None:
        choices: dict[Role, Names] = {"choices": _CHOICES} if family.shows_choices else {}
        super().__init__(family, needs_contexts, self.COLUMNS | choices)
        checker = None if family.checker_file or family.is_judged else family.checker
        self._answers = AnswerReader(self.warn, checker, family.separator, family.decimal_mark)

    def questions(self) -> Iterator[Question]:
        questions = (question for row, cells in self._rows() if (question := self._question(row, cells)))
        has_group_column = False
        for question in self._with_options(list(questions)) if self.family.shows_choices else questions:
            has_group_column = has_group_column or "group" in question.cells
            yield question
        if has_group_column and not self.family.independent_questions and "group" not in self.family.columns:
            note(
                f"Notice: the column group of {self.path} is taken to name each item's document. "
                "If it means something else, rename it."
            )

    def _table(self) -> TableFile:
        header = split_names(self.family.header) if self.family.header else ()
        return replace(super()._table(), column_names=header, as_shown=True)

    def _question(self, row: TableRow, cells: dict[Role, Any]) -> Question | None:
        others = {fold(name): value for name, value in row.others.items()}
        squad = self._answers.squad(cells.get("answer"))
        if squad == [] or others.get("is_impossible") is True:
            self.warn(row, "no answer in their context, as in SQuAD 2.0", "They are left out.")
            return None
        if "answer" not in self.family.columns:
            for name in others.keys() & {"target", "ground_truth", "ground_truths"}:
                fix = f"If that is the truth, pass family.columns.answer={name}."
                self.warn(row, f"a column {name} beside the one that was taken as the answer", fix)
        if isinstance(cells["question"], list | dict):
            self.warn(row, "an object as the question", "Map a part of it with family.columns.question.")
        answers = self._answers.read(row, cells.get("answer"))
        if not self.family.shows_choices:
            self._check_unshown_choices(row, others, answers)
        is_squad = squad or self._answers.squad(row.values.get("answers"))
        group = _text(cells.get("group", others.get("title") if is_squad else None)).strip()
        if "group" in cells and not group:
            self.warn(row, "an empty group", "Those with the same context are a group.")
        question, first_question = _text(cells["question"]).strip(), _text(cells.get("first_question")).strip()
        return Question(row, cells, _context(cells.get("context")), question, first_question, answers, group)

    def _check_unshown_choices(self, row: TableRow, others: dict[str, Any], answers: list[str]) -> None:
        choices = next((structure_in(others[name]) for name in _CHOICES if name in others), None)
        if not isinstance(choices, list | dict) and not {"a", "b", "c"} <= others.keys():
            return
        fix = "For multiple choice, pass family.checker=choice."
        is_an_index = isinstance(choices, list) and all(
            each in map(str, range(len(choices) + 1)) and each not in map(as_text, choices) for each in answers
        )
        if answers and is_an_index and not self.family.checker_file:
            raise row.error(f"has choices, and its answer {answers[0]} is the number of one", fix)
        self.warn(row, "choices that the model is not shown", fix)

    def _with_options(self, questions: list[Question]) -> list[Question]:
        """Puts the options under each question, and makes its answers letters."""
        listed: dict[int, MultipleChoice] = {}
        for at, each in enumerate(questions):
            choices = each.cells["choices"] if "choices" in each.cells else _lettered_columns(each.row)
            if "choices" in each.cells or choices:
                if each.question and each.answers:
                    listed[at] = read_options(each.row, choices, each.answers)
            elif not _AN_OPTION.search(f"{each.context} {each.question}"):
                fix = "Name their columns, as in family.columns.choices=first,second,third."
                self.warn(each.row, "no options for the model to choose from", fix)
        if self.family.answer_form and not listed:
            raise UsageError(f"{self.path} has no choices, so family.answer_form does not apply.", "Leave it out.")
        form = answer_form(self.path, list(listed.values()), self.family.answer_form)
        for at, options in listed.items():
            asked = questions[at]
            questions[at] = asked._replace(question=options.under(asked.question), answers=options.letters(form))
        return questions


class NestedQuestionFile(SecondQuestionFile):
    """Also reads records that each hold a list of questions, and takes a column `passage` as the context."""

    COLUMNS: ClassVar[dict[Role, Names]] = _SECOND_COLUMNS | {
        "context": (*_SECOND_COLUMNS["context"], "passage", "passages")
    }

    def questions(self) -> Iterator[Question]:
        self._gathered: dict[str, None] = {}
        for question in super().questions():
            record = question.row.others.pop(RECORD, "")
            yield question._replace(group=question.group or record)
        if self._gathered:
            note(
                f"Notice: the context of each record of {self.path} is its {', '.join(list(self._gathered)[:10])}. "
                "To choose other fields, pass family.columns.context=NAME,NAME."
            )

    def _table(self) -> TableFile:
        names = {str(role): column.names for role, column in self._columns.items()}
        return NestedTable(**vars(super()._table()), names=names, gathered=self._gathered)


def folded_name(name: str) -> str:
    """Returns the form in which two spellings of a group or of a label are the same."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".") or name


def _lettered_columns(row: TableRow) -> list[Any]:
    """Returns the values of the columns A, B, C and so on."""
    by_name = {name.upper(): value for name, value in row.others.items()}
    return [by_name[letter] for letter in takewhile(by_name.__contains__, ascii_uppercase)]


def _text(value: object) -> str:
    return "" if is_missing(value) else as_text(value)


def _context(value: object) -> str:
    """A list of texts is a list of passages."""
    passages = list_in(value) if isinstance(value, str) else value
    if isinstance(passages, list) and is_list_of_texts(passages):
        return "\n\n".join(map(as_text, passages))
    return _text(value)


class _Column:
    """A column that has any of `names`. The header must have one of them."""

    def __init__(self, *names: str) -> None:
        self.names: Names = names

    def name_in(self, row: TableRow) -> str | None:
        return next((name for name in self.names if name in row.values), None)

    def names_in(self, row: TableRow) -> list[str]:
        """Names the file's columns that this one uses up, and that are therefore no labels."""
        return [name] if (name := self.name_in(row)) else []

    def value(self, row: TableRow) -> Any:
        name = self.name_in(row)
        return row.values[name] if name else None


class _MappedColumn(_Column):
    """A value of `family.columns`: a column's name if the file has it, or else several names or a JMESPath."""

    def __init__(self, key: str, text: str) -> None:
        import jmespath

        self._key, self._text = key, text
        try:
            self._path = jmespath.compile(text)
        except (ValueError, RecursionError):  # a name such as `Log Text` is no JMESPath
            self._path = None
        is_nested = self._path is not None and any(sign in text.strip("[]") for sign in ".[(")
        self._several = split_names(text) if "," in text and not is_nested else []
        first = self._several[0] if self._several else self._path and _first_field(self._path.parsed)
        super().__init__(*dict.fromkeys([text, first or text]))

    def names_in(self, row: TableRow) -> list[str]:
        """A nested value has more in it than was taken, so its column stays a label."""
        if self._text in row.values:
            return [self._text]
        wanted = set(map(fold, self._several))
        return [name for name in (*row.values, *row.others) if fold(name) in wanted]

    def value(self, row: TableRow) -> Any:
        if self._text in row.values:
            return row.values[self._text]
        cells = row.others | row.values
        if self._several:
            by_folded = {fold(name): value for name, value in cells.items()}
            for name in self._several:
                if fold(name) not in by_folded:
                    raise UsageError(
                        f"{self._key} names the column {name}, which {row.place} lacks.",
                        f"Correct that name in {self._key}, or add the column to the file.",
                    )
            return [by_folded[fold(name)] for name in self._several]
        if not row.is_typed:
            cells = {name: structure_in(value) if name in self._text else value for name, value in cells.items()}
        try:
            return self._path.search(_with_numbers(cells))
        except (ValueError, TypeError) as error:
            raise UsageError(
                f"{self._key}={self._text} fails on {row.place}: {error}.", f"Correct the JMESPath in {self._key}."
            ) from None


def _with_numbers(value: Any) -> Any:
    """Converts numbers, so that a path can compare them. One such as 1.10 stays text, or it would lose its spelling."""
    if isinstance(value, dict):
        return {key: _with_numbers(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_numbers(each) for each in value]
    if isinstance(value, Number) and re.fullmatch(r"-?\d{1,15}(\.\d+)?", value):
        number = float(value) if "." in value else int(value)
        return number if str(number) == value else value
    return value


def _first_field(node: Any) -> str | None:
    """Returns the column at which a parsed path starts."""
    if not isinstance(node, dict):
        return None
    if node["type"] == "field":
        return str(node["value"])
    return next(filter(None, map(_first_field, node["children"])), None)
