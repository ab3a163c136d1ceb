"""Which arm of a development sweep to take to the holdout. It goes by observed scores, and makes no test."""

import math
from dataclasses import dataclass

from recbench.formats.study import FIRST_FORMAT, Study
from recbench.report.arms import Arm, Arms, Totals

DEFAULT_MARGIN = 0.05
_LEAST_SAVING = 0.02  # the length of the replies alone moves the tokens by about this much
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Match:
    """An arm beside its rival, on the items that both ran."""

    arm: Arm
    rival: Arm
    own: Totals
    other: Totals
    by_cost: bool
    """Money is what counts, and not tokens."""

    @property
    def lead(self) -> float:
        return self.own.mean_score - self.other.mean_score

    @property
    def token_ratio(self) -> float | None:
        return self.own.tokens / self.other.tokens if self.other.tokens else None

    @property
    def spending_ratio(self) -> float:
        own, other = (self.own.cost, self.other.cost) if self.by_cost else (self.own.tokens, self.other.tokens)
        return own / other if other else math.inf

    @property
    def saves(self) -> bool:
        return self.spending_ratio <= 1 - _LEAST_SAVING

    @property
    def token_change(self) -> str:
        if self.token_ratio is None:
            return "more" if self.own.tokens else "as many"
        return token_change(self.token_ratio)

    def __str__(self) -> str:
        own, other = self.own, self.other
        if any(abs(each.score - each.right) > _ROUNDING for each in (own, other)):
            scores = f"a mean score of {own.mean_score:.3f} against {other.mean_score:.3f}"
        else:
            scores = f"{own.right}/{own.n} against {other.right}/{other.n}"
        if self.by_cost:
            return f"{self.arm.name}, {scores}, a cost of {own.cost:.3g} against {other.cost:.3g}"
        return f"{self.arm.name}, {scores}, {self.token_change} tokens"


@dataclass(frozen=True)
class Pick:
    match: Match
    margin: float | None
    """The loss that the holdout is to rule out. None where it is to show a lead, since the pick saves nothing."""
    is_by_score: bool = False

    def __str__(self) -> str:
        if self.is_by_score or self.margin is None:
            return f"Highest score, ahead of {self.match.rival.name}: {self.match}."
        least = "Lowest cost" if self.match.by_cost else "Fewest tokens"
        return f"{least} within {points(self.margin)} of {self.match.rival.name}: {self.match}."


class Ranking:
    """Each arm beside the reference, which is the best `raw` arm, or without one the best arm."""

    def __init__(self, study: Study, arms: Arms) -> None:
        self._study, self._arms = study, arms
        self.margin = _margin_of(study)
        raw = [arm for arm in arms.all if arms.is_raw(arm)]
        self._has_several_models = len({arm.entries[0].model for arm in arms.all}) > 1
        self._by_cost = self._has_several_models and all(arm.totals.cost for arm in arms.all)
        self.reference = max(raw or arms.all, key=self._merit)
        self.matches = [
            Match(arm, self.reference, *arms.on_shared_items(arm, self.reference), self._by_cost)
            for arm in arms.all
            if arm is not self.reference and arms.have_the_same_items(arm, self.reference)
        ]
        # Otherwise the sweep is among equals, such as prompts, and the reference can be the pick itself.
        self._is_against_raw = bool(raw) and len(raw) < len(arms.all)
        self.pick = None if self._obstacle() else self._cheapest() or self._best()

    def why_no_pick(self) -> str:
        if obstacle := self._obstacle():
            return obstacle
        reference, totals = self.reference.name, self.reference.totals
        if totals.mean_score <= self.margin:
            return (
                f"{reference} gets {totals.right}/{totals.n} right, so no loss against it could show. "
                "Read its misses in the report, and try another prompt, checker or model."
            )
        closest = max(self.matches, key=lambda match: (match.saves, match.lead, -match.spending_ratio))
        saved = "money" if self._by_cost else "tokens"
        if closest.saves:
            return (
                f"nothing that saves {saved} loses less than {points(self.margin)} against {reference}. "
                f"The closest is {closest}. Try other budgets, or accept a larger loss with policy.margin."
            )
        reason = f"nothing saves {saved} against {reference}, or scores higher. The closest is {closest}."
        if self._has_several_models and not self._by_cost:
            return f"{reason} To pick a model by its cost, give each a price_input above 0."
        return reason

    def _merit(self, arm: Arm) -> tuple[float, float]:
        """Of equal scores the dearest is the reference, so that a cheaper one can be picked against it."""
        totals = arm.totals
        return round(totals.mean_score, 9), (totals.cost if self._by_cost else totals.tokens) / totals.n

    def _obstacle(self) -> str | None:
        if not self.matches:
            return "no two cells differ in system, model, prompt or budget and have the same items."
        if self._study.format == FIRST_FORMAT:
            return "a study of the first format did not count all tokens."
        if self._study.errors:
            return "rows with execution errors lower scores and token counts. The same command retries them."
        if failed := [gate.name for gate in self._study.gates if not gate.passed]:
            return f"the gate {failed[0]} failed, which on a holdout would withhold every claim."
        return None

    def _cheapest(self) -> Pick | None:
        """A loss of exactly the margin does not count, since no holdout could confirm it."""
        if self.reference.totals.mean_score <= self.margin:
            return None
        close = [match for match in self.matches if match.saves and -match.lead < self.margin - _ROUNDING]
        if not close:
            return None
        return Pick(min(close, key=lambda match: (match.spending_ratio, -match.lead)), self.margin)

    def _best(self) -> Pick | None:
        match = max(self.matches, key=lambda match: (match.lead, -match.spending_ratio))
        if match.lead < 0 and not self._is_against_raw:
            match = Match(match.rival, match.arm, match.other, match.own, match.by_cost)
        if match.lead <= _ROUNDING:
            return None
        is_a_replacement = match.saves and match.other.mean_score > self.margin
        return Pick(match, self.margin if is_a_replacement else None, is_by_score=True)


def token_change(ratio: float) -> str:
    """As in "50% fewer". Only a system that sends nothing saves 100%."""
    percent = round(abs(1 - ratio) * 100)
    if not percent:
        return "as many"
    return f"{percent}% more" if ratio > 1 else f"{min(percent, 99) if ratio else 100}% fewer"


def points(share: float) -> str:
    return "1 point" if share == 0.01 else f"{share * 100:g} points"


def _margin_of(study: Study) -> float:
    declared = [each.margin for each in study.protocol.comparisons if each.margin]
    return study.protocol.policy.margin or min(declared, default=DEFAULT_MARGIN)
