"""The command line. Each command imports what it needs only when it runs, so that `--help` starts at once."""

import sys

from recbench.cli.parser import parse_arguments


def main() -> int:
    arguments = parse_arguments(sys.argv[1:])
    from recbench.cli.command import run_command

    return run_command(arguments)
