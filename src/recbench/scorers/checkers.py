"""Every checker by its kind and version, and the one that calls a user's own function."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any, SupportsFloat

from recbench.core import JUDGE
from recbench.core.errors import UsageError, nearest
from recbench.core.item import Score
from recbench.core.settings import choose_version
from recbench.scorers import free_form, json_values, literal, overlap, readings, version1
from recbench.scorers.readings import as_amounts, as_statements, as_text
from recbench.scorers.text import canonical

Checker = Callable[[str, str], Score]
"""A checker takes a reply and an expected answer."""

NAMED = (
    *("exact", "contains", "short_answer", "f1", "squad", "squad_f1"),
    *("number", "choice", "regex", "json", "cve", "arxiv_id"),
)
"""These kinds need no options, so a user can choose them by name."""
GRADED = ("f1", "squad_f1")
"""These give partial credit. Stored studies chose their test by this list, so add only new kinds."""
USERS_FILE = "file"
_ROUNDING = 1e-9


def _as_score(result: object) -> float | None:
    """Reads what a user's function returned, or returns None if that is no score.

    What `re.search`, `re.findall` or `and` gives is right or wrong. A pair or a word could mean either.
    """
    if isinstance(result, SupportsFloat):
        score = float(result)
        if abs(score - 1) < _ROUNDING:
            return 1.0
        return score if 0 <= score < 1 else None
    if not result:
        return 0.0
    return 1.0 if isinstance(result, re.Match | list | set) else None


def _users_check(reply: str, expected: str, module: ModuleType, as_score: Callable[[object], float | None]) -> Score:
    call = f"check(reply, expected) in {module.__file__}"
    fix = "It must return True, False or a score from 0 to 1 for any text."
    try:
        result = module.check(reply, expected)
        score = as_score(result)
    except Exception as error:
        raise UsageError(f"{call} failed on {reply[:80]!r}: {error!r}.", fix) from error
    if score is None:
        raise UsageError(f"{call} returned {repr(result)[:80]} for {reply[:80]!r}.", fix)
    return Score(score, score == 1 and canonical(reply) == canonical(expected))


_EXACT = partial(as_text, literal.exact)
VERSIONS: dict[str, dict[str, Callable[..., Score]]] = {
    "exact": {"1": version1.exact, "2": literal.exact, "3": _EXACT},
    "contains": {"1": literal.contains, "2": partial(as_text, literal.contains)},
    "value": {"1": literal.one_value, "2": readings.one_value},
    "number": {"1": version1.number, "2": free_form.number, "3": partial(as_amounts, free_form.number)},
    "choice": {"1": free_form.choice, "2": partial(as_statements, free_form.choice)},
    "squad": {"1": overlap.squad},
    "squad_f1": {"1": overlap.squad_f1},
    "f1": {"1": overlap.squad_f1, "2": partial(as_text, overlap.f1)},
    "short_answer": {"1": partial(as_text, overlap.short_answer)},
    "regex": {"1": literal.matches, "2": partial(literal.matches, equals=_EXACT)},
    "json": {"1": json_values.check},
    "cve": {"1": version1.cve, "2": free_form.cve, "3": partial(as_statements, free_form.cve)},
    "arxiv_id": {"1": version1.arxiv_id, "2": free_form.arxiv_id, "3": partial(as_statements, free_form.arxiv_id)},
    "one_of": {"1": version1.one_of, "2": free_form.one_of, "3": partial(as_statements, free_form.one_of)},
    "symbol": {"1": version1.symbol, "2": free_form.symbol, "3": partial(as_statements, free_form.symbol)},
    "sequence_of": {"1": version1.sequence_of, "2": free_form.sequence_of},
    "action": {"1": literal.exact},  # `Rule` compares the calls themselves, so this only ever sees their text
    JUDGE: {"1": literal.exact},  # `Judge` asks a model in its place
    USERS_FILE: {"1": partial(_users_check, as_score=bool), "2": partial(_users_check, as_score=_as_score)},
}
"""Each function takes a reply, an answer and its options. A changed verdict is a new version, and none is removed."""


def takes_a_marker(kind: str, version: str) -> bool:
    """Returns whether "Answer:" in front of a text can change this checker's verdict on it."""
    return kind == "choice" or (kind in ("number", "cve", "arxiv_id", "one_of") and version != "1")


def require_named(kind: str, known: Sequence[str] = NAMED) -> None:
    if kind == JUDGE and kind not in known:
        raise UsageError("The checker judge asks a model, so only a study can use it.", "Pass family.checker=judge.")
    if kind not in known:
        raise UsageError(f"There is no checker {kind!r}.", nearest(kind, known) or f"Use {', '.join(known)}.")


def find_version(kind: str, wanted: str | None) -> str:
    """Returns `wanted` if this release has that version, or the newest for None."""
    if kind not in VERSIONS:
        require_named(kind)
    return choose_version(f"the checker {kind}", VERSIONS[kind], wanted)


def make_checker(kind: str, version: str | None = None, **options: Any) -> Checker:
    version = find_version(kind, version)
    return partial(VERSIONS[kind][version], **options)
