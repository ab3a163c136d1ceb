"""The reasons for a study's execution errors."""

import re
from collections import Counter
from itertools import chain
from pathlib import Path

from recbench.formats.reading import read_rows
from recbench.formats.study import Study

_FEW = 10
_MOST_LINES = 30
_WORD_WITH_A_DIGIT = re.compile(r"(?<!HTTP )\b\w*\d\w*")


def reason_lines(study: Study, folder: Path) -> list[str]:
    """Each distinct reason with its count and first row, the commonest first."""
    calibration = (row for routing in study.routing for row in routing.evidence)
    counts: Counter[str] = Counter()
    first_rows: dict[str, str] = {}
    for row in chain(calibration, read_rows(folder)):
        if row.error is not None:
            counts[row.error] += 1
            first_rows.setdefault(row.error, f"{row.cell}, {row.item_id}")
    if len(counts) > _FEW:
        counts = _without_numbers(counts)
    common = counts.most_common(_MOST_LINES)
    lines = [f"{count:6} × {reason} (first in {first_rows[reason]})" for reason, count in common]
    if len(counts) > _MOST_LINES:
        lines.append(f"rows.jsonl has {len(counts) - _MOST_LINES} rarer reasons.")
    return lines


def _without_numbers(counts: Counter[str]) -> Counter[str]:
    """Joins the reasons that differ only in numbers, such as a request's id, under the first of them."""
    examples: dict[str, str] = {}
    joined: Counter[str] = Counter()
    for reason, count in counts.items():
        joined[examples.setdefault(_WORD_WITH_A_DIGIT.sub("", reason), reason)] += count
    return joined
