"""The sentences of a study's claims and limitations. The verifier compares them to the letter.

Released studies share most of them. So before a sentence changes, `released/` must get a copy of the old one.
"""

import math
from collections.abc import Iterable, Sequence
from typing import ClassVar

from recbench.core.item import Phase
from recbench.formats.money import change, has_one_model, interval_of_change, money_of
from recbench.formats.protocol import Cell, ModelPin, Prices, Protocol
from recbench.formats.study import Claim, Comparison, Environment, Runtime, Summary

WORDING = "7"

# These say why a claim is withheld.
DEVELOPMENT = "development items make no claims"
GATE_FAILED = "the gate {name} failed"
NOT_SIGNIFICANT = "the adjusted p of {p:.4g} is above the threshold of {threshold:.4g}"
NEAR_CHANCE = (
    "the reference does not clearly beat a constant reply by more than the margin, so no loss could have shown"
)
CUT_PROMPT = "the server cut prompts short; give it a larger window"
OTHER_MODELS = (
    "both sides were meant to have one model, but the replies came from several ({names}); "
    "name one version of the model, and one provider"
)
ALREADY_USED = "items of this holdout were already used under protocol "
REPLICATION = "this is a replication, and the first complete run of the protocol made no such claim"

ESTIMATED = "The backend gave no usage for some calls, so their tokens are estimated from the text."
DOCUMENTS_ONLY = "Questions on one document were taken as independent, so it holds for these documents only."
GROUPS_ALIKE = "In a comparison each group weighs the same, whatever its size. In a cell's accuracy each item does."
WITHOUT_MCP = "Compressors and their stores are called as libraries, so MCP transport is left out."
"""A limitation that the recovery families pin."""
_ABOUT_TOOLS = {
    1: "With trigger=tool the text comes as a tool result, beside tool definitions. Other systems have it "
    "in the prompt. A difference between the two kinds includes the effect of that.",
    2: "With trigger=tool the model is also given tool definitions, and reads what it retrieves as tool results. "
    "A difference from a system without tools includes the effect of that.",
}
"""For each version of the conversation."""


class Sentences:
    """Everything is filled from the frozen protocol, so a label cannot outlive the model that it describes."""

    UNKNOWN: ClassVar[str] = (
        "outcomes that are unknown, after a failed call or at the token limit, could have decided it"
    )
    """A reason for withholding a claim."""

    def __init__(self, protocol: Protocol) -> None:
        self.protocol = protocol

    def already_used(self, protocol_sha256: str) -> str:
        return f"{ALREADY_USED}{protocol_sha256[:12]}"

    def claim(self, claim: Claim, result: Comparison) -> str:
        """Its first line is the finding, and each other line has a label."""
        sides = Sides(self.protocol, claim.comparison, result, is_turned=claim.subject != result.a)
        return "\n".join([sides.finding(), *sides.evidence()])

    def limitations(self, environment: Environment, summary: Sequence[Summary]) -> tuple[str, ...]:
        protocol = self.protocol
        models = ", ".join(self.models_named())
        found = [f"The results hold for {models} with these prompts. They show nothing about other models."]
        found += [
            f"The backend gives no weights digest for {pin.name}, so nothing proves which weights answered."
            for pin in protocol.models.values()
            if pin.digest is None
        ]
        found += [text for family in protocol.families.values() for text in family.limitations]
        if any(pin.behaviour.over_mcp for pin in protocol.systems.values()):
            found = [text for text in found if text != WITHOUT_MCP]
        found += [
            f"The scorer of {label} asks {', '.join(pin.models.values())}. Those calls are no part of any side's bill."
            for label, pin in protocol.families.items()
            if pin.models
        ]
        found += [*self.about_evidence(summary), *self.about_billing(summary)]
        if protocol.phase is Phase.DEVELOPMENT:
            found.append("These are development items. Prompts and systems may have been tuned on them.")
        found += [*self.about_systems(summary), *self.about_hardware(environment)]
        found.append("Latency was measured under this run's batching and load. It is not production latency.")
        return tuple(dict.fromkeys(found))

    def models_named(self) -> list[str]:
        return list(dict.fromkeys(map(described, self.protocol.models.values())))

    def about_evidence(self, summary: Sequence[Summary]) -> list[str]:
        protocol = self.protocol
        fewest = min(entry.groups or 0 for entry in summary)
        if all(entry.groups == entry.items for entry in summary):
            found = about_few_items(fewest)
        else:
            found = [f"Items that share a context or a group are one piece of evidence. {self.about_weights()}"]
            if fewest < 100:
                found.append(
                    f"With {'one group' if fewest == 1 else f'{fewest} groups'} in a cell, the intervals are wide."
                )
        found += [
            f"The questions of {label} were declared independent, so the results hold for these documents only."
            for label, pin in protocol.families.items()
            if pin.settings.get("independent_questions")
        ]
        if protocol.repeats > 1:
            found.append(f"Each item was asked {protocol.repeats} times, and counts once, with its mean score.")
        if protocol.stops_early:
            found.append(
                "Comparisons could stop early. The intervals of their differences allow for that. "
                "The estimates, the cells' intervals and the intervals of the token ratios do not."
            )
        return found

    def about_weights(self) -> str:
        return "Each item weighs the same." if self.protocol.policy.weigh == "items" else GROUPS_ALIKE

    def about_systems(self, summary: Sequence[Summary]) -> list[str]:
        found, systems = [], self.protocol.systems
        reporting = {entry.system for entry in summary if entry.self_reported}
        for label, pin in systems.items():
            if pin.behaviour.trigger == "always":
                found.append(
                    f"{label} retrieves for every item, so it measures the store and not the model's judgement."
                )
            if pin.behaviour.writes_requests:
                found.append(
                    f"{label} writes requests of its own. The verifier checks their hashes and token counts, "
                    "but only replay checks that its code makes those calls and gives that result."
                )
            if label in reporting:
                found.append(f"The tokens and cost of {label} include self-reported usage, which nothing checks.")
            elif pin.code_sha256:
                found.append(f"If {label} calls a model other than through recbench, those tokens are not counted.")
        found += [_ABOUT_TOOLS[pin.behaviour.conversation] for pin in systems.values() if pin.behaviour.tools]
        return found + [
            f"{label} gets no budget, so its own settings decide how much it keeps."
            for label, pin in systems.items()
            if pin.behaviour.compresses and not pin.gets_budget
        ]

    def about_hardware(self, environment: Environment) -> list[str]:
        found = about_devices(run for run in environment.runtimes if run.device != "server")
        if any(run.device == "server" for run in environment.runtimes):
            found.append("Replies came from a server, whose hardware and batching can change a near tie.")
        for label, pin in self.protocol.models.items():
            count = sum(server.model == label for server in environment.servers)
            if count > 1:
                found.append(f"The replies of {pin.name} come from {count} servers or versions of one.")
        return found

    def about_billing(self, summary: Sequence[Summary]) -> list[str]:
        pins = self.protocol.models.values()
        found = [ESTIMATED] if any(entry.estimated for entry in summary) else []
        found += [
            f"A million tokens of {pin.name} are priced at {_rates(pin.prices)}." for pin in pins if pin.is_priced
        ]
        if any(pin.prices.depend_on_a_cache for pin in pins):
            found.append(
                "Each side is billed as if it ran alone, with a prompt cache that forgets nothing. "
                "A real cache expires, so a real bill can be nearer to the one without caching."
            )
        return found


class Sides:
    """Words one comparison, with or without a claim. If it `is_turned`, b is the side that is spoken of."""

    def __init__(self, protocol: Protocol, index: int, result: Comparison, *, is_turned: bool = False) -> None:
        self._protocol, self._result, self._is_turned = protocol, result, is_turned
        a, b = protocol.sides(protocol.comparisons[index])
        self._own, self._others = (b, a) if is_turned else (a, b)
        self._money, self._ratio = money_of(protocol, result, a, b), result.token_ratio
        if is_turned:
            self._money, self._ratio = self._money and self._money.reversed(), self._ratio and 1 / self._ratio
        self.subject, self.other = self._name(self._own[0], self._others[0]), self._name(self._others[0], self._own[0])
        self.scope = self._scope()
        """It tells this comparison from the study's others, as in " on kev"."""

    def finding(self) -> str:
        """Says what is claimed, in a sentence that can be repeated without the rest."""
        result, money, ratio = self._result, self._money, self._ratio
        if money:
            is_dearer = money.costs_more
            spends = f"it {money}"
        else:
            is_dearer = (ratio or 0) > 1
            spends = f"it uses {change(ratio, 'fewer')} tokens" if ratio is not None else ""
            if is_dearer and has_one_model(self._protocol, self._own, self._others):
                spends = f"it costs more, with {change(ratio or 0, 'fewer')} tokens"
        spends = spends and f", {'but' if is_dearer else 'and'} {spends}"
        per_group = (
            " on the average group" if result.weigh == "groups" and result.groups not in (None, result.n) else ""
        )
        if result.margin is None:
            finding = (
                f"is better than {self.other}{self.scope}: it scores {abs(result.difference) * 100:.1f} points higher"
            )
        else:
            verb = "is no worse than" if is_dearer else "can replace"
            finding = f"{verb} {self.other}{self.scope}: it loses at most {points(result.margin)}"
        cache = f" {money.about_the_cache()}" if money and money.turns_on_the_cache else ""
        return f"{self.subject} {finding}{per_group}{spends}.{cache}"

    def evidence(self) -> list[str]:
        lines = {
            "Score": self._scores(),
            "Unknown": self._unknown(),
            "Bill": self._bill(),
            "Data": self._data(),
            "Test": self._test(),
            "Sides": f"{side(self._protocol, self._own[0], self._others[0])}, "
            f"against {side(self._protocol, self._others[0], self._own[0])}.",
        }
        return [f"{label}: {text}" for label, text in lines.items() if text]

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
        chance = "" if result.chance_level is None else f" A constant reply would score {result.chance_level:.1%}."
        return (
            f"{own:.1%} against {others:.1%}, a difference of {signed_points(sign * result.difference)} points "
            f"({confidence_of(result)} interval {signed_points(low)} to {signed_points(high)}).{chance}"
        )

    def _unknown(self) -> str:
        counts = (self._result.a_unknown, self._result.b_unknown)[:: -1 if self._is_turned else 1]
        names = (self.subject, self.other)
        parts = [f"{counted(count, 'outcome')} of {name}" for count, name in zip(counts, names, strict=True) if count]
        how = "after a failed call or at the token limit. Each counts against a claim."
        return f"{' and '.join(parts)}, {how}" if parts else ""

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
        if self._is_turned and low and high:
            low, high = 1 / high, 1 / low
        return interval_of_change(ratio, low, high)

    def _data(self) -> str:
        result, repeats = self._result, self._protocol.repeats
        text = f"{result.n} held-out items of {', '.join(dict.fromkeys(cell.family for cell in self._own))}"
        text += f" in {counted(result.groups or 0, 'group')}" if result.groups != result.n else ""
        text += f", each asked {repeats} times" if repeats > 1 else ""
        text += (
            f" (stopped early, after {result.groups} of {result.planned_groups} groups)."
            if result.stopped_early
            else "."
        )
        if result.groups != result.n:
            text += f" Each {result.weigh.removesuffix('s')} weighs the same."
        if (
            signed_points(result.item_difference or 0.0) != signed_points(result.difference)
            and result.weigh == "groups"
        ):
            by_item = signed_points((result.item_difference or 0.0) * (-1 if self._is_turned else 1))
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
    return f"{result.confidence * 100:.{max(4, 3 - math.floor(math.log10(max(1 - result.confidence, 1e-12))))}g}%"


def _rates(prices: Prices) -> str:
    rates = {
        "input": prices.price_input,
        "cache reads": prices.price_cached_input,
        "cache writes": prices.price_cache_write,
        "output": prices.price_output,
    }
    text = ", ".join(f"${price:g} for {name}" for name, price in rates.items() if price is not None)
    return text + (", with other prices for long prompts" if prices.price_tiers else "")


def described(pin: ModelPin) -> str:
    facts = [str(pin.details[key]) for key in ("parameters", "quantization") if pin.details.get(key)]
    facts += [f"weights {pin.digest[:12]}"] if pin.digest else []
    return f"{pin.name} ({', '.join(facts)})" if facts else pin.name


def about_few_items(count: int) -> list[str]:
    items = {1: "one item", 8: "eight items"}.get(count, f"{count} items")
    return [f"With {items} in a cell, the intervals are wide."] if count < 100 else []


def about_devices(runtimes: Iterable[Runtime]) -> list[str]:
    ran = sorted({f"{run.dtype} on {run.device}" for run in runtimes})
    return [f"Replies were computed in {' and '.join(ran)}. Other hardware can change a near tie."] if ran else []


def against_the_threshold(result: Comparison, p: float) -> str:
    opened = "1 holdout has" if result.holdouts_opened == 1 else f"{result.holdouts_opened} holdouts have"
    return f"{p:.4g} against a threshold of {result.threshold:.4g}; {opened} been opened for this pair of systems"


def points(share: float) -> str:
    return "1 point" if share == 0.01 else f"{share * 100:g} points"


def signed_points(share: float) -> str:
    return f"{share * 100:+z.1f}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def new_items_advice(protocol: Protocol) -> str:
    """Says how to get another holdout, which for a file no seed can give. The verifier does not read this text."""
    from_files = [pin.is_a_fixed_list for pin in protocol.families.values()]
    new_file = "give family.path a file whose rows or records no study has used"
    if all(from_files):
        return new_file
    if any(from_files):
        return f"{new_file}, and give the generated families another seed"
    return f"pass a fresh seed, such as seed={max(protocol.seeds) + 1}"
