"""Runs one command, and turns whatever stops it into a message and an exit code."""

import argparse
import importlib
import io
import os
import signal
import sys
from types import ModuleType

from recbench.cli import COMMANDS
from recbench.console import note
from recbench.core.errors import RecbenchError
from recbench.process import restored


def run_command(command: str | None, arguments: list[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        module, parser = parser_of(command)
        with restored():
            return int(module.run(parser.parse_intermixed_args(arguments)))
    except RecbenchError as error:
        note(f"Error: {error}")
        return error.exit_code
    except KeyboardInterrupt:
        note("Interrupted. The same command resumes.")
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        note(f"Error: {error.strerror or error}{place}. Recorded calls are kept; fix that and run the same command.")
        return 2 if isinstance(error, PermissionError | FileNotFoundError | NotADirectoryError) else 1


def parser_of(command: str | None) -> tuple[ModuleType, argparse.ArgumentParser]:
    module = importlib.import_module(f"recbench.cli.{command or 'run'}")
    name = f"recbench {command or ''}".strip()
    parser = argparse.ArgumentParser(prog=name, description=COMMANDS.get(command or ""), allow_abbrev=False)
    module.add_arguments(parser)
    return module, parser
