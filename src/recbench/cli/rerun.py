"""`recbench rerun PROTOCOL [overrides]`"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("protocol", type=Path, help="a file in protocols/, or a study that carries one")
    parser.add_argument("overrides", nargs="*", help="keys that the hash leaves out, such as paths and hosts")


def run(arguments: argparse.Namespace) -> int:
    from recbench.cli.study import run_and_report
    from recbench.config.rerun import plan_rerun
    from recbench.formats.protocol import read_protocol
    from recbench.formats.reading import read_study

    path = arguments.protocol
    protocol = read_study(path).protocol if path.is_dir() or path.suffix == ".json" else read_protocol(path)
    return run_and_report(plan_rerun(protocol, arguments.overrides))
