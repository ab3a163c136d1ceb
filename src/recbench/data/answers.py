"""Reads the accepted answers in a cell, and the options of a multiple-choice question."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase as LETTERS
from typing import Any, Literal, NamedTuple, get_args

from recbench.console import note
from recbench.core.errors import UsageError
from recbench.core.values import well_formed
from recbench.data.readers.cells import Number, as_text, is_list_of_texts, is_missing, structure_in
from recbench.data.readers.table import TableRow
from recbench.data.readers.text import format_suffix
from recbench.scorers.json_values import value_in

_RESULT_OF_A_SOLUTION = re.compile(r"(?P<before>\s)#### *(?P<result>-?\$?[\d,.]*\d)\s*\Z")  # as in GSM8K
_ONE_GROUP_OF_THREE = r"(?<![\d.,])[1-9]\d{0,2}%s\d{3}(?![\d]|[.,]\d)"
_GROUPED_BY_POINTS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:\.\d{3})+(?!\.?\d)")
_UNQUOTED_LIST = re.compile(r"\[[^\[\]]+,[^\[\]]+\]")
_AS_ONE_ANSWER = 'If that is the answer itself, put it in a list, as in ["ANSWER"].'
AnswerForm = Literal["letter", "text", "index0", "index1"]


def squad_answers(value: object) -> list[Any] | None:
    """Returns the texts of `{"text": [...], "answer_start": [...]}` or of a list of such objects, or else None."""
    value = structure_in(value)
    entries = value if isinstance(value, list) else [value]
    if not entries or not all(isinstance(each, dict) and "text" in each for each in entries):
        return None
    if not all("answer_start" in each or each.keys() == {"text"} for each in entries):
        return None
    return [text for each in entries for text in (each["text"] if isinstance(each["text"], list) else [each["text"]])]


@dataclass(frozen=True)
class AnswerReader:
    warn: Callable[[TableRow, str, str], None]
    checker: str | None
    """It is None for a judge or a user's own checker, which gets each answer as it was written."""
    separator: str | None
    decimal_mark: str | None

    def read(self, row: TableRow, value: object) -> list[str]:
        if self.checker == "json":
            return self._json(row, value)
        if is_missing(value):
            fix = f"Fill it in or remove the row. {_AS_ONE_ANSWER}"
            raise row.error(f"has {as_text(value).strip()} in place of an answer", fix)
        texts = [self._text(row, entry) for entry in self._entries(row, value)]
        parts = [part.strip() for text in texts for part in (text.split(self.separator) if self.separator else [text])]
        if len(parts) > len(texts) and any(map(is_missing, parts)):
            raise row.error("has NaN or an error among its answers", "Remove it.")
        return [self._result(row, part) for part in parts if part]

    def squad(self, value: object) -> list[Any] | None:
        """Under the checker `json`, an object is the answer itself, whatever its keys are."""
        return None if self.checker == "json" else squad_answers(value)

    def _json(self, row: TableRow, value: object) -> list[str]:
        """A list is one answer, and a text is read as JSON. Equal values get one spelling, for the chance level."""
        text = as_text(value).strip()
        if not text:
            return []
        if (spelling := value_in(text)) is None:
            fix = "Write one JSON value, with double quotes around each text and date, and no NaN or repeated key."
            raise row.error(f"has the answer {text[:60]!r}, which is not JSON", fix)
        if format_suffix(row.path) == ".parquet" and not isinstance(value, str) and '": null' in text:
            fix = "Parquet writes null for an absent field too. To expect none, store the answers as JSON text."
            self.warn(row, "a null field in the answer, which a reply must then have", fix)
        return [well_formed(spelling)]

    def _entries(self, row: TableRow, value: object) -> list[Any]:
        parsed = structure_in(value)
        squad = squad_answers(parsed)
        if squad is not None:
            return squad
        if not isinstance(value, str):
            return value if isinstance(value, list) else [value]
        if parsed and is_list_of_texts(parsed):
            if row.is_typed and not value.lstrip().startswith('["'):
                self.warn(row, "a list in a string, each entry of which counts as right", _AS_ONE_ANSWER)
            return list(parsed)
        if row.is_typed or self.checker == "regex":  # in JSON, "[1, 2]" is text on purpose. So is the pattern [12].
            return [value]
        if isinstance(parsed, list) and not any(isinstance(each, list | dict) for each in parsed):
            if not any(type(each) is str for each in parsed):
                self.warn(row, "a list of numbers, each of which counts as right", _AS_ONE_ANSWER)
            return parsed
        if isinstance(parsed, list | dict) or _UNQUOTED_LIST.fullmatch(value.strip()):
            self.warn(
                row,
                "an object or an unquoted list as the answer, which is compared as one text",
                "Quote the entries of a list, or map a part of an object, as in family.columns.answer=answer.value.",
            )
        return [value]

    def _text(self, row: TableRow, entry: object) -> str:
        if isinstance(entry, Number | float) and is_missing(entry):
            raise row.error("has NaN among its answers", "Remove it.")
        if isinstance(entry, list | dict):
            fix = "Map the part that is the answer, as in family.columns.answer=answer.value."
            if self.checker:
                raise row.error(f"has the object {as_text(entry)[:80]} as an answer", fix)
            self.warn(row, "an object as an answer, which the checker gets as JSON", fix)
        return as_text(entry)

    def _result(self, row: TableRow, answer: str) -> str:
        solution = _RESULT_OF_A_SOLUTION.search(answer)
        if solution and self.checker and (self.checker == "number" or solution["before"] == "\n"):
            return solution["result"]
        if self.decimal_mark and row.separator is None:
            raise row.error("is not CSV, so family.decimal_mark does not apply", "Leave it out.")
        if self.decimal_mark == "comma":
            without_groups = _GROUPED_BY_POINTS.sub(lambda found: found[0].replace(".", ""), answer)
            if re.search(r"\.\d", without_groups):
                cause = f"has the answer {answer[:60]!r} with a decimal point, and family.decimal_mark is comma"
                raise row.error(cause, "Write all answers with one decimal mark.")
            return without_groups.replace(",", ".")
        if self.checker == "number" and row.separator == ";" and self.decimal_mark is None:
            fix = "Pass family.decimal_mark=comma or family.decimal_mark=point."
            if found := re.search(_ONE_GROUP_OF_THREE % ",", answer):
                readings = f"{found[0].replace(',', '')} or {found[0].replace(',', '.')}"
                cause = f"has the answer {found[0]}, which is ambiguous in a file with semicolons: {readings}"
                raise row.error(cause, fix)
            if re.search(_ONE_GROUP_OF_THREE % r"\.", answer):
                self.warn(row, "an ambiguous answer such as 1.250, read as 1.25 and not 1250", fix)
        return answer


class MultipleChoice(NamedTuple):
    place: str
    texts: list[str]
    labels: list[str]
    """These are the file's names for the options. The model always sees A, B, C and so on."""
    answers: list[str]

    def under(self, question: str) -> str:
        lines = [f"{letter}. {text}" for letter, text in zip(LETTERS, self.texts, strict=False)]
        return "\n".join([question, *lines, "Give the letter of the right option as your answer."])

    def letters(self, form: AnswerForm) -> list[str]:
        """Returns the letter of each answer, or no letters if any answer names no option in that form."""
        names, answers = self.texts, self.answers
        if form == "letter":
            names, answers = self.labels, [each.strip("().").upper() for each in answers]
        elif form != "text":
            first = 1 if form == "index1" else 0
            names, answers = (
                [str(first + at) for at in range(len(names))],
                [each.removesuffix(".0") for each in answers],
            )
        return [LETTERS[names.index(each)] for each in answers] if set(answers) <= set(names) else []


def read_options(row: TableRow, value: object, answers: list[str]) -> MultipleChoice:
    """Reads a list, `{"A": ...}`, or an object with `text` and `label` as ARC has it."""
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
        raise row.error(
            f"has no list of 2 to {len(LETTERS)} choices, but {as_text(value)[:80]!r}",
            "Fill in an empty one, or name their columns, as in family.columns.choices=A,B,C,D.",
        )
    return MultipleChoice(
        row.place, texts, [as_text(each).upper() for each in labels or LETTERS][: len(texts)], answers
    )


def answer_form(file: Path, rows: list[MultipleChoice], declared: AnswerForm | None) -> AnswerForm:
    """Finds the form that fits every row. A 2 alone could be the third option, the second, or the one that says 2."""
    forms: tuple[AnswerForm, ...] = (declared,) if declared else get_args(AnswerForm)
    first_misfit = {
        form: next((at for at, row in enumerate(rows) if not row.letters(form)), len(rows)) for form in forms
    }
    fitting = [form for form in forms if first_misfit[form] == len(rows)]
    if not fitting:
        row = rows[max(first_misfit.values())]
        raise UsageError(
            f"{file}, {row.place}, has the answer {', '.join(row.answers)[:60]!r}, "
            f"which names none of its {len(row.texts)} choices.",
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
