"""What a study would do and cost, found without a model and without writing to the project."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass, field
from functools import partial
from pathlib import Path

from recbench.analysis.bill import PrefixCache, cost_of, highest_cost, uncached
from recbench.analysis.evidence import PlannedGroups
from recbench.analysis.ledger import Ledger
from recbench.analysis.prospects import Prospect, note_merged_groups, prospects
from recbench.core.item import Conversation, Item, Phase
from recbench.core.messages import Request, Usage
from recbench.data.items import cell_items
from recbench.data.judged import stored_probes
from recbench.engine.caps import require_prices
from recbench.engine.design import Design
from recbench.engine.opening import Survey
from recbench.engine.regression import RegressionGate
from recbench.engine.run import Plan, pinned
from recbench.formats.ledger import Entry
from recbench.formats.protocol import Cell, Protocol
from recbench.process import scratch_folder
from recbench.systems.details import Setup
from recbench.tokens import count_all, template_allowance


@dataclass
class Use:
    calls: int = 0
    tokens: int = 0
    cost: float = 0.0

    def __add__(self, other: "Use") -> "Use":
        return Use(self.calls + other.calls, self.tokens + other.tokens, self.cost + other.cost)


@dataclass
class Estimate:
    least: Use = field(default_factory=Use)
    most: Use = field(default_factory=Use)

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.least + other.least, self.most + other.most)


@dataclass(frozen=True)
class Preview:
    protocol: Protocol
    """It has no digests of weights, so its hash is not the study's."""
    planned: PlannedGroups
    estimates: dict[str, Estimate]
    """The estimate for each cell."""
    of_the_judge: Estimate
    """It has the probes too."""
    prospects: list[Prospect]
    overlapping: list[Entry]
    """For a holdout, the ledger's entries that have used one of its items."""


def preview(plan: Plan, *, with_estimates: bool = True) -> Preview:
    """The estimates take most of its time, since they count the tokens of every item."""
    RegressionGate(plan.config, plan.design)  # it refuses settings that the run would
    with scratch_folder() as scratch:
        protocol, design = pinned(plan, scratch, with_weights=False)
        require_prices(plan.config.run, protocol)
        ledger = Ledger(plan.config.paths.protocols)
        survey = Survey(protocol, design, scratch, ledger, counts_prompts=False)
        estimator = _Estimator(protocol, design, scratch)
        estimates = {cell.name: estimator.of_cell(cell) for cell in protocol.cells if with_estimates}
        of_the_judge = estimator.of_the_judge(protocol.judge) if with_estimates and protocol.judge else Estimate()
    note_merged_groups(protocol, survey.planned)
    is_holdout = protocol.phase is Phase.HOLDOUT
    overlapping = ledger.overlapping(protocol, survey.hashes, survey.older_hashes) if is_holdout else []
    found = prospects(protocol, survey.planned, ledger.entries_for(protocol))
    return Preview(protocol, survey.planned, estimates, of_the_judge, found, overlapping)


class _Estimator:
    """Finds the least and the most that a cell's system can ask of its models."""

    def __init__(self, protocol: Protocol, design: Design, folder: Path) -> None:
        self._protocol, self._design, self._folder = protocol, design, folder
        self._known_requests: set[int] = set()
        self._cache = PrefixCache()

    def of_cell(self, cell: Cell) -> Estimate:
        setup, family = Setup.of(self._protocol, cell), self._design.families[cell.family]
        self._cache = PrefixCache()
        items = partial(cell_items, family, self._protocol, cell, self._folder)
        found = sum((self._of_item(setup, item) for item in items(calibration=False)), Estimate())
        for item in items(calibration=True) if cell.measured else ():
            for model in cell.measured:
                found += self._known(model, item.input.request(setup.prompt), 1)
        return found

    def of_the_judge(self, judge: str) -> Estimate:
        """At the least, all cells give an item one short reply. At the most, each gives another of the full length."""
        protocol, found = self._protocol, Estimate()
        self._cache = PrefixCache()
        for pin in protocol.families.values():
            found += sum((self._known(judge, each, 1) for _, each in stored_probes(pin, self._folder)), Estimate())
        alike: dict[tuple[str, int], list[Cell]] = {}
        for cell in protocol.cells:
            alike.setdefault((cell.family, cell.seed), []).append(cell)
        for (label, _), cells in alike.items():
            family = self._design.families[label]
            longest = [max(self._design.models[each].max_new_tokens for each in cell.candidates) for cell in cells]
            for item in cell_items(family, protocol, cells[0], self._folder, calibration=False):
                if request := family.judges_request(item, ""):
                    tokens = count_all(request.parts)
                    most = (self._calls(judge, tokens + reply, protocol.repeats).most for reply in longest)
                    found += Estimate(self._known(judge, request, 1).least, sum(most, Use()))
        return found

    def _of_item(self, setup: Setup, item: Item) -> Estimate:
        cell, repeats = setup.cell, self._protocol.repeats
        system, models = self._design.systems[cell.system], self._design.models
        if request := system.known_request(item.input, setup):
            return self._known(setup.model, setup.as_sent(request, item.group_name, 0), repeats)
        forecast = system.forecast(item.input, setup, models[setup.model].max_new_tokens)
        least = sum((self._calls(setup.model, tokens, repeats).least for tokens in forecast.least), Use())
        has_tools = bool(setup.pin.behaviour.tools or (isinstance(item.input, Conversation) and item.input.tools))
        most = _largest(
            sum((self._calls(model, tokens, repeats, has_tools=has_tools).most for tokens in forecast.most), Use())
            for model in cell.candidates
        )
        if setup.pin.behaviour.writes_requests:  # each of its own calls may fill a model's context
            room = {
                label: models[label].context_tokens - models[label].max_new_tokens
                for label in self._protocol.models_of(cell)
            }
            if isinstance(item.input, Conversation):  # but on a turn, none is taken to be longer than that turn
                room = {label: min(free, count_all(item.input.source_texts)) for label, free in room.items()}
            times = repeats * system.call_limit(item.input)
            most += _largest(self._calls(label, max(tokens, 0), times).most for label, tokens in room.items())
        return Estimate(least, most)

    def _known(self, model: str, request: Request, times: int) -> Estimate:
        """A request that another cell makes too is sent once."""
        key = hash((model, request.sha256))
        is_new = key not in self._known_requests
        self._known_requests.add(key)
        tokens, times, prices = count_all(request.parts), times if is_new else 0, self._protocol.models[model].prices
        found = self._calls(model, tokens, times, has_tools=bool(request.tools))
        if prices.depend_on_a_cache:
            cached = self._cache.use(model, request.text, Usage(prompt_tokens=tokens))
            found.least.cost = times * min(cost_of(cached, prices), cost_of(uncached(cached), prices))
        return found

    def _calls(self, model: str, text_tokens: int, times: int, *, has_tools: bool = False) -> Estimate:
        """At the least a call is its text. At the most it has the backend's template and the longest reply too."""
        prices, output = self._protocol.models[model].prices, self._design.models[model].max_new_tokens
        prompt = text_tokens + template_allowance(has_tools=has_tools)
        return Estimate(
            Use(times, times * text_tokens, times * cost_of(Usage(prompt_tokens=text_tokens), prices)),
            Use(times, times * (prompt + output), times * highest_cost(prompt, output, prices)),
        )


def _largest(uses: Iterable[Use]) -> Use:
    return Use(*map(max, zip(*map(astuple, uses), strict=True)))
