"""Chooses one of a file's scores, and reads it as a number."""

import math
import re
from collections.abc import Mapping

from recbench.compare.options import Side
from recbench.compare.results import ResultSet
from recbench.core.errors import UsageError

_WORDS = {"true": 1.0, "yes": 1.0, "c": 1.0, "false": 0.0, "no": 0.0, "i": 0.0, "n": 0.0}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")


def given_scores(values: Mapping[str, object]) -> dict[str, str]:
    """A harness writes null or NaN where it gave no score."""
    return {
        name: str(value)
        for name, value in values.items()
        if value is not None and not (isinstance(value, float) and math.isnan(value))
    }


def parse_score(text: str) -> float | None:
    """None for anything but a score from 0 to 1."""
    text = text.strip().lower().replace(",", ".")
    if not _NUMBER.fullmatch(text):
        return _WORDS.get(text)
    return float(text) if 0 <= float(text) <= 1 else None


def choose_score(own: ResultSet, other: ResultSet, side: Side, common: str | None) -> str:
    """`common` is the name given for both sides. A side that lacks it may have its own name for the same thing."""
    names = own.score_names
    if not names:
        fix = "Score it with `inspect score`." if own.kind == "inspect" else "Run it again with a metric."
        raise UsageError(" ".join([f"{own.name} has no scores.", *own.notes]), fix)
    wanted = side.score or common
    default = own.default_score or (names[0] if len(names) == 1 else None)
    if wanted is None:
        # A study has both a graded score and a verdict. The other side may have only the verdict.
        chosen = "correct" if own.kind == "study" and other.default_score == "correct" else default
    elif matches := _matches(wanted, names):
        chosen = matches[0] if len(matches) == 1 else None
    elif side.score is None and default and _may_stand_in(default, wanted, own, other):
        chosen = default
    else:
        chosen = None
    if chosen is None and own.kind == "table":
        raise UsageError(f"{own.name} has no column {wanted}.", "Name each side's with --score-a and --score-b.")
    if chosen is None:
        lacking = f"no single score named {wanted}. It has " if wanted else ""
        raise UsageError(
            f"{own.name} has {lacking}the scores {', '.join(names)}.",
            f"Choose one with --score, or for this file alone with --score-{side.letter}.",
        )
    return chosen


def _matches(wanted: str, names: list[str]) -> list[str]:
    """`scorer.key` also answers to either half."""
    return [wanted] if wanted in names else [name for name in names if wanted in name.split(".", 1)]


def _may_stand_in(default: str, wanted: str, own: ResultSet, other: ResultSet) -> bool:
    """Not if the other side has both, which shows that they are two different things."""
    if own.kind == "study":
        return True
    return bool(_matches(wanted, other.score_names)) and default not in other.score_names
