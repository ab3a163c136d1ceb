"""XLSX. A cell reads as the spreadsheet shows it."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from recbench.core.errors import UsageError
from recbench.inputs.header import SEARCHED_ROWS, Header, Placed
from recbench.inputs.objects import MAX_UNPACKED_MB


def read_workbook(path: Path, header: Header, sheet: str | None) -> Iterator[Placed]:
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED_MB * 2**20:
                raise UsageError(f"{path} unpacks to more than the limit of {MAX_UNPACKED_MB} MB.", "Use a part of it.")
            yield from _table(path, openpyxl.load_workbook(file, read_only=True, data_only=True), header, sheet)
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise UsageError(f"{path} is not a readable workbook: {error}.", "Save it again as XLSX.") from None


def _table(path: Path, book: Any, header: Header, wanted: str | None) -> Iterator[Placed]:
    sheets = [each for each in book.worksheets if wanted is None or each.title.casefold() == wanted.casefold()]
    if not sheets:
        raise UsageError(f"{path} has no sheet {wanted!r}.", f"Its sheets are {', '.join(book.sheetnames)}.")
    tops = [(each, list(islice(_rows(each), SEARCHED_ROWS))) for each in sheets]
    fitting = [(each, top, at) for each, top in tops if (at := header.find([row for _, row in top])) is not None]
    if not fitting:
        raise header.missing([row for _, top in tops for row in top])
    if len(fitting) > 1:
        titles = " or ".join(repr(each.title) for each, _, _ in fitting)
        raise UsageError(
            f"{path} reads more than one way: the rows could be in the sheet {titles}.",
            "Pass family.sheet=NAME.",
        )
    [(sheet, top, at)] = fitting
    return header.under(*top[at], islice(_rows(sheet), at + 1, None))


def _rows(sheet: Any) -> Iterator[tuple[str, list[str]]]:
    sheet.reset_dimensions()  # some writers state them wrongly
    for number, cells in enumerate(sheet.iter_rows(), 1):
        yield f"sheet {sheet.title}, row {number}", [_shown(cell.value, cell.number_format) for cell in cells]


def _shown(value: object, pattern: str | None) -> str:
    if isinstance(value, str):
        return re.sub(r"_x(00[01][0-9A-Fa-f])_", lambda found: chr(int(found[1], 16)), value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if found := re.fullmatch(r"(0+)(?:\.(0+))?(%?)", pattern or ""):  # 007, 1.10, 20%
            decimals = len(found[2] or "")
            width = len(found[1]) + decimals + bool(decimals)
            return f"{value * (100 if found[3] else 1):0{width}.{decimals}f}{found[3]}"
        return str(value) if isinstance(value, int) else f"{value:.15g}"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return "" if value is None else str(value)
