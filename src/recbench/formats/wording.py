"""The sentences of a study. It names their version, so better ones need a new class here and no new format."""

from collections.abc import Sequence

from recbench.core.versions import choose_version
from recbench.formats.protocol import Cell, Protocol
from recbench.formats.study import Environment, Summary
from recbench.formats.v1.wording import FirstWording

# Why a claim is withheld. Every version has these.
DEVELOPMENT = "development items make no claims"
GATE_FAILED = "the gate {name} failed"
NOT_SIGNIFICANT = "the adjusted p of {p:.4g} is above the threshold of {threshold:.4g}"
CUT_OFF = (
    "replies that ended at the token limit with no answer could have decided it; "
    "raise model.max_new_tokens, or set model.thinking=false"
)
ALREADY_OPENED = (
    "items of this holdout were already used under protocol {protocol}; "
    "pass a fresh seed, or for a file, rows that were never used"
)
REPLICATION = "this is a replication, and the first complete run of the protocol made no such claim"


class SecondWording(FirstWording):
    def side(self, cell: Cell, rival: Cell) -> str:
        protocol = self.protocol
        parts = [super().side(cell, rival)]
        parts += [self.model(protocol.models[label]) for label in protocol.systems[cell.system].models.values()]
        if protocol.prompts and protocol.uses_prompt(cell):
            parts.append(f"the prompt {cell.prompt}")
        own, rivals = (protocol.models[each.candidates[0]].settings.get("max_new_tokens") for each in (cell, rival))
        if own != rivals:
            parts.append(f"at most {own} new tokens")
        *first, last = parts
        return f"{', '.join(first)} and {last}" if first else last

    def models_named(self) -> list[str]:
        return list(dict.fromkeys(super().models_named()))

    def about_systems(self, summary: Sequence[Summary]) -> list[str]:
        found = []
        reporting = {entry.system for entry in summary if entry.self_reported}
        for label, pin in self.protocol.systems.items():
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
        return found

    def about_hardware(self, environment: Environment) -> list[str]:
        here = sorted({f"{run.dtype} on {run.device}" for run in environment.runtimes if run.device != "server"})
        found = []
        if here:
            found.append(f"Replies were computed in {' and '.join(here)}. Other hardware can change a near tie.")
        if any(run.device == "server" for run in environment.runtimes):
            found.append("Replies came from a server, whose hardware and batching can change a near tie.")
        return found


class ThirdWording(SecondWording):
    def about_hardware(self, environment: Environment) -> list[str]:
        found = super().about_hardware(environment)
        for label, pin in self.protocol.models.items():
            count = sum(server.model == label for server in environment.servers)
            if count > 1:
                found.append(f"The replies of {pin.name} come from {count} servers or versions of one.")
        return found


VERSIONS: dict[str, type[FirstWording]] = {"1": FirstWording, "2": SecondWording, "3": ThirdWording}
NEWEST = max(VERSIONS, key=int)


def wording_of(protocol: Protocol, version: str) -> FirstWording:
    return VERSIONS[choose_version("a study's wording", VERSIONS, version)](protocol)
