"""Reads a study of any release as a current one."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from recbench.core.errors import Damaged
from recbench.core.record import require_format
from recbench.core.row import Row
from recbench.files import parse_json, read_json, read_lines
from recbench.formats.messages import MESSAGES_FILE, StoredMessages
from recbench.formats.released.studies import FifthRules, FirstRules, NotItsFormat, Rules
from recbench.formats.study import ROWS_FILE, STUDY_FORMAT, StoredStudy, study_file

_RULES = {"recbench.study.v1": FirstRules(), "recbench.study.v5": FifthRules(), STUDY_FORMAT: Rules()}


def rules_of(study: StoredStudy) -> Rules:
    return _RULES[study.format]


def read_study(path: Path) -> StoredStudy:
    file = study_file(path)
    try:
        return StoredStudy.load(upgraded_study(read_json(file), file), file)
    except NotItsFormat as error:
        raise Damaged(file, str(error)) from None


def read_rows(path: Path, study: StoredStudy | None = None) -> Generator[Row, None, None]:
    """Passing the study at `path` saves reading it again."""
    study, file = study or read_study(path), study_file(path).with_name(ROWS_FILE)
    messages = StoredMessages(file.with_name(MESSAGES_FILE))
    for number, line in enumerate(read_lines(file), 1):
        where = f"{file}, line {number},"
        try:
            yield Row.load(upgraded_row(messages.unpacked(parse_json(line, where)), study), where)
        except NotItsFormat as error:
            raise Damaged(where, str(error)) from None


def upgraded_study(stored: Any, where: object) -> Any:
    rules = _RULES[require_format(stored, list(_RULES), where)]
    with _of_its_format():
        return rules.upgrade(stored)


def upgraded_row(stored: Any, study: StoredStudy) -> Any:
    with _of_its_format():
        return rules_of(study).upgrade_row(stored, study.protocol)


@contextmanager
def _of_its_format() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, AttributeError) as error:
        raise NotItsFormat(f"a field is missing or of the wrong kind ({error!r})") from None
