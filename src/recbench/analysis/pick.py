"""Which arm of a development sweep to take to the holdout. It goes by observed scores, and makes no test.

An arm is one thing that a user could adopt: a system with its model, prompt and budget, over all items.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from recbench.analysis.bill import Bill, Meter
from recbench.analysis.conclusions import unfair_calls
from recbench.components import PLUGIN
from recbench.core.values import some
from recbench.formats.money import Money
from recbench.formats.protocol import preset_of
from recbench.formats.reading import read_rows, rules_of
from recbench.formats.sides import points
from recbench.formats.study import NextStep, StoredStudy, Summary
from recbench.stats import wilson

DEFAULT_MARGIN = 0.05
ADVICE_ON_ERRORS = "Run the same command again, which retries the calls that failed."
ADVICE_ON_THE_LIMIT = "Raise model.max_new_tokens, or for a model that reasons, set model.thinking=false."
_LEAST_SAVING = 0.02  # the length of the replies alone moves the tokens by about this much
_ROUNDING = 1e-9


class RowSums(NamedTuple):
    """Sums over some rows."""

    n: int
    right: int
    score: float
    tokens: float
    cost: float
    cost_without_cache: float
    errors: int
    unknown: int

    @property
    def mean_score(self) -> float:
        return self.score / self.n

    @property
    def cost_per_1000(self) -> float:
        return 1000 * self.cost / self.n

    @property
    def cost_per_1000_without_cache(self) -> float:
        return 1000 * self.cost_without_cache / self.n


@dataclass(frozen=True)
class Arm:
    series: str
    """Its name without the budget."""
    budget: str | None
    """None where the budget makes no difference, or is the study's only one and has a name."""
    entries: tuple[Summary, ...]
    """One for each family, and for each seed that gives it other items."""
    totals: RowSums
    may_repeat_items: bool

    @property
    def name(self) -> str:
        return f"{self.series} at {self.budget}" if self.budget else self.series

    @property
    def cells(self) -> tuple[str, ...]:
        return tuple(entry.cell for entry in self.entries)

    @property
    def chance_level(self) -> float:
        return sum((entry.chance_level or 0.0) * entry.n for entry in self.entries) / self.totals.n

    @property
    def interval(self) -> tuple[float, float] | None:
        """The interval of the accuracy. It is None where an item may count several times."""
        if self.may_repeat_items:
            return None
        n, right = self.totals.n, self.totals.right
        effective_n = n**2 / sum(entry.n**2 / entry.effective_n for entry in self.entries)
        return wilson(right / n * effective_n, effective_n)


class Arms:
    def __init__(self, study: StoredStudy, folder: Path) -> None:
        self._study, self._folder = study, folder
        self.all = self._make_arms()
        self.by_cost = all(map(self.is_priced, self.all)) and any(arm.totals.cost for arm in self.all)
        """True if the money of every arm is known. It then counts, and not the tokens."""

    def is_priced(self, arm: Arm) -> bool:
        protocol = self._study.protocol
        return not protocol.unpriced(protocol.cell[name] for name in arm.cells)

    def is_reference(self, arm: Arm) -> bool:
        return self._study.protocol.systems[arm.entries[0].system].is_reference

    def have_the_same_items(self, a: Arm, b: Arm) -> bool:
        return [self._items(entry) for entry in a.entries] == [self._items(entry) for entry in b.entries]

    def on_shared_items(self, a: Arm, b: Arm) -> tuple[RowSums, RowSums]:
        """A study that stops early may have run more items in one of them.

        A call that failed costs little, so the spending is scaled up from the items on which neither failed.
        """
        sizes = [min(one.n, other.n) for one, other in zip(a.entries, b.entries, strict=True)]
        own, others = self._first_rows(a, sizes), self._first_rows(b, sizes)
        if not (own.errors or others.errors):
            return own, others
        cells = zip(a.cells, b.cells, strict=True)
        pairs = [pair for x, y in cells for pair in zip(self._rows[x], self._rows[y], strict=False)]
        sound = [(one, other) for one, other in pairs if not (one.errors or other.errors)] or pairs
        return _spending_as(own, [one for one, _ in sound]), _spending_as(others, [other for _, other in sound])

    def _items(self, entry: Summary) -> object:
        """A system's file may give the family another prompt, and with it another label."""
        pin = self._study.protocol.families[entry.family]
        return entry.seed, pin.model_copy(update={"settings": pin.settings | {"prompt": None}})

    def _first_rows(self, arm: Arm, sizes: list[int]) -> RowSums:
        parts = [
            self._totals_of(entry) if size == entry.n else _sum(self._rows[entry.cell][:size])
            for entry, size in zip(arm.entries, sizes, strict=True)
        ]
        return _sum(parts)

    @cached_property
    def _rows(self) -> dict[str, list[RowSums]]:
        """A released study's rows are billed by an older rule, so each gets the mean cost of its cell."""
        rows, mean_cost = defaultdict(list), {entry.cell: entry.cost / entry.n for entry in self._study.summary}
        meter = Meter(self._study.protocol.models) if rules_of(self._study).KNOWS_THE_BILL else None
        for row in read_rows(self._folder, self._study):
            bill = meter.add(row) if meter else Bill(0, mean_cost[row.cell], mean_cost[row.cell])
            spent = row.total_tokens, bill.cost, bill.cost_without_cache
            rows[row.cell].append(RowSums(1, row.correct, row.score, *spent, row.error is not None, row.is_unknown))
        return rows

    @cached_property
    def cell_names(self) -> dict[str, str]:
        """Each cell under its arm's name. One that only repeats another under an unused budget is left out."""
        return {
            entry.cell: arm.name + self._study.name_of(entry, "family", "seed").removeprefix(entry.system)
            for arm in self.all
            for entry in arm.entries
        }

    def _totals_of(self, entry: Summary) -> RowSums:
        if entry.total_tokens is None:  # the first release did not sum them
            return _sum(self._rows[entry.cell])
        costs = entry.cost, entry.cost if entry.cost_without_cache is None else entry.cost_without_cache
        failed = entry.errors, entry.errors if entry.unknown is None else entry.unknown
        return RowSums(
            entry.n, entry.correct, entry.mean_score * entry.n, entry.total_tokens * entry.n, *costs, *failed
        )

    def _make_arms(self) -> list[Arm]:
        """A system that ignores its budget, as `raw` does, is one arm however many budgets were swept."""
        study = self._study
        by_series: dict[str, dict[str, list[Summary]]] = {}
        for entry in study.summary:
            pin = study.protocol.families[entry.family]
            ignores_seed = pin.is_a_fixed_list and pin.kind != PLUGIN and not pin.settings.get("sample")
            if ignores_seed and entry.seed != study.protocol.seeds[0]:
                continue
            by_budget = by_series.setdefault(study.name_of(entry, "model", "prompt"), {})
            by_budget.setdefault(entry.budget, []).append(entry)
        arms = []
        for series, by_budget in by_series.items():
            own = [
                Arm(series, budget, tuple(each), _sum(list(map(self._totals_of, each))), _may_repeat_items(study, each))
                for budget, each in by_budget.items()
            ]
            system = study.protocol.systems[own[0].entries[0].system]
            differs_by_budget = system.may_depend_on_budget and len({arm.totals for arm in own}) > 1
            ignores_budget = not system.gets_budget and not differs_by_budget
            has_one_named_budget = len(study.protocol.budgets) == 1 and not own[0].entries[0].budget.isdigit()
            if ignores_budget or has_one_named_budget:
                longest = max(own, key=lambda arm: arm.totals.n)
                own = [replace(longest, budget=None)]
            arms += own
        return arms


def _may_repeat_items(study: StoredStudy, entries: list[Summary]) -> bool:
    """They may where two cells differ only in the seed, or in the settings with which they read the same data."""
    distinct = {(preset_of(entry.family), study.data_file(entry.family)) for entry in entries}
    return len(distinct) < len(entries)


def _sum(parts: list[RowSums]) -> RowSums:
    return RowSums._make(map(sum, zip(*parts, strict=True)))


def _spending_as(totals: RowSums, rows: list[RowSums]) -> RowSums:
    """Returns the totals as if each of their rows had spent the mean of `rows`."""
    spent, scale = _sum(rows), totals.n / len(rows)
    return totals._replace(
        tokens=spent.tokens * scale, cost=spent.cost * scale, cost_without_cache=spent.cost_without_cache * scale
    )


@dataclass(frozen=True)
class Match:
    """An arm beside its rival, on the items that both ran."""

    arm: Arm
    rival: Arm
    own: RowSums
    other: RowSums
    by_cost: bool
    """True if money is what counts, and not tokens."""
    is_priced: bool
    """True if the money of these two is known, whatever that of other arms is."""
    has_free_output: bool

    @property
    def money(self) -> Money:
        own, other = self.own, self.other
        return Money(
            own.cost_per_1000, other.cost_per_1000, own.cost_per_1000_without_cache, other.cost_per_1000_without_cache
        )

    @property
    def costs_more(self) -> bool:
        """Where the output has no price, more tokens are taken to cost more."""
        return self.is_priced and (
            self.money.costs_more or (self.has_free_output and self.own.tokens > self.other.tokens)
        )

    @property
    def lead(self) -> float:
        return self.own.mean_score - self.other.mean_score

    @property
    def worst_lead(self) -> float:
        """The lead if the rival had been right wherever its outcome is unknown, as a holdout would assume."""
        return self.own.mean_score - min((self.other.score + self.other.unknown) / self.other.n, 1.0)

    @property
    def token_ratio(self) -> float | None:
        return self.own.tokens / self.other.tokens if self.other.tokens else None

    @property
    def spending_ratio(self) -> float:
        own, other = (self.own.cost, self.other.cost) if self.by_cost else (self.own.tokens, self.other.tokens)
        return own / other if other else math.inf

    @property
    def saves(self) -> bool:
        return self.spending_ratio <= 1 - _LEAST_SAVING and not self.costs_more

    @property
    def token_change(self) -> str:
        if self.token_ratio is None:
            return "more" if self.own.tokens else "as many"
        return token_change(self.token_ratio)

    @property
    def change(self) -> str:
        """Words the change in what counts."""
        if not self.by_cost:
            return self.token_change
        words = token_change(self.spending_ratio) if self.other.cost else "more"
        return words.replace("fewer", "less").replace("many", "much")

    def __str__(self) -> str:
        own, other = self.own, self.other
        if any(abs(each.score - each.right) > _ROUNDING for each in (own, other)):
            scores = f"a mean score of {own.mean_score:.3f} against {other.mean_score:.3f}"
        else:
            scores = f"{own.right}/{own.n} against {other.right}/{other.n}"
        if self.costs_more and not self.money.costs_more:
            return (
                f"{self.arm.name}, {scores}, {self.token_change} tokens. Set model.price_output to see what they cost"
            )
        if self.by_cost or self.costs_more:
            text = f"{self.arm.name}, {scores}. It {self.money}"
            return f"{text}. {self.money.about_the_cache()[:-1]}" if self.money.rests_on_the_cache else text
        return f"{self.arm.name}, {scores}, {self.token_change} tokens"


@dataclass(frozen=True)
class Pick:
    match: Match
    margin: float | None
    """The loss that the holdout is to rule out. None where it is to show a lead, since the pick saves nothing."""
    is_by_score: bool = False

    @property
    def name(self) -> str:
        return f"{self.match.arm.name} and {self.match.rival.name}"

    def __str__(self) -> str:
        if self.is_by_score or self.margin is None:
            return f"Highest score, ahead of {self.match.rival.name}: {self.match}."
        least = "Lowest cost" if self.match.by_cost else "Fewest tokens"
        return f"{least} within {points(self.margin)} of {self.match.rival.name}: {self.match}."


class Ranking:
    """Each arm beside the reference: the best `raw` arm, or that of `policy.margin`, or else the best arm."""

    def __init__(self, study: StoredStudy, arms: Arms) -> None:
        self._study, self._arms = study, arms
        self.margin = _margin_of(study)
        references = [arm for arm in arms.all if arms.is_reference(arm)]
        if study.protocol.policy.margin and len(references) in (0, len(arms.all)):
            named = {name for each in study.protocol.comparisons if each.margin for name in each.b_cells}
            references = [arm for arm in arms.all if named.intersection(arm.cells)]
        self._has_several_models = len({arm.entries[0].model for arm in arms.all}) > 1
        self.reference = max(references or arms.all, key=self._merit)
        self.matches = [
            self._match(arm, self.reference)
            for arm in arms.all
            if arm is not self.reference and arms.have_the_same_items(arm, self.reference)
        ]
        # Otherwise the sweep is among equals, such as prompts, and the reference can be the pick itself.
        self._has_a_reference = bool(references) and len(references) < len(arms.all)
        self.pick = None if self._obstacle() else self._cheapest() or self._best()

    def why_no_pick(self) -> str:
        if obstacle := self._obstacle():
            return obstacle
        reference, totals = self.reference.name, self.reference.totals
        if not self._could_show_a_loss(self.reference):
            chance = self.reference.chance_level
            return (
                f"{reference} gets {totals.right}/{totals.n} right, and a constant reply would score {chance:.0%}, so "
                f"no loss of {points(self.margin)} against it could show. {advice_near_chance(chance)}"
            )
        answered = [match for match in self.matches if match.own.errors < match.own.n]
        if not answered:
            names = some(match.arm.name for match in self.matches)
            return f"every row of {names} failed. Mend the cause of those errors, and run the same command again."
        closest = max(answered, key=lambda match: (match.saves, match.lead, -match.spending_ratio))
        if closest.other.unknown and (closest.lead > 0 or (closest.saves and -closest.lead < self.margin - _ROUNDING)):
            advice = advice_on_unknown(self.reference.entries, closest.other.unknown)
            return (
                f"{closest.other.unknown} outcomes of {reference} are unknown, and could have decided it. The closest "
                f"is {closest}. {ADVICE_ON_ERRORS if closest.other.errors else advice}"
            )
        saved = "money" if self._arms.by_cost else "tokens"
        if closest.saves:
            return (
                f"nothing that saves {saved} loses less than {points(self.margin)} against {reference}. "
                f"The closest is {closest}. Try a milder setup, or accept a larger loss with policy.margin."
            )
        if closest.costs_more:
            return f"nothing saves money against {reference}. The closest is {closest}."
        reason = f"nothing saves {saved} against {reference}, or scores higher. The closest is {closest}."
        if not self._has_several_models and closest.spending_ratio > 1 + _LEAST_SAVING:
            return f"{reason} So it costs more."
        if self._has_several_models and not self._arms.by_cost:
            return f"{reason} To pick a model by its cost, give each a price_input and a price_output."
        return reason

    def _match(self, arm: Arm, rival: Arm) -> Match:
        is_priced = self._arms.is_priced(arm) and self._arms.is_priced(rival)
        protocol = self._study.protocol
        has_free_output = protocol.has_free_output(protocol.cell[name] for name in (*arm.cells, *rival.cells))
        return Match(
            arm, rival, *self._arms.on_shared_items(arm, rival), self._arms.by_cost, is_priced, has_free_output
        )

    def _merit(self, arm: Arm) -> tuple[float, float]:
        """Of equal scores the dearest is the reference, so that a cheaper one can be picked against it."""
        totals = arm.totals
        return round(totals.mean_score, 9), (totals.cost if self._arms.by_cost else totals.tokens) / totals.n

    def _obstacle(self) -> str | None:
        if not all(test.passed for test in self._study.judge_tests):
            return "the judge failed its probes, so these scores cannot be trusted."
        if not self.matches:
            return "no two cells differ in system, model, prompt or budget and have the same items."
        for match in self.matches:
            if reasons := unfair_calls(self._study.protocol, match.arm.entries, match.rival.entries):
                return f"{reasons[0]}."
        if failed := [gate.name for gate in self._study.gates if not gate.passed]:
            return f"the gate {failed[0]} failed, which on a holdout would withhold every claim."
        return None

    def _could_show_a_loss(self, reference: Arm) -> bool:
        return reference.totals.mean_score - reference.chance_level > self.margin + _ROUNDING

    def _cheapest(self) -> Pick | None:
        """A loss of exactly the margin does not count, since no holdout could confirm it."""
        if not self._could_show_a_loss(self.reference):
            return None
        close = [match for match in self.matches if match.saves and -match.worst_lead < self.margin - _ROUNDING]
        if not close:
            return None
        return Pick(min(close, key=lambda match: (match.spending_ratio, -match.lead)), self.margin)

    def _best(self) -> Pick | None:
        """However well it scores, an arm that is known to cost more is no pick."""
        match = max(self.matches, key=lambda match: (match.lead, -match.spending_ratio))
        if match.lead < 0 and not self._has_a_reference:
            match = self._match(match.rival, match.arm)
        elif affordable := [each for each in self.matches if not each.costs_more]:
            match = max(affordable, key=lambda match: (match.lead, -match.spending_ratio))
        is_ahead = min(match.worst_lead, match.arm.totals.mean_score - match.arm.chance_level) > _ROUNDING
        if match.costs_more or not is_ahead:
            return None
        is_a_replacement = match.saves and self._could_show_a_loss(match.rival)
        return Pick(match, self.margin if is_a_replacement else None, is_by_score=True)


def token_change(ratio: float) -> str:
    """Words a ratio, as in "50% fewer". Only a system that sends nothing saves 100%."""
    percent = round(abs(1 - ratio) * 100)
    if not percent:
        return "as many"
    return f"{percent}% more" if ratio > 1 else f"{min(percent, 99) if ratio else 100}% fewer"


def advice_on_unknown(cells: Iterable[Summary], unknown: int) -> str:
    """Goes by whether the token limit explains at least half of the cells' `unknown` outcomes."""
    if 2 * sum(entry.misses_at_limit or 0 for entry in cells) >= unknown:
        return ADVICE_ON_THE_LIMIT
    return "Read in the report why there was no verdict, and raise judge.max_new_tokens or change the judge."


def advice_near_chance(chance: float) -> str:
    if chance > 0.75:
        return "Add items whose answers differ from the commonest one, and make sure that the checker can fail a reply."
    return "Read its misses in the report, and try another prompt, checker or model."


def _margin_of(study: StoredStudy) -> float:
    declared = [each.margin for each in study.protocol.comparisons if each.margin]
    return study.protocol.policy.margin or min(declared, default=DEFAULT_MARGIN)


def without_a_command(pick: Pick, remark: str = "Running the sweep again prints the command for that.") -> NextStep:
    """Says how to confirm a pick where the command for that is not known."""
    return NextStep(
        pick=pick.name, advice=f"To confirm it, run {pick.name} alone with phase=holdout.", remarks=(remark,)
    )
