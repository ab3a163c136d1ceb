"""How large a table may be."""

from pathlib import Path

from recbench.core.errors import UsageError

MAX_FILE_MB = 512
MAX_JSON_MB = 128
MAX_UNPACKED_MB = 2048
MAX_ROWS = 1_000_000
MAX_FIELD_CHARACTERS = 10_000_000


def require_few_rows(path: Path, count: int) -> None:
    if count > MAX_ROWS:
        raise UsageError(f"{path} has more than the limit of {MAX_ROWS} rows.", "Use a part of it.")


def require_small_unpacked(path: Path, size: int) -> None:
    if size > MAX_UNPACKED_MB * 2**20:
        raise UsageError(f"{path} unpacks to more than the limit of {MAX_UNPACKED_MB} MB.", "Use a part of it.")
