"""What each system would have done to the bill of some recorded traffic. It runs the systems, and asks no model.

A system is given every turn of the export, and the recorded reply in place of the model's.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime

from recbench.analysis.bill import PrefixCache, cost_of
from recbench.console import collected_notices, note
from recbench.core.errors import ItemError
from recbench.core.item import Conversation, RecordedTurn
from recbench.core.messages import Reply, Request, Stop, Usage, run_to_the_end
from recbench.engine.design import Design
from recbench.engine.opening import require_to_fit
from recbench.engine.pinning import pin_new_model, pin_system
from recbench.engine.work import run_system
from recbench.formats.protocol import Cell, ModelPin
from recbench.formats.store import Store
from recbench.process import scratch_folder
from recbench.systems.base import System, Trace
from recbench.systems.details import Setup
from recbench.systems.steps import Steps
from recbench.systems.worker import end_processes
from recbench.tokens import count_all

PARTS = ("system prompt", "tools", "history", "tool results", "overhead", "own calls", "output")
"""Where a side's tokens go. `own calls` are those that a system makes besides the turn, or reports.

`overhead` is what the provider counted in a prompt beyond its text. No system is taken to shorten it.
"""
_PART_OF = {"system": "system prompt", "developer": "system prompt", "tool": "tool results"}


@dataclass
class Spent:
    tokens: Counter[str] = field(default_factory=Counter)
    """By each of the `PARTS`."""
    cost: float = 0.0
    cost_without_cache: float = 0.0
    own_calls: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    """The turns on which the system failed, by the reason. They are billed as if it had changed nothing."""


@dataclass(frozen=True)
class Projection:
    setup: Setup
    is_priced: bool
    bounds: list[Spent]
    """One bill, or for a system that asks a model itself, the bills if its replies are empty and if they are full."""


@dataclass
class Recorded:
    """What an export says of itself."""

    turns: int = 0
    first: datetime | None = None
    last: datetime | None = None
    turns_with_usage: int = 0
    stated: Counter[str] = field(default_factory=Counter)
    estimated: Counter[str] = field(default_factory=Counter)
    """The usage of those turns as the provider stated it, and as it is estimated from their text."""


def recorded_usage(turns: Iterable[RecordedTurn]) -> Recorded:
    found, cache = Recorded(), PrefixCache()
    for turn in turns:
        found.turns += 1
        if turn.time:
            found.first, found.last = min(found.first or turn.time, turn.time), max(found.last or turn.time, turn.time)
        request = turn.input.request_with(turn.input.messages)
        counted = Usage(prompt_tokens=count_all(request.parts), output_tokens=count_all(turn.reply.parts))
        estimate = cache.use("", request.text, counted)
        if turn.usage and turn.usage.prompt_tokens:
            found.turns_with_usage += 1
            found.stated.update(dict(turn.usage))
            found.estimated.update(dict(estimate))
    return found


def project(design: Design, family: str) -> list[Projection]:
    """Returns a projection for each cell of that family. Cells that differ only in their seed have one."""
    with collected_notices():  # the study's own preview names the prices
        models = {label: pin_new_model(model, with_weights=False) for label, model in design.answering.items()}
    own = [cell for cell in design.cells if cell.family == family]
    cells = {(cell.system, cell.model, cell.prompt, cell.budget): cell for cell in own}
    setups = [_setup(design, cell, models) for cell in cells.values()]
    found = []
    for setup in setups:
        note(f"Running {setup.cell.name} on the recorded requests.")
        system, turns = design.systems[setup.cell.system], design.families[family].recorded_turns
        bounds = [_DryRun(system, setup, models, has_full_replies=False).on(turns())]
        if bounds[0].own_calls:
            bounds.append(_DryRun(system, setup, models, has_full_replies=True).on(turns()))
        is_priced = all(models[label].is_priced for label in (setup.model, *setup.pin.models.values()))
        found.append(Projection(setup, is_priced, bounds))
    return found


def _setup(design: Design, cell: Cell, models: dict[str, ModelPin]) -> Setup:
    """It needs no protocol, so an export that is too small for a study has a bill too."""
    system, budget = design.systems[cell.system], design.budgets[cell.budget]
    system.check_budget(budget)
    pin = pin_system(system, design.system_names[cell.system], design.system_models[cell.system])
    prompt = design.prompt_settings(cell).for_family(design.families[cell.family].prompt)
    setup = Setup(cell, pin, prompt, budget, model_name=models[cell.candidates[0]].name, has_conversations=True)
    require_to_fit(Conversation, setup, design)
    return setup


class _DryRun:
    def __init__(self, system: System, setup: Setup, models: dict[str, ModelPin], *, has_full_replies: bool) -> None:
        self._system, self._setup, self._models = system, setup, models
        self._has_full_replies = has_full_replies
        self._cache, self._spent = PrefixCache(), Spent()

    def on(self, turns: Iterable[RecordedTurn]) -> Spent:
        origin, memory = None, dict[object, object]()
        with scratch_folder() as folder, closing(Store(folder)) as store:
            steps = Steps(store, label=self._setup.cell.system)
            for number, turn in enumerate(turns):
                if turn.input.origin != origin:
                    origin, memory = turn.input.origin, {}
                self._add(turn, Trace(self._setup, steps, key=str(number), memory=memory))
        end_processes(self._setup.cell.name)
        return self._spent

    def _add(self, turn: RecordedTurn, trace: Trace) -> None:
        spent, asked = self._spent, list[Request]()

        def answer(request: Request) -> Reply:
            if len(asked) > self._system.call_limit(turn.input):
                raise ItemError(f"it made more than {len(asked) - 1} calls for one turn")
            length = self._stand_in_length(request)  # it refuses a model that the system may not ask
            asked.append(request)
            if _is_the_turn(request, turn):
                calls = turn.reply.tool_calls
                return Reply(text=turn.reply.text, tool_calls=calls, stop=Stop.TOOL_CALLS if calls else Stop.END)
            # Each full reply has other words, so that no cache holds it before its time.
            return Reply(text=f"{spent.own_calls + len(asked)}{' word' * (length - 1)}" if length else "")

        try:
            run_to_the_end(run_system(self._system, turn.input, trace), answer)
        except ItemError as error:
            spent.failures[error.text] += 1
            if not any(_is_the_turn(request, turn) for request in asked):
                asked.append(turn.input.request(trace.prompt))
        # However a system has changed the turn, one of its calls has to answer it.
        for_the_turn = [request for request in asked if _is_the_turn(request, turn)] or asked[-1:]
        for request in asked:
            if request in for_the_turn:
                self._add_turn(request, turn)
            else:
                length = self._stand_in_length(request)
                spent.own_calls += 1
                spent.tokens["own calls"] += count_all(request.parts) + length
                self._add_cost(request, length)
        if usage := trace.reported_usage:
            spent.tokens["own calls"] += usage.prompt_tokens + usage.output_tokens
            spent.cost += usage.cost
            spent.cost_without_cache += usage.cost

    def _add_turn(self, request: Request, turn: RecordedTurn) -> None:
        """The provider's count of the output is preferred, since it has the hidden reasoning."""
        output = (turn.usage and turn.usage.output_tokens) or count_all(turn.reply.parts)
        tokens, stated = self._spent.tokens, turn.usage.prompt_tokens if turn.usage else 0
        overhead = max(stated - count_all(turn.input.source_texts), 0) if stated else 0
        tokens["overhead"] += overhead
        tokens["output"] += output
        tokens["tools"] += count_all(Request((), request.tools, constraints=request.constraints).parts)
        for message in request.messages:
            tokens[_PART_OF.get(message.role, "history")] += count_all(message.parts)
        self._add_cost(request, output, overhead)

    def _stand_in_length(self, request: Request) -> int:
        longest = int(str(self._model_of(request).settings["max_new_tokens"]))
        return longest if self._has_full_replies else 0

    def _add_cost(self, request: Request, output_tokens: int, overhead: int = 0) -> None:
        model = self._model_of(request)
        usage = Usage(prompt_tokens=count_all(request.parts) + overhead, output_tokens=output_tokens)
        self._spent.cost += cost_of(self._cache.use(model.name, request.text, usage), model.prices)
        self._spent.cost_without_cache += cost_of(usage, model.prices)

    def _model_of(self, request: Request) -> ModelPin:
        if request.model is not None and request.model not in self._setup.pin.models:
            raise ItemError(f"it names the model {request.model!r}; add it to system.models")
        return self._models[self._setup.model if request.model is None else self._setup.pin.models[request.model]]


def _is_the_turn(request: Request, turn: RecordedTurn) -> bool:
    """A system that writes all its requests, as a proxy does, asks for the turn with its tools or its last message."""
    if request.context is not None:
        return True
    if turn.input.tools:
        return not {tool.name for tool in turn.input.tools}.isdisjoint(tool.name for tool in request.tools)
    return request.messages[-1].text == turn.input.messages[-1].text
