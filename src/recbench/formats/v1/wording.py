"""Version 1 of a study's sentences. The verifier compares them to the letter, so they never change."""

from collections.abc import Sequence

from recbench.core.item import Phase
from recbench.formats.protocol import Cell, ModelPin, Protocol
from recbench.formats.study import Claim, Comparison, Environment, Summary


class FirstWording:
    """Everything is filled from the frozen protocol, so a label cannot outlive the model that it describes."""

    def __init__(self, protocol: Protocol) -> None:
        self.protocol = protocol

    def claim(self, claim: Claim, result: Comparison) -> str:
        subject, other = self.cells_of(claim, result)
        families = ", ".join(dict.fromkeys(cell.family for cell in subject))
        opened = "1 holdout has" if result.holdouts_opened == 1 else f"{result.holdouts_opened} holdouts have"
        return (
            f"On {result.n} held-out items of {families}, {self.side(subject[0], other[0])} was right more often than "
            f"{self.side(other[0], subject[0])}, by {claim.difference * 100:.1f} points (95% interval "
            f"{claim.low * 100:.1f} to {claim.high * 100:.1f}; adjusted exact p = {result.p_adjusted:.4g} "
            f"against a threshold of {result.threshold:.4g}; {opened} been opened for this pair of systems)."
        )

    def cells_of(self, claim: Claim, result: Comparison) -> tuple[list[Cell], list[Cell]]:
        """Those of the subject, and those of the other side."""
        pairing = self.protocol.comparisons[claim.comparison]
        a, b = ([self.protocol.cell[name] for name in names] for names in (pairing.a_cells, pairing.b_cells))
        return (a, b) if claim.subject == result.a else (b, a)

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
        found += self.about_evidence(summary)
        if protocol.phase is Phase.DEVELOPMENT:
            found.append("These are development items. Prompts and systems may have been tuned on them.")
        found += [*self.about_systems(summary), *self.about_hardware(environment)]
        found.append("Latency was measured under this run's batching and load. It is not production latency.")
        return tuple(dict.fromkeys(found))

    def about_evidence(self, summary: Sequence[Summary]) -> list[str]:
        return self.about_few_items(min(family.n for family in self.protocol.families.values()))

    def about_few_items(self, count: int) -> list[str]:
        items = {1: "one item", 8: "eight items"}.get(count, f"{count} items")
        return [f"With {items} in a cell, the intervals are wide."] if count < 100 else []

    def side(self, cell: Cell, rival: Cell) -> str:
        protocol = self.protocol
        models = " or ".join(self.model(protocol.models[label]) for label in cell.candidates)
        budget = f" at budget {cell.budget}" if self.has_budget(cell) else ""
        return f"{cell.system} (version {protocol.systems[cell.system].version}){budget} with {models}"

    def has_budget(self, cell: Cell) -> bool:
        return self.protocol.behaviour(cell).takes != "nothing"

    def model(self, pin: ModelPin) -> str:
        facts = [str(pin.details[key]) for key in ("parameters", "quantization") if pin.details.get(key)]
        facts += [f"weights {pin.digest[:12]}"] if pin.digest else []
        return f"{pin.name} ({', '.join(facts)})" if facts else pin.name

    def models_named(self) -> list[str]:
        return [self.model(pin) for pin in self.protocol.models.values()]

    def about_systems(self, summary: Sequence[Summary]) -> list[str]:
        return [
            f"{label} retrieves for every item, so it measures the store and not the reader's judgement."
            for label, pin in self.protocol.systems.items()
            if pin.behaviour.trigger == "always"
        ]

    def about_hardware(self, environment: Environment) -> list[str]:
        ran = sorted({f"{run.dtype} on {run.device}" for run in environment.runtimes})
        return [f"Replies were computed in {' and '.join(ran)}. Other hardware can change a near tie."] if ran else []
