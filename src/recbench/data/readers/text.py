"""Finds the files that a path names and turns their bytes into text, after unpacking any that are compressed."""

import glob
import hashlib
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Annotated, TextIO

from pydantic import AfterValidator

from recbench.console import note
from recbench.core.errors import UsageError
from recbench.core.values import well_formed
from recbench.files import require_file

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CODE_PAGES = ("cp1252", "cp1251")
"""With more code pages to choose from, no detector is right on a small file."""
_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
_BINARY_STARTS = (b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0")  # ZIP and XLSX, Parquet, XLS
_BLOCK_BYTES = 2**16
_MOST_EVIDENCE_BYTES = 2**22
ENCODING_FIX = "Name its encoding, as in family.encoding=cp1250."


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name or "utf-8")
    except (LookupError, UnicodeError):
        raise ValueError("Name one that Python knows, such as utf-8, cp1251, shift_jis or gbk") from None
    return name


Encoding = Annotated[str, AfterValidator(_known_encoding)]


def require_size(path: Path, limit_mb: int) -> None:
    require_file(path)
    if (size := path.stat().st_size) > limit_mb * 2**20:
        raise UsageError(f"{path} is {size / 2**20:.0f} MB, over the limit of {limit_mb} MB.", "Use a part of it.")


def format_suffix(path: Path) -> str:
    """Returns `.csv` for `orders.CSV` and for `orders.csv.gz`."""
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSED_SUFFIXES else path).suffix.lower()


class TextFile:
    """A file that is read as a stream. It is skimmed once at the start, for its size, its digest and its encoding."""

    def __init__(self, path: Path, limit_mb: int, encoding: str | None = None, fix: str = "Save it as UTF-8.") -> None:
        """`fix` is the advice for a wrong encoding."""
        require_size(path, limit_mb)
        self.path, self.size, self._fix = path, 0, fix
        digest, evidence = hashlib.sha256(), bytearray()
        for block in _unpacked(path):
            if not self.size or (len(evidence) < _MOST_EVIDENCE_BYTES and not block.isascii()):
                evidence += block
            self.size += len(block)
            digest.update(block)
            if self.size > limit_mb * 2**20:
                raise UsageError(f"{path} unpacks to more than the limit of {limit_mb} MB.", "Use a part of it.")
        self.digest, self.start = digest.digest(), bytes(evidence[:16])
        self._encoding = encoding or _detected(bytes(evidence))
        self._errors = "strict" if encoding else "surrogateescape"
        if not encoding and self._encoding.lower() not in _UNICODE:
            text = evidence.decode(self._encoding, "replace")
            first = re.search(r"[^\x00-\x7f]", text)
            sample = text[max(first.start() - 15, 0) : first.end() + 15] if first else ""
            reading = f"It was read as {self._encoding}, which gives {sample!r}."
            note(f"Notice: {path} is not Unicode. {reading} If that is wrong: {fix}")

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """Every line end reads as a line feed. A stray byte reads as a lone surrogate, which `well_formed` replaces."""
        from xopen import xopen

        try:
            with xopen(self.path, "rt", threads=0, encoding=self._encoding, errors=self._errors) as file:
                yield file
        except UnicodeDecodeError as error:
            raise UsageError(f"{self.path} is not text in the encoding {self._encoding}: {error}.", self._fix) from None

    def whole(self) -> TextIO:
        """Returns a copy in memory, without a byte-order mark and with U+FFFD for each stray byte."""
        with self.open() as file:
            text = file.read().removeprefix("\ufeff")
        if stray := re.search(r"[\udc80-\udcff]", text):
            line = text.count("\n", 0, stray.start()) + 1
            note(f"Warning: {self.path} has bytes that are no text, first in line {line}. They were read as U+FFFD.")
        return io.TextIOWrapper(io.BytesIO(well_formed(text).encode()), encoding="utf-8")


def read_text(path: Path, limit_mb: int = 16) -> str:
    return TextFile(path, limit_mb).whole().read()


def files_of(path: Path, encoding: str | None, limit_mb: int, most: int) -> list[TextFile]:
    """`path` is a file, a folder or a glob. Returns its files that are not empty, from the oldest rotated one on."""
    if path.is_dir() or (not path.exists() and re.search(r"[*?[]", str(path))):
        pattern = f"{glob.escape(str(path))}/*" if path.is_dir() else str(path)
        found = map(Path, glob.iglob(pattern, recursive=True))  # noqa: PTH207 (Path.glob takes no absolute pattern)
        paths = sorted(islice(filter(Path.is_file, found), most + 1), key=_oldest_first)
        if not 0 < len(paths) <= most:
            number = f"more than the limit of {most} files" if paths else "no files"
            raise UsageError(f"{path} has {number}.", "Name the files with a glob, such as 'logs/**/app.log*'.")
    else:
        require_file(path)
        paths = [path]
    _require_small(path, sum(each.stat().st_size for each in paths), limit_mb)
    files, size = [], 0
    for each in paths:
        files.append(file := TextFile(each, limit_mb, encoding, ENCODING_FIX))
        _require_text(file)
        _require_small(path, size := size + file.size, limit_mb)
    if not size:
        raise UsageError(f"{path} is empty.", "Give a file with records.")
    return [file for file in files if file.size]


def without_copies(files: Iterable[TextFile]) -> list[TextFile]:
    """A copy of another file would count the same records twice."""
    distinct: dict[bytes, TextFile] = {}
    for file in files:
        if (first := distinct.setdefault(file.digest, file)) is not file:
            note(f"Notice: {file.path} is a copy of {first.path}, and is left out.")
    return list(distinct.values())


def _oldest_first(path: Path) -> tuple[int, Path]:
    rotation = re.search(r"\.(\d{1,3})(?:\.\w+)?$", path.name)
    return -int(rotation[1]) if rotation else 0, path


def _require_small(path: Path, size: int, limit_mb: int) -> None:
    if size > limit_mb * 2**20:
        raise UsageError(f"{path} holds more than the limit of {limit_mb} MB.", "Use a part of it.")


def _require_text(file: TextFile) -> None:
    """A binary file has NULs all over. A log has one run of them after a crash, or if it was emptied while open."""
    with file.open() as text:
        start = text.read(2**16)
    has_many_nuls = len(re.findall("\0+", start)) > 2 + len(start) / 100
    if file.start.startswith(_BINARY_STARTS) or start[257:262] == "ustar" or has_many_nuls:
        raise UsageError(
            f"{file.path} is an archive, a workbook or another file that is not text.",
            "Unpack it, save it as CSV, or leave it out with a glob.",
        )


def misreadings(*texts: str) -> Iterator[list[str]]:
    """Yields what releases made of these UTF-8 texts, if their file had a stray byte."""
    for page in () if all(map(str.isascii, texts)) else _CODE_PAGES:
        yield [text.encode(errors="surrogateescape").decode(page, "ignore") for text in texts]


def _unpacked(path: Path) -> Iterator[bytes]:
    from xopen import xopen

    try:
        with xopen(path, "rb", threads=0) as file:
            while block := file.read(_BLOCK_BYTES):
                yield block
    except Exception as error:  # the errors of the four compressions share no base class
        raise UsageError(f"{path} could not be read: {error}.", "Give a whole copy that you may read.") from None


def _detected(data: bytes) -> str:
    """Every detector rules out UTF-8 for a single stray byte. Yet text in a code page is almost never valid UTF-8."""
    import chardet

    found = chardet.detect(data, include_encodings=_UNICODE + _CODE_PAGES, max_bytes=len(data) + 1)["encoding"]
    if found and found.lower() in _UNICODE:
        return found
    runs = re.findall(rb"[\x80-\xff]+", data)
    valid = sum("\ufffd" not in run.decode(errors="replace") for run in runs)
    return found if found and 10 * valid < len(runs) else "utf-8"
