"""Reads the rows of an XLSX file, with each cell as Excel shows it."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any

from recbench.core.errors import UsageError
from recbench.data.readers.table import SEARCHED_ROWS, TableFile, TableRow, require_few_rows, require_small_unpacked

_DISPLAY_DEPENDENT = ("", "general", "@", "mm-dd-yy", "m/d/yy h:mm")
"""Excel shows these by the column's width or the reader's country, so they give all digits and ISO dates."""
_DOT_IN_A_DATE = re.compile(r"(?<=[dmyhDMYH])\.")  # unless it is escaped, ssf takes it for a decimal point
_LAST_BITS = 1 + 2**-51  # Excel rounds 1.005 as the decimal that it shows, not as the float just below it


def read_workbook(table: TableFile) -> Iterator[TableRow]:
    import openpyxl

    path = table.path
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            require_small_unpacked(path, sum(part.file_size for part in zipfile.ZipFile(file).infolist()))
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheet, place, names, skipped = _find_table(table, book)
            if table.is_whole:
                require_few_rows(path, _filled_rows(sheet) - skipped)
            yield from table.rows_under(place, names, islice(_rows(sheet, table), skipped, None))
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise UsageError(f"{path} is not a readable workbook: {error}.", "Save it again as XLSX.") from None


def _find_table(table: TableFile, book: Any) -> tuple[Any, str, list[str], int]:
    """Returns the sheet, the place and the names of its header, and the number of rows down to there."""
    path, wanted = table.path, table.sheet
    sheets = [each for each in book.worksheets if wanted is None or each.title.casefold() == wanted.casefold()]
    if not sheets:
        raise UsageError(f"{path} has no sheet {wanted!r}.", f"Its sheets are {', '.join(book.sheetnames)}.")
    tops = [(each, list(islice(_rows(each, table), SEARCHED_ROWS))) for each in sheets]
    fitting = []
    for sheet, top in tops:
        if not table.column_names:
            at = table.find_header([row for _, row in top])
            if at is not None:
                place, names = top[at]
                fitting.append((sheet, place, names, at + 1))
        elif any(any(row) for _, row in top):
            fitting.append((sheet, "with family.header", list(table.column_names), 0))
    if not fitting:
        raise table.missing([row for _, top in tops for row in top])
    if len(fitting) > 1:
        titles = " or ".join(repr(each[0].title) for each in fitting)
        raise UsageError(
            f"{path} reads more than one way: the rows could be in the sheet {titles}.",
            "Keep only one of them, or for a family's items pass family.sheet=NAME.",
        )
    return fitting[0]


def _filled_rows(sheet: Any) -> int:
    """Counts in the sheet's XML, since openpyxl takes a minute for a million rows and a stated size is often wrong."""
    count, rest = 0, b""
    with sheet._get_source() as xml:
        while block := xml.read(2**22):
            *rows, rest = re.split(rb"</(?:\w+:)?row>", rest + block)
            count += sum(b"v>" in row or b"is>" in row for row in rows)
    return count


def _rows(sheet: Any, table: TableFile) -> Iterator[tuple[str, list[str]]]:
    sheet.reset_dimensions()  # some writers state them wrongly
    for number, cells in enumerate(sheet.iter_rows(), 1):
        texts = [_cell_text(cell.value, cell.number_format or "", as_shown=table.as_shown) for cell in cells]
        yield f"sheet {sheet.title}, row {number}", texts


def _cell_text(value: object, pattern: str, *, as_shown: bool) -> str:
    if isinstance(value, str):
        return re.sub(r"_x(00[01][0-9A-Fa-f])_", lambda found: chr(int(found[1], 16)), value)
    if isinstance(value, bool):
        return str(value).upper()
    if value is None:
        return ""
    return (_shown(value, pattern) if as_shown else _as_pinned(value, pattern)) or _unformatted(value)


def _shown(value: object, pattern: str) -> str | None:
    if pattern.lower() in _DISPLAY_DEPENDENT:
        return None
    if not isinstance(value, int | float):
        return _formatted(value, _DOT_IN_A_DATE.sub(r"\\.", pattern))
    number = value * _LAST_BITS if isinstance(value, float) else value
    text = _formatted(number, pattern) or ""
    # An accounting format shows -5 as (5) or in red, and 0 as a dash. As text, those would be other numbers.
    if ";" in pattern and ((value < 0 and "-" not in text) or text.strip(" $€£") == "-"):
        return _formatted(number, pattern.partition(";")[0])
    return text


def _formatted(value: object, pattern: str) -> str | None:
    """Returns None where Excel fills the cell with #, since the format does not fit the value."""
    text: str = _formatter().format(pattern, value).strip()
    return text if text.strip("#") else None


def _as_pinned(value: object, pattern: str) -> str | None:
    """Formats as version 1 of `records` does: only a plain format counts, and a half goes to the even digit."""
    plain = re.fullmatch(r"(0+)(?:\.(0+))?(%?)", pattern)  # 007, 1.10, 20%
    if plain is None or not isinstance(value, int | float):
        return None
    decimals = len(plain[2] or "")
    width = len(plain[0].removesuffix("%"))
    return f"{value * (100 if plain[3] else 1):0{width}.{decimals}f}{plain[3]}"


def _unformatted(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return f"{value:.15g}" if isinstance(value, float) else str(value)


@cache
def _formatter() -> Any:
    from ssf import SSF

    return SSF(locale_support=False, errors="pounds")
