"""What the two sides of a comparison cost, and the words for amounts and savings."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from recbench.formats.protocol import Cell, Protocol
from recbench.formats.study import Comparison

_ROUNDING = 1e-12


class Money(NamedTuple):
    """What 1,000 requests cost one side and the other."""

    own: float
    other: float
    own_without_cache: float | None
    other_without_cache: float | None

    @property
    def ratio(self) -> float:
        return self.own / self.other if self.other else math.inf if self.own else 1.0

    @property
    def costs_more(self) -> bool:
        return self.ratio > 1 + _ROUNDING

    @property
    def without_cache(self) -> "Money":
        """A released study has only one bill, which then stands for both."""
        if self.own_without_cache is None or self.other_without_cache is None:
            return self
        return Money(self.own_without_cache, self.other_without_cache, None, None)

    @property
    def turns_on_the_cache(self) -> bool:
        """True if it is the dearer side with a prompt cache or without one, but not in both cases."""
        return self.costs_more != self.without_cache.costs_more

    @property
    def rests_on_the_cache(self) -> bool:
        """True if the saving would be another without a prompt cache, by half a point or more."""
        return self.turns_on_the_cache or abs(self.ratio - self.without_cache.ratio) >= 0.005

    def reversed(self) -> "Money":
        return Money(self.other, self.own, self.other_without_cache, self.own_without_cache)

    def about_the_cache(self) -> str:
        return f"The cost is with prompt caching. Without that, it {self.without_cache}."

    def __str__(self) -> str:
        """Gives the part of a sentence that follows "it"."""
        verb = "costs more:" if self.costs_more else "costs"
        figures = f"{verb} {dollars(self.own)} per 1,000 requests against {dollars(self.other)}"
        return f"{figures}, which is {change(self.ratio, 'less')}" if self.other else figures


def money_of(protocol: Protocol, result: Comparison, a: Sequence[Cell], b: Sequence[Cell]) -> Money | None:
    """Returns the money of a against b, or None where it is not known. A request is one item, with all of its calls."""
    if protocol.unpriced([*a, *b]) or not (result.a_cost or result.b_cost):
        return None
    if (
        (result.token_ratio or 0) > 1
        and (result.a_cost or 0) <= (result.b_cost or 0)
        and protocol.has_free_output([*a, *b])
    ):
        return None
    scale = 1000 / (result.n * protocol.repeats)
    own, other = (
        None if each is None else each * scale for each in (result.a_cost_without_cache, result.b_cost_without_cache)
    )
    return Money((result.a_cost or 0) * scale, (result.b_cost or 0) * scale, own, other)


def has_one_model(protocol: Protocol, a: Sequence[Cell], b: Sequence[Cell]) -> bool:
    """Only then are the tokens of two sides worth the same."""
    return all(map(protocol.share_a_model, a, b)) and not any(protocol.systems[each.system].models for each in (*a, *b))


def dollars(amount: float) -> str:
    """Writes the cents, or three digits where those are too coarse."""
    decimals = max(2, 2 - math.floor(math.log10(amount))) if 0 < amount < 1 else 2
    return f"${amount:,.{decimals}f}"


def change(ratio: float, less: str) -> str:
    return f"{ratio - 1:.1%} more" if ratio > 1 + _ROUNDING else f"{1 - ratio:z.1%} {less}"


def interval_of_change(ratio: float, low: float | None, high: float | None, confidence: float = 0.95) -> str:
    if low is None or high is None:
        return " (the groups vary too much for an interval)"
    least, most = (low - 1, high - 1) if ratio > 1 + _ROUNDING else (1 - high, 1 - low)
    return f" (approximate {confidence * 100:g}% interval {least:z.1%} to {most:z.1%})"
