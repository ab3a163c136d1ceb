"""`recbench [overrides]`: compose a study and run it."""

import argparse
from pathlib import Path

from recbench.compose.catalog import Catalog
from recbench.compose.overrides import is_for_hydra, parse_override


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "recbench [-m] [+experiment=NAME] [key=value ...]; see recbench --help"
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("-m", "--multirun", action="store_true")  # a list of values always sweeps
    parser.add_argument("-c", "--cfg", choices=["job", "all"])
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("-cd", "--config-dir", type=Path, action="append", default=[])
    parser.add_argument("-sc", "--shell-completion", action="store_true")


def run(arguments: argparse.Namespace) -> int:
    catalog = Catalog(arguments.config_dir)
    if arguments.shell_completion:
        from recbench.compose.completion import complete

        complete(catalog, arguments.overrides)
        return 0
    overrides = [parse_override(each, catalog) for each in arguments.overrides if not is_for_hydra(each)]
    from recbench.compose.screening import screen

    screen(overrides, catalog)
    from recbench.compose.plan import plan_study

    plan = plan_study(overrides, [each for each in arguments.overrides if is_for_hydra(each)], catalog)
    from recbench.cli.study import print_config, run_and_report

    return print_config(plan) if arguments.cfg else run_and_report(plan)
