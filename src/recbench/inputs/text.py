"""Opens a text file in whichever encoding an editor or a spreadsheet left it."""

import codecs
from pathlib import Path
from typing import TextIO

from recbench.core.errors import UsageError
from recbench.files import require_file

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def require_size(path: Path, limit_mb: int) -> None:
    require_file(path)
    if (size := path.stat().st_size) > limit_mb * 2**20:
        raise UsageError(f"{path} is {size / 2**20:.0f} MB, over the limit of {limit_mb} MB.", "Use a part of it.")


def open_text(path: Path) -> TextIO:
    """Every kind of line end reads as a line feed, inside quoted values too."""
    return path.open(encoding=_encoding(path))


def read_text(path: Path, limit_mb: int = 16) -> str:
    require_size(path, limit_mb)
    with open_text(path) as file:
        return file.read()


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(4096)
    candidates = [name for mark, name in _MARKS if head.startswith(mark)][:1]
    if not candidates and head.count(0) > len(head) / 4:
        candidates = ["utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"]
    for encoding in candidates or ["utf-8-sig", "cp1252"]:
        decoder, decoded_multibyte = codecs.getincrementaldecoder(encoding)(), False
        try:
            with path.open("rb") as file:
                for number, line in enumerate(file, 1):  # noqa: B007
                    decoded_multibyte |= not decoder.decode(line).isascii()
            decoder.decode(b"", final=True)
        except UnicodeError:
            if encoding == "utf-8-sig" and decoded_multibyte:
                raise UsageError(
                    f"{path}, line {number}, is not UTF-8, though earlier lines are, so the file reads two ways: "
                    "as damaged UTF-8 or as Windows-1252.",
                    "Save it again as UTF-8.",
                ) from None
        else:
            return encoding
    raise UsageError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252.", "Save it again as UTF-8.")
