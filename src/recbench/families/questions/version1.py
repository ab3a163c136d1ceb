"""Version 1 of how a row's cells are read. Frozen protocols pinned its results, so it never changes."""

import json
from collections.abc import Iterator
from typing import Any

from recbench.families.questions.file import Question, Role
from recbench.inputs.reading import TableRow
from recbench.inputs.table import as_text

COLUMNS: dict[Role, tuple[str, ...]] = {
    "context": ("context",),
    "question": ("question",),
    "answer": ("answer",),
    "id": ("id",),
    "first_question": ("first_question",),
    "split": ("split",),
}


def read_question(row: TableRow, cells: dict[Role, Any], separator: str | None) -> Question:
    return Question(
        row,
        cells,
        context=as_text(cells.get("context")),
        question=as_text(cells["question"]).strip(),
        first_question=as_text(cells.get("first_question")).strip(),
        answers=[answer for answer in _answers(cells["answer"], separator) if answer],
    )


def _answers(value: Any, separator: str | None) -> Iterator[str]:
    if isinstance(value, str) and value.lstrip().startswith('["'):
        try:
            value = json.loads(value, parse_int=str, parse_float=str)
        except (ValueError, RecursionError):
            value = [value]
    for each in value if isinstance(value, list) else [value]:
        text = as_text(each)
        yield from (part.strip() for part in (text.split(separator) if separator else [text]))
