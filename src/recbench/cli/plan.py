"""The command `plan`: what a study would cost and could show, and on recorded traffic the bill of each system."""

import argparse
from collections.abc import Callable, Iterator
from functools import cache, partial
from operator import attrgetter

from recbench.analysis import sizing
from recbench.analysis.paired import Test
from recbench.analysis.prospects import Prospect
from recbench.analysis.sizing import USUAL_AGAINST, USUAL_POWER, USUAL_RATES
from recbench.config.catalog import Catalog
from recbench.config.composer import Composer
from recbench.config.plan import plan_study
from recbench.config.sweep import Sweep
from recbench.console import say
from recbench.core.item import Phase
from recbench.data.base import Family
from recbench.engine.preview import Estimate, Preview, preview
from recbench.engine.projection import PARTS, Projection, Recorded, Spent, project, recorded_usage
from recbench.formats.config import Run
from recbench.formats.money import dollars
from recbench.formats.sides import counted
from recbench.report.terminal import print_table
from recbench.systems.details import Table


def plan_command(arguments: argparse.Namespace) -> int:
    plan = plan_study(Sweep(arguments.overrides, Composer(Catalog(arguments.config_dir), arguments.config_name)))
    traffic = [label for label, family in plan.design.families.items() if next(family.recorded_turns(), None)]
    for label in traffic:  # first, since an export that gives no study still has a bill
        _describe(plan.design.families[label])
        _print_bill(recorded_usage(plan.design.families[label].recorded_turns()), project(plan.design, label))
    found = preview(plan)
    total = sum(found.estimates.values(), found.of_the_judge)
    for label, family in plan.design.families.items():
        if label not in traffic:
            _describe(family)
    if traffic:
        say("A study replays the turns of one phase that it can score. It would itself spend this:")
    print_table(_table_of_cells(found, total))
    say("\n".join([*_remarks(found, total, plan.config.run), ""]))
    if found.prospects:
        print_table(_table_of_comparisons(found))
    say("\n".join(_what_it_can_show(found)))
    return 0


def _describe(family: Family) -> None:
    if lines := family.describe_items():
        say("\n".join([*lines, ""]))


def _print_bill(recorded: Recorded, projections: list[Projection]) -> None:
    period = "over a period that the export does not state"
    if recorded.first and recorded.last:
        period = f"from {recorded.first:%Y-%m-%d %H:%M} to {recorded.last:%Y-%m-%d %H:%M} UTC"
    print_table(_table_of_bills(f"The bill for the {counted(recorded.turns, 'turn')} to replay, {period}", projections))
    parts = [part for part in PARTS if any(spent.tokens[part] for each in projections for spent in each.bounds)]
    rows = [[each.setup.cell.name, *(_span(each, partial(_tokens_in, part)) for part in parts)] for each in projections]
    print_table(Table("Where the tokens go", ["cell", *parts], rows))
    if recorded.turns_with_usage:
        names = {"prompt": "prompt_tokens", "of which cached": "cached_tokens", "output": "output_tokens"}
        counts = {"recorded": recorded.stated, "estimated from the text": recorded.estimated}
        rows = [[name, *(f"{own[key]:,}" for key in names.values())] for name, own in counts.items()]
        title = f"Tokens of the {counted(recorded.turns_with_usage, 'turn')} with recorded usage"
        print_table(Table(title, ["", *names], rows))
    say("\n".join([*_remarks_on_the_bill(recorded, projections), ""]))


def _tokens_in(part: str, spent: Spent) -> str:
    return f"{spent.tokens[part]:,}"


def _table_of_bills(title: str, projections: list[Projection]) -> Table:
    """Each change is against the first cell of the reference system, if there is one."""
    reference = next((each for each in projections if each.setup.pin.is_reference), None)
    amounts: dict[str, Callable[[Spent], float]] = {"tokens": lambda spent: spent.tokens.total()}
    if any(each.is_priced for each in projections):
        amounts |= {"with caching": attrgetter("cost"), "without caching": attrgetter("cost_without_cache")}

    def shown(own: Projection, column: str) -> str:
        amount, is_money = amounts[column], column != "tokens"
        if is_money and not own.is_priced:
            return "no price"
        text = _span(own, lambda spent: dollars(amount(spent)) if is_money else f"{amount(spent):,}", amount)
        if reference and reference is not own and (before := amount(reference.bounds[0])):
            text += f" ({_span(own, lambda spent: f'{amount(spent) / before - 1:+z.1%}', amount)})"
        return text

    rows = [[each.setup.cell.name, *(shown(each, column) for column in amounts)] for each in projections]
    return Table(title, ["cell", *amounts], rows)


def _span(own: Projection, text: Callable[[Spent], str], key: Callable[[Spent], float] = lambda spent: 0) -> str:
    return " to ".join(dict.fromkeys(map(text, sorted(own.bounds, key=key))))


def _remarks_on_the_bill(recorded: Recorded, projections: list[Projection]) -> Iterator[str]:
    yield (
        "No model was asked: outputs are taken as recorded, so this shows nothing of quality or of extra turns. "
        "Texts are counted in o200k_base, and the cache never expires."
    )
    if not all(each.is_priced for each in projections):
        yield "For the money, name a model with list prices, or set model.price_input and model.price_output."
    if recorded.turns_with_usage:
        yield "What the recorded usage has beyond the text is overhead, such as the template, and every system pays it."
    if unknown := recorded.turns - recorded.turns_with_usage:
        yield (
            f"The export has no usage for {counted(unknown, 'turn')}. Their bill lacks the provider's template and "
            "hidden reasoning, so a real saving is a smaller share."
        )
    for each in projections:
        name, worst = each.setup.cell.name, max(each.bounds, key=lambda spent: spent.failures.total())
        if len(each.bounds) > 1:
            yield f"{name} asks a model itself. Its bounds are for replies that are empty or of model.max_new_tokens."
        for reason, _ in worst.failures.most_common(1):
            failed = f"{name} failed on {counted(worst.failures.total(), 'turn')}"
            yield f"Warning: {failed}, which are billed as if it had changed nothing. Most often: {reason}"


def _table_of_cells(found: Preview, total: Estimate) -> Table:
    protocol = found.protocol
    has_prices = any(pin.is_priced for pin in protocol.models.values())

    def figures(estimate: Estimate) -> list[str]:
        texts = [[str(use.calls), str(use.tokens), dollars(use.cost)] for use in (estimate.least, estimate.most)]
        if protocol.stops_early:
            ranges = [f"up to {most}" for most in texts[1]]
        else:
            ranges = [least if least == most else f"{least} to {most}" for least, most in zip(*texts, strict=True)]
        return ranges if has_prices else ranges[:2]

    rows = []
    for cell in protocol.cells:
        sizes = found.planned.sizes(cell)
        rows.append([cell.name, str(sizes.total()), str(len(sizes)), *figures(found.estimates[cell.name])])
    if protocol.judge:
        rows.append(["the judge, with its probes", "", "", *figures(found.of_the_judge)])
    rows.append(["total", "", "", *figures(total)])
    columns = ["cell", "items", "groups", "calls", "tokens", *(["cost"] if has_prices else [])]
    cells = counted(len(protocol.cells), "cell")
    return Table(f"Plan of {protocol.name} ({protocol.phase}), {cells}", columns, rows)


def _remarks(found: Preview, total: Estimate, settings: Run) -> list[str]:
    lines = [
        "The least is the text of the prompts in o200k_base, with what a prompt cache would save. The most adds an "
        "allowance for the backend's template and tool preamble, and replies of the full model.max_new_tokens. "
        "A backend's own tokenizer may count more or fewer.",
        "Identical requests are sent once and recorded replies are reused, so a run may make fewer calls.",
    ]
    if free := [label for label, pin in found.protocol.answering.items() if not pin.is_priced]:
        lines.append(f"For the cost of {', '.join(free)}, set model.price_input and model.price_output.")
    if judge := found.protocol.judge:
        lines.append("The judge's calls count towards the caps, and are no part of any side's bill.")
        if not found.protocol.models[judge].is_priced:
            lines.append("For the cost of the judge, set judge.price_input and judge.price_output.")
    if any(pin.models and not pin.judge for pin in found.protocol.families.values()):
        lines.append("The calls that a scorer makes are not in these figures.")
    if settings.max_tokens and settings.max_tokens < total.most.tokens:
        lines.append(f"run.max_tokens={settings.max_tokens} may stop the run before its end.")
    if settings.max_cost and settings.max_cost < total.most.cost:
        lines.append(f"run.max_cost={settings.max_cost:g} may stop the run before its end.")
    return lines


def _table_of_comparisons(found: Preview) -> Table:
    rows = [
        [
            each.pairing.a,
            each.pairing.b,
            "a difference" if each.pairing.margin is None else f"no worse within {each.pairing.margin:g}",
            each.test.method,
            str(each.groups),
            f"{each.threshold:.4g}",
        ]
        for each in found.prospects
    ]
    return Table("Comparisons", ["a", "b", "tests for", "method", "groups", "threshold"], rows)


def _what_it_can_show(found: Preview) -> list[str]:
    if not found.prospects:
        return ["There is nothing to compare, so no claim can come of it."]
    protocol = found.protocol
    lines = list(dict.fromkeys(map(_power_line, found.prospects)))
    if any(each.threshold < protocol.policy.threshold for each in found.prospects):
        lines.append("The ledger has holdouts of these systems, so a new one has a lower threshold.")
    lines += [
        f"Some of these items were used under {entry.stem}, so this holdout can make no claim"
        + (", unless it is that one again." if entry.event == "opened" else ".")
        for entry in found.overlapping
    ]
    if protocol.phase is Phase.DEVELOPMENT:
        lines.append("Only a holdout makes claims: phase=holdout.")
    return lines


def _power_line(prospect: Prospect) -> str:
    if shortfall := prospect.shortfall():
        return " ".join([f"This study is {shortfall}.", *prospect.remedies()])
    return prospect.sameness() or f"With {prospect.size}, {_power(prospect.groups, prospect.unit, prospect.test)}."


@cache
def _power(groups: int, unit: str, test: Test) -> str:
    if test.margin is None:
        effect = sizing.smallest_effect(groups, 0.0, test, USUAL_POWER)
        lead = f"a lead of {effect * 100:.1f} points or more" if effect else "no lead"
        return f"{lead} is detected with power {USUAL_POWER:g}, if the other side never wins"
    needed = sizing.as_text(sizing.groups_needed(USUAL_RATES, test, USUAL_POWER))
    return (
        f"two equally good systems that disagree on {2 * USUAL_AGAINST:.0%} of {unit} get the claim at a margin of "
        f"{test.margin:g} with a power of about {sizing.power_of(groups, USUAL_RATES, test):.2f}. "
        f"Power {USUAL_POWER:g} takes {needed} {unit}"
    )
