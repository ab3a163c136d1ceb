"""`recbench [overrides]`: compose a study and run it."""

import argparse
from pathlib import Path

from recbench.config.catalog import Catalog
from recbench.core.errors import UsageError

_INFO_TOPICS = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]
_UNSUPPORTED = {
    "config_path": "The shipped configs are always on the search path. Add yours with --config-dir.",
    "run": "One cell runs like any sweep. Leave it out.",
    "experimental_rerun": "Use `recbench rerun PROTOCOL`.",
    "hydra_help": "`--cfg hydra` shows Hydra's settings, and `--info` its plugins and search path.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "recbench [-m] [+experiment=NAME] [key=value ...]; see recbench --help"
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("-m", "--multirun", action="store_true")  # a list of values always sweeps
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("-c", "--cfg", choices=["job", "hydra", "all"])
    instead.add_argument("-i", "--info", nargs="?", const="all", choices=_INFO_TOPICS)
    instead.add_argument("-sc", "--shell-completion", action="store_true")
    parser.add_argument("-p", "--package")
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("-cd", "--config-dir", type=Path, action="append", default=[])
    parser.add_argument("-cn", "--config-name", default="config")
    parser.add_argument("-cp", "--config-path")
    parser.add_argument("-r", "--run", action="store_true")
    parser.add_argument("--experimental-rerun")
    parser.add_argument("--hydra-help", action="store_true")


def run(arguments: argparse.Namespace) -> int:
    _refuse_idle_options(arguments)
    from recbench.config.composer import Composer
    from recbench.config.sweep import Sweep

    config_name = arguments.config_name.removesuffix(".yaml").removesuffix(".yml")
    composer = Composer(Catalog(arguments.config_dir), config_name)
    if arguments.shell_completion:
        from recbench.config.completion import complete

        complete(config_name, arguments.overrides)
        return 0
    sweep = Sweep(arguments.overrides, composer)
    if arguments.info:
        composer.show_info(arguments.info, sweep.first_overrides)
        return 0
    from recbench.cli.show import print_config
    from recbench.cli.study import run_and_report
    from recbench.config.plan import plan_study

    plan = plan_study(sweep)
    if arguments.cfg:
        print_config(sweep, plan, arguments.cfg, arguments.package, resolve=arguments.resolve)
        return 0
    return run_and_report(plan)


def _refuse_idle_options(arguments: argparse.Namespace) -> None:
    for name, fix in _UNSUPPORTED.items():
        if getattr(arguments, name):
            raise UsageError(f"recbench does not support Hydra's --{name.replace('_', '-')}.", fix)
    for name in ("package", "resolve"):
        if getattr(arguments, name) and not arguments.cfg:
            raise UsageError(f"--{name} only changes what --cfg prints.", "Add --cfg job, or leave it out.")
