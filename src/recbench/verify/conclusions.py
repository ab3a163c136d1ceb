"""Recomputes the summary, gates, comparisons, claims and router bounds."""

import math
from collections.abc import Mapping
from typing import Any

from recbench.core.item import Phase
from recbench.formats import wording
from recbench.formats.study import FIRST_FORMAT, FOURTH_FORMAT, ROWS_FILE, Claim, Comparison, Study
from recbench.formats.v1 import upgrade as first
from recbench.formats.v2 import upgrade as second
from recbench.formats.v3 import upgrade as third
from recbench.formats.v4 import upgrade as fourth
from recbench.verify.arithmetic import step_down
from recbench.verify.comparison import Recomputed
from recbench.verify.findings import Approximately, Findings
from recbench.verify.items import Items
from recbench.verify.ledger import check_ledger, history, own_entries
from recbench.verify.totals import Totals

_APPROXIMATE = ("difference", "item_difference", "low", "high", "token_ratio_low", "token_ratio_high")
_P_VALUES = ("p_exact", "p_adjusted", "p_if_answered")


def expect_each(findings: Findings, name: str, stated: list[Any], computed: list[dict[str, Any]]) -> bool:
    whole = len(stated) == len(computed)
    findings.require(whole, "study.json", name, f"has {len(stated)} entries, but should have {len(computed)}")
    for index, (found, expected) in enumerate(zip(stated, computed, strict=False)):
        findings.expect("study.json", found, expected, f"{name}.{index}.")
    return whole


def check_conclusions(
    raw: dict[str, Any], study: Study, totals: Mapping[str, Totals], items: Items, findings: Findings
) -> None:
    protocol = study.protocol
    expect_each(findings, "summary", raw["summary"], [_as_recorded(study, each.summary()) for each in totals.values()])
    check_ledger(study, findings)
    computed, last_groups = _comparisons(study, totals, items)
    due = _rows_due(study, items, last_groups)
    for name, own in totals.items() if protocol.stops_early else ():
        problem = f"has {own.n} rows of {name}, but the stopping rule asks for {due[name]}"
        findings.require(own.n == due[name], ROWS_FILE, "matrix", problem)
    gates = _gates(study, totals, due)
    expect_each(findings, "gates", raw["gates"], gates)
    expect_each(findings, "router_bounds", raw["router_bounds"], [] if protocol.stops_early else _bounds(study, totals))
    if not expect_each(findings, "comparisons", raw["comparisons"], [_as_recorded(study, each) for each in computed]):
        return
    sentences = wording.wording_of(protocol, study.wording)  # refuses an unknown version, which the reasons read too
    # What follows uses the stated figures, which were checked above, so that no rounding can differ.
    failed = [gate["name"] for gate in gates if not gate["passed"]]
    reasons = [_reasons(study, result, failed) for result in study.comparisons]
    expect_each(findings, "comparisons", raw["comparisons"], [{"withheld": each} for each in reasons])
    claims = [_claim(index, result) for index, result in enumerate(study.comparisons) if not reasons[index]]
    expect_each(findings, "claim_data", raw["claim_data"], [claim.plain() for claim in claims])
    fits = (study.wording == "1") == (study.format == FIRST_FORMAT)
    findings.require(fits, "study.json", "wording", "version 1 belongs to the first format alone")
    fits = (study.wording in ("1", "2", "3")) == study.is_before_fourth_format
    findings.require(fits, "study.json", "wording", "versions 1 to 3 belong to the first three formats")
    fits = (study.wording == "4") == (study.format == FOURTH_FORMAT)
    findings.require(fits, "study.json", "wording", "version 4 belongs to the fourth format alone")
    texts = {
        "claims": [sentences.claim(claim, study.comparisons[claim.comparison]) for claim in claims],
        "limitations": list(sentences.limitations(study.environment, study.summary)),
    }
    findings.expect("study.json", raw, texts)


def _comparisons(study: Study, totals: Mapping[str, Totals], items: Items) -> tuple[list[dict[str, Any]], list[float]]:
    """The figures of each, and the rank of the last group that it needed."""
    protocol = study.protocol
    computed, last_groups = [], []
    for index, pairing in enumerate(protocol.comparisons):
        past, planned = history(study, pairing), 0
        if protocol.stops_early:
            sizes = [items.group_sizes(protocol.cell[name]) for name in pairing.a_cells]
            stated = sum(each.planned_groups or 0 for each in study.comparisons[index : index + 1])
            planned = len(set[int]().union(*sizes)) if all(sizes) else stated
        recomputed = Recomputed(study, pairing, totals, planned, past["threshold"])
        computed.append(recomputed.figures() | past)
        last_groups.append(recomputed.last_group)
    for key, adjusted_key in (("p_exact", "p_adjusted"), ("p_if_answered", "p_if_answered")):
        two_sided = [min(1.0, 2 * each[key]) if each["margin"] else each[key] for each in computed]
        for result, adjusted in zip(computed, step_down(two_sided), strict=True):
            result[adjusted_key] = adjusted
    only_sign_tests = all(each["method"] == "mcnemar" for each in computed)
    for result in computed:
        for key in _APPROXIMATE if only_sign_tests else (*_APPROXIMATE, *_P_VALUES):
            result[key] = None if result[key] is None else Approximately(result[key])
    return computed, last_groups


def _rows_due(study: Study, items: Items, last_groups: list[float]) -> dict[str, int]:
    protocol = study.protocol
    if not protocol.stops_early:
        return {cell.name: protocol.families[cell.family].n * protocol.repeats for cell in protocol.cells}
    needed_until: dict[str, float] = {}
    for pairing, last in zip(protocol.comparisons, last_groups, strict=True):
        for name in (*pairing.a_cells, *pairing.b_cells):
            needed_until[name] = max(last, needed_until.get(name, -math.inf))
    due = {entry.cell: entry.n for entry in study.summary}  # it stands where the items cannot be made
    for cell in protocol.cells:
        if sizes := items.group_sizes(cell):
            last = max(needed_until.get(cell.name, max(last_groups)), min(sizes))
            due[cell.name] = protocol.repeats * sum(size for rank, size in sizes.items() if rank <= last)
        due.setdefault(cell.name, 0)
    return due


def _as_recorded(study: Study, computed: dict[str, Any]) -> dict[str, Any]:
    missing: list[str] = []
    if study.is_before_fifth_format:
        missing += fourth.NOT_RECORDED
    if study.is_before_fourth_format:
        missing += third.NOT_RECORDED
    if study.is_before_third_format:
        missing += second.NOT_RECORDED
    if study.format == FIRST_FORMAT:
        missing += first.NOT_RECORDED
    return {name: None if name in missing else value for name, value in computed.items()}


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


def _gates(study: Study, totals: Mapping[str, Totals], rows_due: Mapping[str, int]) -> list[dict[str, Any]]:
    protocol, cells = study.protocol, totals.values()
    broken: dict[str, int] = {}
    if protocol.gates.complete_matrix:
        broken["complete_matrix"] = sum(t.n != rows_due[t.cell.name] for t in cells)
    if protocol.gates.no_errors:
        broken["no_errors"] = sum(t.sums["errors"] for t in cells)
        broken["no_errors"] += len([row for each in study.routing for row in each.evidence if row.error is not None])
    if protocol.gates.exact_evidence:
        broken["exact_evidence"] = sum(t.sums["inexact"] for t in cells)
    if protocol.gates.no_oracle:
        broken["no_oracle"] = sum(t.sums["oracle"] for t in cells)
    if protocol.gates.raw_accuracy is not None:
        bare = [t for t in cells if protocol.systems[t.cell.system].kind == "raw"]
        short = [t for t in bare if t.sums["correct"] / max(t.n, 1) < protocol.gates.raw_accuracy]
        broken["raw_accuracy"] = len(short) + (not bare)
    return [{"name": name, "passed": count == 0, "failures": count} for name, count in broken.items()]


def _reasons(study: Study, result: Comparison, failed_gates: list[str]) -> list[str]:
    own = own_entries(study)
    reasons = [] if study.protocol.phase == Phase.HOLDOUT else [wording.DEVELOPMENT]
    reasons += [wording.GATE_FAILED.format(name=name) for name in failed_gates]
    reasons += [wording.already_used(other, study.wording) for entry in own for other in entry.overlaps]
    if not result.p_adjusted <= result.threshold:
        reasons.append(wording.NOT_SIGNIFICANT.format(p=result.p_adjusted, threshold=result.threshold))
    elif result.p_if_answered is not None and not result.p_if_answered <= result.threshold:
        reasons.append(wording.CUT_OFF)
    claim = _claim(0, result)
    if any(
        entry.event == "completed" and not entry.has_claim(claim.subject, claim.other, result.margin) for entry in own
    ):
        reasons.append(wording.REPLICATION)
    return reasons


def _bounds(study: Study, totals: Mapping[str, Totals]) -> list[dict[str, Any]]:
    protocol = study.protocol
    bare = {
        (cell.model, cell.family, cell.prompt, cell.budget, cell.seed): totals[cell.name].sums["correct"]
        for cell in protocol.cells
        if protocol.systems[cell.system].kind == "raw"
    }
    routers = [cell for cell in protocol.cells if protocol.behaviour(cell).mode == "route"]
    keys = [(cell.system, cell.candidates, cell.prompt, cell.budget, cell.seed) for cell in routers]
    found = []
    for system, models, prompt, budget, seed in dict.fromkeys(keys):
        cells = [cell for cell, key in zip(routers, keys, strict=True) if key == (system, models, prompt, budget, seed)]
        table = [[bare.get((model, cell.family, prompt, budget, seed)) for model in models] for cell in cells]
        if any(None in line for line in table):
            continue
        by_model = [sum(column) for column in zip(*table, strict=True)]
        routed = [totals[cell.name].sums["correct"] for cell in cells]
        found.append(
            {"system": system, "prompt": prompt, "budget": budget, "seed": seed, "router": sum(routed)}
            | {"n": sum(totals[cell.name].n for cell in cells)}
            | {"best_model": models[by_model.index(max(by_model))], "best_model_correct": max(by_model)}
            | {"hindsight_upper_bound": sum(max(own, *line) for own, line in zip(routed, table, strict=True))}
        )
    return found
