"""What a checker is."""

from collections.abc import Callable
from typing import NamedTuple


class Verdict(NamedTuple):
    correct: bool
    """The stated answer is right."""
    format_exact: bool
    """The reply is the answer and nothing else."""


Checker = Callable[[str, str], Verdict]
WRONG = Verdict(False, False)
