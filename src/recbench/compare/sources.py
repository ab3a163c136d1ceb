"""Recognises the kind of a result file."""

import os
import re
from pathlib import Path

from recbench.compare.inspect_logs import read_inspect
from recbench.compare.lm_eval import read_lm_eval
from recbench.compare.options import Options, Side
from recbench.compare.results import ResultSet
from recbench.compare.studies import read_cells
from recbench.compare.tables import read_score_table
from recbench.core.errors import UsageError
from recbench.files import require_file

_LM_EVAL_LINES = rb'\s*\{\s*"doc_id":[^\n]*"doc":'
_LM_EVAL_ARRAY = rb'\s*\[\s*\{\s*"doc_id":\s*\d+,\s*"doc":\s*\{'


def read_results(side: Side, options: Options) -> ResultSet:
    results = _read(side, options)
    if not results.results:
        cause = " ".join([f"{results.name} has no results.", *results.notes])
        raise UsageError(cause, "Give a file with per-item results.")
    if side.filter is not None and results.kind != "lm-eval":
        raise UsageError(
            f"{results.name} is not an lm-eval samples file, so it has no filters.",
            f"Leave out --filter-{side.letter}.",
        )
    return results


def _read(side: Side, options: Options) -> ResultSet:
    path, cell = _split(side.argument)
    if path.is_dir():
        return read_cells(path, cell, side, options)
    require_file(path)
    with path.open("rb") as file:
        head = file.read(2**16).removeprefix(b"\xef\xbb\xbf")
    if re.search(rb'"format":\s*"recbench\.study\.', head):
        return read_cells(path, cell, side, options)
    if cell:
        raise UsageError(f"{path} is not a study, so it has no cell {cell}.", "Give the file alone.")
    if path.suffix == ".eval" or (re.search(rb'"eval":\s*\{', head) and b'"status"' in head):
        return read_inspect(path, side, options)
    if re.match(_LM_EVAL_LINES, head) or re.match(_LM_EVAL_ARRAY, head):
        return read_lm_eval(path, side, options, is_array=head.lstrip().startswith(b"["))
    return read_score_table(path, side, options)


def _split(argument: str) -> tuple[Path, str | None]:
    """`STUDY:CELL`. Both halves may hold a colon, so the path is the longest start that exists."""
    for at in [len(argument), *reversed([found.start() for found in re.finditer("[:#]", argument)])]:
        if os.path.exists(argument[:at]):  # noqa: PTH110 (never raises)
            return Path(argument[:at]), argument[at + 1 :] or None
    return Path(argument), None
