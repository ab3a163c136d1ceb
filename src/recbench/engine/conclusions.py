"""Gates, comparisons and claims, from the tallies of a finished study."""

from collections import Counter
from collections.abc import Mapping, Sequence

from recbench.core.item import Phase
from recbench.engine.ledger import Standing, standing
from recbench.engine.tally import Tally
from recbench.formats import wording
from recbench.formats.ledger import Entry
from recbench.formats.protocol import Pairing, Protocol
from recbench.formats.study import Comparison, Gate, RouterBounds, Routing, Summary
from recbench.stats import holm, mcnemar, tango


def check_gates(protocol: Protocol, tallies: Sequence[Tally], routings: Sequence[Routing]) -> tuple[Gate, ...]:
    calibration_errors = sum(row.error is not None for routing in routings for row in routing.evidence)
    failures = {
        "complete_matrix": sum(len(t.correct) != protocol.families[t.cell.family].n for t in tallies),
        "no_errors": calibration_errors + sum(tally.counts["errors"] for tally in tallies),
        "exact_evidence": sum(tally.counts["inexact"] for tally in tallies),
        "no_oracle": sum(tally.counts["oracle"] for tally in tallies),
    }
    declared = {name: count for name, count in failures.items() if getattr(protocol.gates, name)}
    if (least := protocol.gates.raw_accuracy) is not None:
        raw = [sum(t.correct) / len(t.correct) for t in tallies if protocol.systems[t.cell.system].kind == "raw"]
        declared["raw_accuracy"] = sum(accuracy < least for accuracy in raw) if raw else 1
    return tuple(Gate(name=name, passed=not count, failures=count) for name, count in declared.items())


def count_pairs(pairing: Pairing, tallies: Mapping[str, Tally]) -> tuple[int, int, int]:
    """Items, and those that only a or only b got right. An item counts once, where it first appears."""
    seen: set[int] = set()
    outcomes: Counter[int] = Counter()
    for a, b in zip(pairing.a_cells, pairing.b_cells, strict=True):
        for item, a_right, b_right in zip(tallies[a].items, tallies[a].correct, tallies[b].correct, strict=True):
            if item not in seen:
                seen.add(item)
                outcomes[a_right - b_right] += 1
    return len(seen), outcomes[1], outcomes[-1]


def compare(
    protocol: Protocol, counts: Sequence[tuple[int, int, int]], gates: Sequence[Gate], ledger: Sequence[Entry]
) -> tuple[Comparison, ...]:
    exact = [mcnemar(a_only, b_only) for _, a_only, b_only in counts]
    results = []
    for pairing, (n, a_only, b_only), p, adjusted in zip(protocol.comparisons, counts, exact, holm(exact), strict=True):
        low, high = tango(a_only, b_only, n)
        history = standing(protocol, pairing, ledger)
        results.append(
            Comparison(
                a=pairing.a,
                b=pairing.b,
                n=n,
                a_only=a_only,
                b_only=b_only,
                p_exact=p,
                p_adjusted=adjusted,
                difference=(a_only - b_only) / n,
                low=low,
                high=high,
                threshold=history.threshold,
                holdout_number=history.number,
                holdouts_opened=history.opened,
                withheld=_withheld(protocol, gates, history, adjusted, ranked(pairing, a_only, b_only)),
            )
        )
    return tuple(results)


def ranked(pair: Pairing | Comparison, a_only: int, b_only: int) -> tuple[str, str]:
    """The winner, then the loser."""
    return (pair.a, pair.b) if a_only > b_only else (pair.b, pair.a)


def _withheld(
    protocol: Protocol, gates: Sequence[Gate], history: Standing, p: float, outcome: tuple[str, str]
) -> tuple[str, ...]:
    reasons = [] if protocol.phase is Phase.HOLDOUT else [wording.DEVELOPMENT]
    reasons += [wording.GATE_FAILED.format(name=gate.name) for gate in gates if not gate.passed]
    reasons += [wording.ALREADY_OPENED.format(protocol=other[:12]) for other in history.overlaps]
    if p > history.threshold:
        reasons.append(wording.NOT_SIGNIFICANT.format(p=p, threshold=history.threshold))
    if history.first_claims is not None and outcome not in history.first_claims:
        reasons.append(wording.REPLICATION)
    return tuple(reasons)


def router_bounds(protocol: Protocol, summary: Sequence[Summary]) -> tuple[RouterBounds, ...]:
    """For each router whose candidates also ran bare. In hindsight, each family gets its best result."""
    bare = {
        (entry.model, entry.family, entry.budget, entry.seed): entry.correct
        for entry in summary
        if protocol.systems[entry.system].kind == "raw"
    }
    groups: dict[tuple[str, tuple[str, ...], str, int], list[Summary]] = {}
    for cell, entry in zip(protocol.cells, summary, strict=True):
        if protocol.behaviour(cell).mode == "route":
            groups.setdefault((cell.system, cell.candidates, cell.budget, cell.seed), []).append(entry)
    found = []
    for (system, candidates, budget, seed), entries in groups.items():
        if any((model, entry.family, budget, seed) not in bare for model in candidates for entry in entries):
            continue
        scores = {model: [bare[model, entry.family, budget, seed] for entry in entries] for model in candidates}
        best = max(candidates, key=lambda model: sum(scores[model]))
        routed = [entry.correct for entry in entries]
        found.append(
            RouterBounds(
                system=system,
                budget=budget,
                seed=seed,
                n=sum(entry.n for entry in entries),
                router=sum(routed),
                best_model=best,
                best_model_correct=sum(scores[best]),
                hindsight_upper_bound=sum(map(max, zip(routed, *scores.values(), strict=True))),
            )
        )
    return tuple(found)
