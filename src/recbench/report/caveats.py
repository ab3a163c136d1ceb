"""What a reader should know before trusting a study's figures: warnings, flags, and the reasons for errors."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from recbench.analysis.pick import ADVICE_ON_THE_LIMIT
from recbench.formats.reading import read_rows, rules_of
from recbench.formats.study import StoredStudy, Summary
from recbench.report.answer import Answer
from recbench.scorers.checkers import GRADED
from recbench.scorers.text import mentions
from recbench.systems.details import Flag

_WHOLE_REPLY_CHECKERS = ("exact", "squad", *GRADED)
_FEW = 10
_MOST_LINES = 30
_WORD_WITH_A_DIGIT = re.compile(r"(?<!HTTP )\b\w*\d\w*")


def warnings_of(answer: Answer) -> list[str]:
    """Warns where the checker or the token limit may be behind a low score, or a figure is not what it seems."""
    warnings = _token_limit_warning, _checker_warning, _json_warning, _bill_warning, _older_claim_warning
    return [text for warning in warnings if (text := warning(answer))]


def _older_claim_warning(answer: Answer) -> str | None:
    study = answer.study
    if rules_of(study).KNOWS_THE_HORIZON or not any(claim.kind == "no_worse" for claim in study.claim_data):
        return None
    return "That release did not ask whether the reference beats a constant reply, so its claims may be empty."


def _bill_warning(answer: Answer) -> str | None:
    if not rules_of(answer.study).KNOWS_THE_BILL:
        return (
            "This study is of an earlier release, which counted the tokens of the text in o200k_base and not those "
            "that the backend billed. It left out templates, tool preambles and hidden reasoning."
        )
    counts = {entry.cell: entry.estimated for entry in answer.study.summary if entry.estimated and not entry.errors}
    if not counts:
        return None
    return f"The backend gave no usage on {_where(answer, counts)}. Those tokens are estimated from the text."


def _token_limit_warning(answer: Answer) -> str | None:
    counts = {entry.cell: count for entry in answer.study.summary if (count := _cut_off(answer, entry))}
    if not counts:
        return None
    return (
        f"Replies ended at the token limit with no answer that counts, on {_where(answer, counts)}. They are scored as "
        f"wrong. {ADVICE_ON_THE_LIMIT}"
    )


def _cut_off(answer: Answer, entry: Summary) -> int:
    """A few wordy misses are the model's own. Where many replies end so, they may be reasoning without a tag."""
    at_limit = entry.misses_at_limit or 0
    is_most = 2 * at_limit > entry.n
    return at_limit if is_most or _are_many(at_limit, entry) else _misses(answer, entry, "token_limit")


def _checker_warning(answer: Answer) -> str | None:
    study = answer.study
    # The summary bounds the count, so the rows are read only where it can be large.
    suspects = {
        entry.cell: entry
        for entry in study.summary
        if _checker(study, entry) != "choice" and _are_many(_misses(answer, entry, "bad_format"), entry)
    }
    containing: Counter[str] = Counter()
    are_numbers = True
    for row, cell, details in answer.diagnosis.rows() if suspects else ():
        if row.cell in suspects and cell.cause(row, details) == "bad_format":
            containing[row.cell] += any(mentions(row.reply, target) for target in row.targets)
            are_numbers = are_numbers and bool(re.fullmatch(r"[-$]*[\d.,]+%?", row.expected))
    counts = {cell: containing[cell] for cell, entry in suspects.items() if _are_many(containing[cell], entry)}
    if not counts:
        return None
    if not any(_checker(study, suspects[cell]) in _WHOLE_REPLY_CHECKERS for cell in counts):
        fix = "prompt=answer_only or prompt=step_by_step asks for an answer that stands apart."
    elif all(_checker(study, suspects[cell]) in GRADED for cell in counts):
        fix = "f1 gives them partial credit. For full credit, try family.checker=contains."
    elif are_numbers:
        fix = "If a sentence may hold it, try family.checker=number or family.checker=contains."
    else:
        fix = "If a sentence may hold it, try family.checker=contains, or family.checker=f1 for partial credit."
    return f"Replies that were scored as wrong contain the answer, on {_where(answer, counts)}. {fix}"


def _json_warning(answer: Answer) -> str | None:
    misses = ((entry, _misses(answer, entry, "not_json")) for entry in answer.study.summary)
    counts = {entry.cell: count for entry, count in misses if _are_many(count, entry)}
    if not counts:
        return None
    return (
        f"Replies are not JSON, on {_where(answer, counts)}. They are wrong in every field. Ask for JSON alone in the "
        "prompt, or name the words that come before it in prompt.answer_after."
    )


def _checker(study: StoredStudy, entry: Summary) -> object:
    return study.protocol.families[entry.family].checker


def _are_many(count: int, entry: Summary) -> bool:
    """Many are at least two, a quarter of the misses and a tenth of the items."""
    return count >= max(2, (entry.n - entry.correct) / 4, entry.n / 10)


def _where(answer: Answer, counts: dict[str, int]) -> str:
    names = answer.arms.cell_names
    entries = [entry for entry in answer.study.summary if entry.cell in counts]
    distinct = [entry for entry in entries if entry.cell in names] or entries
    parts = [f"{counts[entry.cell]} of {entry.n} items in {names.get(entry.cell, entry.cell)}" for entry in distinct]
    return ", ".join(parts[:3]) + (f", and in {len(parts) - 3} more" if parts[3:] else "")


def _misses(answer: Answer, entry: Summary, cause: str) -> int:
    return int(answer.diagnosis.figures[entry.cell].get("causes", {}).get(cause, 0))


def flag_lines(answer: Answer) -> list[str]:
    study, flags = answer.study, answer.diagnosis.flags()
    for entry in study.summary:
        if entry.self_reported:
            flags.append(Flag(entry.cell, "added self-reported tokens", entry.self_reported, "Nothing checks those."))
        if malformed := answer.diagnosis.figures[entry.cell]["malformed_tool_calls"]:
            flags.append(Flag(entry.cell, "got a malformed tool call", malformed))
    lines = list(_merged(answer, flags))
    if study.is_graded:
        counting = " and its interval" if rules_of(study).KNOWS_GROUPS else ", intervals and comparisons"
        lines.append(f"Some scores are between 0 and 1. Accuracy{counting} count only a score of 1.")
    lines += [
        f"{each.a} against {each.b}: with each item weighing the same, the difference is {each.item_difference:+.3f}, "
        "outside the interval. Large and small groups disagree."
        for each in study.comparisons
        if each.item_difference is not None and not each.low <= each.item_difference <= each.high
    ]
    return lines


def _merged(answer: Answer, flags: list[Flag]) -> Iterator[str]:
    """Gives one line for each system and each thing that happened, over all of the system's cells."""
    entries, names = {entry.cell: entry for entry in answer.study.summary}, answer.arms.cell_names
    alike: defaultdict[tuple[str, str], list[Flag]] = defaultdict(list)
    for flag in flags:
        if flag.spans_cells:
            alike[answer.study.name_of(entries[flag.cell], "family"), flag.what] = [flag]
        elif flag.cell in names:
            alike[entries[flag.cell].system, flag.what].append(flag)
    for (system, what), own in alike.items():
        line = f"{names[own[0].cell] if len(own) == 1 and not own[0].spans_cells else system} {what}"
        if own[0].items is not None:
            line += f" on {sum(flag.items or 0 for flag in own)} of {sum(entries[flag.cell].n for flag in own)} items"
        if len(own) > 1:
            budgets = list(dict.fromkeys(entries[flag.cell].budget for flag in own))
            line += f", under the budgets {', '.join(budgets)}" if len(budgets) > 1 else f", in {len(own)} cells"
        yield " ".join([f"{line}.", *dict.fromkeys(flag.advice for flag in own if flag.advice)])


def reason_lines(study: StoredStudy, folder: Path) -> list[str]:
    """Gives each distinct reason for an execution error with its count and first row, the commonest first."""
    calibration = (row for each in study.calibrations for row in each.evidence)
    counts: Counter[str] = Counter()
    first_rows: dict[str, str] = {}
    for row in chain(calibration, read_rows(folder, study)):
        if row.error is not None:
            reason = f"in scoring the reply: {row.error}" if row.error_in_scorer else row.error
            counts[reason] += 1
            first_rows.setdefault(reason, f"{row.cell}, {row.item_id}")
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
