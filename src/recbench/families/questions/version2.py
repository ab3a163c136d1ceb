"""Version 2 of how a row's cells are read: question sets as they are published."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from string import ascii_uppercase
from typing import Any

from recbench.console import note
from recbench.core.errors import UsageError
from recbench.families.questions import version1
from recbench.families.questions.answers import AnswerReader, squad_answers
from recbench.families.questions.choices import Answered, AnswerForm, answer_form, read_options
from recbench.families.questions.file import Question, Role
from recbench.families.questions.remarks import Remarks
from recbench.inputs.cells import is_list_of_texts, is_missing, list_in, structure_in
from recbench.inputs.header import fold
from recbench.inputs.reading import TableRow
from recbench.inputs.table import as_text

COLUMNS: dict[Role, tuple[str, ...]] = version1.COLUMNS | {
    "context": ("context", "contexts"),
    "question": ("question", "input"),
    "answer": ("answer", "answers", "target", "ground_truth", "ground_truths"),
    "group": ("group",),
}
CHOICES = ("choices", "options")
_AN_OPTION = re.compile(r"(?<!\w)[Bb][.):]")


@dataclass(frozen=True)
class QuestionReader:
    remarks: Remarks
    answers: AnswerReader
    shows_choices: bool
    form: AnswerForm | None
    mapped: Collection[Role]
    uses_groups: bool

    def read(self, rows: Iterable[tuple[TableRow, dict[Role, Any]]]) -> Iterator[Question]:
        questions = (question for row, cells in rows if (question := self._question(row, cells)))
        has_group_column = False
        for question in self._with_options(list(questions)) if self.shows_choices else questions:
            has_group_column = has_group_column or "group" in question.cells
            yield question
        if has_group_column and self.uses_groups and "group" not in self.mapped:
            note(
                f"Notice: the column group of {self.remarks.file} is taken to name each item's document. "
                "If it means something else, rename it."
            )

    def _question(self, row: TableRow, cells: dict[Role, Any]) -> Question | None:
        others = {fold(name): value for name, value in row.others.items()}
        squad = squad_answers(cells["answer"])
        if squad == [] or others.get("is_impossible") is True:
            self.remarks.warn(row, "no answer in their context, as in SQuAD 2.0", "They are left out.")
            return None
        if "answer" not in self.mapped:
            for name in others.keys() & {"target", "ground_truth", "ground_truths"}:
                fix = f"If that is the truth, pass family.columns.answer={name}."
                self.remarks.warn(row, f"a column {name} beside the one that was taken as the answer", fix)
        if isinstance(cells["question"], list | dict):
            self.remarks.warn(row, "an object as the question", "Map a part of it with family.columns.question.")
        answers = self.answers.read(row, cells["answer"])
        if not self.shows_choices:
            self._check_unshown_choices(row, others, answers)
        is_squad = squad or squad_answers(row.values.get("answers"))
        group = _text(cells.get("group", others.get("title") if is_squad else None)).strip()
        if "group" in cells and not group:
            self.remarks.warn(row, "an empty group", "Those with the same context are a group.")
        return Question(
            row,
            cells,
            context=_context(cells.get("context")),
            question=_text(cells["question"]).strip(),
            first_question=_text(cells.get("first_question")).strip(),
            answers=answers,
            group=group,
        )

    def _check_unshown_choices(self, row: TableRow, others: dict[str, Any], answers: list[str]) -> None:
        choices = next((structure_in(others[name]) for name in CHOICES if name in others), None)
        if not isinstance(choices, list | dict) and not {"a", "b", "c"} <= others.keys():
            return
        fix = "For multiple choice, pass family.checker=choice."
        is_an_index = isinstance(choices, list) and all(
            each in map(str, range(len(choices) + 1)) and each not in map(as_text, choices) for each in answers
        )
        if answers and is_an_index and self.answers.checker:
            raise self.remarks.error(row, f"has choices, and its answer {answers[0]} is the number of one", fix)
        self.remarks.warn(row, "choices that the model is not shown", fix)

    def _with_options(self, questions: list[Question]) -> Iterator[Question]:
        listed: dict[int, Answered] = {}
        for at, each in enumerate(questions):
            choices = each.cells["choices"] if "choices" in each.cells else _lettered_columns(each.row)
            if "choices" in each.cells or choices:
                if each.question and each.answers:
                    listed[at] = Answered(each.row.place, read_options(self.remarks, each.row, choices), each.answers)
            elif not _AN_OPTION.search(f"{each.context} {each.question}"):
                fix = "Name their columns, as in family.columns.choices=first,second,third."
                self.remarks.warn(each.row, "no options for the model to choose from", fix)
        if self.form and not listed:
            raise UsageError(
                f"{self.remarks.file} has no choices, so family.answer_form does not apply.", "Leave it out."
            )
        form = answer_form(self.remarks.file, list(listed.values()), self.form)
        for at, each in enumerate(questions):
            if at in listed:
                yield each._replace(question=listed[at].options.under(each.question), answers=listed[at].letters(form))
            else:
                yield each


def _lettered_columns(row: TableRow) -> list[Any]:
    """The values of the columns A, B, C and so on."""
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
