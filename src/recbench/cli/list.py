"""`recbench list [GROUP]`"""

import argparse
from pathlib import Path

from recbench.config.catalog import GROUPS, Catalog
from recbench.console import say
from recbench.core.errors import UsageError, nearest


def run(arguments: argparse.Namespace) -> int:
    if arguments.group not in (None, *GROUPS):
        raise UsageError(f"There is no group {arguments.group!r}.", nearest(arguments.group, GROUPS) or "Leave it out.")
    catalog = Catalog()
    for group in [arguments.group] if arguments.group else GROUPS:
        say("+experiment=" if group == "experiment" else f"{group}=")
        for name, path in catalog.choices(group).items():
            say(f"  {name:22}{describe(path)}{f' (from {path})' if catalog.is_users(path) else ''}")
        if group in ("budget", "seed"):
            say("  or any positive integer")
    return 0


def describe(path: Path) -> str:
    """A config file's opening comment."""
    lines = path.read_text("utf-8-sig", errors="replace").splitlines()[:2]
    return next((line.lstrip("# ") for line in lines if line.startswith("#") and "@package" not in line), "")
