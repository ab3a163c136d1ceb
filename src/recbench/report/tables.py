"""A study's tables, and the meanings of their columns for a reader who has never seen recbench."""

from collections.abc import Callable
from dataclasses import replace

from recbench.analysis.pick import Arm, Match, RowSums
from recbench.formats.money import dollars
from recbench.formats.reading import rules_of
from recbench.formats.sides import confidence_of
from recbench.formats.study import Comparison, StoredStudy
from recbench.report.answer import Answer
from recbench.report.judges import missed_probes
from recbench.report.slices import Slice
from recbench.systems.details import Figures, Table, shown

COMPARISONS = "Paired comparisons"
_COST = "cost per 1,000"
_MOST_SLICED = 12
_TERMS = {
    "slice": "The items with one expected answer, label or JSON field, with the widest gap between systems first. "
    "Each system has its summed score there. No claim is made.",
    "system": "What stands between an item and the model. raw passes the whole text on, and “at 300” is a budget: "
    "the tokens that a compressor may keep.",
    "cell": "One combination of system, model, family, prompt, budget and seed.",
    "family": "A source of items, with its checker.",
    "accuracy": "The share of right replies. In brackets or beside it is its 95% interval.",
    "mean score": "The average of the checker's scores, which run from 0 to 1.",
    "points": "The score minus that of the system in the title, in percentage points. Each item weighs the same.",
    "tokens an item": "The tokens that the backend counted for one question, over all of its calls.",
    "change": "The figure before it, against that of the system in the title.",
    _COST: "What 1,000 requests cost with all of their calls, if this system ran alone with a prompt cache.",
    "without caching": "What 1,000 requests cost with every prompt token at the full price.",
    "uncached input": "Prompt tokens at the full price, with cache reads or writes that have no price of their own.",
    "cache reads": "The start of a prompt that this system had sent before. Rewriting the history loses these.",
    "cache writes": "The rest of a prompt that is long enough for the cache.",
    "output": "The replies, with any reasoning.",
    "self-reported": "What the system says that it spent on calls of its own. Nothing checks that.",
    "exact format": "Replies that are the answer and nothing else.",
    "errors": "Items on which a call or the system failed. They count as wrong.",
    "cost": "That of all the cell's calls, if it ran alone with a prompt cache.",
    "reused": "Calls whose reply came from an identical earlier call.",
    "median s": "Seconds for a call, under this run's load. The next column is the 95th percentile.",
    "cached tokens": "Prompt tokens that the server says it read from its cache in this run. No bill rests on them.",
    "completion": "The share of calls that ended by themselves, without an error or the token limit.",
    "margin": "The loss that the test of “no worse” accepts: 0.05 is five points.",
    "n": "Distinct items that both sides ran.",
    "groups": "Questions on one document are a group, and count as one piece of evidence.",
    "a only": "Items on which a scored higher. “b only” counts the reverse.",
    "difference": "The score of a minus that of b, and its interval at the level of the test.",
    "exact p": "How often chance alone would give a result this far from a tie, or from the margin.",
    "adjusted p": "The same, corrected for the number of comparisons. A claim needs it within the threshold.",
    "p with unknowns": "The adjusted p with each unknown outcome counted against the claim. This one decides.",
    "tokens a/b": "The total tokens of a over those of b.",
}


def terms_of(table: Table) -> dict[str, str]:
    known = _TERMS | dict(table.terms)
    names = ["difference" if column.startswith("difference") else column for column in table.columns]
    return {name: known[name] for name in names if name in known}


def gates_line(study: StoredStudy) -> str:
    results = [f"{gate.name} {'passed' if gate.passed else f'FAILED ({gate.failures})'}" for gate in study.gates]
    if study.regressions is not None:
        results.insert(0, f"regression FAILED ({len(study.regressions)})" if study.regressions else "regression passed")
    return f"Gates: {', '.join(results) or 'none declared'}."


def overview(answer: Answer) -> Table:
    """The terminal shows this table and the report opens with it. It has a line for each arm."""
    study, arms = answer.study, answer.arms.all
    matches = {match.arm.name: match for match in answer.ranking.matches} if answer.ranking else {}

    def against_the_reference(text_of: Callable[[Match], str]) -> Callable[[Arm], str]:
        return lambda arm: text_of(matches[arm.name]) if arm.name in matches else ""

    def name(arm: Arm) -> str:
        return f"{arm.name} (pick)" if answer.pick and arm is answer.pick.match.arm else arm.name

    columns: dict[str, Callable[[Arm], str]] = {
        "system": name,
        "right": lambda arm: f"{arm.totals.right}/{arm.totals.n}",
    }
    if study.is_graded:
        columns["mean score"] = lambda arm: f"{arm.totals.mean_score:.3f}"
    lead, *others = _spending(answer).items()
    columns[lead[0]] = lead[1]
    if matches:
        columns["change"] = against_the_reference(lambda match: match.change)
        columns["points"] = against_the_reference(lambda match: f"{match.lead * 100:+z.1f}")
    columns["accuracy"] = _with_its_interval
    columns |= dict(others)
    if study.errors:
        columns["errors"] = lambda arm: str(arm.totals.errors)
    title = f"Results, against {answer.ranking.reference.name}" if answer.ranking and matches else "Results"
    if len({arm.totals.n for arm in arms}) > 1 and matches:
        title += " (change and points are on the items that both ran)"
    return Table(title, list(columns), [[value(arm) for value in columns.values()] for arm in arms])


def _spending(answer: Answer) -> dict[str, Callable[[Arm], str]]:
    """Returns the columns of tokens and money. The first is the one that counts."""
    arms = answer.arms

    def if_priced(amount: Callable[[RowSums], float]) -> Callable[[Arm], str]:
        return lambda arm: dollars(amount(arm.totals)) if arms.is_priced(arm) else "no price"

    tokens: dict[str, Callable[[Arm], str]] = {"tokens an item": lambda arm: f"{arm.totals.tokens / arm.totals.n:.0f}"}
    money = {_COST: if_priced(lambda totals: totals.cost_per_1000)} if any(a.totals.cost for a in arms.all) else {}
    has_cache_prices = any(pin.prices.depend_on_a_cache for pin in answer.study.protocol.models.values())
    if money and has_cache_prices and rules_of(answer.study).KNOWS_THE_BILL:
        money["without caching"] = if_priced(lambda totals: totals.cost_per_1000_without_cache)
    return money | tokens if arms.by_cost else tokens | money


def _with_its_interval(arm: Arm) -> str:
    text = f"{arm.totals.right / arm.totals.n:.0%}"
    if arm.interval is None:
        return text
    low, high = arm.interval
    return f"{text} ({low * 100:.0f} to {high * 100:.0f})"


def study_tables(answer: Answer) -> list[Table]:
    study, many_families = answer.study, len(answer.study.protocol.families) > 1
    found = [_bills(answer), *([_by_family(study)] if many_families else [])]
    found += [_accuracy(answer, is_minor=many_families and not study.is_graded), _slices(answer)]
    found += answer.diagnosis.tables()
    if any(entry.correct < entry.n for entry in study.summary):
        found.append(_causes(answer, is_minor=many_families))
    found.append(missed_probes(study, answer.folder))
    found += [answer.labels.differences()] if answer.labels else []
    return [table for table in (*found, _calls(answer), _comparisons(study)) if table.rows]


def _bills(answer: Answer) -> Table:
    rows = [[name, *map(dollars, [sum(own.values()), *own.values()])] for name, own in answer.bills.items()]
    return Table("The bill in parts", ["system", _COST, *next(iter(answer.bills.values()), ())], rows)


def _per_cell(title: str, answer: Answer, line_of: Callable[[Figures], dict[str, object]], *, is_minor: bool) -> Table:
    lines = {cell: line_of(figures) for cell, figures in answer.diagnosis.figures.items()}
    columns = ["cell", *next(iter(lines.values()))]
    return Table(title, columns, [[cell, *map(str, line.values())] for cell, line in lines.items()], is_minor)


def _accuracy(answer: Answer, *, is_minor: bool) -> Table:
    is_graded = answer.study.is_graded

    def line(figures: Figures) -> dict[str, object]:
        return {
            "correct": "{correct}/{n}".format(**figures),
            "accuracy": shown(figures["accuracy"], ".3f"),
            "95% interval": "{wilson_low:.3f} to {wilson_high:.3f}".format(**figures),
            **({"mean score": shown(figures["mean_score"], ".3f")} if is_graded else {}),
            "exact format": figures["format_exact"],
            "errors": figures["errors"],
            "tokens an item": shown(figures["total_tokens"]),
        }

    return _per_cell("Accuracy", answer, line, is_minor=is_minor)


def _slices(answer: Answer) -> Table:
    arms = answer.arms.all[:_MOST_SLICED]
    totals = [answer.slices.totals(arm.cells) for arm in arms]

    def gap(each: Slice) -> float:
        scores = [own[each][0] / own[each][1] for own in totals if own[each][1]]
        return max(scores, default=0.0) - min(scores, default=0.0)

    slices = sorted(answer.slices.all, key=gap, reverse=True)
    rows = [[str(each), *(f"{round(own[each][0], 1):g}/{own[each][1]}" for own in totals)] for each in slices]
    title = "By slice" if len(arms) == len(answer.arms.all) else f"By slice, for the first {len(arms)} systems"
    return Table(title, ["slice", *(arm.name for arm in arms)], rows, is_minor=len(rows) > _MOST_SLICED)


def _causes(answer: Answer, *, is_minor: bool) -> Table:
    causes = answer.diagnosis.causes

    def line(figures: Figures) -> dict[str, object]:
        return {cause.label: figures.get("causes", {}).get(name, "-") for name, cause in causes.items()}

    return replace(_per_cell("Causes of misses", answer, line, is_minor=is_minor), terms=dict(causes.values()))


def _calls(answer: Answer) -> Table:
    def line(figures: Figures) -> dict[str, object]:
        return {
            "calls": figures["calls"],
            "reused": figures["reused_calls"],
            "median s": shown(figures["latency_p50_s"], ".2f"),
            "95th pct s": shown(figures["latency_p95_s"], ".2f"),
            "cached tokens": shown(figures["cached_tokens"]),
            "output tokens": figures["output_tokens"],
            "of them reasoning": shown(figures["reasoning_tokens"]),
            "completion": shown(figures["completion_rate"], ".2f"),
            "cost": dollars(figures["cost"]) if figures["cost"] else "-",
        }

    return _per_cell("Calls", answer, line, is_minor=not any(entry.cost for entry in answer.study.summary))


def _by_family(study: StoredStudy) -> Table:
    grid: dict[str, dict[str, tuple[int, int]]] = {family: {} for family in (*study.protocol.families, "all")}
    for entry in study.summary:
        arm = study.name_of(entry, "model", "prompt", "budget")
        for family in (entry.family, "all"):
            right, n = grid[family].get(arm, (0, 0))
            grid[family][arm] = (right + entry.correct, n + entry.n)
    arms = list(grid["all"])
    rows = [
        [family, *("{}/{}".format(*own[arm]) if arm in own else "-" for arm in arms)] for family, own in grid.items()
    ]
    return Table("Family by system", ["family", *arms], rows)


def _comparisons(study: StoredStudy) -> Table:
    results = study.comparisons
    levels = set(map(confidence_of, results))
    columns: dict[str, Callable[[Comparison], object]] = {
        "a": lambda each: each.a,
        "b": lambda each: each.b,
        "margin": lambda each: "-" if each.margin is None else f"{each.margin:g}",
        "n": lambda each: each.n,
        "groups": lambda each: f"{each.groups} of {each.planned_groups}" if each.stopped_early else each.groups,
        "a only": lambda each: each.a_only,
        "b only": lambda each: each.b_only,
        f"difference ({' or '.join(sorted(levels))})": lambda each: (
            f"{each.difference:+.3f} ({each.low:+.3f} to {each.high:+.3f})"
        ),
        "exact p": lambda each: f"{each.p_exact:.4g}",
        "adjusted p": lambda each: f"{each.p_adjusted:.4g}",
        "p with unknowns": lambda each: shown(each.p_if_answered, ".4g"),
        "tokens a/b": _token_ratio,
    }
    if all(each.p_if_answered in (None, each.p_adjusted) or each.level is None for each in results):
        del columns["p with unknowns"]
    if not any(each.margin for each in results):
        del columns["margin"]
    if not any(each.method == "betting" for each in results):
        del columns["groups"]
    rows = [[str(value(each)) for value in columns.values()] for each in results]
    return Table(COMPARISONS, list(columns), rows)


def _token_ratio(result: Comparison) -> str:
    text = shown(result.token_ratio, ".2f")
    if result.margin is None or result.token_ratio_low is None:
        return text
    return f"{text} ({result.token_ratio_low:.2f} to {result.token_ratio_high:.2f})"
