"""From a finished study's rows to its summary, gates, comparisons and claims."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from recbench.analysis import paired
from recbench.analysis.bill import Bill
from recbench.analysis.evidence import (
    ConstantReply,
    Demand,
    EarlyStop,
    Evidence,
    Outcomes,
    PlannedGroups,
    beats_chance,
    paired_groups,
)
from recbench.analysis.ledger import Standing, standing
from recbench.analysis.paired import Test, ratio_interval
from recbench.core import AXES
from recbench.core.item import Phase
from recbench.core.row import Row
from recbench.core.values import some
from recbench.formats import wording
from recbench.formats.config import JUDGE_GATE
from recbench.formats.ledger import Entry
from recbench.formats.protocol import Cell, Pairing, Protocol
from recbench.formats.study import Claim, Comparison, Gate, Method, Summary
from recbench.formats.wording import Sentences
from recbench.scorers.checkers import GRADED
from recbench.stats import holm, wilson


class Tally:
    """Sums the figures of one cell that a claim or a pick rests on, as its rows stream past."""

    def __init__(self, protocol: Protocol, cell: Cell, least_chance: float) -> None:
        self.cell, self.outcomes, self._least_chance = cell, Outcomes(protocol), least_chance
        self.counts: Counter[str] = Counter()
        self.answered_by: set[str] = set()
        self._score = 0.0

    def add(self, row: Row, bill: Bill) -> None:
        self.outcomes.add(row, bill)
        self.counts["text_tokens"] += row.text_tokens
        self.answered_by |= {call.answered_by for call in row.calls if call.model in self.cell.candidates} - {""}
        self._score += row.score
        facts = {
            "n": True,
            "correct": row.correct,
            "errors": row.error is not None,
            "own_failures": row.error_in_system,
            "unknown": row.is_unknown,
            "misses_at_limit": row.is_miss_at_limit,
            "self_reported": row.reported_usage is not None,
            "estimated": bill.is_estimated,
            "cut_prompts": row.has_cut_prompt,
        }
        self.counts.update(name for name, holds in facts.items() if holds)

    def summary(self) -> Summary:
        n, right = self.counts["n"], self.counts["correct"]
        sizes = Counter(outcome.group for outcome in self.outcomes).values()
        effective = sum(sizes) ** 2 / sum(size**2 for size in sizes)
        low, high = wilson(right / n * effective, effective)
        constant = ConstantReply(self._least_chance)
        for outcome in self.outcomes:
            constant.add([outcome])
        return Summary(
            cell=self.cell.name,
            **{axis: getattr(self.cell, axis) for axis in AXES},
            n=n,
            items=len(self.outcomes),
            groups=len(sizes),
            effective_n=effective,
            correct=right,
            accuracy=right / n,
            mean_score=self._score / n,
            wilson_low=low,
            wilson_high=high,
            chance_level=constant.score,
            errors=self.counts["errors"],
            own_failures=self.counts["own_failures"],
            unknown=self.counts["unknown"],
            misses_at_limit=self.counts["misses_at_limit"],
            total_tokens=sum(outcome.tokens for outcome in self.outcomes) / n,
            text_tokens=self.counts["text_tokens"] / n,
            cost=sum(outcome.cost for outcome in self.outcomes),
            cost_without_cache=sum(outcome.cost_without_cache for outcome in self.outcomes),
            estimated=self.counts["estimated"],
            cut_prompts=self.counts["cut_prompts"],
            answered_by=tuple(sorted(self.answered_by)),
            self_reported=self.counts["self_reported"],
        )


def conclude(
    protocol: Protocol,
    planned: PlannedGroups,
    tallies: Mapping[str, Tally],
    summary: Sequence[Summary],
    ledger: Sequence[Entry],
    other_failures: Mapping[str, int],
) -> tuple[tuple[Gate, ...], tuple[Comparison, ...]]:
    """`other_failures` has what counts against each gate besides the tallies, such as the systems' own details."""
    demand = EarlyStop(protocol, planned, ledger) if protocol.stops_early else Demand()
    if isinstance(demand, EarlyStop):
        evidence = demand.evidence
    else:
        evidence = [planned.evidence_for(each, ledger) for each in protocol.comparisons]
    outcomes = {name: tally.outcomes for name, tally in tallies.items()}
    for pairing, own in zip(protocol.comparisons, evidence, strict=True):
        own.add_all(paired_groups(pairing, outcomes))
    failures = Counter(other_failures)
    for tally in tallies.values():
        due = sum(size for group, size in planned.sizes(tally.cell).items() if demand.needs(tally.cell, group))
        failures["complete_matrix"] += tally.counts["n"] != due * protocol.repeats
        failures["no_errors"] += tally.counts["errors"]
    if (least := protocol.gates.raw_accuracy) is not None:
        references = [each.counts for each in tallies.values() if protocol.systems[each.cell.system].is_reference]
        failures["raw_accuracy"] = sum(own["correct"] / own["n"] < least for own in references) if references else 1
    declared = [name for name, setting in protocol.gates if setting is not None and setting is not False]
    if planned.judge_tests:
        declared.append(JUDGE_GATE)
        failures[JUDGE_GATE] = sum(not test.passed for test in planned.judge_tests)
    gates = tuple(Gate(name=name, passed=not failures[name], failures=failures[name]) for name in declared)
    return gates, compare(protocol, evidence, gates, ledger, {entry.cell: entry for entry in summary})


def unfair_calls(protocol: Protocol, a: Sequence[Summary], b: Sequence[Summary]) -> list[str]:
    """Says what a server did that makes two sides unfit to compare. `a[i]` and `b[i]` have the same items."""
    reasons = [wording.CUT_PROMPT] if any(entry.cut_prompts for entry in (*a, *b)) else []
    for one, other in zip(a, b, strict=True):
        names = sorted({*(one.answered_by or ()), *(other.answered_by or ())})
        if len(names) > 1 and protocol.share_a_model(protocol.cell[one.cell], protocol.cell[other.cell]):
            return [*reasons, wording.OTHER_MODELS.format(names=some(names))]
    return reasons


def method_of(protocol: Protocol, pairing: Pairing, *, is_grouped: bool, is_graded: bool = False) -> Method:
    """`is_graded` says that a score between 0 and 1 was seen."""
    is_graded = is_graded or any(each in GRADED for each in protocol.family_setting(pairing, "checker"))
    is_simple = not (is_grouped or is_graded or protocol.repeats > 1 or protocol.stops_early)
    return paired.choose_method(pairing.margin, is_simple=is_simple)


def compare(
    protocol: Protocol,
    evidence: Sequence[Evidence],
    gates: Sequence[Gate],
    ledger: Sequence[Entry],
    summary: Mapping[str, Summary],
) -> tuple[Comparison, ...]:
    """`summary` has the figures of each cell. A simulation, which has no rows, leaves it empty."""
    histories = [standing(protocol, pairing, ledger) for pairing in protocol.comparisons]
    tests, p_values, worst_p_values = [], [], []
    for pairing, own, history in zip(protocol.comparisons, evidence, histories, strict=True):
        method = method_of(protocol, pairing, is_grouped=max(own.sizes) > 1, is_graded=own.is_graded)
        test = Test(method, pairing.margin, history.level)
        p = worst_p = paired.p_value(own.leads(own.a.worst_leads), own.leads(own.b.worst_leads), test)
        if own.a.unknown or own.b.unknown:  # other leads bring other stakes, which could do worse by luck
            p = min(worst_p, paired.p_value(own.leads(own.a.leads), own.leads(own.b.leads), test))
        tests.append(test)
        p_values.append(p)
        worst_p_values.append(worst_p)
    adjusted, if_answered = _adjusted(p_values, tests), _adjusted(worst_p_values, tests)
    results = []
    for index, (pairing, history) in enumerate(zip(protocol.comparisons, histories, strict=True)):
        a_cells, b_cells = ([summary[name] for name in side if summary] for side in (pairing.a_cells, pairing.b_cells))
        result = Comparison(
            a=pairing.a,
            b=pairing.b,
            **_test_figures(evidence[index], tests[index], passes=if_answered[index] <= history.threshold),
            **_bill_figures(evidence[index]),
            documents_only=evidence[index].has_divided_document
            or any(protocol.family_setting(pairing, "independent_questions")),
            p_exact=p_values[index],
            p_adjusted=adjusted[index],
            p_if_answered=if_answered[index],
            is_estimated=any(entry.estimated for entry in (*a_cells, *b_cells)),
            threshold=history.threshold,
            holdout_number=history.number,
            holdouts_opened=history.opened,
            withheld=(),
        )
        unfair = unfair_calls(protocol, a_cells, b_cells)
        results.append(result.model_copy(update={"withheld": _withheld(protocol, gates, history, result, unfair)}))
    return tuple(results)


def claims_of(comparisons: Sequence[Comparison]) -> tuple[Claim, ...]:
    return tuple(_claim(index, result) for index, result in enumerate(comparisons) if not result.withheld)


def _adjusted(p_values: Sequence[float], tests: Sequence[Test]) -> list[float]:
    """Each comparison has an equal part of the threshold. The exact tests pool theirs, by Holm's correction."""
    two_sided = [paired.as_two_sided(p, test.margin) for p, test in zip(p_values, tests, strict=True)]
    exact = [index for index, test in enumerate(tests) if test.method != "betting"]
    adjusted = [p * len(tests) for p in two_sided]
    for index, p in zip(exact, holm([two_sided[index] for index in exact]), strict=True):
        adjusted[index] = p * (len(tests) / len(exact))
    return [min(p, 1.0) for p in adjusted]


def _test_figures(evidence: Evidence, test: Test, *, passes: bool) -> dict[str, Any]:
    a, b, horizon, items = evidence.a, evidence.b, evidence.horizon, sum(evidence.sizes)
    as_scored, of_a, of_b = map(evidence.leads, (a.leads, a.worst_leads, b.worst_leads))
    low, high = paired.interval(of_a, of_b, test, passes=passes)
    return {
        "method": test.method,
        "margin": test.margin,
        "weigh": horizon.weigh,
        "stopped_early": len(evidence.sizes) < horizon.groups,
        "n": items,
        "groups": len(evidence.sizes),
        "planned_groups": horizon.groups,
        "planned_items": horizon.items,
        "largest_group": horizon.largest,
        "a_only": a.wins,
        "b_only": b.wins,
        "a_unknown": a.unknown,
        "b_unknown": b.unknown,
        "level": test.level,
        "mean_stake": of_a.gambler(test.bound, test).mean_stake if test.method == "betting" else None,
        "a_score": a.weighted_score / evidence.weight,
        "b_score": b.weighted_score / evidence.weight,
        "chance_level": evidence.constant.score if test.margin else None,
        "difference": as_scored.mean(),
        "item_difference": (a.item_score - b.item_score) / items,
        "mean_square": as_scored.mean(power=2),
        "confidence": test.confidence,
        "low": low,
        "high": high,
    }


def _bill_figures(evidence: Evidence) -> dict[str, Any]:
    a, b = evidence.a, evidence.b
    scale = sum(evidence.sizes) / evidence.billed_weight if evidence.billed_items else 0.0
    least_ratio, most_ratio = ratio_interval(a.tokens, b.tokens) or (None, None)
    least_cost_ratio, most_cost_ratio = ratio_interval(a.costs, b.costs) or (None, None)
    return {
        "billed_items": evidence.billed_items,
        "a_cost": scale * math.fsum(a.costs),
        "b_cost": scale * math.fsum(b.costs),
        "a_cost_without_cache": scale * math.fsum(a.costs_without_cache),
        "b_cost_without_cache": scale * math.fsum(b.costs_without_cache),
        "cost_ratio_low": least_cost_ratio,
        "cost_ratio_high": most_cost_ratio,
        "token_ratio": math.fsum(a.tokens) / math.fsum(b.tokens) if any(b.tokens) else None,
        "token_ratio_low": least_ratio,
        "token_ratio_high": most_ratio,
    }


def claimant_first(result: Comparison) -> tuple[str, str]:
    return (result.a, result.b) if result.margin is not None or result.difference > 0 else (result.b, result.a)


def _claim(index: int, result: Comparison) -> Claim:
    subject, other = claimant_first(result)
    if subject == result.a:
        difference, low, high = result.difference, result.low, result.high
    else:
        difference, low, high = -result.difference, -result.high, -result.low
    return Claim(
        kind="better" if result.margin is None else "no_worse",
        comparison=index,
        subject=subject,
        other=other,
        difference=difference,
        low=low,
        high=high,
    )


def _withheld(
    protocol: Protocol, gates: Sequence[Gate], history: Standing, result: Comparison, unfair: list[str]
) -> tuple[str, ...]:
    reasons = [] if protocol.phase is Phase.HOLDOUT else [wording.DEVELOPMENT]
    reasons += [wording.GATE_FAILED.format(name=gate.name) for gate in gates if not gate.passed]
    reasons += unfair
    reasons += [Sentences(protocol).already_used(other) for other in history.overlaps]
    if result.p_adjusted > history.threshold:
        reasons.append(wording.NOT_SIGNIFICANT.format(p=result.p_adjusted, threshold=history.threshold))
    elif (result.p_if_answered or 0.0) > history.threshold:
        reasons.append(Sentences.UNKNOWN)
    score, chance = result.b_score or 0.0, result.chance_level or 0.0
    if result.margin and not beats_chance(score, chance, result.margin, result.groups or 0):
        reasons.append(wording.NEAR_CHANCE)
    if history.first_run and not history.first_run.has_claim(*claimant_first(result), result.margin):
        reasons.append(wording.REPLICATION)
    return tuple(reasons)
