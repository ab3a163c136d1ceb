"""The sentences of a study's claims and limitations. The verifier compares them to the letter.

Released studies share most of them. So before a sentence changes, `released/` must get a copy of the old one.
"""

from collections.abc import Iterable, Sequence
from typing import ClassVar

from recbench.core.item import Phase
from recbench.formats.protocol import Prices, Protocol
from recbench.formats.sides import ESTIMATED, WHY_UNKNOWN, Sides, described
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

    UNKNOWN: ClassVar[str] = f"outcomes that are unknown, {WHY_UNKNOWN}, could have decided it"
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
            if pin.models and not pin.judge
        ]
        found += [*self.about_the_judge(), *self.about_evidence(summary), *self.about_billing(summary)]
        if protocol.phase is Phase.DEVELOPMENT:
            found.append("These are development items. Prompts and systems may have been tuned on them.")
        found += [*self.about_systems(summary), *self.about_hardware(environment)]
        found.append("Latency was measured under this run's batching and load. It is not production latency.")
        return tuple(dict.fromkeys(found))

    def models_named(self) -> list[str]:
        return list(dict.fromkeys(map(described, self.protocol.answering.values())))

    def about_the_judge(self) -> list[str]:
        if self.protocol.judge is None:
            return []
        name = self.protocol.models[self.protocol.judge].name
        found = [
            f"The scores are the verdicts of {name}. Its probes catch only gross faults, and it may still favour one "
            "side's style. `recbench label` lets a person check the result."
        ]
        is_own = name in self.protocol.model_names
        return [*found, f"{name} judges its own replies, which it may favour."] if is_own else found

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
        if self.protocol.policy.weigh == "groups":
            return GROUPS_ALIKE
        return "Each item weighs the same, and the results say nothing of groups that are far larger than these."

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
        found += [
            f"On a conversation, {label} cannot retrieve what it has dropped."
            for label, pin in systems.items()
            if pin.behaviour.retrieves and any(each.has_conversations for each in self.protocol.families.values())
        ]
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
        pins = self.protocol.answering.values()
        found = [ESTIMATED] if any(entry.estimated for entry in summary) else []
        found += [
            f"A million tokens of {pin.name} are priced at {_rates(pin.prices)}." for pin in pins if pin.is_priced
        ]
        if any(pin.prices.depend_on_a_cache for pin in pins):
            found.append(
                "Each side is billed as if it ran alone, with a prompt cache that forgets nothing. "
                "A real cache expires, so a real bill can be nearer to the one without caching."
            )
            if any(pin.coverage for pin in self.protocol.families.values()):
                found.append("That cache sees only the scored turns. `recbench plan` gives the bill for all turns.")
        return found


def _rates(prices: Prices) -> str:
    rates = {
        "input": prices.price_input,
        "cache reads": prices.price_cached_input,
        "cache writes": prices.price_cache_write,
        "output": prices.price_output,
    }
    text = ", ".join(f"${price:g} for {name}" for name, price in rates.items() if price is not None)
    return text + (", with other prices for long prompts" if prices.price_tiers else "")


def about_few_items(count: int) -> list[str]:
    items = {1: "one item", 8: "eight items"}.get(count, f"{count} items")
    return [f"With {items} in a cell, the intervals are wide."] if count < 100 else []


def about_devices(runtimes: Iterable[Runtime]) -> list[str]:
    ran = sorted({f"{run.dtype} on {run.device}" for run in runtimes})
    return [f"Replies were computed in {' and '.join(ran)}. Other hardware can change a near tie."] if ran else []


def new_items_advice(protocol: Protocol) -> str:
    """Says how to get another holdout, which for a file no seed can give. The verifier does not read this text."""
    from_files = [pin.is_a_fixed_list for pin in protocol.families.values()]
    new_file = "give family.path a file whose rows or records no study has used"
    if all(from_files):
        return new_file
    if any(from_files):
        return f"{new_file}, and give the generated families another seed"
    return f"pass a fresh seed, such as seed={max(protocol.seeds) + 1}"
