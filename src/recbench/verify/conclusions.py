"""Recomputes a study's summary, gates, comparisons and claims, and checks the ledger entries that it carries."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from recbench.core.findings import Approximately, Check, Findings
from recbench.core.item import Phase
from recbench.core.values import some
from recbench.diagnostics import CellDiagnosis, study_figures
from recbench.formats import wording
from recbench.formats.config import JUDGE_GATE
from recbench.formats.ledger import Entry, names_in, subject_of, with_aliases
from recbench.formats.limits import sha256_with
from recbench.formats.protocol import Pairing
from recbench.formats.reading import rules_of
from recbench.formats.released.studies import Rules
from recbench.formats.study import ROWS_FILE, Claim, Comparison, StoredStudy
from recbench.formats.wording import Sentences
from recbench.verify.comparison import Planned, Recomputed, is_near_chance
from recbench.verify.probes import failed_tests
from recbench.verify.released import Released
from recbench.verify.rows import Items, expect_copies
from recbench.verify.sums import Sums

_APPROXIMATE = (
    *("difference", "item_difference", "low", "high", "mean_stake"),
    *("token_ratio_low", "token_ratio_high", "cost_ratio_low", "cost_ratio_high"),
)
_P_VALUES = ("p_exact", "p_adjusted", "p_if_answered")


def expect_each(findings: Findings, name: str, stated: list[Any], computed: list[dict[str, Any]]) -> bool:
    whole = len(stated) == len(computed)
    findings.require(whole, "study.json", name, f"has {len(stated)} entries, but should have {len(computed)}")
    for index, (found, expected) in enumerate(zip(stated, computed, strict=False)):
        findings.expect("study.json", found, expected, f"{name}.{index}.")
    return whole


def check_conclusions(
    raw: dict[str, Any],
    study: StoredStudy,
    totals: Mapping[str, Sums],
    diagnoses: Sequence[CellDiagnosis],
    items: Items,
    findings: Findings,
) -> None:
    protocol, rules, check = study.protocol, rules_of(study), Check(findings, "study.json")
    summary = [_as_recorded(rules, each.summary()) for each in totals.values()]
    if not expect_each(findings, "summary", raw["summary"], summary):
        return
    for index, (entry, diagnosis) in enumerate(zip(study.summary, diagnoses, strict=False)):
        derived = _as_recorded(rules, diagnosis.summary())
        stated = {name: value for name, value in entry.others.items() if name not in rules.RETIRED}
        expect_copies(check, stated, derived, f"summary.{index}.", is_whole=diagnosis.has_code)
    if not findings.failure_count:  # these are derived from the stated summary, which must be sound for that
        is_whole = all(each.has_code for each in diagnoses)
        expect_copies(check, study.others, study_figures(study, diagnoses), is_whole=is_whole)
    _check_ledger(study, findings)
    computed, last_groups = _comparisons(study, totals, items)
    due = _rows_due(study, items, last_groups)
    for name, own in totals.items() if protocol.stops_early else ():
        problem = f"has {own.n} rows of {name}, but the stopping rule asks for {due[name]}"
        findings.require(own.n == due[name], ROWS_FILE, "matrix", problem)
    gates = _gates(study, totals, diagnoses, due)
    expect_each(findings, "gates", raw["gates"], gates)
    if not expect_each(findings, "comparisons", raw["comparisons"], [_as_recorded(rules, each) for each in computed]):
        return
    sentences = rules.SENTENCES(protocol)
    check.require(study.wording in rules.WORDINGS, "wording", f"should be {rules.WORDINGS[-1]} in this format")
    # What follows uses the stated figures, which were checked above, so that no rounding can differ.
    failed = [gate["name"] for gate in gates if not gate["passed"]]
    reasons = [
        _reasons(study, sentences, result, failed, _spoilt_by_a_server(study, pairing, totals))
        for pairing, result in zip(protocol.comparisons, study.comparisons, strict=True)
    ]
    expect_each(findings, "comparisons", raw["comparisons"], [{"withheld": each} for each in reasons])
    claims = [_claim(index, result) for index, result in enumerate(study.comparisons) if not reasons[index]]
    expect_each(findings, "claim_data", raw["claim_data"], [claim.plain() for claim in claims])
    texts = {
        "claims": [sentences.claim(claim, study.comparisons[claim.comparison]) for claim in claims],
        "limitations": list(sentences.limitations(study.environment, study.summary)),
    }
    findings.expect("study.json", raw, texts)


def _comparisons(
    study: StoredStudy, totals: Mapping[str, Sums], items: Items
) -> tuple[list[dict[str, Any]], list[float]]:
    """The figures of each, and the rank of the last group that it needed."""
    kind = Recomputed if rules_of(study).KNOWS_THE_HORIZON else Released
    computed: list[dict[str, Any]] = []
    last_groups = []
    for index, pairing in enumerate(study.protocol.comparisons):
        past = _history(study, pairing, kind)
        recomputed = kind(study, pairing, totals, _planned(study, index, items), past["threshold"])
        p, worst_p = recomputed.p_values()
        computed.append(recomputed.figures() | past | {"p_exact": p, "p_if_answered": worst_p})
        last_groups.append(recomputed.last_group)
    methods = [each["method"] for each in computed]
    for key, adjusted_key in (("p_exact", "p_adjusted"), ("p_if_answered", "p_if_answered")):
        two_sided = [min(1.0, 2 * each[key]) if each["margin"] else each[key] for each in computed]
        for result, adjusted in zip(computed, kind.adjusted(two_sided, methods), strict=True):
            result[adjusted_key] = adjusted
    approximate = _APPROXIMATE if set(methods) <= {"mcnemar"} else (*_APPROXIMATE, *_P_VALUES)
    for result in computed:
        kind.follow_the_verdict(result)
        result |= {key: Approximately(result[key]) for key in approximate if result.get(key) is not None}
    return computed, last_groups


def _planned(study: StoredStudy, index: int, items: Items) -> Planned | None:
    """Counts what a comparison of a study with early stopping could have used."""
    protocol = study.protocol
    if not protocol.stops_early:
        return None
    places = [items.places(protocol.cell[name]) for name in protocol.comparisons[index].a_cells]
    if not all(places):  # the items cannot be made, so the stated sizes have to stand
        stated = study.comparisons[index : index + 1]
        sizes = [(each.planned_groups, each.planned_items, each.largest_group) for each in stated]
        return Planned._make(max(size or 1, 1) for size in sizes[0]) if sizes else None
    in_order = sorted(chain.from_iterable(places), reverse=True)
    if not rules_of(study).KNOWS_THE_HORIZON:
        return Planned(len({rank for rank, _ in in_order}), 1, 1)
    by_rank = Counter({item: rank for rank, item in in_order}.values())  # each item keeps its lowest rank
    return Planned(len(by_rank), by_rank.total(), max(by_rank.values()))


def _rows_due(study: StoredStudy, items: Items, last_groups: list[float]) -> dict[str, int]:
    protocol = study.protocol
    if not protocol.stops_early:
        return {cell.name: protocol.families[cell.family].n * protocol.repeats for cell in protocol.cells}
    needed_until: dict[str, float] = {}
    for pairing, last in zip(protocol.comparisons, last_groups, strict=True):
        for name in (*pairing.a_cells, *pairing.b_cells):
            needed_until[name] = max(last, needed_until.get(name, -math.inf))
    due = {entry.cell: entry.n for entry in study.summary}  # it stands where the items cannot be made
    for cell in protocol.cells:
        if ranks := [rank for rank, _ in items.places(cell)]:
            last = max(needed_until.get(cell.name, max(last_groups)), min(ranks))
            due[cell.name] = protocol.repeats * sum(rank <= last for rank in ranks)
        due.setdefault(cell.name, 0)
    return due


def _as_recorded(rules: Rules, computed: dict[str, Any]) -> dict[str, Any]:
    return computed | {name: None for name in rules.UNRECORDED if name in computed}


def _claim(index: int, result: Comparison) -> Claim:
    sign = 1 if result.margin or result.difference > 0 else -1
    subject, other = (result.a, result.b)[::sign]
    low, high = sorted([sign * result.low, sign * result.high])
    difference = sign * result.difference
    return Claim(
        kind="no_worse" if result.margin else "better",
        comparison=index,
        subject=subject,
        other=other,
        difference=difference,
        low=low,
        high=high,
    )


def _gates(
    study: StoredStudy, totals: Mapping[str, Sums], diagnoses: Sequence[CellDiagnosis], rows_due: Mapping[str, int]
) -> list[dict[str, Any]]:
    protocol, cells = study.protocol, totals.values()
    broken: dict[str, int] = {}
    if protocol.gates.complete_matrix:
        broken["complete_matrix"] = sum(t.n != rows_due[t.cell.name] for t in cells)
    if protocol.gates.no_errors:
        broken["no_errors"] = sum(t.sums["errors"] for t in cells)
        broken["no_errors"] += len(
            [row for each in study.calibrations for row in each.evidence if row.error is not None]
        )
    for name in ("exact_evidence", "no_oracle"):
        if getattr(protocol.gates, name):
            broken[name] = 0
    if protocol.gates.raw_accuracy is not None:
        bare = [t for t in cells if protocol.systems[t.cell.system].is_reference]
        short = [t for t in bare if t.sums["correct"] / max(t.n, 1) < protocol.gates.raw_accuracy]
        broken["raw_accuracy"] = len(short) + (not bare)
    # The systems' details count against the gates too. Without a plugin's code, the stated count has to stand.
    stated = {gate.name: gate.failures for gate in study.gates}
    for name in broken:
        broken[name] += sum(each.sums[name] for each in diagnoses)
        if not all(each.has_code for each in diagnoses):
            broken[name] = max(broken[name], stated.get(name, 0))
    if protocol.judge:
        broken[JUDGE_GATE] = failed_tests(study)
    return [{"name": name, "passed": count == 0, "failures": count} for name, count in broken.items()]


def _spoilt_by_a_server(study: StoredStudy, pairing: Pairing, totals: Mapping[str, Sums]) -> list[str]:
    pairs = [(totals[a], totals[b]) for a, b in zip(pairing.a_cells, pairing.b_cells, strict=True)]
    found = [wording.CUT_PROMPT] if any(each.sums["cut_prompts"] for pair in pairs for each in pair) else []
    mixed = [
        sorted(a.answered_by | b.answered_by)
        for a, b in pairs
        if len(a.answered_by | b.answered_by) > 1 and study.protocol.share_a_model(a.cell, b.cell)
    ]
    return found + [wording.OTHER_MODELS.format(names=some(names)) for names in mixed[:1]]


def _reasons(
    study: StoredStudy, sentences: Sentences, result: Comparison, failed_gates: list[str], spoilt: list[str]
) -> list[str]:
    own = _own_entries(study)
    reasons = [] if study.protocol.phase == Phase.HOLDOUT else [wording.DEVELOPMENT]
    reasons += [wording.GATE_FAILED.format(name=name) for name in failed_gates]
    reasons += spoilt
    reasons += [sentences.already_used(other) for entry in own for other in entry.overlaps]
    if not result.p_adjusted <= result.threshold:
        reasons.append(wording.NOT_SIGNIFICANT.format(p=result.p_adjusted, threshold=result.threshold))
    elif result.p_if_answered is not None and not result.p_if_answered <= result.threshold:
        reasons.append(sentences.UNKNOWN)
    chance = result.chance_level
    if chance is not None and is_near_chance(result.b_score or 0.0, chance, result.margin or 0.0, result.groups or 0):
        reasons.append(wording.NEAR_CHANCE)
    claim = _claim(0, result)
    if any(
        entry.event == "completed" and not entry.has_claim(claim.subject, claim.other, result.margin) for entry in own
    ):
        reasons.append(wording.REPLICATION)
    return reasons


def _own_entries(study: StoredStudy) -> list[Entry]:
    """A study carries the entries `continued` of its own holdout only."""
    protocols = {study.protocol.sha256}
    for entry in study.ledger:
        if entry.event == "continued":
            protocols |= {entry.protocol_sha256, str(entry.continues)}
    return [entry for entry in study.ledger if entry.protocol_sha256 in protocols]


def _check_ledger(study: StoredStudy, findings: Findings) -> None:
    protocol = study.protocol
    if protocol.phase != Phase.HOLDOUT:
        findings.require(not study.ledger, "study.json", "ledger", "a development study relies on no entries")
        return
    for entry in study.ledger:
        if entry.event == "continued":
            is_same = entry.first_limits and sha256_with(protocol, entry.first_limits) == entry.continues
            findings.require(is_same, "study.json", "ledger", "continues a protocol that differs in more than limits")
    own = [entry for entry in _own_entries(study) if entry.event == "opened"]
    subjects = {subject_of(protocol, cell) for cell in protocol.cells}
    entered = len(own) == 1 and set(own[0].subjects) == subjects
    findings.require(entered, "study.json", "ledger", "does not record the opening of this holdout exactly once")


def _history(study: StoredStudy, pairing: Pairing, kind: type[Recomputed]) -> dict[str, Any]:
    protocol = study.protocol
    if protocol.phase != Phase.HOLDOUT:
        return {"threshold": protocol.policy.threshold, "holdout_number": 0, "holdouts_opened": 0}
    pairs = [(subject_of(protocol, a), subject_of(protocol, b)) for a, b in zip(*protocol.sides(pairing), strict=True)]
    earlier, total, passed_own = 0, 0, False
    own = _own_entries(study)
    names = names_in(protocol, own)
    for stored in study.ledger:
        if stored.event == "opened":
            passed_own |= stored in own
            entry = with_aliases(stored, names) if rules_of(study).KNOWS_GROUPS else stored
            earlier = earlier if passed_own else kind.holdouts_after(earlier, pairs, pairing.margin, entry)
            total += kind.is_of_the_pair(*pairs[0], entry)
    threshold = protocol.policy.threshold / 2 ** min(earlier, 1000)
    return {"threshold": threshold, "holdout_number": earlier + 1, "holdouts_opened": total}
