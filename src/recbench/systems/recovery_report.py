"""The tables and flags that a report shows for compressors."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from recbench.systems.details import Figures, Flag, Table, Totals, shown

_TERMS = {
    "first pass": "Items that were right without retrieval.",
    "retrievals": "Items for which dropped text was fetched again.",
    "recoveries": "Items that were right after a retrieval.",
    "needless": "The model asked for retrieval, though the answer was in sight.",
    "missed": "The answer had been dropped, and the model did not ask.",
    "precision": "The share of requests for retrieval that were needed.",
    "recall": "The share of needed retrievals that the model asked for.",
    "absent missed": "The record is not there, and the model did not reply NOT_FOUND. It may have invented a value.",
    "active ratio": "The compressed text's tokens over the input's.",
    "effective ratio": "The same, with the retrieved evidence added.",
    "billed ratio": "The same for the context of all calls, so a second call counts the text again.",
    "input tokens": "Of an item's whole text, on average.",
    "context tokens": "The tokens of the context in all of an item's calls, on average.",
    "unchanged": "Items whose text the compressor returned as it was.",
    "over budget": "Items whose compressed text is longer than the budget.",
}


def recovery_tables(cells: Sequence[Totals]) -> list[Table]:
    """Pipelines are left out, since nothing records how much of the context they kept."""
    if not any(each.setup.pin.behaviour.compresses for each in cells):
        return []
    cells = [each for each in cells if each.setup.pin.behaviour.uses_prompt]
    return [_table("Retrieval", cells, _retrieval), _table("Context, as shares of the total input", cells, _context)]


def _table(title: str, cells: Sequence[Totals], line_of: Callable[[Totals, Figures], dict[str, str]]) -> Table:
    lines = {each.setup.cell.name: line_of(each, each.details.summary(each)) for each in cells}
    columns = ["cell", *next(iter(lines.values()))]
    return Table(title, columns, [[name, *line.values()] for name, line in lines.items()], terms=_TERMS)


def _retrieval(cell: Totals, figures: Figures) -> dict[str, str]:
    retrieves = cell.setup.pin.behaviour.retrieves
    return {
        "first pass": shown(figures["first_pass_correct"]),
        "retrievals": shown(figures["retrievals"] if retrieves else None),
        "recoveries": shown(figures["recoveries"] if retrieves else None),
        "needless": shown(figures["needless_retrievals"]),
        "missed": shown(figures["missed_retrievals"]),
        "precision": shown(figures["retrieval_precision"], ".2f"),
        "recall": shown(figures["retrieval_recall"], ".2f"),
        "absent missed": shown(figures["absent_missed"]),
    }


def _context(cell: Totals, figures: Figures) -> dict[str, str]:
    whole = figures["input_tokens"]
    return {
        **{
            f"{size} ratio": shown(figures[f"{size}_tokens"] / whole if whole else None, ".4f")
            for size in ("active", "effective", "billed")
        },
        "input tokens": shown(whole),
        "context tokens": shown(figures["billed_tokens"]),
        "unchanged": shown(figures["unchanged"]),
        "over budget": shown(figures["over_budget"] if cell.setup.pin.gets_budget else None),
    }


def recovery_flags(cells: Sequence[Totals]) -> Iterator[Flag]:
    compressors = [each for each in cells if each.setup.pin.behaviour.compresses]
    for cell in compressors:
        name, pin, sums = cell.setup.cell.name, cell.setup.pin, cell.sums
        if sums["unchanged"]:
            advice = _advice(cell, "unchanged", "Try a smaller budget, and check that it handles this kind of text.")
            if pin.gets_budget and sums["input_tokens"] <= cell.rows * cell.setup.budget.active_tokens:
                advice = "The average input fits the budget: try a smaller one, or longer documents."
            yield Flag(name, "returned its input unchanged", sums["unchanged"], advice)
        if sums["active_tokens"] > sums["input_tokens"]:
            yield Flag(name, "returned more tokens than it was given", advice="Try longer documents.")
        if sums["over_budget"]:
            yield Flag(name, "overran its budget", sums["over_budget"])
        if pin.behaviour.tools and sums["retrievals"] and not sums["found_by_tool"] and not sums["unchanged"]:
            advice = _advice(cell, "nothing_found", "See the model's queries.")
            yield Flag(name, "found no passage for any item that retrieved", advice=advice)
        if sums["over_the_cap"]:
            yield Flag(name, "retrieved a passage over the cap on evidence", sums["over_the_cap"])
    yield from _same_under_budgets(compressors)


def _same_under_budgets(cells: Sequence[Totals]) -> Iterator[Flag]:
    alike: defaultdict[object, list[Totals]] = defaultdict(list)
    for each in cells:
        if fingerprint := each.sums["fingerprint"]:
            alike[each.setup.cell.model_copy(update={"name": "", "budget": ""}), fingerprint].append(each)
    for same in alike.values():
        if len({(each.setup.budget.active_tokens, each.setup.budget.ratio) for each in same}) > 1:
            pin = same[0].setup.pin
            usual = "Only the cap on retrieved evidence differs." if pin.behaviour.retrieves else "They are one point."
            advice = _advice(same[0], "same_output", usual if pin.gets_budget else "It takes no budget.")
            budgets = ", ".join(each.setup.cell.budget for each in same)
            what = f"gave the same compressed text under the budgets {budgets}"
            yield Flag(same[0].setup.cell.name, what, advice=advice, spans_cells=True)


def _advice(cell: Totals, problem: str, usual: str) -> str:
    return cell.system.advice(cell.setup.pin).get(problem, usual)
