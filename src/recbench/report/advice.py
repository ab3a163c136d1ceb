"""Warnings that a low score may be the checker's or the token limit's doing, and not the model's."""

import re
from collections import Counter
from pathlib import Path

from recbench.checkers.text import mentions
from recbench.formats.reading import read_rows
from recbench.formats.rows import Cause
from recbench.formats.study import Study, Summary
from recbench.report.arms import cell_names

_WHOLE_REPLY_CHECKERS = ("exact", "squad", "f1")


def warnings_of(study: Study, folder: Path) -> list[str]:
    return [text for text in (_token_limit_warning(study), _checker_warning(study, folder)) if text]


def _token_limit_warning(study: Study) -> str | None:
    counts = {entry.cell: count for entry in study.summary if (count := _cut_off(entry))}
    if not counts:
        return None
    return (
        f"Replies ended at the token limit with no answer that counts, on {_where(study, counts)}. They are scored as "
        "wrong. Raise model.max_new_tokens, or for a model that reasons, set model.thinking=false."
    )


def _cut_off(entry: Summary) -> int:
    """A few wordy misses are the model's own. Where many replies end so, they may be reasoning without a tag."""
    at_limit = entry.misses_at_limit or 0
    is_most = 2 * at_limit > entry.n
    return at_limit if is_most or _are_many(at_limit, entry) else entry.causes[Cause.TOKEN_LIMIT]


def _checker_warning(study: Study, folder: Path) -> str | None:
    # The summary bounds the count, so the rows are read only where it can be large.
    suspects = {
        entry.cell: entry
        for entry in study.summary
        if _checker(study, entry) != "choice" and _are_many(entry.causes[Cause.BAD_FORMAT], entry)
    }
    containing: Counter[str] = Counter()
    are_numbers = True
    for row in read_rows(folder) if suspects else ():
        if row.cell in suspects and row.cause is Cause.BAD_FORMAT:
            containing[row.cell] += any(mentions(row.reply, target) for target in (row.expected, *row.accepted))
            are_numbers = are_numbers and bool(re.fullmatch(r"[-$]*[\d.,]+%?", row.expected))
    counts = {cell: containing[cell] for cell, entry in suspects.items() if _are_many(containing[cell], entry)}
    if not counts:
        return None
    if not any(_checker(study, suspects[cell]) in _WHOLE_REPLY_CHECKERS for cell in counts):
        fix = "prompt=answer_only or prompt=step_by_step asks for an answer that stands apart."
    elif all(_checker(study, suspects[cell]) == "f1" for cell in counts):
        fix = "f1 gives them partial credit. For full credit, try family.checker=contains."
    elif are_numbers:
        fix = "If a sentence may hold it, try family.checker=number or family.checker=contains."
    else:
        fix = "If a sentence may hold it, try family.checker=contains, or family.checker=f1 for partial credit."
    return f"Replies that were scored as wrong contain the answer, on {_where(study, counts)}. {fix}"


def _checker(study: Study, entry: Summary) -> object:
    """None for a family without the key `family.checker`, and for a user's own checker."""
    pin = study.protocol.families[entry.family]
    return None if pin.checker_sha256 else pin.settings.get("checker")


def _are_many(count: int, entry: Summary) -> bool:
    """At least two, a quarter of the misses and a tenth of the items."""
    return count >= max(2, (entry.n - entry.correct) / 4, entry.n / 10)


def _where(study: Study, counts: dict[str, int]) -> str:
    names = cell_names(study)
    entries = [entry for entry in study.summary if entry.cell in counts]
    distinct = [entry for entry in entries if entry.cell in names] or entries
    parts = [f"{counts[entry.cell]} of {entry.n} items in {names.get(entry.cell, entry.cell)}" for entry in distinct]
    return ", ".join(parts[:3]) + (f", and in {len(parts) - 3} more" if parts[3:] else "")
