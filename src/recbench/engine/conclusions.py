"""Gates and router bounds, from the tallies of a finished study."""

from collections.abc import Sequence

from recbench.engine.demand import Demand
from recbench.engine.tally import Tally
from recbench.formats.protocol import Protocol
from recbench.formats.study import Gate, RouterBounds, Routing, Summary
from recbench.recovery.tally import GATES as RECOVERY_GATES


def check_gates(
    protocol: Protocol, tallies: Sequence[Tally], routings: Sequence[Routing], demand: Demand
) -> tuple[Gate, ...]:
    calibration_errors = sum(row.error is not None for routing in routings for row in routing.evidence)
    failures = {
        "complete_matrix": sum(tally.rows != demand.rows(tally.cell) for tally in tallies),
        "no_errors": calibration_errors + sum(tally.counts["errors"] for tally in tallies),
        **{name: sum(tally.recovery.gate_failures(name) for tally in tallies) for name in RECOVERY_GATES},
    }
    declared = {name: count for name, count in failures.items() if getattr(protocol.gates, name)}
    if (least := protocol.gates.raw_accuracy) is not None:
        raw = [t.counts["correct"] / t.rows for t in tallies if protocol.systems[t.cell.system].kind == "raw"]
        declared["raw_accuracy"] = sum(accuracy < least for accuracy in raw) if raw else 1
    return tuple(Gate(name=name, passed=not count, failures=count) for name, count in declared.items())


def router_bounds(protocol: Protocol, summary: Sequence[Summary]) -> tuple[RouterBounds, ...]:
    """For each router whose candidates also ran bare. In hindsight, each family gets its best result."""
    if protocol.stops_early:  # its cells may have run different items
        return ()
    bare = {
        (entry.model, entry.family, entry.prompt, entry.budget, entry.seed): entry.correct
        for entry in summary
        if protocol.systems[entry.system].kind == "raw"
    }
    groups: dict[tuple[str, tuple[str, ...], str, str, int], list[Summary]] = {}
    for cell, entry in zip(protocol.cells, summary, strict=True):
        if protocol.behaviour(cell).mode == "route":
            groups.setdefault((cell.system, cell.candidates, cell.prompt, cell.budget, cell.seed), []).append(entry)
    found = []
    for (system, candidates, prompt, budget, seed), entries in groups.items():
        keys = {model: [(model, entry.family, prompt, budget, seed) for entry in entries] for model in candidates}
        if any(key not in bare for own in keys.values() for key in own):
            continue
        scores = {model: [bare[key] for key in own] for model, own in keys.items()}
        best = max(candidates, key=lambda model: sum(scores[model]))
        routed = [entry.correct for entry in entries]
        found.append(
            RouterBounds(
                system=system,
                prompt=prompt,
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
