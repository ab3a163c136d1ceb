"""`recbench rerun PROTOCOL [overrides]`"""

import argparse


def run(arguments: argparse.Namespace) -> int:
    from recbench.cli.study import run_and_report
    from recbench.config.rerun import plan_rerun
    from recbench.formats.protocol import read_protocol
    from recbench.formats.reading import read_study

    path = arguments.protocol
    protocol = read_study(path).protocol if path.is_dir() or path.suffix == ".json" else read_protocol(path)
    return run_and_report(plan_rerun(protocol, arguments.overrides), None, verbose=arguments.verbose)
