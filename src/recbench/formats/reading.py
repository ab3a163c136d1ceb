"""Reads a study of any format as the newest."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from recbench.core.errors import Damaged
from recbench.core.record import require_format
from recbench.files import parse_json, read_json, read_lines
from recbench.formats.older import NotItsFormat
from recbench.formats.rows import Row
from recbench.formats.study import (
    FIRST_FORMAT,
    FORMAT,
    FOURTH_FORMAT,
    ROWS_FILE,
    SECOND_FORMAT,
    THIRD_FORMAT,
    Study,
    study_file,
)
from recbench.formats.v1 import upgrade as first
from recbench.formats.v2 import upgrade as second
from recbench.formats.v3 import upgrade as third
from recbench.formats.v4 import upgrade as fourth

FORMATS = (FIRST_FORMAT, SECOND_FORMAT, THIRD_FORMAT, FOURTH_FORMAT, FORMAT)
_UPGRADES = (first.upgrade, second.upgrade, third.upgrade, fourth.upgrade)


def newest_study(stored: Any, study_format: str) -> Any:
    for upgrade in _UPGRADES[FORMATS.index(study_format) :]:
        stored = upgrade(stored)
    return stored


def newest_row(stored: Any, study_format: str) -> Any:
    return first.upgrade_row(stored) if study_format == FIRST_FORMAT else stored


def read_study(path: Path) -> Study:
    file = study_file(path)
    stored = read_json(file)
    try:
        return Study.load(newest_study(stored, require_format(stored, FORMATS, file)), file)
    except NotItsFormat as error:
        raise Damaged(file, str(error)) from None


def read_rows(path: Path) -> Iterator[Row]:
    file = study_file(path)
    study_format = require_format(read_json(file), FORMATS, file)
    rows_file = file.with_name(ROWS_FILE)
    for number, line in enumerate(read_lines(rows_file), 1):
        where = f"{rows_file}, line {number},"
        try:
            yield Row.load(newest_row(parse_json(line, where), study_format), where)
        except NotItsFormat as error:
            raise Damaged(where, str(error)) from None
