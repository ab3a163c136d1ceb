"""The ways in which a run goes wrong. None of them reaches the user as a traceback."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches

from recbench.core.secrets import redact
from recbench.core.values import well_formed

MAX_ERROR_LENGTH = 2000
FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
NOT_ITS_OWN = "not the system's own failure: "
"""A row's error begins with this after an `OutsideFailure`, of which the row has no other evidence."""


class RecbenchError(Exception):
    """A cause and its fix."""

    exit_code = 1

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(redact(f"{cause} {fix}".strip()))


class UsageError(RecbenchError):
    """Bad config or input, or a missing component."""

    exit_code = 2


class Damaged(UsageError):
    """A stored file is not what its name says."""

    def __init__(self, where: object, cause: str) -> None:
        super().__init__(f"{where} cannot be read: {cause}.", "Restore it from version control or copy it again.")


class Stopped(RecbenchError):
    """The run cannot go on now. The same command resumes it."""


class ItemError(Exception):
    """One item failed to execute. It stays in the matrix as a zero with this text."""

    @property
    def text(self) -> str:
        """Its message, made fit to be stored."""
        return redact(well_formed(str(self)))[:MAX_ERROR_LENGTH]


class OutsideFailure(ItemError):
    """The machine kept a system from its work on an item. Any other `ItemError` that a system raises is its own."""


class NoVerdict(Exception):
    """A scorer's model replied, and gave no verdict. The outcome is unknown, and asking again would not change it."""


def nearest(name: str, choices: Iterable[str], prefix: str = "") -> str:
    """A suggestion for a misspelt name, or nothing."""
    close = get_close_matches(name.lower(), list(choices), n=1, cutoff=0.55)
    return f"Did you mean {prefix}{close[0]}?" if close else ""
