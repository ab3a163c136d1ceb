"""The commands that run a study: `run` and `rerun`."""

import argparse
from typing import Any

import yaml
from pydantic_core import to_jsonable_python

from recbench.api import Ran, RegressionError, rerun, run_sweep
from recbench.config.catalog import Catalog
from recbench.config.composer import Composer
from recbench.config.plan import plan_study
from recbench.config.sweep import Sweep
from recbench.console import note, say
from recbench.core import AXES
from recbench.core.errors import UsageError, nearest
from recbench.engine.run import Plan
from recbench.formats.study import STUDY_FILE
from recbench.report.terminal import print_findings, print_study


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
