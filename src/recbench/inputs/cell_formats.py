"""An XLSX cell as Excel shows it."""

import datetime
import re
from functools import cache
from typing import Any

_PLAIN = re.compile(r"0+(?:\.0+)?%?")  # 007, 1.10, 20%
_UP_TO_THE_READER = ("general", "@", "mm-dd-yy", "m/d/yy h:mm")
"""Excel shows these by the column's width or the reader's country, so they give all digits and ISO dates."""
_DOT_IN_A_DATE = re.compile(r"(?<=[dmyhDMYH])\.")  # unless it is escaped, ssf takes it for a decimal point
_LAST_BITS = 1 + 2**-51  # Excel rounds 1.005 as the decimal that it shows, not as the float just below it


def shown(value: object, pattern: str | None, *, every_format: bool) -> str:
    if isinstance(value, str):
        return re.sub(r"_x(00[01][0-9A-Fa-f])_", lambda found: chr(int(found[1], 16)), value)
    if isinstance(value, bool):
        return str(value).upper()
    if value is None:
        return ""
    if pattern and pattern.lower() not in _UP_TO_THE_READER and (every_format or _PLAIN.fullmatch(pattern)):
        if isinstance(value, float):
            text: str = _formatter().format(pattern, value * _LAST_BITS).strip()
        else:
            text = _formatter().format(_DOT_IN_A_DATE.sub(r"\\.", pattern), value).strip()
        if text.strip("#"):  # Excel too fills a cell with # when its format does not fit the value
            return text
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return f"{value:.15g}" if isinstance(value, float) else str(value)


@cache
def _formatter() -> Any:
    from ssf import SSF

    return SSF(locale_support=False, errors="pounds")
