"""The sentences of a study. They are part of its format: the verifier compares them to the letter.

Everything here is filled from the frozen protocol, so a label cannot outlive the model it describes.
"""

from recbench.core.item import Phase
from recbench.formats.protocol import ModelPin, Pairing, Protocol
from recbench.formats.study import Comparison, Environment

DEVELOPMENT = "development items make no claims"
GATE_FAILED = "the gate {name} failed"
NOT_SIGNIFICANT = "the adjusted p of {p:.4g} is above the threshold of {threshold:.4g}"
ALREADY_OPENED = (
    "items of this holdout were already used under protocol {protocol}; "
    "pass a fresh seed, or for a file, rows that were never used"
)
REPLICATION = "this is a replication, and the first complete run of the protocol made no such claim"


def claim(protocol: Protocol, pairing: Pairing, result: Comparison) -> str:
    a_wins = result.a_only > result.b_only
    winner, loser = (pairing.a_cells, pairing.b_cells) if a_wins else (pairing.b_cells, pairing.a_cells)
    low, high = (result.low, result.high) if a_wins else (-result.high, -result.low)
    families = ", ".join(dict.fromkeys(protocol.cell[name].family for name in winner))
    opened = "1 holdout has" if result.holdouts_opened == 1 else f"{result.holdouts_opened} holdouts have"
    return (
        f"On {result.n} held-out items of {families}, {_arm(protocol, winner[0])} was right more often than "
        f"{_arm(protocol, loser[0])}, by {abs(result.difference) * 100:.1f} points "
        f"(95% interval {low * 100:.1f} to {high * 100:.1f}; adjusted exact p = {result.p_adjusted:.4g} "
        f"against a threshold of {result.threshold:.4g}; {opened} been opened for this pair of systems)."
    )


def limitations(protocol: Protocol, environment: Environment) -> tuple[str, ...]:
    models = ", ".join(_model(pin) for pin in protocol.models.values())
    found = [f"The results hold for {models} with these prompts. They show nothing about other models."]
    found += [
        f"The backend gives no weights digest for {pin.name}, so nothing proves which weights answered."
        for pin in protocol.models.values()
        if pin.digest is None
    ]
    found += [text for family in protocol.families.values() for text in family.limitations]
    if (smallest := min(family.n for family in protocol.families.values())) < 100:
        items = "one item" if smallest == 1 else f"{'eight' if smallest == 8 else smallest} items"
        found.append(f"With {items} in a cell, the intervals are wide.")
    if protocol.phase is Phase.DEVELOPMENT:
        found.append("These are development items. Prompts and systems may have been tuned on them.")
    found += [
        f"{label} retrieves for every item, so it measures the store and not the reader's judgement."
        for label, pin in protocol.systems.items()
        if pin.behaviour.trigger == "always"
    ]
    ran = sorted({f"{run.dtype} on {run.device}" for run in environment.runtimes})
    if ran:
        found.append(f"Replies were computed in {' and '.join(ran)}. Other hardware can change a near tie.")
    found.append("Latency was measured under this run's batching and load. It is not production latency.")
    return tuple(sorted(set(found), key=found.index))


def _arm(protocol: Protocol, cell_name: str) -> str:
    cell = protocol.cell[cell_name]
    models = " or ".join(_model(protocol.models[label]) for label in cell.candidates)
    budget = "" if protocol.behaviour(cell).takes == "nothing" else f" at budget {cell.budget}"
    return f"{cell.system} (version {protocol.systems[cell.system].version}){budget} with {models}"


def _model(pin: ModelPin) -> str:
    facts = [str(pin.details[key]) for key in ("parameters", "quantization") if pin.details.get(key)]
    facts += [f"weights {pin.digest[:12]}"] if pin.digest else []
    return f"{pin.name} ({', '.join(facts)})" if facts else pin.name
