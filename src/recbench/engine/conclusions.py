"""Gates, comparisons and claims, from the tallies of a finished study."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from recbench.core.item import Phase
from recbench.engine.ledger import Standing, standing
from recbench.engine.tally import Tally
from recbench.formats import wording
from recbench.formats.ledger import Entry
from recbench.formats.protocol import Pairing, Protocol
from recbench.formats.study import Claim, Comparison, Gate, RouterBounds, Routing, Summary
from recbench.recovery.tally import GATES as RECOVERY_GATES
from recbench.stats import holm, mcnemar, tango


def check_gates(protocol: Protocol, tallies: Sequence[Tally], routings: Sequence[Routing]) -> tuple[Gate, ...]:
    calibration_errors = sum(row.error is not None for routing in routings for row in routing.evidence)
    failures = {
        "complete_matrix": sum(len(t.correct) != protocol.families[t.cell.family].n for t in tallies),
        "no_errors": calibration_errors + sum(tally.counts["errors"] for tally in tallies),
        **{name: sum(tally.recovery.gate_failures(name) for tally in tallies) for name in RECOVERY_GATES},
    }
    declared = {name: count for name, count in failures.items() if getattr(protocol.gates, name)}
    if (least := protocol.gates.raw_accuracy) is not None:
        raw = [sum(t.correct) / len(t.correct) for t in tallies if protocol.systems[t.cell.system].kind == "raw"]
        declared["raw_accuracy"] = sum(accuracy < least for accuracy in raw) if raw else 1
    return tuple(Gate(name=name, passed=not count, failures=count) for name, count in declared.items())


class PairCounts(NamedTuple):
    n: int
    a_only: int
    b_only: int
    groups: int
    token_ratio: float | None
    p_if_answered: float = 0.0
    """The exact p if the loser had been right wherever it was cut off."""


def count_pairs(pairing: Pairing, tallies: Mapping[str, Tally]) -> PairCounts:
    """An item counts once, where it first appears."""
    items: set[int] = set()
    groups: set[int] = set()
    leads: Counter[int] = Counter()
    leads_if_a_answered: Counter[int] = Counter()
    leads_if_b_answered: Counter[int] = Counter()
    a_tokens = b_tokens = 0
    a_cut_off, b_cut_off = _cut_off(pairing.a_cells, tallies), _cut_off(pairing.b_cells, tallies)
    for a_name, b_name in zip(pairing.a_cells, pairing.b_cells, strict=True):
        a, b = tallies[a_name], tallies[b_name]
        for row, item in enumerate(a.items):
            if item not in items:
                items.add(item)
                groups.add(a.groups[row])
                leads[a.correct[row] - b.correct[row]] += 1
                leads_if_a_answered[(a.correct[row] or a_cut_off[a_name][row]) - b.correct[row]] += 1
                leads_if_b_answered[a.correct[row] - (b.correct[row] or b_cut_off[b_name][row])] += 1
                a_tokens += a.total_tokens[row]
                b_tokens += b.total_tokens[row]
    if leads[1] > leads[-1]:
        wins, losses = leads_if_b_answered[1], leads_if_b_answered[-1]
    else:
        wins, losses = leads_if_a_answered[-1], leads_if_a_answered[1]
    p_if_answered = mcnemar(wins, losses) if wins > losses else 1.0
    token_ratio = a_tokens / b_tokens if b_tokens else None
    return PairCounts(len(items), leads[1], leads[-1], len(groups), token_ratio, p_if_answered)


def _cut_off(cells: Sequence[str], tallies: Mapping[str, Tally]) -> dict[str, bytearray]:
    """The rows of one side that a larger limit might have made right.

    Reasoning without a tag looks like a wordy answer. So where most items end so, every such miss counts.
    """
    side = {name: tallies[name] for name in cells}
    is_most = 2 * sum(sum(each.missed_at_limit) for each in side.values()) > sum(
        len(each.correct) for each in side.values()
    )
    return {name: each.missed_at_limit if is_most else each.unanswered for name, each in side.items()}


def compare(
    protocol: Protocol, counts: Sequence[PairCounts], gates: Sequence[Gate], ledger: Sequence[Entry]
) -> tuple[Comparison, ...]:
    exact = [mcnemar(each.a_only, each.b_only) for each in counts]
    adjusted, if_answered = holm(exact), holm([each.p_if_answered for each in counts])
    results = []
    for index, (pairing, count) in enumerate(zip(protocol.comparisons, counts, strict=True)):
        outcome = ranked(pairing, count.a_only, count.b_only)
        low, high = tango(count.a_only, count.b_only, count.n)
        history = standing(protocol, pairing, ledger)
        results.append(
            Comparison(
                a=pairing.a,
                b=pairing.b,
                method="mcnemar",
                margin=None,
                stopped_early=False,
                n=count.n,
                groups=count.groups,
                a_only=count.a_only,
                b_only=count.b_only,
                p_exact=exact[index],
                p_adjusted=adjusted[index],
                p_if_answered=if_answered[index],
                difference=(count.a_only - count.b_only) / count.n,
                low=low,
                high=high,
                token_ratio=count.token_ratio,
                token_ratio_low=None,
                token_ratio_high=None,
                threshold=history.threshold,
                holdout_number=history.number,
                holdouts_opened=history.opened,
                withheld=_withheld(protocol, gates, history, adjusted[index], if_answered[index], outcome),
            )
        )
    return tuple(results)


def claims_of(comparisons: Sequence[Comparison]) -> tuple[Claim, ...]:
    claims = []
    for index, result in enumerate(comparisons):
        if not result.withheld:
            subject, other = ranked(result, result.a_only, result.b_only)
            low, high = (result.low, result.high) if subject == result.a else (-result.high, -result.low)
            figures = {"difference": abs(result.difference), "low": low, "high": high}
            claims.append(Claim(kind="better", comparison=index, subject=subject, other=other, **figures))
    return tuple(claims)


def ranked(pair: Pairing | Comparison, a_only: int, b_only: int) -> tuple[str, str]:
    """The winner, then the loser."""
    return (pair.a, pair.b) if a_only > b_only else (pair.b, pair.a)


def _withheld(
    protocol: Protocol,
    gates: Sequence[Gate],
    history: Standing,
    p: float,
    p_if_answered: float,
    outcome: tuple[str, str],
) -> tuple[str, ...]:
    reasons = [] if protocol.phase is Phase.HOLDOUT else [wording.DEVELOPMENT]
    reasons += [wording.GATE_FAILED.format(name=gate.name) for gate in gates if not gate.passed]
    reasons += [wording.ALREADY_OPENED.format(protocol=other[:12]) for other in history.overlaps]
    if p > history.threshold:
        reasons.append(wording.NOT_SIGNIFICANT.format(p=p, threshold=history.threshold))
    elif p_if_answered > history.threshold:
        reasons.append(wording.CUT_OFF)
    if history.first_claims is not None and outcome not in history.first_claims:
        reasons.append(wording.REPLICATION)
    return tuple(reasons)


def router_bounds(protocol: Protocol, summary: Sequence[Summary]) -> tuple[RouterBounds, ...]:
    """For each router whose candidates also ran bare. In hindsight, each family gets its best result."""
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
