"""What a reader should know about a system before trusting its figures, and what to try."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from recbench.formats.protocol import SystemPin
from recbench.formats.reading import read_rows
from recbench.formats.study import Study, Summary
from recbench.report.arms import cell_names
from recbench.report.tables import is_graded
from recbench.tokens import count_tokens

_HEADROOMS_RATIO = (
    "Its ratio acts only on its text compressor, which needs headroom-ai[ml] and its weights in system.python."
)


class _Count(NamedTuple):
    """Something that happened on some of a cell's items."""

    entry: Summary
    what: str
    items: int | None
    """None if it is said of the cell as a whole."""
    advice: str = ""


def flag_lines(study: Study, folder: Path) -> list[str]:
    counts = [count for entry in study.summary for count in _of_cell(study, entry)]
    lines = [*_merged(study, [*counts, *_about_retrievals(study, folder)]), *_same_under_budgets(study, folder)]
    if is_graded(study):
        counting = (
            "Accuracy, intervals and comparisons" if study.is_before_fourth_format else "Accuracy and its interval"
        )
        lines.append(f"Some scores are between 0 and 1. {counting} count only a score of 1.")
    lines += [
        f"{each.a} against {each.b}: with each item weighing the same, the difference is {each.item_difference:+.3f}, "
        "outside the interval. Large and small groups disagree."
        for each in study.comparisons
        if each.item_difference is not None and not each.low <= each.item_difference <= each.high
    ]
    return lines


def _merged(study: Study, counts: list[_Count]) -> Iterator[str]:
    """One line for each system and each thing that happened, over all of the system's cells."""
    alike: defaultdict[tuple[str, str], list[_Count]] = defaultdict(list)
    names = cell_names(study)
    for count in counts:
        if count.entry.cell in names:
            alike[count.entry.system, count.what].append(count)
    for (system, what), own in alike.items():
        entries = [count.entry for count in own]
        line = f"{names[entries[0].cell] if len(own) == 1 else system} {what}"
        if own[0].items is not None:
            line += f" on {sum(count.items or 0 for count in own)} of {sum(entry.n for entry in entries)} items"
        if len(own) > 1:
            budgets = list(dict.fromkeys(entry.budget for entry in entries))
            line += f", under the budgets {', '.join(budgets)}" if len(budgets) > 1 else f", in {len(own)} cells"
        yield " ".join([f"{line}.", *dict.fromkeys(count.advice for count in own if count.advice)])


def _of_cell(study: Study, entry: Summary) -> Iterator[_Count]:
    pin = study.protocol.systems[entry.system]
    if entry.unchanged:
        advice = _for_unchanged_input(pin, entry, study.protocol.budgets[entry.budget].active_tokens)
        yield _Count(entry, "returned its input unchanged", entry.unchanged, advice)
    if (entry.active_tokens or 0) > (entry.input_tokens or 0):
        yield _Count(entry, "returned more tokens than it was given", None, "Try longer documents.")
    if entry.over_budget and pin.gets_budget:  # earlier formats counted it for a system that gets none
        yield _Count(entry, "overran its budget", entry.over_budget)
    if entry.self_reported:
        yield _Count(entry, "added self-reported tokens", entry.self_reported, "Nothing checks those.")
    if entry.malformed_tool_calls:
        yield _Count(entry, "got a malformed tool call", entry.malformed_tool_calls)


def _about_retrievals(study: Study, folder: Path) -> Iterator[_Count]:
    protocol = study.protocol
    by_tool = {
        entry.cell: entry
        for entry in study.summary
        if entry.retrievals and protocol.systems[entry.system].behaviour.trigger == "tool"
    }
    with_passages: Counter[str] = Counter()
    over_the_cap: Counter[str] = Counter()
    for row in read_rows(folder) if by_tool else ():
        if row.retrieval and row.cell in by_tool:
            cap = protocol.budgets[by_tool[row.cell].budget].evidence_tokens
            with_passages[row.cell] += bool(row.retrieval.excerpts)
            over_the_cap[row.cell] += any(count_tokens(each.text) > cap for each in row.retrieval.excerpts)
    for cell, entry in by_tool.items():
        if not with_passages[cell] and not entry.unchanged:
            is_users = protocol.systems[entry.system].kind == "mcp"
            advice = "Check system.evidence, and what it keeps in {store}." if is_users else "See the model's queries."
            yield _Count(entry, "found no passage for any item that retrieved", None, advice)
        if over_the_cap[cell]:
            yield _Count(entry, "retrieved a passage over the cap on evidence", over_the_cap[cell])


def _for_unchanged_input(pin: SystemPin, entry: Summary, budget: int) -> str:
    if pin.gets_budget and entry.input_tokens is not None and entry.input_tokens <= budget:
        return "The average input fits the budget: try a smaller one, or longer documents."
    if pin.kind == "entroly" and pin.settings.get("entry") != "compress":
        return "Its proxy path declines prose and plain logs: try system.entry=compress."
    if pin.kind == "headroom":
        return "It cuts long JSON arrays and logs: try longer documents. Prose needs headroom-ai[ml] in system.python."
    return "Try a smaller budget, and check that it handles this kind of text."


def _same_under_budgets(study: Study, folder: Path) -> list[str]:
    """The rows are read only if a compressor ran under several budgets."""
    protocol = study.protocol
    alike: defaultdict[tuple[object, ...], list[Summary]] = defaultdict(list)
    for entry in study.summary:
        if protocol.systems[entry.system].behaviour.mode == "compress":
            alike[entry.system, entry.model, entry.family, entry.prompt, entry.seed].append(entry)
    sweeps = [entries for entries in alike.values() if len(entries) > 1]
    # A study that stops early may have more rows under one budget than under another.
    compared = {entry.cell: min(each.n for each in entries) for entries in sweeps for entry in entries}
    digests = _digests_of_output(folder, compared)
    lines = []
    for entries in sweeps:
        by_output: defaultdict[str, list[str]] = defaultdict(list)
        for entry in entries:
            if entry.cell in digests:
                by_output[digests[entry.cell]].append(entry.budget)
        for labels in by_output.values():
            if len({(protocol.budgets[each].active_tokens, protocol.budgets[each].ratio) for each in labels}) > 1:
                name = study.name_of(entries[0], "family")
                advice = _for_same_output(protocol.systems[entries[0].system])
                lines.append(f"{name} gave the same compressed text under the budgets {', '.join(labels)}. {advice}")
    return list(dict.fromkeys(lines))


def _digests_of_output(folder: Path, rows_by_cell: dict[str, int]) -> dict[str, str]:
    """Of the compressed texts in the first rows of each cell that has any."""
    digests: defaultdict[str, hashlib._Hash] = defaultdict(hashlib.sha256)
    seen: Counter[str] = Counter()
    for row in read_rows(folder) if rows_by_cell else ():
        seen[row.cell] += 1
        if row.compression and seen[row.cell] <= rows_by_cell.get(row.cell, 0):
            digests[row.cell].update(row.compression.active_sha256.encode())
    return {cell: digest.hexdigest() for cell, digest in digests.items()}


def _for_same_output(pin: SystemPin) -> str:
    if pin.kind == "headroom" and pin.settings.get("profile"):
        return "Its profile overrides the budget: system.profile=null passes that on."
    if not pin.gets_budget:
        return "It takes no budget."
    if pin.kind == "headroom":
        return _HEADROOMS_RATIO
    return "Only the cap on retrieved evidence differs." if pin.behaviour.retrieves else "They are one point."
