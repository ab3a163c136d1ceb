"""Results from a table with an id and a score."""

from itertools import chain
from pathlib import Path

from recbench.compare.content import content_of
from recbench.compare.options import Options, Side
from recbench.compare.results import Result, ResultSet
from recbench.core.errors import UsageError
from recbench.inputs.header import Header, MissingColumns, fold
from recbench.inputs.reading import TableRow
from recbench.inputs.table import as_text, read_table

_IDS = ("id", "item_id")
_SCORES = ("score", "correct")
_EXACT = ("context", "question", "input", "answer", "item_sha256")
_OTHERS = ("target", "expected", "repeat", "epoch", "error")
_DUPLICATES_FIX = "Keep one row for each id, or number an item's answers in a column named repeat."


def read_score_table(path: Path, side: Side, options: Options) -> ResultSet:
    wanted = side.score or options.score
    missing = []
    for column in [wanted, *_SCORES] if wanted else _SCORES:
        for key in _IDS:
            known = dict.fromkeys(map(fold, (key, column, *_SCORES, *_EXACT, *_OTHERS, *options.group_fields)))
            rows = read_table(path, Header(path, [(key,), (column,)], [(name,) for name in known]))
            try:
                first = next(rows)
            except MissingColumns as error:
                missing.append(error)
                continue
            results = [_result(path, row, key, column, options) for row in chain([first], rows)]
            fix = "Give one cell as STUDY:CELL." if "provenance_sha256" in first.others else _DUPLICATES_FIX
            return ResultSet(side.argument, "table", results, default_score=column, duplicates_fix=fix)
    closest = min(missing, key=lambda error: len(error.lacking))
    raise UsageError(str(closest), "It needs the columns id and score; --score names another.")


def _result(path: Path, row: TableRow, key: str, column: str, options: Options) -> Result:
    text = {name: as_text(value).strip() for name, value in row.values.items()}
    if not text[key]:
        raise UsageError(f"{path}, {row.place}, has no id.", "Fill it in, or remove that row.")
    scores = {name: text[fold(name)] for name in (column, *_SCORES) if fold(name) in text}
    about = {name: value for name, value in text.items() if name != fold(column)}
    return Result(
        id=text[key],
        scores=scores,
        content=content_of(
            about.get("question") or about.get("input", ""),
            [about.get("target") or about.get("expected")],
            **{name: about.get(name) for name in _EXACT},
        ),
        groups={name: text[fold(name)] for name in options.group_fields if fold(name) in text},
        repeat=text.get("repeat") or text.get("epoch", ""),
        # Only in our own rows is `error` known to mean that the item failed to run.
        errored="item_sha256" in text and bool(text.get("error")),
    )
