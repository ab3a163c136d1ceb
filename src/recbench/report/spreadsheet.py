"""The rows as CSV that is safe to open in a spreadsheet."""

import csv
import io
from pathlib import Path

from recbench.console import escape_controls
from recbench.files import replacing
from recbench.formats.reading import read_rows

_COLUMNS = (
    *(
        "cell",
        "system",
        "family",
        "item_id",
        "question",
        "expected",
        "reply",
        "correct",
        "format_exact",
        "cause",
    ),
    *("error", "retrieved", "input_tokens", "active_tokens", "effective_tokens", "billed_tokens"),
    *("total_tokens", "prompt", "group", "score", "repeat"),
)


def write_csv(folder: Path, target: Path) -> None:
    with replacing(target) as file:
        text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")  # Excel needs the BOM
        writer = csv.writer(text)
        writer.writerow(_COLUMNS)
        for row in read_rows(folder):
            writer.writerow(_field(getattr(row, column)) for column in _COLUMNS)
        text.detach()


def _field(value: str | float | None) -> str | float | None:
    if not isinstance(value, str):
        return int(value) if isinstance(value, bool) else value
    text = escape_controls(value)
    return f"'{text}" if text.startswith("\t") or text.lstrip().startswith(tuple("=+-@＝＋－＠")) else text
