"""XLSX."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from recbench.core.errors import UsageError
from recbench.inputs.cell_formats import cell_text
from recbench.inputs.header import SEARCHED_ROWS, Header
from recbench.inputs.limits import require_few_rows, require_small_unpacked
from recbench.inputs.reading import Reading, TableRow


def read_workbook(path: Path, header: Header, reading: Reading) -> Iterator[TableRow]:
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            require_small_unpacked(path, sum(part.file_size for part in zipfile.ZipFile(file).infolist()))
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheet, place, names, skipped = _find_table(path, book, header, reading)
            if reading.is_whole:
                require_few_rows(path, _filled_rows(sheet) - skipped)
            yield from header.rows_under(place, names, islice(_rows(sheet, reading), skipped, None))
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise UsageError(f"{path} is not a readable workbook: {error}.", "Save it again as XLSX.") from None


def _find_table(path: Path, book: Any, header: Header, reading: Reading) -> tuple[Any, str, list[str], int]:
    """The sheet, the place and the names of its header, and the number of rows down to there."""
    wanted = reading.sheet
    sheets = [each for each in book.worksheets if wanted is None or each.title.casefold() == wanted.casefold()]
    if not sheets:
        raise UsageError(f"{path} has no sheet {wanted!r}.", f"Its sheets are {', '.join(book.sheetnames)}.")
    tops = [(each, list(islice(_rows(each, reading), SEARCHED_ROWS))) for each in sheets]
    fitting = []
    for sheet, top in tops:
        if not reading.column_names:
            at = header.find([row for _, row in top])
            if at is not None:
                place, names = top[at]
                fitting.append((sheet, place, names, at + 1))
        elif any(any(row) for _, row in top):
            fitting.append((sheet, "with family.header", list(reading.column_names), 0))
    if not fitting:
        raise header.missing([row for _, top in tops for row in top])
    if len(fitting) > 1:
        titles = " or ".join(repr(each[0].title) for each in fitting)
        raise UsageError(
            f"{path} reads more than one way: the rows could be in the sheet {titles}.",
            "Pass family.sheet=NAME.",
        )
    return fitting[0]


def _filled_rows(sheet: Any) -> int:
    """From the sheet's XML, since openpyxl takes a minute over a million rows and a stated size is often wrong."""
    count, rest = 0, b""
    with sheet._get_source() as xml:
        while block := xml.read(2**22):
            *rows, rest = re.split(rb"</(?:\w+:)?row>", rest + block)
            count += sum(b"v>" in row or b"is>" in row for row in rows)
    return count


def _rows(sheet: Any, reading: Reading) -> Iterator[tuple[str, list[str]]]:
    sheet.reset_dimensions()  # some writers state them wrongly
    for number, cells in enumerate(sheet.iter_rows(), 1):
        texts = [cell_text(cell.value, cell.number_format or "", as_shown=reading.as_shown) for cell in cells]
        yield f"sheet {sheet.title}, row {number}", texts
