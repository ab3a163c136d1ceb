"""Recognises a result file, and reads our own studies and plain tables."""

import os
import re
from itertools import chain
from pathlib import Path

from recbench.compare.peers import read_inspect, read_lm_eval
from recbench.compare.results import Result, ResultSet, content_of
from recbench.core.errors import UsageError, nearest
from recbench.files import require_file
from recbench.formats.reading import read_rows, read_study
from recbench.inputs.header import Header, MissingColumns
from recbench.inputs.reading import TableRow
from recbench.inputs.table import as_text, read_table
from recbench.verify.study import verify_study

_NAMES = (("id", "item_id"), ("score", "correct"))
_CONTENT = ("context", "question", "input", "expected", "answer", "target", "item_sha256")


def read_results(argument: str, score: str | None, lm_eval_filter: str | None) -> ResultSet:
    path, cell = _split(argument)
    if path.is_dir():
        return _study(argument, path, cell)
    require_file(path)
    with path.open("rb") as file:
        head = file.read(2**16)
    if re.search(rb'"format":\s*"recbench\.study\.', head):
        return _study(argument, path, cell)
    if cell:
        raise UsageError(f"{path} is not a study, so it has no cell {cell}.", "Give the file alone.")
    if path.suffix == ".eval" or (re.search(rb'"eval":\s*\{', head) and b'"status"' in head):
        return ResultSet(argument, read_inspect(path, score), "Use a log with one epoch.")
    if re.match(rb'(?:\xef\xbb\xbf)?\s*\{"doc_id":[^\n]*"doc":', head):
        return ResultSet(argument, read_lm_eval(path, score, lm_eval_filter))
    return ResultSet(argument, _table(path, score))


def _split(argument: str) -> tuple[Path, str | None]:
    """`STUDY:CELL`. Both halves may hold a colon, so the path is the longest start that exists."""
    for at in [len(argument), *reversed([found.start() for found in re.finditer("[:#]", argument)])]:
        if os.path.exists(argument[:at]):  # noqa: PTH110 (never raises)
            return Path(argument[:at]), argument[at + 1 :] or None
    return Path(argument), None


def _study(name: str, path: Path, wanted: str | None) -> ResultSet:
    if verify_study(path).failure_count:
        raise UsageError(f"{path} is not intact.", "`recbench verify` says where.")
    cells = read_study(path).protocol.cells
    names = [cell.name for cell in cells]
    # Any words of a cell's name select it, so `raw model=x` takes that model in every family.
    chosen = (
        {wanted} if wanted in names else {each for each in names if set((wanted or "").split()) <= set(each.split())}
    )
    listing = f"Pick one as STUDY:CELL. The cells are: {'; '.join(names[:20])}."
    if not chosen:
        raise UsageError(f"{path} has no cell {wanted!r}.", nearest(str(wanted), names) or listing)
    results = [
        Result(
            row.item_id,
            str(row.correct),
            content_of(item_sha256=row.item_sha256, question=row.question, target=row.expected),
        )
        for row in read_rows(path)
        if row.cell in chosen
    ]
    return ResultSet(name, results, listing)


def _table(path: Path, score: str | None) -> list[Result]:
    options = [(key, column) for key in _NAMES[0] for column in ([score] if score else _NAMES[1])]
    missing = []
    for key, column in options:
        header = Header(path, [(key,), (column,)], [(name,) for name in (*_CONTENT, key, column)])
        rows = read_table(path, header)
        try:
            first = next(rows)
        except MissingColumns as error:
            missing.append(error)
            continue
        return [_result(path, row, key, column) for row in chain([first], rows)]
    closest = min(missing, key=lambda error: len(error.lacking))
    raise UsageError(str(closest), "It needs the columns id and score; --score names another.")


def _result(path: Path, row: TableRow, key: str, column: str) -> Result:
    text = {name: as_text(value) for name, value in row.values.items()}
    if not text[key].strip():
        raise UsageError(f"{path}, {row.place}, has no id.", "Fill it in, or remove that row.")
    parts = {name: text.get(name) for name in _CONTENT if name not in ("expected", "target", column)}
    content = content_of(**parts, target=text.get("target") or text.get("expected"))
    return Result(text[key].strip(), text[column], content)
