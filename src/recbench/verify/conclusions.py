"""Recomputes the summary, gates, comparisons, claims and router bounds."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from recbench.core.item import Phase
from recbench.formats import wording
from recbench.formats.ledger import Entry, Subject, subject_of
from recbench.formats.limits import sha256_with
from recbench.formats.protocol import Pairing
from recbench.formats.study import FIRST_FORMAT, Claim, Comparison, Study
from recbench.formats.v1 import upgrade as first
from recbench.formats.v2 import upgrade as second
from recbench.verify.arithmetic import paired_interval, sign_test, step_down
from recbench.verify.findings import Findings
from recbench.verify.totals import Outcome, Totals


def expect_each(findings: Findings, name: str, stated: list[Any], computed: list[dict[str, Any]]) -> bool:
    whole = len(stated) == len(computed)
    findings.require(whole, "study.json", name, f"has {len(stated)} entries, but should have {len(computed)}")
    for index, (found, expected) in enumerate(zip(stated, computed, strict=False)):
        findings.expect("study.json", found, expected, f"{name}.{index}.")
    return whole


def check_conclusions(raw: dict[str, Any], study: Study, totals: Mapping[str, Totals], findings: Findings) -> None:
    protocol = study.protocol
    expect_each(findings, "summary", raw["summary"], [_as_recorded(study, each.summary()) for each in totals.values()])
    gates = _gates(study, totals)
    expect_each(findings, "gates", raw["gates"], gates)
    expect_each(findings, "router_bounds", raw["router_bounds"], _bounds(study, totals))
    _check_ledger(study, findings)
    computed = [_comparison(pairing, totals) | _history(study, pairing) for pairing in protocol.comparisons]
    for raw_key, adjusted_key in (("p_exact", "p_adjusted"), ("p_if_answered", "p_if_answered")):
        for result, adjusted in zip(computed, step_down([each[raw_key] for each in computed]), strict=True):
            result[adjusted_key] = adjusted
    if not expect_each(findings, "comparisons", raw["comparisons"], [_as_recorded(study, each) for each in computed]):
        return
    # What follows uses the stated figures, which were checked above, so that no rounding can differ.
    failed = [gate["name"] for gate in gates if not gate["passed"]]
    reasons = [_reasons(study, result, failed) for result in study.comparisons]
    expect_each(findings, "comparisons", raw["comparisons"], [{"withheld": each} for each in reasons])
    claims = [_claim(index, result) for index, result in enumerate(study.comparisons) if not reasons[index]]
    expect_each(findings, "claim_data", raw["claim_data"], [claim.plain() for claim in claims])
    fits = (study.wording == "1") == (study.format == FIRST_FORMAT)
    findings.require(fits, "study.json", "wording", "version 1 belongs to the first format alone")
    sentences = wording.wording_of(protocol, study.wording)
    texts = {
        "claims": [sentences.claim(claim, study.comparisons[claim.comparison]) for claim in claims],
        "limitations": list(sentences.limitations(study.environment, study.summary)),
    }
    findings.expect("study.json", raw, texts)


def _as_recorded(study: Study, computed: dict[str, Any]) -> dict[str, Any]:
    missing: list[str] = []
    if study.is_before_third_format:
        missing += second.NOT_RECORDED
    if study.format == FIRST_FORMAT:
        missing += first.NOT_RECORDED
    return {name: None if name in missing else value for name, value in computed.items()}


def _claim(index: int, result: Comparison) -> Claim:
    sign = 1 if result.difference > 0 else -1
    subject, other = (result.a, result.b)[::sign]
    low, high = sorted([sign * result.low, sign * result.high])
    difference = sign * result.difference
    return Claim(
        kind="better", comparison=index, subject=subject, other=other, difference=difference, low=low, high=high
    )


def _gates(study: Study, totals: Mapping[str, Totals]) -> list[dict[str, Any]]:
    protocol, cells = study.protocol, totals.values()
    broken: dict[str, int] = {}
    if protocol.gates.complete_matrix:
        broken["complete_matrix"] = sum(t.n != protocol.families[t.cell.family].n for t in cells)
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


def _comparison(pairing: Pairing, totals: Mapping[str, Totals]) -> dict[str, Any]:
    seen, groups = set(), set()
    wins = losses = a_tokens = b_tokens = 0
    endings: Counter[tuple[str, str]] = Counter()
    a_runs_out, b_runs_out = (
        _mostly_runs_out([totals[name] for name in side]) for side in (pairing.a_cells, pairing.b_cells)
    )
    for a_cell, b_cell in zip(pairing.a_cells, pairing.b_cells, strict=True):
        for a, b in zip(totals[a_cell].outcomes(), totals[b_cell].outcomes(), strict=False):
            if a.item == b.item and a.item not in seen:
                seen.add(a.item)
                groups.add(a.group)
                wins += a.right > b.right
                losses += a.right < b.right
                endings[_ending(a, a_runs_out), _ending(b, b_runs_out)] += 1
                a_tokens += a.tokens
                b_tokens += b.tokens
    low, high = paired_interval(wins, losses, max(len(seen), 1))
    return {
        "a": pairing.a,
        "b": pairing.b,
        "method": "mcnemar",
        "margin": None,
        "stopped_early": False,
        "n": len(seen),
        "groups": len(groups),
        "a_only": wins,
        "b_only": losses,
        "p_exact": sign_test(wins, losses),
        "p_if_answered": _p_if_answered(endings, a_leads=wins > losses),
        "difference": (wins - losses) / max(len(seen), 1),
        "low": low,
        "high": high,
        "token_ratio": a_tokens / b_tokens if b_tokens else None,
        "token_ratio_low": None,
        "token_ratio_high": None,
    }


def _mostly_runs_out(side: list[Totals]) -> bool:
    return bool(sum(each.sums["misses_at_limit"] for each in side) > sum(each.n for each in side) / 2)


def _ending(outcome: Outcome, mostly_runs_out: bool) -> str:
    if outcome.right:
        return "right"
    return "cut off" if outcome.unanswered or (mostly_runs_out and outcome.missed_at_limit) else "wrong"


def _p_if_answered(endings: Counter[tuple[str, str]], *, a_leads: bool) -> float:
    """`endings` counts the items by how a and b ended. What was cut off counts for the side that is behind."""
    if not a_leads:
        endings = Counter({(b, a): count for (a, b), count in endings.items()})
    wins = endings["right", "wrong"]
    losses = sum(count for (leader, other), count in endings.items() if leader != "right" and other != "wrong")
    return sign_test(wins, losses) if wins > losses else 1.0


def _own_entries(study: Study) -> list[Entry]:
    """A study carries the entries `continued` of its own holdout only."""
    protocols = {study.protocol.sha256}
    for entry in study.ledger:
        if entry.event == "continued":
            protocols |= {entry.protocol_sha256, str(entry.continues)}
    return [entry for entry in study.ledger if entry.protocol_sha256 in protocols]


def _check_ledger(study: Study, findings: Findings) -> None:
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


def _history(study: Study, pairing: Pairing) -> dict[str, Any]:
    protocol = study.protocol
    if protocol.phase != Phase.HOLDOUT:
        return {"threshold": protocol.policy.threshold, "holdout_number": 0, "holdouts_opened": 0}
    sides = [
        [subject_of(protocol, protocol.cell[name]) for name in side] for side in (pairing.a_cells, pairing.b_cells)
    ]
    earlier, total, passed_own = 0, 0, False
    own = _own_entries(study)
    for entry in study.ledger:
        if entry.event == "opened":
            passed_own |= entry in own
            same = any(_entered(a, b, entry) for a, b in zip(*sides, strict=True))
            earlier += same and not passed_own
            total += all(any(each.system == side[0].system for each in entry.subjects) for side in sides)
    threshold = protocol.policy.threshold / 2 ** min(earlier, 1000)
    return {"threshold": threshold, "holdout_number": earlier + 1, "holdouts_opened": total}


def _entered(a: Subject, b: Subject, entry: Entry) -> bool:
    if a.prompt != b.prompt and a.without_prompt() == b.without_prompt():
        return a in entry.subjects and b in entry.subjects
    entered = [each.without_prompt() for each in entry.subjects]
    return a.without_prompt() in entered and b.without_prompt() in entered


def _reasons(study: Study, result: Comparison, failed_gates: list[str]) -> list[str]:
    own = _own_entries(study)
    reasons = [] if study.protocol.phase == Phase.HOLDOUT else [wording.DEVELOPMENT]
    reasons += [wording.GATE_FAILED.format(name=name) for name in failed_gates]
    reasons += [wording.ALREADY_OPENED.format(protocol=other[:12]) for entry in own for other in entry.overlaps]
    if not result.p_adjusted <= result.threshold:
        reasons.append(wording.NOT_SIGNIFICANT.format(p=result.p_adjusted, threshold=result.threshold))
    elif result.p_if_answered is not None and not result.p_if_answered <= result.threshold:
        reasons.append(wording.CUT_OFF)
    outcome = (result.a, result.b) if result.difference > 0 else (result.b, result.a)
    if any(entry.event == "completed" and outcome not in entry.claimed for entry in own):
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
