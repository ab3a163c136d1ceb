"""The user's own contexts, questions and answers."""

import json
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from recbench.checkers import require_named
from recbench.console import note
from recbench.core.errors import UsageError
from recbench.core.hashing import sha256_json, well_formed
from recbench.core.item import Phase
from recbench.core.settings import Local, Text
from recbench.families.base import Source
from recbench.families.listed import Listed
from recbench.formats.sources import LABELS
from recbench.inputs.table import TableRow, as_text, read_table

Column = Literal["context", "question", "answer", "id", "first_question", "split"]
_REQUIRED: tuple[Column, ...] = ("context", "question", "answer")
_OPTIONAL: tuple[Column, ...] = ("id", "first_question", "split")
MAX_LABEL_CHARACTERS = 1000
_SPLITS = {
    **dict.fromkeys(("development", "dev", "train", "validation", "val"), Phase.DEVELOPMENT),
    **dict.fromkeys(("holdout", "test"), Phase.HOLDOUT),
}


class Records(Listed):
    prompt: str = (
        "Text:\n{context}\n\nQuestion: {question}\n\n"
        "Find the answer in the text and reply with that answer only. If there is none, answer RETRIEVE."
    )
    """The prompt, with `{context}` and `{question}`. Every system gets the same one."""
    checker: str = "exact"
    """`exact`, `number`, `cve`, `arxiv_id`, or a `.py` file with `check(reply, expected)`."""
    columns: Annotated[dict[Column, str], Text.PHRASE] = Field(default_factory=dict)
    """The file's own name for a column, as in `family.columns.context=log`."""
    sheet: Annotated[str | None, Text.PHRASE] = None
    """The worksheet, where a workbook has several that fit."""
    separator: Annotated[str | None, Text.LITERAL] = Field(default=None, min_length=1)
    """The separator between accepted answers. A JSON list needs none."""
    holdout_share: float | None = Field(default=None, gt=0, lt=1)
    """The share of items that a stable hash sets aside as the holdout."""
    query_aware: bool = False
    """Show compressors the question itself, where an item has no `first_question`."""
    keep_columns: Local[bool] = True
    """Copy the file's other columns to each row's `labels`."""

    @model_validator(mode="before")
    @classmethod
    def _keep_files_out_of_the_checker(cls, values: dict[str, Any]) -> dict[str, Any]:
        if str(values.get("checker")).endswith(".py"):
            return {**values, "checker": "exact", "checker_file": values["checker"]}
        return values

    @field_validator("checker")
    @classmethod
    def _is_known(cls, name: str) -> str:
        require_named(name)
        return name

    def source(self, phase: Phase) -> Source:
        return self._read(phase, _REQUIRED)

    def source_with_optional_contexts(self, phase: Phase) -> Source:
        return self._read(phase, ("question", "answer"))

    def _read(self, phase: Phase, needed: tuple[Column, ...]) -> Source:
        names = {column: self.columns.get(column, column) for column in (*_REQUIRED, *_OPTIONAL)}
        required = [name for column, name in names.items() if column in needed or column in self.columns]
        fix = "Rename it, or map it, as in family.columns.context=NAME."
        if "context" in needed:
            fix += " For questions without a context, choose a prompt, such as prompt=answer_only."
        rows = read_table(self.required_path(), required, list(names.values()), self.sheet, fix, keep_others=True)
        places: dict[str, str] = {}
        unused: dict[str, None] = {}
        bare = []
        for number, row in enumerate(rows, 1):
            text = {column: as_text(row.values[name]) for column, name in names.items() if name in row.values}
            record = self._record(row, text, number, row.values.get(names["answer"]))
            if "id" in text and (first := places.setdefault(record["id"], row.place)) != row.place:
                raise UsageError(
                    f"{self.path}, {row.place}, repeats the id {record['id']!r} of {first}.",
                    "Give each row its own id.",
                )
            if self._phase_of(row, text, record) in (None, phase):
                if "context" not in text:
                    unused.update(dict.fromkeys(row.others))
                elif not record["context"].strip():
                    bare.append(row.place)
                labels = _labels(row) if self.keep_columns else {}
                yield {**record, LABELS: labels} if labels else record
        if unused:
            note(
                f"Notice: {self.path} has no context column, so its items have none. "
                f"If it is one of {', '.join(list(unused)[:10])}, pass family.columns.context=NAME."
            )
        if bare:
            note(f"Warning: {self.path} has {len(bare)} rows with an empty context; the first is at {bare[0]}.")

    def checker_kind(self) -> str:
        return self.checker

    def limitations(self) -> list[str]:
        found = ["The items come from the user's own file. The results hold for data like it."]
        aware = (
            "Compression was query-aware: where an item has no first question, the compressor saw the question itself."
        )
        return [*found, aware] if self.query_aware else found

    def _record(self, row: TableRow, text: dict[Column, str], number: int, answer: object) -> dict[str, Any]:
        question, answers = (
            text.get("question", "").strip(),
            list(dict.fromkeys(filter(None, self._answers(answer)))),
        )
        given = {
            "question": question,
            "answer": answers,
            "id": text.get("id", "-").strip(),
        }
        empty = [column for column, value in given.items() if not value]
        if empty:
            raise UsageError(f"{self.path}, {row.place}, has no {empty[0]}.", "Fill it in, or remove that row.")
        for each in answers:
            if not self.checker_file and not self.make_checker()(each, each).correct:
                raise UsageError(
                    f"{self.path}, {row.place}, has the answer {each[:60]!r}, "
                    f"which the {self.checker} checker can never accept.",
                    "Correct it, or choose another family.checker.",
                )
        return {
            "id": text.get("id", f"row-{number}").strip(),
            "context": text.get("context", ""),
            "question": question,
            "first_question": text.get("first_question", "").strip() or (question if self.query_aware else None),
            "answers": answers,
        }

    def _answers(self, value: object) -> Iterator[str]:
        if isinstance(value, str) and value.lstrip().startswith('["'):
            try:
                value = json.loads(value, parse_int=str, parse_float=str)
            except (ValueError, RecursionError):
                value = [value]
        for each in value if isinstance(value, list) else [value]:
            text = as_text(each)
            yield from (part.strip() for part in (text.split(self.separator) if self.separator else [text]))

    def _phase_of(self, row: TableRow, text: dict[Column, str], record: dict[str, Any]) -> Phase | None:
        """None where the file is not divided."""
        if "split" not in text:
            if self.holdout_share is None:
                return None
            position = int(sha256_json([record["context"], record["question"]])[-12:], 16) / 16**12
            return Phase.HOLDOUT if position < self.holdout_share else Phase.DEVELOPMENT
        if self.holdout_share is not None:
            raise UsageError(
                f"{self.path} has a split column, and family.holdout_share is set too.", "Use one of them."
            )
        if (name := text["split"].strip().lower()) not in _SPLITS:
            raise UsageError(f"{self.path}, {row.place}, has the split {name!r}.", "Write development or holdout.")
        return _SPLITS[name]


def _labels(row: TableRow) -> dict[str, str]:
    """A longer value is a document or a vector, which nobody slices by."""
    small = {name: value for name, value in row.others.items() if not isinstance(value, list) or len(value) <= 100}
    texts = {well_formed(name): as_text(value) for name, value in small.items()}
    return {name: text for name, text in texts.items() if 0 < len(text) <= MAX_LABEL_CHARACTERS}
