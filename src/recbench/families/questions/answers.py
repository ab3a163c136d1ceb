"""The accepted answers in a cell, as question sets lay them out."""

import re
from dataclasses import dataclass
from typing import Any

from recbench.families.questions.remarks import Remarks
from recbench.inputs.cells import is_list_of_texts, is_missing, structure_in
from recbench.inputs.objects import Number
from recbench.inputs.reading import TableRow
from recbench.inputs.table import as_text

_RESULT_OF_A_SOLUTION = re.compile(r"(?P<before>\s)#### *(?P<result>-?\$?[\d,.]*\d)\s*\Z")  # as in GSM8K
_ONE_GROUP_OF_THREE = r"(?<![\d.,])[1-9]\d{0,2}%s\d{3}(?![\d]|[.,]\d)"
_GROUPED_BY_POINTS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:\.\d{3})+(?!\.?\d)")
_UNQUOTED_LIST = re.compile(r"\[[^\[\]]+,[^\[\]]+\]")
_AS_ONE_ANSWER = 'If that is the answer itself, put it in a list, as in ["ANSWER"].'


def squad_answers(value: object) -> list[Any] | None:
    """The texts of `{"text": [...], "answer_start": [...]}`, or of a list of such objects. None for anything else."""
    value = structure_in(value)
    entries = value if isinstance(value, list) else [value]
    if not entries or not all(isinstance(each, dict) and "text" in each for each in entries):
        return None
    if not all("answer_start" in each or each.keys() == {"text"} for each in entries):
        return None
    return [text for each in entries for text in (each["text"] if isinstance(each["text"], list) else [each["text"]])]


@dataclass(frozen=True)
class AnswerReader:
    remarks: Remarks
    checker: str | None
    """None for a user's file, which gets each answer as it was written."""
    separator: str | None
    decimal_mark: str | None

    def read(self, row: TableRow, value: object) -> list[str]:
        if is_missing(value):
            raise self.remarks.error(
                row,
                f"has {as_text(value).strip()} in place of an answer",
                f"Fill it in or remove the row. {_AS_ONE_ANSWER}",
            )
        texts = [self._text(row, entry) for entry in self._entries(row, value)]
        parts = [part.strip() for text in texts for part in (text.split(self.separator) if self.separator else [text])]
        if len(parts) > len(texts) and any(map(is_missing, parts)):
            raise self.remarks.error(row, "has NaN or an error among its answers", "Remove it.")
        return [self._result(row, part) for part in parts if part]

    def _entries(self, row: TableRow, value: object) -> list[Any]:
        parsed = structure_in(value)
        squad = squad_answers(parsed)
        if squad is not None:
            return squad
        if not isinstance(value, str):
            return value if isinstance(value, list) else [value]
        if parsed and is_list_of_texts(parsed):
            if row.is_typed and not value.lstrip().startswith('["'):
                self.remarks.warn(row, "a list in a string, each entry of which counts as right", _AS_ONE_ANSWER)
            return list(parsed)
        if row.is_typed or self.checker == "regex":  # in JSON, "[1, 2]" is text on purpose. So is the pattern [12].
            return [value]
        if isinstance(parsed, list) and not any(isinstance(each, list | dict) for each in parsed):
            if not any(type(each) is str for each in parsed):
                self.remarks.warn(row, "a list of numbers, each of which counts as right", _AS_ONE_ANSWER)
            return parsed
        if isinstance(parsed, list | dict) or _UNQUOTED_LIST.fullmatch(value.strip()):
            self.remarks.warn(
                row,
                "an object or an unquoted list as the answer, which is compared as one text",
                "Quote the entries of a list, or map a part of an object, as in family.columns.answer=answer.value.",
            )
        return [value]

    def _text(self, row: TableRow, entry: object) -> str:
        if isinstance(entry, Number | float) and is_missing(entry):
            raise self.remarks.error(row, "has NaN among its answers", "Remove it.")
        if isinstance(entry, list | dict):
            fix = "Map the part that is the answer, as in family.columns.answer=answer.value."
            if self.checker:
                raise self.remarks.error(row, f"has the object {as_text(entry)[:80]} as an answer", fix)
            self.remarks.warn(row, "an object as an answer, which the checker gets as JSON", fix)
        return as_text(entry)

    def _result(self, row: TableRow, answer: str) -> str:
        solution = _RESULT_OF_A_SOLUTION.search(answer)
        if solution and self.checker and (self.checker == "number" or solution["before"] == "\n"):
            return solution["result"]
        if self.decimal_mark and row.separator is None:
            raise self.remarks.error(row, "is not CSV, so family.decimal_mark does not apply", "Leave it out.")
        if self.decimal_mark == "comma":
            without_groups = _GROUPED_BY_POINTS.sub(lambda found: found[0].replace(".", ""), answer)
            if re.search(r"\.\d", without_groups):
                cause = f"has the answer {answer[:60]!r} with a decimal point, and family.decimal_mark is comma"
                raise self.remarks.error(row, cause, "Write all answers with one decimal mark.")
            return without_groups.replace(",", ".")
        if self.checker == "number" and row.separator == ";" and self.decimal_mark is None:
            fix = "Pass family.decimal_mark=comma or family.decimal_mark=point."
            if found := re.search(_ONE_GROUP_OF_THREE % ",", answer):
                readings = f"{found[0].replace(',', '')} or {found[0].replace(',', '.')}"
                cause = f"has the answer {found[0]}, which is ambiguous in a file with semicolons: {readings}"
                raise self.remarks.error(row, cause, fix)
            if re.search(_ONE_GROUP_OF_THREE % r"\.", answer):
                self.remarks.warn(row, "an ambiguous answer such as 1.250, read as 1.25 and not 1250", fix)
        return answer
