"""Recomputes one comparison from the rows of its cells."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from recbench.formats.protocol import Pairing
from recbench.formats.study import Study
from recbench.verify.arithmetic import fieller_interval, paired_interval, sign_test
from recbench.verify.bets import groups_until_stop, lowest_mean, one_sided_p
from recbench.verify.exact_margin import exact_p
from recbench.verify.totals import Outcome, Totals


class _Group(NamedTuple):
    """Its items that no earlier group had, as a and b answered them."""

    rank: int
    a: list[Outcome]
    b: list[Outcome]

    def lead(self, others_score: Callable[[Outcome], float] = lambda each: each.score, *, of_b: bool = False) -> float:
        own, others = (self.b, self.a) if of_b else (self.a, self.b)
        return _mean([one.score - others_score(other) for one, other in zip(own, others, strict=True)])


class Recomputed:
    def __init__(
        self, study: Study, pairing: Pairing, totals: Mapping[str, Totals], planned: int, threshold: float
    ) -> None:
        """`planned` is the number of groups that it could have used."""
        self._study, self._protocol, self._pairing, self._totals = study, study.protocol, pairing, totals
        groups = self._paired_groups()
        self.last_group: float = math.inf
        """The rank of the last one that its cells had to run."""
        self._groups_left = 0
        if study.protocol.stops_early:
            leads = [
                (each.lead(_if_answered), each.lead(_if_answered, of_b=True)) if each.a else None for each in groups
            ]
            if used := groups_until_stop(leads, planned, pairing.margin, threshold, len(study.protocol.comparisons)):
                groups, self._groups_left = groups[:used], planned - used
                self.last_group = groups[-1].rank
        self._groups = [each for each in groups if each.a]
        self._a, self._b = [x for each in groups for x in each.a], [x for each in groups for x in each.b]
        self._method = self._choose_method()

    def figures(self) -> dict[str, Any]:
        """`p_if_answered` is not yet adjusted."""
        pairing, groups, a, b = self._pairing, self._groups, self._a, self._b
        confidence = 0.95 if self._study.is_before_fourth_format else min(0.95, 1 - self._protocol.policy.threshold)
        leads = [each.lead() for each in groups]
        p, (low, high) = self._p(leads), self._interval(leads, confidence)
        if self._method == "unconditional" and pairing.margin:
            low = _following_the_exact_test(low, leads, pairing.margin, confidence)
        a_tokens, b_tokens = (
            [sum(x.tokens for x in each.a) for each in groups],
            [sum(x.tokens for x in each.b) for each in groups],
        )
        least_ratio, most_ratio = fieller_interval(a_tokens, b_tokens, confidence) or (None, None)
        documents = {(each.document, each.group) for each in a if each.document}
        has_a_document_in_two_groups = len(documents) > len({document for document, _ in documents})
        is_declared = any(self._protocol.family_setting(pairing, "independent_questions"))
        return {
            "a": pairing.a,
            "b": pairing.b,
            "method": self._method,
            "margin": pairing.margin,
            "stopped_early": self._groups_left > 0,
            "n": len(a),
            "groups": len({each.group for each in a}),
            "planned_groups": len(groups) + self._groups_left,
            "documents_only": is_declared or has_a_document_in_two_groups,
            "a_only": sum(one.score > other.score for one, other in zip(a, b, strict=True)),
            "b_only": sum(one.score < other.score for one, other in zip(a, b, strict=True)),
            "p_exact": p,
            "p_if_answered": self._p_if_answered(a_claims=pairing.margin is not None or _mean(leads) > 0),
            "a_score": _mean([_mean([x.score for x in each.a]) for each in groups]),
            "b_score": _mean([_mean([x.score for x in each.b]) for each in groups]),
            "difference": _mean(leads),
            "item_difference": _Group(0, a, b).lead(),
            "mean_square": _mean([lead * lead for lead in leads]),
            "confidence": confidence,
            "low": low,
            "high": high,
            "a_cost": math.fsum(each.cost for each in a),
            "b_cost": math.fsum(each.cost for each in b),
            "token_ratio": sum(a_tokens) / sum(b_tokens) if sum(b_tokens) else None,
            "token_ratio_low": least_ratio,
            "token_ratio_high": most_ratio,
        }

    def _paired_groups(self) -> list[_Group]:
        is_before_fourth = self._study.is_before_fourth_format
        by_rank: dict[int, list[tuple[Outcome, Outcome]]] = {}
        for a_cell, b_cell in zip(self._pairing.a_cells, self._pairing.b_cells, strict=True):
            for a, b in zip(self._totals[a_cell].outcomes(), self._totals[b_cell].outcomes(), strict=False):
                if a.item == b.item:
                    by_rank.setdefault(a.item if is_before_fourth else a.group, []).append((a, b))
        groups, seen = [], set()
        for rank in sorted(by_rank):
            group = _Group(rank, [], [])
            for a, b in by_rank.pop(rank):
                if a.item not in seen:
                    seen.add(a.item)
                    group.a.append(a)
                    group.b.append(b)
            groups.append(group)
        return groups

    def _choose_method(self) -> str:
        protocol = self._protocol
        needs_bets = [
            len(self._groups) < len(self._a),
            any(0 < each.score < 1 for each in (*self._a, *self._b)),
            "f1" in protocol.family_setting(self._pairing, "checker"),
            protocol.repeats > 1,
            protocol.stops_early,
        ]
        if any(needs_bets) and not self._study.is_before_fourth_format:
            return "betting"
        return "unconditional" if self._pairing.margin else "mcnemar"

    def _p(self, leads: list[float]) -> float:
        margin, counts = self._pairing.margin, Counter(leads)
        if self._method != "betting":
            wins, losses = counts[1], counts[-1]
            return exact_p(wins, losses, max(len(leads), 1), margin) if margin else sign_test(wins, losses)
        if margin:
            return one_sided_p(counts, -margin)
        return min(1.0, 2 * one_sided_p(counts if _mean(leads) > 0 else Counter(-lead for lead in leads), 0.0))

    def _interval(self, leads: list[float], confidence: float) -> tuple[float, float]:
        if self._method != "betting":
            return paired_interval(leads.count(1), leads.count(-1), max(len(leads), 1), confidence)
        return lowest_mean(Counter(leads), confidence), -lowest_mean(Counter(-lead for lead in leads), confidence)

    def _p_if_answered(self, *, a_claims: bool) -> float:
        """What was cut off counts for the other side."""
        others = [self._totals[name] for name in (self._pairing.b_cells if a_claims else self._pairing.a_cells)]
        mostly_runs_out = sum(each.sums["misses_at_limit"] for each in others) > sum(each.n for each in others) / 2
        leads = [each.lead(_if_longer if mostly_runs_out else _if_answered, of_b=not a_claims) for each in self._groups]
        return self._p(leads) if self._pairing.margin or _mean(leads) > 0 else 1.0


def _following_the_exact_test(low: float, leads: list[float], margin: float, confidence: float) -> float:
    """Tango's lower end, unless it is on the wrong side of the margin."""
    for step in range(1000):
        tried = margin + step / 1000
        if tried >= 1:
            break
        if 2 * exact_p(leads.count(1), leads.count(-1), max(len(leads), 1), tried) <= 1 - confidence:
            return -tried if step else max(low, -margin)
        if low < -margin:
            return low
    return -1.0


def _if_answered(outcome: Outcome) -> float:
    return outcome.score_if_answered


def _if_longer(outcome: Outcome) -> float:
    return outcome.score_if_longer


def _mean(values: Sequence[float]) -> float:
    return math.fsum(values) / max(len(values), 1)
