"""The `paths.root=` and `tracking.` arguments of commands that compose nothing."""

import argparse

from recbench.config.catalog import Catalog
from recbench.core.errors import UsageError
from recbench.formats.config import StudyConfig

_KEYS = ("paths.root", "tracking.uri", "tracking.experiment", "tracking.enabled")


def places(arguments: argparse.Namespace) -> StudyConfig:
    if not arguments.overrides:
        return StudyConfig()
    from recbench.config.local_values import nested_values
    from recbench.config.shorthands.arguments import split_argument

    given = [split_argument(each, Catalog()) for each in arguments.overrides]
    for argument in given:
        if argument.key not in _KEYS:
            raise UsageError(
                f"This command does not take {argument.key}.", "It takes paths.root and the keys of tracking."
            )
    return StudyConfig.parse(nested_values(given))
