"""`recbench ui`"""

import argparse
import os
import socket
import sqlite3
import subprocess
import sys

from recbench.cli.places import places
from recbench.console import say
from recbench.core.errors import UsageError
from recbench.report.mlflow_store import Store, without_credentials
from recbench.report.tracking import QUIET


def run(arguments: argparse.Namespace) -> int:
    config = places(arguments)
    store = Store.of(config.tracking, config.paths)
    if store.is_server:
        say(f"That server has its own UI: {without_credentials(store.uri)}")
        return 0
    if not store.chosen_uri and not store.own_database.is_file():
        raise UsageError(f"There is no MLflow store in {config.paths.mlruns}.", "Run a study first, or set paths.root.")
    try:
        socket.create_server(("127.0.0.1", arguments.port)).close()
    except (OSError, OverflowError):
        raise UsageError(
            f"Port {arguments.port} is not free.", "Pass --port, and use it in the printed links."
        ) from None
    try:
        store.follow_a_move()
        page = store.page_of_runs()
    except sqlite3.DatabaseError as error:
        raise UsageError(
            f"{without_credentials(store.uri)} cannot be used as an MLflow store: {error}.",
            "Check tracking.uri, and that the file can be written. `recbench log STUDY` fills a new store.",
        ) from None
    say(f"MLflow is starting. The runs are at http://127.0.0.1:{arguments.port}/{page}")
    say("Ctrl-C stops it.")
    options = ["--backend-store-uri", store.uri, "--host", "127.0.0.1", "--port", str(arguments.port), "--workers", "1"]
    command = [sys.executable, "-m", "mlflow", "server", "--no-serve-artifacts", *options]
    environment = {**os.environ, **QUIET, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    if os.name == "posix":  # so that a signal reaches the server itself
        os.execve(sys.executable, command, environment)
    return subprocess.run(command, env=environment, check=False).returncode
