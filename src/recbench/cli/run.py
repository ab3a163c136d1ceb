"""The commands that make a plan and then run or print it: `run`, `rerun` and `plan`."""

import argparse
from functools import cache
from typing import Any

import yaml
from pydantic_core import to_jsonable_python

from recbench.analysis import sizing
from recbench.analysis.paired import Test
from recbench.analysis.prospects import Prospect
from recbench.analysis.sizing import USUAL_AGAINST, USUAL_POWER, USUAL_RATES
from recbench.api import Ran, RegressionError, rerun, run_sweep
from recbench.config.catalog import Catalog
from recbench.config.composer import Composer
from recbench.config.plan import plan_study
from recbench.config.sweep import Sweep
from recbench.console import note, say
from recbench.core import AXES
from recbench.core.errors import UsageError, nearest
from recbench.core.item import Phase
from recbench.engine.preview import Estimate, Preview, Use, preview
from recbench.engine.run import Plan
from recbench.formats.config import Run
from recbench.formats.money import dollars
from recbench.formats.study import STUDY_FILE
from recbench.report.terminal import print_findings, print_study, print_table
from recbench.systems.details import Table


def run_command(arguments: argparse.Namespace) -> int:
    if arguments.verbose and (arguments.cfg or arguments.info or arguments.shell_completion):
        raise UsageError("--verbose only changes what a run prints, and this command runs nothing.", "Leave it out.")
    for name in ("package", "resolve"):
        if getattr(arguments, name) and not arguments.cfg:
            raise UsageError(f"--{name} only changes what --cfg prints.", "Add --cfg job, or leave it out.")
    composer = Composer(Catalog(arguments.config_dir), arguments.config_name)
    if arguments.shell_completion:
        composer.complete(arguments.overrides)
        return 0
    sweep = Sweep(arguments.overrides, composer)
    if arguments.info:
        composer.show_info(arguments.info, sweep.first_overrides)
        return 0
    plan = plan_study(sweep)
    if arguments.cfg:
        _print_config(sweep, plan, arguments)
        return 0
    return _report(run_sweep(sweep, plan), verbose=arguments.verbose)


def rerun_command(arguments: argparse.Namespace) -> int:
    return _report(rerun(arguments.protocol, arguments.overrides), verbose=arguments.verbose)


def _report(ran: Ran, *, verbose: bool) -> int:
    print_study(ran.answer, verbose=verbose)
    print_findings(ran.findings)
    for line in ran.logged.lines(verbose=verbose) if ran.logged else ():
        say(line)
    for line in ran.answer.study.regressions or ():
        note(f"Regression: {line}")
    print(ran.answer.folder / STUDY_FILE)
    if ran.answer.study.errors or not ran.findings.intact:
        return 1
    return RegressionError.exit_code if ran.answer.study.regressions else 0


def _print_config(sweep: Sweep, plan: Plan, arguments: argparse.Namespace) -> None:
    """Answers `--cfg`. The study's part is always resolved, since it is shown as it was validated."""
    part, package = arguments.cfg, arguments.package
    tree = {} if part == "hydra" else _study_config(plan)
    if part != "job":
        tree["hydra"] = sweep.composer.hydra_settings(sweep.first_overrides, resolve=arguments.resolve)
    if package in (None, "_global_"):
        say(_as_yaml(tree))
        return
    # An axis has a value in each cell. Those that differ are printed one after the other.
    is_axis = package.partition(".")[0] in AXES and part != "hydra"
    texts = [_as_yaml(value) for value in _select(_cell_configs(tree) if is_axis else [tree], package)]
    say("---\n".join(f"# @package {package}\n{text}" for text in dict.fromkeys(texts)))


def _study_config(plan: Plan) -> dict[str, Any]:
    design = plan.design
    groups: dict[str, dict[str, Any]] = {
        "model": design.models,
        "system": design.systems,
        "family": design.families,
        "prompt": design.prompts,
        "budget": design.budgets,
    }
    tree = plan.config.without_credentials(plan.config.model_dump(mode="json"))
    for group, parts in groups.items():
        tree[group] = {label: to_jsonable_python(part.without_credentials(dict(part))) for label, part in parts.items()}
    return {**tree, "cells": [to_jsonable_python(dict(cell)) for cell in design.cells]}


def _cell_configs(tree: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {
            "model": tree["model"][model],
            **{axis: tree[axis][cell[axis]] for axis in ("system", "family", "prompt", "budget")},
            "seed": {"value": cell["seed"]},
        }
        for cell in tree["cells"]
        for model in cell["candidates"]
    ]


def _select(nodes: list[Any], package: str) -> list[Any]:
    for name in package.split("."):
        mappings = [node for node in nodes if isinstance(node, dict)]
        nodes = [node[name] for node in mappings if name in node]
        if not nodes:
            guess = nearest(name, {key for node in mappings for key in node})
            raise UsageError(f"The config has no package {package}.", guess or "`--cfg all` shows what it has.")
    return nodes


def _as_yaml(value: object) -> str:
    return yaml.safe_dump(value, sort_keys=False).removesuffix("...\n")


def plan_command(arguments: argparse.Namespace) -> int:
    plan = plan_study(Sweep(arguments.overrides, Composer(Catalog(arguments.config_dir), arguments.config_name)))
    found = preview(plan)
    total = sum(found.estimates.values(), Estimate(Use(), Use()))
    for family in plan.design.families.values():
        if lines := family.describe_items():
            say("\n".join([*lines, ""]))
    print_table(_table_of_cells(found, total))
    say("\n".join([*_remarks(found, total, plan.config.run), ""]))
    if found.prospects:
        print_table(_table_of_comparisons(found))
    say("\n".join(_what_it_can_show(found)))
    return 0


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
    rows.append(["total", "", "", *figures(total)])
    columns = ["cell", "items", "groups", "calls", "tokens", *(["cost"] if has_prices else [])]
    cells = "1 cell" if len(protocol.cells) == 1 else f"{len(protocol.cells)} cells"
    return Table(f"Plan of {protocol.name} ({protocol.phase}), {cells}", columns, rows)


def _remarks(found: Preview, total: Estimate, settings: Run) -> list[str]:
    lines = [
        "The least is the text of the prompts in o200k_base, with what a prompt cache would save. The most adds an "
        "allowance for the backend's template and tool preamble, and replies of the full model.max_new_tokens. "
        "A backend's own tokenizer may count more or fewer.",
        "Identical requests are sent once and recorded replies are reused, so a run may make fewer calls.",
    ]
    if free := [label for label, pin in found.protocol.models.items() if not pin.is_priced]:
        lines.append(f"For the cost of {', '.join(free)}, set model.price_input and model.price_output.")
    if any(pin.models for pin in found.protocol.families.values()):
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
