"""Recomputes a comparison of a released study, which weighed groups alike and bet at fixed stakes."""

import math
from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from recbench.formats.ledger import Entry, Subject
from recbench.verify.arithmetic import (
    FixedStakes,
    exact_p,
    lowest_mean,
    paired_interval,
    sign_test,
    step_down,
    student_quantile,
)
from recbench.verify.comparison import Group, Recomputed, has_the_systems, mean

_IF_ANSWERED, _IF_LONGER = attrgetter("score_if_answered"), attrgetter("score_if_longer")


class Released(Recomputed):
    @staticmethod
    def holdouts_after(count: int, pairs: Sequence[tuple[Subject, Subject]], margin: float | None, entry: Entry) -> int:
        """Every holdout of the same versions counted, with or without a claim."""
        return count + any(_entered(a, b, entry) for a, b in pairs)

    is_of_the_pair = staticmethod(has_the_systems)

    @staticmethod
    def adjusted(ps: Sequence[float], methods: Sequence[str]) -> list[float]:
        return step_down(ps)

    def p_values(self) -> tuple[float, float]:
        """Wordy misses at the token limit counted for the other side only if most of its items were such."""
        pairing, leads = self._pairing, [each.lead() for each in self._groups]
        a_claims = pairing.margin is not None or mean(leads) > 0
        others = [self._totals[name] for name in (pairing.b_cells if a_claims else pairing.a_cells)]
        mostly_runs_out = sum(each.sums["misses_at_limit"] for each in others) > sum(each.n for each in others) / 2
        worst = [each.lead(_IF_LONGER if mostly_runs_out else _IF_ANSWERED, of_b=not a_claims) for each in self._groups]
        return self._p(leads), self._p(worst) if pairing.margin or mean(worst) > 0 else 1.0

    @staticmethod
    def follow_the_verdict(result: dict[str, Any]) -> None:
        """The interval took no account of other comparisons or holdouts."""

    def figures(self) -> dict[str, Any]:
        groups, margin = self._groups, self._pairing.margin
        confidence = min(0.95, 1 - self._protocol.policy.threshold) if self._knows_groups else 0.95
        leads = [each.lead() for each in groups]
        if self._method == "betting":
            low, high = lowest_mean(_bets(leads), confidence), -lowest_mean(_bets(leads, -1), confidence)
        else:
            low, high = paired_interval(leads.count(1), leads.count(-1), max(len(leads), 1), confidence)
            low = _following_the_exact_test(low, leads, margin, confidence) if margin else low
        a_tokens, b_tokens = (
            [sum(x.tokens for x in each.a) for each in groups],
            [sum(x.tokens for x in each.b) for each in groups],
        )
        least_ratio, most_ratio = _fieller_interval(a_tokens, b_tokens, confidence) or (None, None)
        groups_left = self._planned.groups - self._reached if self.last_group < math.inf else 0
        return self._counts() | {
            "stopped_early": groups_left > 0,
            "planned_groups": len(groups) + groups_left,
            "a_score": mean([mean([x.score for x in each.a]) for each in groups]),
            "b_score": mean([mean([x.score for x in each.b]) for each in groups]),
            "difference": mean(leads),
            "mean_square": mean([lead * lead for lead in leads]),
            "confidence": confidence,
            "low": low,
            "high": high,
            "a_cost": math.fsum(each.cost for each in self._a),
            "b_cost": math.fsum(each.cost for each in self._b),
            "token_ratio": sum(a_tokens) / sum(b_tokens) if sum(b_tokens) else None,
            "token_ratio_low": least_ratio,
            "token_ratio_high": most_ratio,
        }

    def _groups_until_stop(self, groups: list[Group]) -> int | None:
        """It ended once one side was shown ahead, or no claim was left even if all the other groups were won."""
        margin = self._pairing.margin or 0.0
        for_a, for_b = FixedStakes(-margin), FixedStakes(margin)
        for used, group in enumerate(groups, 1):
            if group.a:
                for_a = for_a.after(_bets([group.lead(_IF_ANSWERED)]))
                for_b = for_b.after(_bets([group.lead(_IF_ANSWERED, of_b=True)]))
            left = self._planned.groups - used
            is_decided = 2 * min(for_a.p(), for_b.p()) <= self._level
            best_hope = min(each.after({(1.0, 1.0): left}).p() for each in ([for_a] if margin else [for_a, for_b]))
            if left <= 0 or is_decided or 2 * best_hope > self._threshold:
                return used
        return None

    def _p(self, leads: list[float]) -> float:
        margin = self._pairing.margin
        if self._method != "betting":
            wins, losses = leads.count(1), leads.count(-1)
            return exact_p(wins, losses, max(len(leads), 1), margin) if margin else sign_test(wins, losses)
        if margin:
            return FixedStakes(-margin).after(_bets(leads)).p()
        return min(1.0, 2 * FixedStakes(0.0).after(_bets(leads, 1 if mean(leads) > 0 else -1)).p())


def _bets(leads: list[float], sign: int = 1) -> Counter[tuple[float, float]]:
    return Counter((1.0, sign * lead) for lead in leads)


def _entered(a: Subject, b: Subject, entry: Entry) -> bool:
    if a.prompt != b.prompt and a.without_prompt() == b.without_prompt():
        return a in entry.subjects and b in entry.subjects
    entered = [each.without_prompt() for each in entry.subjects]
    return a.without_prompt() in entered and b.without_prompt() in entered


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


def _fieller_interval(a: Sequence[int], b: Sequence[int], confidence: float) -> tuple[float, float] | None:
    """The ratios r at which a t-test does not reject that a - r b has a mean of 0."""
    n = len(b)
    if n < 2:
        return None
    # The quantile is a ratio of integers, so everything before the root is exact.
    above, below = (each**2 for each in student_quantile(min(n - 1, 1000), confidence).as_integer_ratio())

    def coefficient(x: Sequence[int], y: Sequence[int]) -> int:
        products, totals = sum(one * other for one, other in zip(x, y, strict=True)), sum(x) * sum(y)
        return totals * below * (n - 1) - above * (n * products - totals)

    square, mixed = coefficient(b, b), coefficient(a, b)
    if square <= 0:
        return None
    half = math.sqrt(max((mixed**2 - coefficient(a, a) * square) / square**2, 0.0))
    return max(0.0, mixed / square - half), mixed / square + half
