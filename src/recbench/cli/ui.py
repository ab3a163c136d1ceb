"""`recbench ui`"""

import argparse
import os
import socket
import subprocess
import sys

from recbench.cli.places import add_places, places
from recbench.console import say
from recbench.core.errors import UsageError
from recbench.report.tracking import QUIET, UI_PORT, is_server, local_database, store_uri, without_credentials


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_places(parser)
    parser.add_argument("--port", type=int, default=UI_PORT, help=f"on 127.0.0.1 ({UI_PORT})")


def run(arguments: argparse.Namespace) -> int:
    config = places(arguments)
    uri = store_uri(config.tracking, config.paths)
    if is_server(uri):
        say(f"That server has its own UI: {without_credentials(uri)}")
        return 0
    if not config.tracking.uri and not local_database(config.paths).is_file():
        raise UsageError(f"There is no MLflow store in {config.paths.mlruns}.", "Run a study first, or set paths.root.")
    try:
        socket.create_server(("127.0.0.1", arguments.port)).close()
    except (OSError, OverflowError):
        raise UsageError(
            f"Port {arguments.port} is not free.", "Pass --port, and use it in the printed links."
        ) from None
    say(f"MLflow is starting at http://127.0.0.1:{arguments.port}. Ctrl-C stops it.")
    options = [
        "--backend-store-uri",
        uri,
        "--host",
        "127.0.0.1",
        "--port",
        str(arguments.port),
        "--workers",
        "1",
    ]
    command = [sys.executable, "-m", "mlflow", "server", "--no-serve-artifacts", *options]
    environment = {**os.environ, **QUIET, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    if os.name == "posix":  # so that a signal reaches the server itself
        os.execve(sys.executable, command, environment)
    return subprocess.run(command, env=environment, check=False).returncode
