"""Logs to MLflow from a child process.

Its import then overlaps with the model's work, and a store that is down or slow cannot harm the run.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Self
from urllib.parse import quote

from recbench.console import note
from recbench.core.secrets.redaction import redact
from recbench.formats.config import Paths, Tracking
from recbench.guard import Guard

UI_PORT = 5000
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": "", "DO_NOT_TRACK": "true"}
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}
_LIMIT_S = 600


def local_database(paths: Paths) -> Path:
    return paths.mlruns / "mlflow.db"


def store_uri(tracking: Tracking, paths: Paths) -> str:
    return tracking.uri or sqlite_uri(local_database(paths))


def sqlite_uri(path: Path) -> str:
    return f"sqlite:///{path.as_posix().replace('%', '%25').replace('?', '%3F')}"


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def without_credentials(text: str) -> str:
    return redact(re.sub(r"(?<=://)[^/@\s]+@", "", text))


class Tracker:
    def __init__(self, tracking: Tracking, paths: Paths) -> None:
        self._tracking, self._paths = tracking, paths
        self._child: subprocess.Popen[bytes] | None = None
        self._guard: Guard | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._guard:
            self._guard.dismiss()
        if self._child and self._child.returncode is None:
            self._child.kill()
            self._child.communicate()

    def warm_up(self) -> None:
        if self._tracking.enabled and self._child is None:
            self._guard = Guard()
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "recbench.report.mlflow_log"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**_IMPATIENT, **os.environ, **QUIET},
                process_group=self._guard.group,
            )
            assert self._child.stdin is not None
            self._child.stdin.write(json.dumps([self._tracking.uri, str(self._paths.root)]).encode() + b"\n")
            self._child.stdin.flush()

    def log(self, folder: Path) -> list[str]:
        """The lines that say how to open the comparison. Without any, a warning has said how to log it later."""
        self.warm_up()
        if self._child is None:
            return []
        try:
            output, errors = self._child.communicate(json.dumps(str(folder)).encode() + b"\n", _LIMIT_S)
        except subprocess.TimeoutExpired:
            output, errors = b"", f"no answer within {_LIMIT_S} s".encode()
        uri = self._tracking.uri
        places = [f"tracking.uri={without_credentials(uri)}"] if uri else []
        places += [f"paths.root={self._paths.root}"] if self._paths.root != Path.cwd() else []
        if self._child.returncode != 0:
            reason = without_credentials((errors.decode(errors="replace").strip().splitlines() or ["it exited"])[-1])
            note(f"Warning: MLflow did not take the study: {reason[:300]}")
            note(f"Log it later with: {shlex.join(['recbench', 'log', str(folder), *places])}")
            return []
        experiment, runs = json.loads(output.splitlines()[-1])
        lists = [quote(json.dumps(ids, separators=(",", ":")), safe=",") for ids in (runs, [experiment])]
        lines = []
        if uri and is_server(uri):
            base = without_credentials(uri).rstrip("/")
        else:
            base = f"http://127.0.0.1:{UI_PORT}"
            lines.append(f"Start MLflow with: {shlex.join(['recbench', 'ui', *places])}")
        return [*lines, f"Compare the cells at {base}/#/compare-runs?runs={lists[0]}&experiments={lists[1]}"]
