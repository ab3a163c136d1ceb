"""The `paths.root=` and `tracking.uri=` arguments of commands that compose nothing."""

import argparse
from typing import Any

from recbench.compose.catalog import Catalog
from recbench.compose.overrides import assign, parse_override
from recbench.spec.config import StudyConfig
from recbench.spec.errors import UsageError

_KEYS = ("paths.root", "tracking.uri", "tracking.enabled")


def add_places(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="paths.root=FOLDER or tracking.uri=URI")


def places(arguments: argparse.Namespace) -> StudyConfig:
    values: dict[str, Any] = {}
    for override in (parse_override(each, Catalog()) for each in arguments.overrides):
        if override.key not in _KEYS:
            raise UsageError(f"This command does not take {override.key}.", "It takes paths.root and tracking.uri.")
        assign(values, override.key, override.values[0])
    return StudyConfig.parse(values)
