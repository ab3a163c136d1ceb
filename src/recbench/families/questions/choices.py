"""Multiple choice: the options under the question, and the answer as the letter of one."""

from string import ascii_uppercase as LETTERS
from typing import Literal, NamedTuple, get_args

from recbench.console import note
from recbench.core.errors import UsageError
from recbench.families.questions.remarks import Remarks
from recbench.inputs.cells import is_missing, structure_in
from recbench.inputs.reading import TableRow
from recbench.inputs.table import as_text

AnswerForm = Literal["letter", "text", "index0", "index1"]


class Options(NamedTuple):
    texts: list[str]
    labels: list[str]
    """What the file calls each one. The model always sees A, B, C and so on."""

    def under(self, question: str) -> str:
        lines = [f"{letter}. {text}" for letter, text in zip(LETTERS, self.texts, strict=False)]
        return "\n".join([question, *lines, "Give the letter of the right option as your answer."])

    def index_of(self, answer: str, form: AnswerForm) -> int | None:
        if form == "letter":
            names, answer = self.labels, answer.strip("().").upper()
        elif form == "text":
            names = self.texts
        else:
            first = 1 if form == "index1" else 0
            names = [str(first + at) for at in range(len(self.texts))]
            answer = answer.removesuffix(".0")
        return names.index(answer) if answer in names else None


def read_options(remarks: Remarks, row: TableRow, value: object) -> Options:
    """From a list, from `{"A": ...}`, or as ARC has them: with `text` and `label`."""
    parsed, labels = structure_in(value), None
    if isinstance(parsed, list) and parsed and all(isinstance(each, dict) and "text" in each for each in parsed):
        parsed = {key: [each.get(key) for each in parsed] for key in parsed[0]}
    if isinstance(parsed, dict) and "text" in parsed:
        parsed, labels = parsed["text"], parsed.get("label")
    elif isinstance(parsed, dict):
        parsed, labels = list(parsed.values()), list(parsed)
    texts = []
    if isinstance(parsed, list) and not any(isinstance(each, list | dict) for each in parsed):
        texts = ["" if type(each) is not str and is_missing(each) else as_text(each).strip() for each in parsed]
    while texts and not texts[-1]:  # a question with fewer options than the file has columns
        texts.pop()
    if not 2 <= len(texts) <= len(LETTERS) or not all(texts):
        raise remarks.error(
            row,
            f"has no list of 2 to {len(LETTERS)} choices, but {as_text(value)[:80]!r}",
            "Fill in an empty one, or name their columns, as in family.columns.choices=A,B,C,D.",
        )
    return Options(texts, [as_text(each).upper() for each in labels or LETTERS][: len(texts)])


class Answered(NamedTuple):
    place: str
    options: Options
    answers: list[str]

    def letters(self, form: AnswerForm) -> list[str]:
        """None at all if an answer names no option in that form."""
        indexes = [self.options.index_of(answer, form) for answer in self.answers]
        return [] if None in indexes else [LETTERS[index] for index in indexes if index is not None]


def answer_form(file: object, rows: list[Answered], declared: AnswerForm | None) -> AnswerForm:
    """The one form that fits every row: a 2 alone could be the third option, the second, or the one that says 2."""
    forms: tuple[AnswerForm, ...] = (declared,) if declared else get_args(AnswerForm)
    first_misfit = {
        form: next((at for at, row in enumerate(rows) if not row.letters(form)), len(rows)) for form in forms
    }
    fitting = [form for form in forms if first_misfit[form] == len(rows)]
    if not fitting:
        row = rows[max(first_misfit.values())]
        raise UsageError(
            f"{file}, {row.place}, has the answer {', '.join(row.answers)[:60]!r}, "
            f"which names none of its {len(row.options.texts)} choices.",
            "Write every answer alike: as a letter, as the option's text, or as its number.",
        )
    form, *others = fitting
    rivals = [other for other in others if any(row.letters(other) != row.letters(form) for row in rows)]
    if form == "text" and rivals:
        raise UsageError(
            f"{file} reads two ways: each answer could be an option's text or its number.",
            f"Pass family.answer_form=text or family.answer_form={' or '.join(rivals)}.",
        )
    if form == "letter" and "text" in rivals:
        note(
            f"Warning: the answers of {file} were read as the letters of options, though they are their texts too. "
            "For that reading, pass family.answer_form=text."
        )
    if form == "index0" and rivals:
        note(
            f"Warning: the answers of {file} were read as counting from 0, as MMLU's do, so 1 is B. "
            "If 1 is A, pass family.answer_form=index1."
        )
    return form
