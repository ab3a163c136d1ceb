"""An XLSX cell as Excel shows it."""

import datetime
import re
from functools import cache
from typing import Any

_DISPLAY_DEPENDENT = ("", "general", "@", "mm-dd-yy", "m/d/yy h:mm")
"""Excel shows these by the column's width or the reader's country, so they give all digits and ISO dates."""
_DOT_IN_A_DATE = re.compile(r"(?<=[dmyhDMYH])\.")  # unless it is escaped, ssf takes it for a decimal point
_LAST_BITS = 1 + 2**-51  # Excel rounds 1.005 as the decimal that it shows, not as the float just below it


def cell_text(value: object, pattern: str, *, as_shown: bool) -> str:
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
    """None where Excel fills the cell with #, since the format does not fit the value."""
    text: str = _formatter().format(pattern, value).strip()
    return text if text.strip("#") else None


def _as_pinned(value: object, pattern: str) -> str | None:
    """Only a plain format counts, and a half goes to the even digit."""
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
