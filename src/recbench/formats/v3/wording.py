"""Versions 2 and 3 of a study's sentences. The verifier compares them to the letter, so they never change."""

from collections.abc import Sequence

from recbench.formats.protocol import Cell
from recbench.formats.study import Environment, Summary
from recbench.formats.v1.wording import FirstWording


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
