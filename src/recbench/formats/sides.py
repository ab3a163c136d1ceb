"""The words for one comparison: its finding, and the labelled lines of its evidence.

A stored claim is made of them, so what `wording.py` says of changing a sentence holds here too.
"""

import math

from recbench.core import JUDGE
from recbench.formats.money import change, has_one_model, interval_of_change, money_of
from recbench.formats.protocol import Cell, ModelPin, Protocol, Volume
from recbench.formats.study import Comparison

ESTIMATED = "The backend gave no usage for some calls, so their tokens are estimated from the text."
WHY_UNKNOWN = "after a failed call, at the token limit or for want of a verdict"
SCORED_TURNS = {"action": "call a tool", "json": "call a tool or reply in JSON", JUDGE: "call a tool or reply in words"}
"""The turns of recorded traffic that each checker scores."""
DOCUMENTS_ONLY = "Questions on one document were taken as independent, so it holds for these documents only."


class Sides:
    """Words one comparison, with or without a claim. If it `is_turned`, b is the side that is spoken of."""

    def __init__(self, protocol: Protocol, index: int, result: Comparison, *, is_turned: bool = False) -> None:
        self._protocol, self._result, self._is_turned = protocol, result, is_turned
        a, b = protocol.sides(protocol.comparisons[index])
        self._own, self._others = (b, a) if is_turned else (a, b)
        self._money, self._ratio = money_of(protocol, result, a, b), result.token_ratio
        if is_turned:
            self._money, self._ratio = self._money and self._money.reversed(), self._ratio and 1 / self._ratio
        self._families = [protocol.families[label] for label in dict.fromkeys(cell.family for cell in self._own)]
        self._judge = next((protocol.models[pin.judge] for pin in self._families if pin.judge), None)
        self.subject, self.other = self._name(self._own[0], self._others[0]), self._name(self._others[0], self._own[0])
        self.scope = self._scope()
        """It tells this comparison from the study's others, as in " on kev"."""

    def finding(self) -> str:
        """Says what is claimed, in a sentence that can be repeated without the rest."""
        result, money, (spending, is_dearer) = self._result, self._money, self._spending()
        scope = self.scope
        if result.margin is None:
            verb, score = "is better than", f"it scores {abs(result.difference) * 100:.1f} points higher"
        else:
            verb = "is no worse than" if is_dearer else "can replace"
            score = f"it loses at most {points(result.margin)}"
        if (checker := self._checker_of_traffic()) in SCORED_TURNS:
            does = "takes the recorded action" if checker == "action" else "matches the recorded reply"
            if not any(pin.rubric for pin in self._families):
                verb = f"{does} {'more often than' if result.margin is None else 'as often as'}"
            scope += "" if checker == JUDGE else f", in turns that {SCORED_TURNS[checker]}"
        if self._judge:
            scope += f", as judged by {self._judge.name}"
        if result.weigh == "groups" and result.groups not in (None, result.n):
            score += " on the average group"
        spending = spending and f", {'but' if is_dearer else 'and'} {spending}"
        cache = f" {money.about_the_cache()}" if money and money.turns_on_the_cache else ""
        return f"{self.subject} {verb} {self.other}{scope}: {score}{spending}.{cache}"

    def evidence(self) -> list[str]:
        lines = {
            "Score": self._scores(),
            "Unknown": self._unknown(),
            "Judge": self._about_the_judge(),
            "Bill": self._bill(),
            "Covers": self._coverage(),
            "Data": self._data(),
            "Test": self._test(),
            "Sides": f"{side(self._protocol, self._own[0], self._others[0])}, "
            f"against {side(self._protocol, self._others[0], self._own[0])}.",
        }
        return [f"{label}: {text}" for label, text in lines.items() if text]

    def _spending(self) -> tuple[str, bool]:
        """Words the money where that is known, and else the tokens. Also says whether the subject takes more."""
        if self._money:
            return f"it {self._money}", self._money.costs_more
        if self._ratio is None:
            return "", False
        if abs(self._ratio - 1) < 0.0005:
            return "it uses as many tokens", False
        tokens, is_more = f"{change(self._ratio, 'fewer')} tokens", self._ratio > 1
        is_dearer = is_more and has_one_model(self._protocol, self._own, self._others)
        return f"it costs more, with {tokens}" if is_dearer else f"it uses {tokens}", is_more

    def _name(self, cell: Cell, rival: Cell) -> str:
        """Names a side by what tells it from its rival."""
        protocol, pin = self._protocol, self._protocol.systems[cell.system]
        parts = []
        if cell.system != rival.system or cell.budget != rival.budget:
            shows_budget = pin.may_depend_on_budget and len(protocol.budgets) > 1
            parts.append(f"{cell.system} at {cell.budget}" if shows_budget else cell.system)
        if cell.model != rival.model and not protocol.share_a_model(cell, rival) and len(cell.candidates) == 1:
            name, rivals = (protocol.models[each.candidates[0]].name for each in (cell, rival))
            parts.append(f"the model {cell.model if name == rivals else name}")
        if cell.prompt != rival.prompt:
            parts.append(f"the prompt {cell.prompt}")
        return " with ".join(parts) or (f"the model {cell.model}" if cell.model != rival.model else cell.system)

    def _scope(self) -> str:
        protocol, own, other = self._protocol, self._own[0], self._others[0]
        axes = ["model", "prompt", *(["system", "budget"] if own.system == other.system else [])]
        is_swept = {axis for axis in axes if any(getattr(cell, axis) != getattr(own, axis) for cell in protocol.cells)}
        shared = [axis for axis in axes if axis in is_swept and getattr(own, axis) == getattr(other, axis)]
        families = dict.fromkeys(cell.family for cell in self._own)
        on = f" on {', '.join(families)}" if len(families) < len(protocol.families) else ""
        return on + "".join(f" with the {axis} {getattr(own, axis)}" for axis in shared)

    def _scores(self) -> str:
        result, sign = self._result, -1 if self._is_turned else 1
        own, others = (result.a_score or 0.0, result.b_score or 0.0)[::sign]
        low, high = sorted([sign * result.low, sign * result.high])
        blind = "A constant or wrong reply" if self._judge else "A constant reply"
        chance = "" if result.chance_level is None else f" {blind} would score {result.chance_level:.1%}."
        return (
            f"{own:.1%} against {others:.1%}, a difference of {signed_points(sign * result.difference)} points "
            f"({confidence_of(result)} interval {signed_points(low)} to {signed_points(high)}).{chance}"
        )

    def _unknown(self) -> str:
        counts = (self._result.a_unknown, self._result.b_unknown)[:: -1 if self._is_turned else 1]
        names = (self.subject, self.other)
        parts = [f"{counted(count, 'outcome')} of {name}" for count, name in zip(counts, names, strict=True) if count]
        return f"{' and '.join(parts)}, {WHY_UNKNOWN}. Each counts against a claim." if parts else ""

    def _about_the_judge(self) -> str:
        rubric = "the study's own" if any(pin.rubric for pin in self._families) else "the default"
        return f"{described(self._judge)}, with {rubric} rubric." if self._judge else ""

    def _bill(self) -> str:
        result, money, ratio, cells = self._result, self._money, self._ratio, [*self._own, *self._others]
        found = []
        if money:
            interval = self._interval(money.ratio, result.cost_ratio_low, result.cost_ratio_high)
            found.append(f"it costs {change(money.ratio, 'less')}{interval}." if money.other else f"it {money}.")
            found += [money.about_the_cache()] if money.rests_on_the_cache else []
            found += [f"It uses {change(ratio, 'fewer')} tokens."] if ratio is not None else []
        elif ratio is not None:
            interval = self._interval(ratio, result.token_ratio_low, result.token_ratio_high)
            found.append(f"it uses {change(ratio, 'fewer')} tokens{interval}.")
        if not money and (result.a_cost or result.b_cost) and (free := self._protocol.unpriced(cells)):
            found.append(f"The money is not compared, since no price is set for {', '.join(free)}.")
        elif (result.a_cost or result.b_cost) and self._protocol.has_free_output(cells):
            found.append(f"Output has no price, so {'it counts as free' if money else 'the money is not compared'}.")
        if found and (left_out := result.n - (result.billed_items or 0)):
            found.append(f"This leaves out {counted(left_out, 'item')} on which a side failed.")
        return " ".join(found + ([ESTIMATED] if found and result.is_estimated else []))

    def _interval(self, ratio: float, low: float | None, high: float | None) -> str:
        if not (low and high):
            return " (too few groups for an interval)"
        if self._is_turned:
            low, high = 1 / high, 1 / low
        return interval_of_change(ratio, low, high)

    def _checker_of_traffic(self) -> str | None:
        """Names the checker, if all the items are recorded turns and one of ours scores them all."""
        kinds = {pin.checker if pin.coverage else None for pin in self._families}
        return kinds.pop() if len(kinds) == 1 else None

    def _coverage(self) -> str:
        """The share of the bill is that of the recorded tokens at the prices of the other side, without a cache."""
        if not (parts := [pin.coverage for pin in self._families if pin.coverage]):
            return ""
        kinds = dict.fromkeys(str(pin.settings.get("checker")) for pin in self._families if pin.coverage)
        turns = ", or that ".join(SCORED_TURNS.get(kind, "are scored") for kind in kinds)
        scored = sum((each.scored for each in parts), Volume())
        whole = sum((each.unscored for each in parts), scored)
        prices = self._protocol.models[self._others[0].candidates[0]].prices
        is_priced = prices.price_input and prices.price_output
        sent, received = (prices.price_input, prices.price_output) if is_priced else (1, 1)
        own, total = (each.prompt_tokens * sent + each.output_tokens * received for each in (scored, whole))
        return (
            f"the turns that {turns} and can be replayed, which are {scored.turns / max(whole.turns, 1):.1%} of "
            f"the turns and {'at most ' if whole.unmeasured_turns else ''}"
            f"{own / (total or 1):.1%} of the bill{' before caching' if is_priced else ' in tokens'}. "
            "Matching the recording as often is not the same as reaching the same outcome."
        )

    def _data(self) -> str:
        result, repeats = self._result, self._protocol.repeats
        text = f"{result.n} held-out items of {', '.join(dict.fromkeys(cell.family for cell in self._own))}"
        text += f" in {counted(result.groups or 0, 'group')}" if result.groups != result.n else ""
        text += f", each asked {repeats} times" if repeats > 1 else ""
        if result.stopped_early:
            text += f" (stopped early, after {result.groups} of {result.planned_groups} groups)"
        text += "." if result.groups == result.n else f". Each {result.weigh.removesuffix('s')} weighs the same."
        sign = -1 if self._is_turned else 1
        by_item, tested = (signed_points(sign * each) for each in (result.item_difference or 0.0, result.difference))
        if result.weigh == "groups" and by_item != tested:
            text += f" Weighted by items the difference is {by_item} points, which is not tested."
        return f"{text} {DOCUMENTS_ONLY}" if result.documents_only else text

    def _test(self) -> str:
        result = self._result
        goal = "a difference" if result.margin is None else f"no worse within a margin of {points(result.margin)}"
        return f"for {goal}, with an adjusted p of {against_the_threshold(result, result.p_if_answered or 0.0)}."


def side(protocol: Protocol, cell: Cell, rival: Cell) -> str:
    """Describes all that a claim about this cell holds for."""
    pin = protocol.systems[cell.system]
    parts = [system_with_model(protocol, cell, has_budget=pin.gets_budget)]
    parts += [described(protocol.models[label]) for label in pin.models.values()]
    if protocol.prompts and pin.behaviour.uses_prompt:
        parts.append(f"the prompt {cell.prompt}")
    own, rivals = (protocol.models[each.candidates[0]].settings.get("max_new_tokens") for each in (cell, rival))
    if own != rivals:
        parts.append(f"at most {own} new tokens")
    *first, last = parts
    return f"{', '.join(first)} and {last}" if first else last


def system_with_model(protocol: Protocol, cell: Cell, *, has_budget: bool) -> str:
    models = " or ".join(described(protocol.models[label]) for label in cell.candidates)
    budget = f" at budget {cell.budget}" if has_budget else ""
    return f"{cell.system} (version {protocol.systems[cell.system].version}){budget} with {models}"


def confidence_of(result: Comparison) -> str:
    """Writes enough digits that no level is rounded to 100%."""
    return f"{result.confidence * 100:.{max(4, 3 - math.floor(math.log10(max(1 - result.confidence, 1e-12))))}g}%"


def described(pin: ModelPin) -> str:
    facts = [str(pin.details[key]) for key in ("parameters", "quantization") if pin.details.get(key)]
    facts += [f"weights {pin.digest[:12]}"] if pin.digest else []
    return f"{pin.name} ({', '.join(facts)})" if facts else pin.name


def against_the_threshold(result: Comparison, p: float) -> str:
    opened = "1 holdout has" if result.holdouts_opened == 1 else f"{result.holdouts_opened} holdouts have"
    return f"{p:.4g} against a threshold of {result.threshold:.4g}; {opened} been opened for this pair of systems"


def points(share: float) -> str:
    return "1 point" if share == 0.01 else f"{share * 100:g} points"


def signed_points(share: float) -> str:
    return f"{share * 100:+z.1f}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
