"""`recbench log PATH`"""

import argparse
from pathlib import Path

from recbench.cli.places import add_places, places
from recbench.console import say
from recbench.core.errors import RecbenchError
from recbench.formats.config import Tracking
from recbench.formats.study import study_file
from recbench.report.tracking import Tracker
from recbench.verify.study import verify_study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, help="a study folder or its study.json")
    add_places(parser)


def run(arguments: argparse.Namespace) -> int:
    config, file = places(arguments), study_file(arguments.path).absolute()
    if (findings := verify_study(file)).failure_count:
        raise RecbenchError(f"{file} is not intact, so it is not logged.", findings.pointer)
    with Tracker(Tracking(uri=config.tracking.uri), config.paths) as tracker:
        lines = tracker.log(file.parent)
    for line in lines:
        say(line)
    return 0 if lines else 1
