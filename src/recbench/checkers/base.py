"""What a checker is."""

from collections.abc import Callable
from typing import NamedTuple


class Verdict(NamedTuple):
    score: float
    """From 0 to 1. A checker that knows only right and wrong gives True or False."""
    format_exact: bool
    """The reply is the answer and nothing else."""

    @property
    def correct(self) -> bool:
        return self.score == 1


Checker = Callable[[str, str], Verdict]
WRONG = Verdict(False, False)
