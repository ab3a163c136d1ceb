"""`recbench [overrides]`: compose a study and run it."""

import argparse
import shutil
import sys
from functools import partial

from recbench.config.catalog import Catalog
from recbench.core.errors import UsageError

_UNSUPPORTED = {
    "config_path": "The shipped configs are always on the search path. Add yours with --config-dir.",
    "run": "One cell runs like any sweep. Leave it out.",
    "experimental_rerun": "Use `recbench rerun PROTOCOL`.",
    "hydra_help": "`--cfg hydra` shows Hydra's settings, and `--info` its plugins and search path.",
}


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
    from recbench.config.confirm.next_step import next_step
    from recbench.config.plan import plan_study

    plan = plan_study(sweep)
    if arguments.cfg:
        print_config(sweep, plan, arguments.cfg, arguments.package, resolve=arguments.resolve)
        return 0
    return run_and_report(plan, partial(next_step, sweep, plan, _program(arguments)), verbose=arguments.verbose)


def _program(arguments: argparse.Namespace) -> list[str]:
    """What another command on the same configs starts with."""
    is_off_the_path = sys.argv[0].endswith("__main__.py") and not shutil.which("recbench")
    words = [sys.executable, "-m", "recbench"] if is_off_the_path else ["recbench"]
    for folder in arguments.config_dir:
        words += ["--config-dir", str(folder)]
    if arguments.config_name != "config":
        words += ["--config-name", arguments.config_name]
    return words


def _refuse_idle_options(arguments: argparse.Namespace) -> None:
    for name, fix in _UNSUPPORTED.items():
        if getattr(arguments, name):
            raise UsageError(f"recbench does not support Hydra's --{name.replace('_', '-')}.", fix)
    if arguments.verbose and (arguments.cfg or arguments.info or arguments.shell_completion):
        raise UsageError("--verbose only changes what a run prints, and this command runs nothing.", "Leave it out.")
    for name in ("package", "resolve"):
        if getattr(arguments, name) and not arguments.cfg:
            raise UsageError(f"--{name} only changes what --cfg prints.", "Add --cfg job, or leave it out.")
