"""An arm is one thing that a user could adopt: a system with its model, prompt and budget, over all items."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from recbench.components import PLUGIN
from recbench.formats.reading import read_rows
from recbench.formats.study import Study, Summary
from recbench.report.subject import data_file
from recbench.stats import wilson


class Totals(NamedTuple):
    """Sums over some rows."""

    n: int
    right: int
    score: float
    tokens: float
    cost: float

    @property
    def mean_score(self) -> float:
        return self.score / self.n


@dataclass(frozen=True)
class Arm:
    series: str
    """Its name without the budget."""
    budget: str | None
    """None where the budget makes no difference, or is the study's only one and has a name."""
    entries: tuple[Summary, ...]
    """One for each family, and for each seed that gives it other items."""
    may_repeat_items: bool

    @property
    def name(self) -> str:
        return f"{self.series} at {self.budget}" if self.budget else self.series

    @property
    def cells(self) -> tuple[str, ...]:
        return tuple(entry.cell for entry in self.entries)

    @property
    def errors(self) -> int:
        return sum(entry.errors for entry in self.entries)

    @cached_property
    def totals(self) -> Totals:
        return _sum([_totals_of(entry) for entry in self.entries])

    @property
    def interval(self) -> tuple[float, float] | None:
        """Of the accuracy. None where an item may count several times."""
        if self.may_repeat_items:
            return None
        n, right = self.totals.n, self.totals.right
        effective_n = n**2 / sum(entry.n**2 / entry.effective_n for entry in self.entries)
        return wilson(right / n * effective_n, effective_n)


class Arms:
    def __init__(self, study: Study, folder: Path) -> None:
        self._study, self._folder = study, folder
        self.all = _arms_of(study)

    def is_raw(self, arm: Arm) -> bool:
        return self._study.protocol.systems[arm.entries[0].system].kind == "raw"

    def have_the_same_items(self, a: Arm, b: Arm) -> bool:
        return [self._items(entry) for entry in a.entries] == [self._items(entry) for entry in b.entries]

    def on_shared_items(self, a: Arm, b: Arm) -> tuple[Totals, Totals]:
        """A study that stops early may have run more items in one of them."""
        sizes = [min(one.n, other.n) for one, other in zip(a.entries, b.entries, strict=True)]
        return self._first_rows(a, sizes), self._first_rows(b, sizes)

    def _items(self, entry: Summary) -> object:
        """A system's file may give the family another prompt, and with it another label."""
        pin = self._study.protocol.families[entry.family]
        return entry.seed, pin.model_copy(update={"settings": pin.settings | {"prompt": None}})

    def _first_rows(self, arm: Arm, sizes: list[int]) -> Totals:
        parts = [
            _totals_of(entry) if size == entry.n else _sum(self._rows[entry.cell][:size])
            for entry, size in zip(arm.entries, sizes, strict=True)
        ]
        return _sum(parts)

    @cached_property
    def _rows(self) -> dict[str, list[Totals]]:
        """A row does not record its cost, so each gets the mean of its cell."""
        rows, mean_cost = defaultdict(list), {entry.cell: entry.cost / entry.n for entry in self._study.summary}
        for row in read_rows(self._folder):
            rows[row.cell].append(Totals(1, row.correct, row.score, row.total_tokens, mean_cost[row.cell]))
        return rows


def cell_names(study: Study) -> dict[str, str]:
    """Each cell under its arm's name. One that only repeats another under an unused budget is left out."""
    return {
        entry.cell: arm.name + study.name_of(entry, "family", "seed").removeprefix(entry.system)
        for arm in _arms_of(study)
        for entry in arm.entries
    }


def _arms_of(study: Study) -> list[Arm]:
    """A system that ignores its budget, as `raw` does, is one arm however many budgets were swept."""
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
        own = [Arm(series, budget, tuple(each), _may_repeat_items(study, each)) for budget, each in by_budget.items()]
        system = study.protocol.systems[own[0].entries[0].system]
        evidence_cap_matters = system.behaviour.retrieves and len({arm.totals for arm in own}) > 1
        ignores_budget = not system.gets_budget and not evidence_cap_matters
        has_one_named_budget = len(study.protocol.budgets) == 1 and not own[0].entries[0].budget.isdigit()
        if ignores_budget or has_one_named_budget:
            longest = max(own, key=lambda arm: arm.totals.n)
            own = [replace(longest, budget=None)]
        arms += own
    return arms


def _may_repeat_items(study: Study, entries: list[Summary]) -> bool:
    """They may where two cells differ only in the seed, or in the settings with which they read the same data."""
    distinct = {(entry.family.partition("(")[0], data_file(study, entry.family)) for entry in entries}
    return len(distinct) < len(entries)


def _totals_of(entry: Summary) -> Totals:
    """A study of the first format counted only the context that it sent."""
    tokens = entry.billed_tokens if entry.total_tokens is None else entry.total_tokens
    return Totals(entry.n, entry.correct, entry.mean_score * entry.n, tokens * entry.n, entry.cost)


def _sum(parts: list[Totals]) -> Totals:
    return Totals(
        n=sum(part.n for part in parts),
        right=sum(part.right for part in parts),
        score=sum(part.score for part in parts),
        tokens=sum(part.tokens for part in parts),
        cost=sum(part.cost for part in parts),
    )
