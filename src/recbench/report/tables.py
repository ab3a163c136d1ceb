"""A study's tables as plain text, which the terminal, Markdown and HTML each escape in their own way."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from recbench.formats.rows import Cause
from recbench.formats.study import Comparison, Study, Summary

COMPARISONS = "Paired comparisons"
CAUSES = {
    Cause.READER_MISSED_CONTEXT: "missed in context",
    Cause.DROPPED: "dropped",
    Cause.DID_NOT_ASK: "dropped, not asked",
    Cause.RETRIEVAL_MISSED: "retrieval missed",
    Cause.READER_MISSED_EVIDENCE: "missed in evidence",
    Cause.BAD_FORMAT: "bad format",
    Cause.TOKEN_LIMIT: "token limit",
    Cause.REFUSAL: "refusal",
    Cause.EXECUTION_ERROR: "execution error",
}


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[str]]
    detail: bool = False
    """Left out of the Markdown summary."""


def study_tables(study: Study) -> list[Table]:
    many_families = len(study.protocol.families) > 1
    found = [_by_family(study)] if many_families else []
    found += [_accuracy(study, detail=many_families), *_routing(study)]
    if any(pin.behaviour.mode == "compress" for pin in study.protocol.systems.values()):
        found += [_recovery(study), _context(study)]
    causes: dict[str, Callable[[Summary], object]] = {
        label: partial(cause_count, study, cause) for cause, label in CAUSES.items()
    }
    missed = any(entry.correct < entry.n for entry in study.summary)
    found += [_per_cell("Causes of misses", study, causes, detail=many_families)] if missed else []
    return [table for table in (*found, _calls(study), _comparisons(study)) if table.rows]


def _arm_of(study: Study, entry: Summary) -> str:
    """The cell's name without its family and seed."""
    return study.name_of(entry, "model", "prompt", "budget")


def _family_grid(study: Study) -> dict[str, dict[str, tuple[int, int]]]:
    """Right answers and items, by family and arm."""
    grid: dict[str, dict[str, tuple[int, int]]] = {family: {} for family in (*study.protocol.families, "all")}
    for entry in study.summary:
        for family in (entry.family, "all"):
            right, n = grid[family].get(arm := _arm_of(study, entry), (0, 0))
            grid[family][arm] = (right + entry.correct, n + entry.n)
    return grid


def gates_line(study: Study) -> str:
    results = [f"{gate.name} {'passed' if gate.passed else f'FAILED ({gate.failures})'}" for gate in study.gates]
    return f"Gates: {', '.join(results) or 'none declared'}."


def is_graded(study: Study) -> bool:
    return any(entry.mean_score != entry.accuracy for entry in study.summary)


def _per_cell(
    title: str, study: Study, columns: dict[str, Callable[[Summary], object]], *, detail: bool = False
) -> Table:
    rows = [[entry.cell, *(str(value(entry)) for value in columns.values())] for entry in study.summary]
    return Table(title, ["cell", *columns], rows, detail)


def cause_of(study: Study, system: str, cause: Cause) -> Cause:
    """Earlier formats spoke of retrieval also for a system that has none."""
    is_about_retrieval = cause in (Cause.DID_NOT_ASK, Cause.RETRIEVAL_MISSED)
    return Cause.DROPPED if is_about_retrieval and not study.protocol.systems[system].behaviour.retrieves else cause


def cause_count(study: Study, cause: Cause, entry: Summary) -> int:
    return sum(count for stored, count in entry.causes.items() if cause_of(study, entry.system, stored) is cause)


def _figure(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def _accuracy(study: Study, *, detail: bool) -> Table:
    columns: dict[str, Callable[[Summary], object]] = {
        "correct": lambda entry: f"{entry.correct}/{entry.n}",
        "accuracy": lambda entry: f"{entry.accuracy:.3f}",
        "95% interval": lambda entry: f"{entry.wilson_low:.3f} to {entry.wilson_high:.3f}",
        "mean score": lambda entry: f"{entry.mean_score:.3f}",
        "exact format": lambda entry: entry.format_exact,
        "errors": lambda entry: entry.errors,
        "tokens an item": lambda entry: _figure(entry.total_tokens, 0),
    }
    if not is_graded(study):
        del columns["mean score"]
    return _per_cell("Accuracy", study, columns, detail=detail and not is_graded(study))


def _without_pipelines(study: Study) -> Study:
    """Nothing records how much of the context a pipeline kept or retrieved."""
    kept = [entry for entry in study.summary if study.protocol.systems[entry.system].behaviour.mode != "pipeline"]
    return study.model_copy(update={"summary": tuple(kept)})


def _recovery(study: Study) -> Table:
    def for_retrievers(value: Callable[[Summary], float | None], digits: int = 0) -> Callable[[Summary], object]:
        systems = study.protocol.systems
        return lambda entry: _figure(value(entry) if systems[entry.system].behaviour.retrieves else None, digits)

    columns: dict[str, Callable[[Summary], object]] = {
        "first pass": lambda entry: entry.first_pass_correct,
        "retrievals": for_retrievers(lambda entry: entry.retrievals),
        "recoveries": for_retrievers(lambda entry: entry.recoveries),
        "needless": for_retrievers(lambda entry: entry.needless_retrievals),
        "missed": for_retrievers(lambda entry: entry.missed_retrievals),
        "precision": for_retrievers(lambda entry: entry.retrieval_precision, 2),
        "recall": for_retrievers(lambda entry: entry.retrieval_recall, 2),
        "inventions": lambda entry: entry.inventions,
    }
    return _per_cell("Retrieval", _without_pipelines(study), columns)


def _context(study: Study) -> Table:
    columns: dict[str, Callable[[Summary], object]]
    if study.is_before_fourth_format:
        title = "Context, as means over items"
        columns = {
            "active ratio": lambda entry: f"{entry.active_ratio:.4f}",
            "effective ratio": lambda entry: f"{entry.effective_ratio:.4f}",
            "billed ratio": lambda entry: f"{entry.billed_ratio:.4f}",
        }
    else:
        title = "Context, as shares of the total input"
        columns = {
            "active ratio": lambda entry: _share_of_input(entry.active_tokens, entry),
            "effective ratio": lambda entry: _share_of_input(entry.effective_tokens, entry),
            "billed ratio": lambda entry: _share_of_input(entry.billed_tokens, entry),
            "input tokens": lambda entry: _figure(entry.input_tokens, 0),
        }
    columns["billed tokens"] = lambda entry: f"{entry.billed_tokens:.0f}"
    columns["unchanged"] = lambda entry: entry.unchanged
    columns["over budget"] = lambda entry: (
        entry.over_budget if study.protocol.systems[entry.system].gets_budget else "-"
    )
    return _per_cell(title, _without_pipelines(study), columns)


def _share_of_input(tokens: float | None, entry: Summary) -> str:
    return f"{tokens / entry.input_tokens:.4f}" if tokens is not None and entry.input_tokens else "-"


def _calls(study: Study) -> Table:
    columns: dict[str, Callable[[Summary], object]] = {
        "calls": lambda entry: entry.calls,
        "reused": lambda entry: entry.reused_calls,
        "median s": lambda entry: _figure(entry.latency_p50_s, 2),
        "95th pct s": lambda entry: _figure(entry.latency_p95_s, 2),
        "cached tokens": lambda entry: _figure(entry.cached_tokens, 0),
        "output tokens": lambda entry: entry.output_tokens,
        "of them reasoning": lambda entry: _figure(entry.reasoning_tokens, 0),
        "completion": lambda entry: f"{entry.completion_rate:.2f}",
        "cost": lambda entry: f"{entry.cost:.4g}",
    }
    return _per_cell("Calls", study, columns, detail=not any(entry.cost for entry in study.summary))


def _by_family(study: Study) -> Table:
    grid = _family_grid(study)
    arms = list(grid["all"])
    rows = [
        [family, *("{}/{}".format(*own[arm]) if arm in own else "-" for arm in arms)] for family, own in grid.items()
    ]
    return Table("Family by system", ["family", *arms], rows)


def _routing(study: Study) -> list[Table]:
    by_cell = {entry.cell: entry for entry in study.summary}
    models = [model for model in study.protocol.models if any(model in r.scores for r in study.routing if r.evidence)]
    rows = []
    for routing in study.routing:
        size, entry = len(routing.evidence) // len(routing.scores), by_cell[routing.cell]
        scores = [f"{routing.scores[model]}/{size}" if model in routing.scores else "-" for model in models]
        label = entry.family if len(study.routing) == len(study.protocol.families) else entry.cell
        rows.append([label, *scores, routing.chosen, f"{entry.tool_answers}/{entry.n}"])
    bounds = [
        [
            f"{each.system} prompt={each.prompt} budget={each.budget} seed={each.seed}"
            if len(study.router_bounds) > 1
            else each.system,
            f"{each.router}/{each.n}",
            f"{each.best_model}: {each.best_model_correct}/{each.n}",
            f"{each.hindsight_upper_bound}/{each.n}",
        ]
        for each in study.router_bounds
    ]
    return [
        Table("Routing, by calibration score", ["family", *models, "routed to", "by tool"], rows),
        Table(
            "The router beside its bounds",
            ["system", "router", "best single model", "hindsight (upper bound)"],
            bounds,
        ),
    ]


def _comparisons(study: Study) -> Table:
    results = study.comparisons
    confidence = results[0].confidence if results else 0.95
    columns: dict[str, Callable[[Comparison], object]] = {
        "a": lambda each: each.a,
        "b": lambda each: each.b,
        "margin": lambda each: "-" if each.margin is None else f"{each.margin:g}",
        "n": lambda each: each.n,
        "groups": lambda each: f"{each.groups} of {each.planned_groups}" if each.stopped_early else each.groups,
        "a only": lambda each: each.a_only,
        "b only": lambda each: each.b_only,
        f"difference ({confidence * 100:g}%)": lambda each: (
            f"{each.difference:+.3f} ({each.low:+.3f} to {each.high:+.3f})"
        ),
        "exact p": lambda each: f"{each.p_exact:.4g}",
        "adjusted p": lambda each: f"{each.p_adjusted:.4g}",
        "tokens a/b": _token_ratio,
    }
    if not any(each.margin for each in results):
        del columns["margin"]
    if not any(each.method == "betting" for each in results):
        del columns["groups"]
    rows = [[str(value(each)) for value in columns.values()] for each in results]
    return Table(COMPARISONS, list(columns), rows)


def _token_ratio(result: Comparison) -> str:
    text = _figure(result.token_ratio, 2)
    if result.margin is None or result.token_ratio_low is None:
        return text
    return f"{text} ({result.token_ratio_low:.2f} to {result.token_ratio_high:.2f})"
