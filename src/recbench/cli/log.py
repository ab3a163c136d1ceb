"""`recbench log PATH`"""

import argparse

from recbench.cli.places import places
from recbench.console import say
from recbench.core.errors import RecbenchError
from recbench.formats.study import study_file
from recbench.report.tracking import Tracker
from recbench.verify.study import verify_study


def run(arguments: argparse.Namespace) -> int:
    config, file = places(arguments), study_file(arguments.path).absolute()
    if (findings := verify_study(file)).failure_count:
        raise RecbenchError(f"{file} is not intact, so it is not logged.", findings.pointer)
    with Tracker(config.tracking.model_copy(update={"enabled": True}), config.paths) as tracker:
        logged = tracker.log(file.parent)
    if logged is None:
        return 1
    for line in logged.lines(verbose=True):
        say(line)
    return 0
