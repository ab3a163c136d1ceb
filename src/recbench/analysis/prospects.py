"""What a study's size lets each comparison show, which is known before it runs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from recbench.analysis import sizing
from recbench.analysis.betting import Horizon
from recbench.analysis.conclusions import method_of
from recbench.analysis.evidence import PlannedGroups
from recbench.analysis.ledger import standing
from recbench.analysis.paired import Test
from recbench.analysis.sizing import USUAL_POWER, USUAL_RATES
from recbench.console import note
from recbench.core.errors import UsageError
from recbench.formats.ledger import Entry
from recbench.formats.protocol import Pairing, Protocol
from recbench.formats.sides import counted

_MARGINS = (0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)
_SAMPLED_WEIGHTS = 50


class Prospect(NamedTuple):
    pairing: Pairing
    horizon: Horizon
    threshold: float
    test: Test
    """The test at the comparison's equal part of the threshold."""
    weights: tuple[float, ...]
    """The weight of each group."""
    commonest_answer: float
    """The share of the items that have it."""

    @property
    def groups(self) -> int:
        return self.horizon.groups

    @property
    def is_grouped(self) -> bool:
        return self.groups < self.horizon.items

    @property
    def size(self) -> str:
        items = counted(self.horizon.items, "item")
        return f"{items} in {counted(self.groups, 'group')}" if self.is_grouped else items

    @property
    def unit(self) -> str:
        return "groups" if self.is_grouped else "items"

    def shortfall(self) -> str | None:
        """Says why the study is too small for this comparison, if it is."""
        a, b, margin = self.pairing.a, self.pairing.b, self.pairing.margin
        if self._can_show(margin):
            return None
        least = f"{sizing.as_text(self._fewest(margin))} {self.unit} at a level of {self.test.level:.3g}"
        if margin is None:
            return (
                f"too small ever to make a claim about {a} against {b}: it has {self.size}, and even a side that wins "
                f"every time needs {least}"
            )
        return (
            f"too small for its margin of {margin:g}: it has {self.size}, and even if {a} ties with {b} every time, "
            f"it needs {least}"
        )

    def sameness(self) -> str | None:
        """Says that the answers are too alike for the margin, if they are."""
        margin = self.pairing.margin
        if margin is None or 1 - self.commonest_answer > margin + 1e-9:
            return None
        return (
            f"{self.commonest_answer:.0%} of the items have one answer, so not even a perfect reference would beat a "
            f"constant reply by the margin of {margin:g}. Add items with other answers, or narrow the margin."
        )

    def remedies(self) -> list[str]:
        """Says how much data the margin takes, and which margin these data could show."""
        if self.pairing.margin is None:
            return []
        needed = sizing.as_text(sizing.groups_needed(USUAL_RATES, self.test, USUAL_POWER))
        lines = [f"Equally good systems that disagree on 10% need about {needed} {self.unit} for an 80% chance."]
        narrowest = next((margin for margin in _MARGINS if self._can_show(margin)), None)
        if narrowest is None:
            lines.append(f"These {self.unit} could not even show a margin of {_MARGINS[-1]:g}.")
        else:
            fair = f", and {wider:g} with that chance" if (wider := self.wider_margin()) else ""
            lines.append(f"These {self.unit} could show a margin of {narrowest:g} if all of them tie{fair}.")
        if 2 * self.horizon.total_weight < self.groups:
            lines.append(
                f"The largest group has {self.horizon.largest} items, and one like it could be lost. For a claim about "
                "the average document, pass policy.weigh=groups."
            )
        return lines

    def wider_margin(self) -> float | None:
        """Returns the narrowest margin above its own that gives equally good systems a fair chance."""
        wider = (margin for margin in _MARGINS if margin > (self.test.margin or 1.0) and self._can_show(margin))
        chances = ((each, sizing.power_of(self.groups, USUAL_RATES, self.test._replace(margin=each))) for each in wider)
        return next((margin for margin, chance in chances if chance >= USUAL_POWER), None)

    def _fewest(self, margin: float | None) -> int | None:
        weights = self.test.weights if margin is None else self.weights
        return sizing.fewest_groups(self.test._replace(margin=margin, weights=weights))

    def _can_show(self, margin: float | None) -> bool:
        return self.groups >= (self._fewest(margin) or math.inf)


def prospects(protocol: Protocol, planned: PlannedGroups, ledger: Sequence[Entry]) -> list[Prospect]:
    found = []
    for pairing in protocol.comparisons:
        horizon, history = planned.horizon(pairing), standing(protocol, pairing, ledger)
        method = method_of(protocol, pairing, is_grouped=horizon.largest > 1)
        weights = tuple(map(horizon.weight, planned.distinct_sizes(pairing))) if horizon.largest > 1 else (1.0,)
        test = Test(method, pairing.margin, history.level, _sample_of(weights))
        found.append(Prospect(pairing, horizon, history.threshold, test, weights, planned.commonest_answer(pairing)))
    return found


def _sample_of(weights: tuple[float, ...]) -> tuple[float, ...]:
    """Takes weights that are spread evenly from the least to the greatest, in a mixed order."""
    if len(weights) <= _SAMPLED_WEIGHTS:
        return weights
    ordered = sorted(weights)
    places = (step * 19 % _SAMPLED_WEIGHTS + 0.5 for step in range(_SAMPLED_WEIGHTS))
    return tuple(ordered[int(place * len(ordered) / _SAMPLED_WEIGHTS)] for place in places)


def note_merged_groups(protocol: Protocol, planned: PlannedGroups) -> None:
    """Two files may ask about the same documents, so equal names are one group. They may also just count from 1."""
    if count := max(map(planned.groups_in_several_families, protocol.comparisons), default=0):
        note(
            f"Notice: {count} groups are in more than one of the pooled families, and each counts once. "
            "If those are different documents, give them different names."
        )


def check_the_holdouts_size(protocol: Protocol, planned: PlannedGroups, ledger: Sequence[Entry]) -> None:
    """Refuses a holdout that is too small for a margin, and warns of one that can make no other claim."""
    if not protocol.comparisons:
        note(
            "Warning: this holdout has nothing to compare, so it uses up its items and makes no claim. "
            "A comparison needs two cells on the same items, as in system=raw,bm25."
        )
    with_margins_first = sorted(prospects(protocol, planned, ledger), key=lambda each: each.pairing.margin is None)
    for prospect in with_margins_first:
        if shortfall := prospect.shortfall():
            fix = [*prospect.remedies(), "`recbench plan` says what a size can show."]
            if prospect.is_grouped:
                fix.append("For questions on fixed documents, see family.independent_questions.")
            if prospect.pairing.margin:
                raise UsageError(f"This holdout is {shortfall}.", " ".join([*fix, "Its items are still unused."]))
            note(f"Warning: this holdout is {shortfall}. {' '.join(fix)}")
            break
    for sameness in dict.fromkeys(filter(None, (prospect.sameness() for prospect in with_margins_first))):
        note(f"Warning: {sameness}")
