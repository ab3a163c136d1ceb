"""`run.max_cost` and `run.max_tokens`. They hold for a study's calls over all of its runs.

They limit what is really spent, so a call counts with the cache that its server reported.
"""

import math

from recbench.analysis.bill import Bill, billed_usage, cost_of, highest_cost
from recbench.console import note
from recbench.core.errors import Stopped, UsageError
from recbench.core.messages import Reply, Request, Usage
from recbench.core.row import ReportedUsage
from recbench.engine.workspace import Workspace
from recbench.formats.config import Run
from recbench.formats.money import dollars
from recbench.formats.protocol import ModelPin, Protocol
from recbench.formats.store import Store
from recbench.tokens import count_all, template_allowance


def require_prices(settings: Run, protocol: Protocol) -> None:
    free = [label for label, pin in protocol.models.items() if not pin.is_priced]
    if settings.max_cost is None or not free:
        return
    if len(free) == len(protocol.models):
        raise UsageError(
            "run.max_cost is set, and no model has a price.",
            "Set model.price_input and model.price_output, or use run.max_tokens.",
        )
    note(f"Warning: run.max_cost counts the calls of {', '.join(free)} as free, since no price is set there.")


class Caps:
    def __init__(self, settings: Run, protocol: Protocol, workspace: Workspace) -> None:
        self._settings, self._models = settings, protocol.models
        self._tokens, self._cost = 0, 0.0
        self._in_flight: dict[tuple[str, str], Bill] = {}
        self._scales: dict[str, float] = {}
        """For each model, the most prompt tokens that it has reported for one of ours."""
        self._recorded: set[tuple[str, str]] = set()
        for folder, pin in {workspace.calls(pin): pin for pin in protocol.models.values()}.items():
            for record in Store(folder):
                self._spend(_amount(Usage(**record["reply"]["usage"]), pin))

    def admits(self, model: str, request: Request) -> bool:
        """Sets aside the most that the call can use. False if it has to wait for the calls in flight."""
        pin = self._models[model]
        if model not in self._scales and any(label == model for label, _ in self._in_flight):
            return False
        prompt_tokens = math.ceil(count_all(request.parts) * self._scales.get(model, 1.0))
        prompt_tokens += template_allowance(has_tools=True) if request.tools else 0
        output_tokens = int(str(pin.settings["max_new_tokens"]))
        most = Bill(prompt_tokens + output_tokens, highest_cost(prompt_tokens, output_tokens, pin.prices))
        cap = self._broken_by([most, *self._in_flight.values()])
        if cap is None:
            self._in_flight[model, request.sha256] = most
        elif not self._in_flight:
            spent = f"{self._tokens} tokens" + (f", at a cost of {dollars(self._cost)}" if self._cost else "")
            raise Stopped(
                f"The next call could pass {cap}. This study has used {spent}.",
                "Raise the cap or leave it out, and the same command resumes.",
            )
        return cap is None

    def add_call(self, model: str, request: Request, reply: Reply) -> None:
        del self._in_flight[model, request.sha256]
        self._spend(_amount(reply.usage, self._models[model]))
        self._add_unreported(model, request, reply)

    def add_recorded(self, model: str, request: Request, reply: Reply) -> None:
        """Takes a call of an earlier run, whose reported usage is counted already."""
        if (model, request.sha256) not in self._recorded:
            self._recorded.add((model, request.sha256))
            self._add_unreported(model, request, reply)

    def _add_unreported(self, model: str, request: Request, reply: Reply) -> None:
        """Where a server tells no usage, our own count stands in. The journal holds only what the server told."""
        if reply.error is not None:
            return
        scale = reply.usage.prompt_tokens / max(count_all(request.parts), 1)
        self._scales[model] = max(self._scales.get(model, 1.0), scale)
        pin = self._models[model]
        billed, reported = _amount(billed_usage(request, reply), pin), _amount(reply.usage, pin)
        self._spend(Bill(billed.tokens - reported.tokens, billed.cost - reported.cost))

    def add_reported(self, usage: ReportedUsage, counted_before: ReportedUsage) -> None:
        tokens = usage.prompt_tokens + usage.output_tokens - counted_before.prompt_tokens - counted_before.output_tokens
        self._spend(Bill(tokens, usage.cost - counted_before.cost))
        if cap := self._broken_by([]):
            raise Stopped(
                f"The usage that a system reported has passed {cap}.",
                "Raise the cap or leave it out, and the same command resumes.",
            )

    def _spend(self, amount: Bill) -> None:
        self._tokens += amount.tokens
        self._cost += amount.cost

    def _broken_by(self, amounts: list[Bill]) -> str | None:
        max_tokens, max_cost = self._settings.max_tokens, self._settings.max_cost
        if max_tokens is not None and self._tokens + sum(each.tokens for each in amounts) > max_tokens:
            return f"run.max_tokens={max_tokens}"
        if max_cost is not None and self._cost + sum(each.cost for each in amounts) > max_cost:
            return f"run.max_cost={max_cost:g}"
        return None


def _amount(usage: Usage, model: ModelPin) -> Bill:
    return Bill(usage.prompt_tokens + usage.output_tokens, cost_of(usage, model.prices))
