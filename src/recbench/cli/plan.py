"""`recbench plan OVERRIDES`"""

import argparse
from functools import cache

from recbench.config.catalog import Catalog
from recbench.config.composer import Composer
from recbench.config.plan import plan_study
from recbench.config.sweep import Sweep
from recbench.console import say
from recbench.core.item import Phase
from recbench.engine.estimate import Estimate, Use
from recbench.engine.preview import Preview, preview
from recbench.engine.prospects import Prospect
from recbench.formats.config import Run
from recbench.report.tables import Table
from recbench.report.terminal import print_table
from recbench.stats import sizing
from recbench.stats.sizing import USUAL_AGAINST, USUAL_POWER, Rates, Test


def run(arguments: argparse.Namespace) -> int:
    config_name = arguments.config_name.removesuffix(".yaml").removesuffix(".yml")
    plan = plan_study(Sweep(arguments.overrides, Composer(Catalog(arguments.config_dir), config_name)))
    found = preview(plan)
    total = sum(found.estimates.values(), Estimate(Use(), Use()))
    for family in plan.design.families.values():
        if lines := family.describe_items():
            say("\n".join([*lines, ""]))
    print_table(_cells(found, total))
    for line in _remarks(found, total, plan.config.run):
        say(line)
    say("")
    if found.prospects:
        print_table(_comparisons(found))
    for line in _what_it_can_show(found):
        say(line)
    return 0


def _cells(found: Preview, total: Estimate) -> Table:
    protocol = found.protocol
    has_prices = any(pin.is_priced for pin in protocol.models.values())

    def figures(estimate: Estimate) -> list[str]:
        texts = [[str(use.calls), str(use.tokens), f"{use.cost:.4g}"] for use in (estimate.least, estimate.most)]
        if protocol.stops_early:
            ranges = [f"up to {most}" for most in texts[1]]
        else:
            ranges = [least if least == most else f"{least} to {most}" for least, most in zip(*texts, strict=True)]
        return ranges if has_prices else ranges[:2]

    rows = []
    for cell in protocol.cells:
        sizes = found.planned.sizes(cell)
        rows.append([cell.name, str(sizes.total()), str(len(sizes)), *figures(found.estimates[cell.name])])
    rows.append(["total", "", "", *figures(total)])
    columns = ["cell", "items", "groups", "calls", "tokens", *(["cost"] if has_prices else [])]
    cells = "1 cell" if len(protocol.cells) == 1 else f"{len(protocol.cells)} cells"
    return Table(f"Plan of {protocol.name} ({protocol.phase}), {cells}", columns, rows)


def _remarks(found: Preview, total: Estimate, settings: Run) -> list[str]:
    lines = [
        "Tokens are those sent and received, counted in o200k_base. A provider's own count differs a little.",
        "Identical requests are sent once and recorded replies are reused, so a run may make fewer calls.",
    ]
    if free := [label for label, pin in found.protocol.models.items() if not pin.is_priced]:
        lines.append(f"For the cost of {', '.join(free)}, set model.price_input and model.price_output.")
    if settings.max_tokens and settings.max_tokens < total.most.tokens:
        lines.append(f"run.max_tokens={settings.max_tokens} may stop the run before its end.")
    if settings.max_cost and settings.max_cost < total.most.cost:
        lines.append(f"run.max_cost={settings.max_cost:g} may stop the run before its end.")
    return lines


def _comparisons(found: Preview) -> Table:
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
        return f"This study is {shortfall}."
    return f"With {prospect.size}, {_power(prospect.groups, prospect.unit, prospect.test)}."


@cache
def _power(groups: int, unit: str, test: Test) -> str:
    if test.margin is None:
        effect = sizing.smallest_effect(groups, 0.0, test, USUAL_POWER)
        lead = f"a lead of {effect * 100:.1f} points or more" if effect else "no lead"
        return f"{lead} is detected with power {USUAL_POWER:g}, if the other side never wins"
    rates = Rates(USUAL_AGAINST, USUAL_AGAINST)
    needed = sizing.as_text(sizing.groups_needed(rates, test, USUAL_POWER))
    return (
        f"two equally good systems that disagree on {2 * USUAL_AGAINST:.0%} of {unit} get the claim at a margin of "
        f"{test.margin:g} with a power of about {sizing.power_of(groups, rates, test):.2f}. "
        f"Power {USUAL_POWER:g} takes {needed} {unit}"
    )
