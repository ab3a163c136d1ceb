"""The holdout on which a pick would be confirmed: its size, its chances, and whether it is still unused."""

import math
from dataclasses import dataclass
from itertools import product

from recbench.core.item import Phase
from recbench.engine.holdout_stock import Stock, holdout_stock
from recbench.engine.ledger import Ledger
from recbench.engine.run import Plan
from recbench.engine.standing import standing
from recbench.families.listed import Listed
from recbench.formats.ledger import Entry, model_identity
from recbench.formats.protocol import Pairing, Protocol
from recbench.report.pick import Pick
from recbench.stats import paired, sizing
from recbench.stats.sizing import USUAL_AGAINST, Rates, Test

_POWER = 0.8
_MOST_GROUPS = 2000
_FRESH_SEEDS_TO_TRY = 20
_WIDER_MARGINS = (0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)


@dataclass(frozen=True)
class Items:
    sizes: dict[str, int | None]
    """The `family.n` of each family."""
    count: int
    groups: int
    used_by: list[Entry]


class Holdout:
    def __init__(self, plan: Plan, protocol: Protocol, pick: Pick) -> None:
        """`plan` and `protocol` are those of the development sweep."""
        self._plan, self._protocol, self._pick = plan, protocol, pick
        self._ledger = Ledger(plan.config.paths.protocols)
        self._threshold = self._next_threshold()
        self._rates = _rates(0.0 if pick.margin else pick.match.lead)
        self.fresh_seed: int | None = None
        """Set where the holdout of the sweep's own seed is used, and another seed makes new items."""
        self.items = self._unused_items()
        # Stopping early takes the betting test, which needs more independent items than the exact test does.
        is_too_small_for_betting = self.items.groups < (sizing.fewest_groups(self._betting_test) or math.inf)
        self.stops_early = plan.launch is None and not (self._is_simple and is_too_small_for_betting)

    @property
    def size(self) -> str:
        items = self.items
        return f"{items.count} items" + (f" in {items.groups} groups" if items.groups < items.count else "")

    @property
    def unit(self) -> str:
        return "groups" if self.items.groups < self.items.count else "items"

    def shortfall(self) -> str | None:
        """Why no result on these items could be a claim."""
        fewest = sizing.fewest_groups(self._test(self._pick.margin))
        if fewest is not None and self.items.groups >= fewest:
            return None
        return f"it has {self.size}, and a claim needs at least {sizing.as_text(fewest)} {self.unit}"

    def chance(self, lead: float) -> float:
        """Of a claim, if the pick truly leads by this much. It is an estimate, so it is never certain."""
        return min(sizing.power_of(self.items.groups, _rates(lead), self._test(self._pick.margin)), 0.99)

    def wider_margin(self) -> float | None:
        """The narrowest with a fair chance, if the pick's own has none."""
        margin = self._pick.margin
        if margin is None or (not self.shortfall() and self.chance(lead=0.0) >= _POWER):
            return None
        for wider in _WIDER_MARGINS:
            if wider > margin and sizing.power_of(self.items.groups, self._rates, self._test(wider)) >= _POWER:
                return wider
        return None

    @property
    def _betting_test(self) -> Test:
        return Test("betting", self._pick.margin, self._threshold)

    @property
    def _is_simple(self) -> bool:
        is_graded = any(entry.mean_score != entry.accuracy for entry in self._pick.match.arm.entries)
        return self.items.groups == self.items.count and self._protocol.repeats == 1 and not is_graded

    def _test(self, margin: float | None) -> Test:
        method = paired.choose_method(margin, is_simple=self._is_simple and not self.stops_early)
        return Test(method, margin, self._threshold)

    def _next_threshold(self) -> float:
        """Each earlier holdout of the same two sides halves it."""
        arm, rival = self._pick.match.arm, self._pick.match.rival
        as_holdout = self._protocol.model_copy(update={"phase": Phase.HOLDOUT})
        pairing = Pairing(a=arm.name, b=rival.name, a_cells=arm.cells, b_cells=rival.cells)
        return standing(as_holdout, pairing, self._ledger.entries_for(as_holdout)).threshold

    def _unused_items(self) -> Items:
        seeds = self._protocol.seeds
        items = self._items_of(seeds)
        if not any(pin.source_sha256 for pin in self._protocol.families.values()):
            for seed in range(max(seeds) + 1, max(seeds) + 1 + _FRESH_SEEDS_TO_TRY):
                if not items.used_by:
                    break
                self.fresh_seed, items = seed, self._items_of([seed])
        return items

    def _items_of(self, seeds: list[int]) -> Items:
        labels = list(dict.fromkeys(entry.family for entry in self._pick.match.arm.entries))
        needed = min(sizing.groups_needed(self._rates, self._betting_test, _POWER) or _MOST_GROUPS, _MOST_GROUPS)
        stocks: list[tuple[str, Stock]] = []
        for label, seed in product(labels, seeds):
            family = self._plan.design.families[label]
            if not isinstance(family, Listed):
                stocks.append((label, holdout_stock(family, seed, math.ceil(needed / len(labels) / len(seeds)))))
            elif seed == seeds[0]:  # a file has the same items under every seed
                stocks.append((label, holdout_stock(family, seed, math.ceil(needed / len(labels)))))
        hashes = {each for _, stock in stocks for each in stock.hashes}
        by_model = {model_identity(self._protocol, label): hashes for label in self._protocol.models}
        return Items(
            sizes={label: stock.n for label, stock in stocks},
            count=sum(stock.items for _, stock in stocks),
            groups=sum(len(stock.groups) for _, stock in stocks),
            used_by=self._ledger.overlapping(self._protocol, by_model, older={}),
        )


def _rates(lead: float) -> Rates:
    """The side that is behind still wins a few groups."""
    against = min(USUAL_AGAINST, (1 - abs(lead)) / 2)
    return Rates(against + max(lead, 0.0), against + max(-lead, 0.0))
