"""Recomputes a comparison from the rows of its cells."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from recbench.formats.ledger import Entry, Subject
from recbench.formats.protocol import REFERENCE, Pairing
from recbench.formats.reading import rules_of
from recbench.formats.study import StoredStudy
from recbench.scorers.checkers import GRADED
from recbench.verify.arithmetic import (
    Bettor,
    exact_p,
    jackknife_interval,
    lowest_mean,
    paired_interval,
    sign_test,
    step_down,
)
from recbench.verify.sums import Constants, Seen, Sums

AS_SCORED, AT_BEST = attrgetter("score"), attrgetter("best_score")


class Planned(NamedTuple):
    """What a comparison could have used."""

    groups: int
    items: int
    largest: int


class Group(NamedTuple):
    """The items of a group that no earlier group had, as a and b answered them."""

    rank: int
    a: list[Seen]
    b: list[Seen]

    def lead(self, others_score: Callable[[Seen], float] = AS_SCORED, *, of_b: bool = False) -> float:
        own, others = (self.b, self.a) if of_b else (self.a, self.b)
        return mean([one.score - others_score(other) for one, other in zip(own, others, strict=True)])


class Recomputed:
    """Holds the rules of the current format. `released.py` has those in which the releases differ."""

    def __init__(
        self,
        study: StoredStudy,
        pairing: Pairing,
        totals: Mapping[str, Sums],
        planned: Planned | None,
        threshold: float,
    ) -> None:
        """Without `planned`, all that was planned has run."""
        self._protocol, self._pairing, self._totals = study.protocol, pairing, totals
        self._knows_groups, self._threshold = rules_of(study).KNOWS_GROUPS, threshold
        self._level = threshold / len(study.protocol.comparisons)
        self._least_chance = max(totals[name].least_chance for name in pairing.a_cells)
        groups = self._paired_groups()
        sizes = [len(each.a) for each in groups if each.a] or [1]
        self._planned = planned or Planned(len(sizes), sum(sizes), max(sizes))
        self.last_group: float = math.inf
        """The rank of the last group that its cells had to run."""
        if study.protocol.stops_early and (used := self._groups_until_stop(groups)):
            groups, self.last_group = groups[:used], groups[used - 1].rank
        self._reached = len(groups)
        self._groups = [each for each in groups if each.a]
        self._a, self._b = [x for each in groups for x in each.a], [x for each in groups for x in each.b]
        self._method = self._choose_method()

    @staticmethod
    def holdouts_after(count: int, pairs: Sequence[tuple[Subject, Subject]], margin: float | None, entry: Entry) -> int:
        """Returns the number of holdouts that count against these sides, once `entry` has followed `count` others."""
        tried = [(a, b) for a, b in pairs if _were_tried(a, b, entry)]
        if not tried:
            return count
        for a, b in tried:
            wanted = [(a, b)] if margin else [(x, y) for x, y in ((a, b), (b, a)) if _may_claim(x, y)]
            if not any(_is_the_same_claim(one, other) for one in wanted for other in entry.earned):
                return count + 1
        return 0

    @staticmethod
    def is_of_the_pair(a: Subject, b: Subject, entry: Entry) -> bool:
        """Says whether the entry counts in `holdouts_opened`."""
        return _were_tried(a, b, entry) if a.system == b.system else has_the_systems(a, b, entry)

    @staticmethod
    def adjusted(ps: Sequence[float], methods: Sequence[str]) -> list[float]:
        exact = [p for p, method in zip(ps, methods, strict=True) if method != "betting"]
        stepped = iter(step_down(exact))
        shares = [
            p if method == "betting" else next(stepped) / len(exact) for p, method in zip(ps, methods, strict=True)
        ]
        return [min(1.0, share * len(ps)) for share in shares]

    def p_values(self) -> tuple[float, float]:
        """Returns the p as scored, and with the unknown outcomes against the claim. Neither is adjusted."""
        of_b = not self._pairing.margin and self._weighted([each.lead() for each in self._groups]) < 0
        as_scored, worst = (
            self._one_sided([each.lead(score, of_b=of_b) for each in self._groups], self._pairing.margin)
            for score in (AS_SCORED, AT_BEST)
        )
        sides = 1 if self._pairing.margin else 2
        return min(1.0, sides * min(as_scored, worst)), min(1.0, sides * worst)

    @staticmethod
    def follow_the_verdict(result: dict[str, Any]) -> None:
        """Moves the ends of the interval to agree with the adjusted p, which is known only after all comparisons."""
        margin, passes = result["margin"], result["p_if_answered"] <= result["threshold"]
        a_passes = passes and bool(margin or result["difference"] > 0)
        result["low"] = _beside(result["low"], -(margin or 0.0), is_above=a_passes)
        if not margin:
            result["high"] = -_beside(-result["high"], 0.0, is_above=passes and not a_passes)

    def figures(self) -> dict[str, Any]:
        margin, groups, planned = self._pairing.margin, self._groups, self._planned
        leads = [each.lead() for each in groups]
        of_a, of_b = ([each.lead(AT_BEST, of_b=is_b) for each in groups] for is_b in (False, True))
        confidence, difference = 1 - max(self._level, 1e-9), self._weighted(leads)
        low, lead_of_b = self._lower_end(of_a, confidence), self._lower_end(of_b, confidence)
        if margin:  # whether b is ahead is a test of its own
            lead_of_b = _beside(lead_of_b, 0.0, is_above=self._one_sided(of_b, None) <= self._level / 2)
        constants = Constants(self._least_chance)
        for group in groups if margin else ():
            self._add_to(constants, group)
        return {
            **self._counts(),
            **self._bill(),
            "weigh": self._protocol.policy.weigh,
            "stopped_early": len(groups) < planned.groups,
            "planned_groups": planned.groups,
            "planned_items": planned.items,
            "largest_group": planned.largest,
            "a_unknown": sum(each.best_score > each.score for each in self._a),
            "b_unknown": sum(each.best_score > each.score for each in self._b),
            "level": self._level,
            "mean_stake": mean(self._bettor(margin, of_a).stakes) if self._method == "betting" else None,
            "a_score": self._weighted([mean([x.score for x in each.a]) for each in groups]),
            "b_score": self._weighted([mean([x.score for x in each.b]) for each in groups]),
            "chance_level": constants.best_score() if margin else None,
            "difference": difference,
            "mean_square": self._weighted([lead * lead for lead in leads]),
            "confidence": confidence,
            "low": low,
            "high": -lead_of_b,
        }

    def _counts(self) -> dict[str, Any]:
        """Returns the figures that every format defines alike."""
        pairing, a, b = self._pairing, self._a, self._b
        documents = {(each.document, each.group) for each in a if each.document}
        has_a_document_in_two_groups = len(documents) > len({document for document, _ in documents})
        is_declared = any(self._protocol.family_setting(pairing, "independent_questions"))
        return {
            "a": pairing.a,
            "b": pairing.b,
            "method": self._method,
            "margin": pairing.margin,
            "n": len(a),
            "groups": len({each.group for each in a}),
            "documents_only": is_declared or has_a_document_in_two_groups,
            "a_only": sum(one.score > other.score for one, other in zip(a, b, strict=True)),
            "b_only": sum(one.score < other.score for one, other in zip(a, b, strict=True)),
            "item_difference": Group(0, a, b).lead(),
            "is_estimated": any(self._totals[name].sums["estimated"] for name in (*pairing.a_cells, *pairing.b_cells)),
        }

    def _bill(self) -> dict[str, Any]:
        billed = []
        for group in self._groups:
            if pairs := [(a, b) for a, b in zip(group.a, group.b, strict=True) if a.errors == b.errors == 0]:
                billed.append((self._weight_of_an_item(group), pairs))
        weight = math.fsum(share * len(pairs) for share, pairs in billed)

        def amounts(name: str) -> list[list[float]]:
            return [
                [share * math.fsum(getattr(pair[side], name) for pair in pairs) for share, pairs in billed]
                for side in (0, 1)
            ]

        (a_tokens, b_tokens), found = amounts("tokens"), {}
        for name in ("cost", "cost_without_cache"):
            for side, own in zip("ab", amounts(name), strict=True):
                found[f"{side}_{name}"] = math.fsum(own) / (weight or 1) * len(self._a)
        tokens, costs = (jackknife_interval(*amounts(name)) or (None, None) for name in ("tokens", "cost"))
        return found | {
            "billed_items": sum(len(pairs) for _, pairs in billed),
            "cost_ratio_low": costs[0],
            "cost_ratio_high": costs[1],
            "token_ratio": sum(a_tokens) / sum(b_tokens) if sum(b_tokens) else None,
            "token_ratio_low": tokens[0],
            "token_ratio_high": tokens[1],
        }

    def _paired_groups(self) -> list[Group]:
        by_rank: dict[int, list[tuple[Seen, Seen]]] = {}
        for a_cell, b_cell in zip(self._pairing.a_cells, self._pairing.b_cells, strict=True):
            for a, b in zip(self._totals[a_cell].outcomes(), self._totals[b_cell].outcomes(), strict=False):
                if a.item == b.item:
                    by_rank.setdefault(a.group if self._knows_groups else a.item, []).append((a, b))
        groups, seen = [], set()
        for rank in sorted(by_rank):
            group = Group(rank, [], [])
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
            any(each in GRADED for each in protocol.family_setting(self._pairing, "checker")),
            protocol.repeats > 1,
            protocol.stops_early,
        ]
        if any(needs_bets) and self._knows_groups:
            return "betting"
        return "unconditional" if self._pairing.margin else "mcnemar"

    def _groups_until_stop(self, groups: list[Group]) -> int | None:
        """Returns None if the groups end too soon."""
        margin, constants = self._pairing.margin, Constants(self._least_chance)
        for_a, for_b = self._bettor(margin), self._bettor(None)
        claimants, sums = [for_a] if margin else [for_a, for_b], [0.0] * 4
        for used, group in enumerate(groups, 1):
            if not group.a:
                continue
            for_a.play(self._weight(group), group.lead(AT_BEST))
            for_b.play(self._weight(group), group.lead(AT_BEST, of_b=True))
            self._add_to(constants, group)
            weight, score = self._weight(group), mean([each.score for each in group.b])
            terms = weight, weight * weight, weight * score, weight * score * score
            sums = [total + term for total, term in zip(sums, terms, strict=True)]
            if any(each.has_won() for each in claimants):
                is_over = not margin or _is_settled(sums, constants.best_score(), margin)
            else:
                is_over = all(each.outlook() < -2.5 for each in claimants) and (for_b.has_won() or for_b.outlook() <= 0)
            if is_over or len(for_a.stakes) >= self._planned.groups:
                return used
        return None

    def _weight(self, group: Group) -> float:
        """A stated size that is too small fails its own check, and must not break the arithmetic before that."""
        return min(len(group.a) / self._planned.largest, 1.0) if self._protocol.policy.weigh == "items" else 1.0

    def _weight_of_an_item(self, group: Group) -> float:
        return 1.0 if self._protocol.policy.weigh == "items" else 1 / len(group.a)

    def _weighted(self, values: Sequence[float]) -> float:
        weights = list(map(self._weight, self._groups))
        return math.fsum(x * weight for x, weight in zip(values, weights, strict=True)) / (math.fsum(weights) or 1)

    def _add_to(self, constants: Constants, group: Group) -> None:
        for pair in zip(group.a, group.b, strict=True):
            constants.add(pair, self._weight_of_an_item(group))

    def _bettor(self, margin: float | None, leads: Sequence[float] = ()) -> Bettor:
        groups, items, largest = self._planned
        total = items / largest if self._protocol.policy.weigh == "items" else groups
        bettor = Bettor(-(margin or 0.0), self._level / 2, groups, total)
        for group, lead in zip(self._groups if leads else (), leads, strict=True):
            bettor.play(self._weight(group), lead)
        return bettor

    def _one_sided(self, leads: list[float], margin: float | None) -> float:
        if self._method == "betting":
            return self._bettor(margin, leads).p()
        wins, losses = leads.count(1), leads.count(-1)
        if margin:
            return exact_p(wins, losses, max(len(leads), 1), margin)
        return sign_test(wins, losses) / 2 if wins > losses else 1.0

    def _lower_end(self, leads: list[float], confidence: float) -> float:
        if self._method == "betting":
            return lowest_mean(Counter(zip(map(self._weight, self._groups), leads, strict=True)), confidence)
        return paired_interval(leads.count(1), leads.count(-1), max(len(leads), 1), confidence)[0]


def _beside(low: float, bound: float, *, is_above: bool) -> float:
    return max(low, bound + 1e-6) if is_above else max(-1.0, min(low, bound - 1e-3))


def is_near_chance(score: float, chance: float, margin: float, groups: int) -> bool:
    gap = score - chance - 1e-9
    return gap <= margin or gap * gap * groups <= 4 * chance * (1 - chance)


def _is_settled(sums: Sequence[float], chance: float, margin: float) -> bool:
    """`sums` are those of the weights, their squares, and the reference's weighted scores and squared scores."""
    weight, squared_weights, scores, squared_scores = sums
    score, effective_groups = scores / weight, weight * weight / squared_weights
    spread = max(squared_scores / weight - score * score, 0.0) + chance - chance * chance
    return (score - chance - margin) ** 2 * effective_groups >= 6.25 * spread


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / max(len(values), 1)


def has_the_systems(a: Subject, b: Subject, entry: Entry) -> bool:
    return all(any(each.system == side.system for each in entry.subjects) for side in (a, b))


def _were_tried(a: Subject, b: Subject, entry: Entry) -> bool:
    alike_a, alike_b = ([each for each in entry.subjects if each.in_any_version == x.in_any_version] for x in (a, b))
    if a.in_any_version != b.in_any_version or a.prompt == b.prompt:
        return bool(alike_a and alike_b)
    return any(x.prompt in (a.prompt, b.prompt) and x.prompt != y.prompt for x in alike_a for y in alike_b)


def _may_claim(subject: Subject, other: Subject) -> bool:
    return not subject.system == REFERENCE != other.system


def _is_the_same_claim(wanted: tuple[Subject, Subject], earned: tuple[Subject, Subject]) -> bool:
    if [each.in_any_version for each in wanted] != [each.in_any_version for each in earned]:
        return False
    a, b = wanted
    is_of_prompts = a.in_any_version == b.in_any_version and a.prompt != b.prompt
    return not is_of_prompts or any(one.prompt == other.prompt for one, other in zip(wanted, earned, strict=True))
