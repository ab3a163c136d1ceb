"""Finds MLflow's store, and logs a study to it from a child process. Nothing here imports MLflow.

Its import then overlaps with the model's work, and a store that is down or slow cannot harm the run.
"""

import json
import os
import re
import shlex
import sqlite3
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote, urlsplit

from recbench.console import note
from recbench.core.secrets import redact
from recbench.core.values import sha256_text
from recbench.formats.config import Paths, Tracking
from recbench.process import Guard

URI_VARIABLE, EXPERIMENT_VARIABLE = "MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME"
_SQLITE = "sqlite:///"
_IN_A_PROJECT = re.compile(r"file:.*/mlruns/artifacts/(?P<rest>.+)")
_LOCATIONS = (("runs", "run_uuid", "artifact_uri"), ("experiments", "experiment_id", "artifact_location"))


@dataclass(frozen=True)
class RunStore:
    chosen_uri: str | None
    """None for the project's own database."""
    experiment: str | None
    """None for the study's name."""
    paths: Paths
    sends_rows: bool = False
    """True if the user lets a remote store have their data."""

    @classmethod
    def of(cls, tracking: Tracking, paths: Paths) -> Self:
        """MLflow's own variables count where a key is unset."""
        uri = tracking.uri or os.environ.get(URI_VARIABLE) or None
        return cls(uri, tracking.experiment or os.environ.get(EXPERIMENT_VARIABLE) or None, paths, tracking.rows)

    @property
    def own_database(self) -> Path:
        return self.paths.mlruns / "mlflow.db"

    @property
    def uri(self) -> str:
        return self.chosen_uri or sqlite_uri(self.own_database)

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http://", "https://", "databricks"))

    def may_have_data(self, artifact_location: str) -> bool:
        """A local database can have an experiment whose artifacts go elsewhere, so both places count."""
        return self.sends_rows or (not self.is_server and _is_a_file(self.uri) and _is_a_file(artifact_location))

    def artifact_location(self, experiment: str) -> str | None:
        """A server has its own. A name that is a path must not lead out of the project."""
        if self.is_server:
            return None
        is_plain = re.fullmatch(r"\w[\w.-]{0,63}", experiment)
        return (self._artifacts / (experiment if is_plain else sha256_text(experiment)[:16])).as_uri()

    def follow_a_move(self) -> None:
        """MLflow records artifacts by their absolute paths, and has no call to change them.

        After a project is moved or copied, this points them at the project's present folder.
        """
        if not (database := self._sqlite_file()):
            return
        with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
            for table, key, column in _LOCATIONS:
                # Another project may share a database that the user chose.
                is_ours = table == "experiments" and database == self.own_database
                for row, old in connection.execute(f"SELECT {key}, {column} FROM {table}").fetchall():
                    found = _IN_A_PROJECT.fullmatch(old or "")
                    new = found and self._artifacts / unquote(found["rest"])
                    if new and new.as_uri() != old and (is_ours or new.exists()):
                        connection.execute(f"UPDATE {table} SET {column} = ? WHERE {key} = ?", (new.as_uri(), row))

    def page_of_runs(self) -> str:
        """In MLflow's UI: the runs of the chosen experiment, or of the one with the latest run."""
        if not (database := self._sqlite_file()):
            return "#/experiments"
        query = (
            "SELECT experiment_id FROM runs JOIN experiments USING (experiment_id) "
            "WHERE runs.lifecycle_stage = 'active' ORDER BY experiments.name = ? DESC, start_time DESC LIMIT 1"
        )
        with closing(sqlite3.connect(database, timeout=30)) as connection:
            latest = connection.execute(query, (self.experiment or "",)).fetchone()
        return f"#/experiments/{latest[0]}/runs?workflowType=machine_learning" if latest else "#/experiments"

    @property
    def _artifacts(self) -> Path:
        return self.paths.mlruns / "artifacts"

    def _sqlite_file(self) -> Path | None:
        """None for another kind of store, and for one that MLflow has yet to fill."""
        if not self.uri.startswith(_SQLITE):
            return None
        file = Path(unquote(self.uri.removeprefix(_SQLITE).partition("?")[0])).absolute()
        return file if file.is_file() and file.stat().st_size else None


def _is_a_file(uri: str) -> bool:
    """An address on loopback is none, since a tunnel or a shared server may be behind it."""
    parts = urlsplit(uri)
    return parts.scheme in ("", "file", "sqlite") and not parts.netloc


def sqlite_uri(path: Path) -> str:
    return f"{_SQLITE}{path.as_posix().replace('%', '%25').replace('?', '%3F')}"


def without_credentials(text: str) -> str:
    return redact(re.sub(r"(?<=://)[^/@\s]+@", "", text))


QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": "", "DO_NOT_TRACK": "true"}
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}
_LIMIT_S = 600
_LOCAL_UI = "http://127.0.0.1:5000"
_MOST_RUNS_IN_A_SHORT_LINK = 4


@dataclass(frozen=True)
class Logged:
    """A study's runs, by their ids."""

    store: RunStore
    places: list[str]
    """The overrides with which another command finds the store."""
    experiment: str
    parent: str
    children: list[str]

    def lines(self, *, verbose: bool) -> list[str]:
        """How to open them. A link that compares many runs fills lines, and the parent's description has it too."""
        store = self.store
        if store.is_server and not store.uri.startswith("http"):
            return [f"Logged to MLflow as the run {self.parent}."]
        base = without_credentials(store.uri).rstrip("/") if store.is_server else _LOCAL_UI
        lines = [] if store.is_server else [f"Start MLflow with: {shlex.join(['recbench', 'ui', *self.places])}"]
        if verbose or len(self.children) <= _MOST_RUNS_IN_A_SHORT_LINK:
            return [*lines, f"Compare the cells at {base}/{comparison_page(self.experiment, self.children)}"]
        return [*lines, f"The study is at {base}/#/experiments/{self.experiment}/runs/{self.parent}"]


def comparison_page(experiment: str, runs: list[str]) -> str:
    lists = [quote(json.dumps(ids, separators=(",", ":")), safe=",") for ids in (runs, [experiment])]
    return f"#/compare-runs?runs={lists[0]}&experiments={lists[1]}"


class Tracker:
    def __init__(self, tracking: Tracking, paths: Paths) -> None:
        self._tracking, self._store = tracking, RunStore.of(tracking, paths)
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
            store = self._store
            self._guard = Guard()
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "recbench.report.mlflow_log"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                # Parts of MLflow read the variable, whatever address their client has.
                env={**_IMPATIENT, **os.environ, **QUIET, URI_VARIABLE: store.uri},
                process_group=self._guard.group,
            )
            assert self._child.stdin is not None
            settings = [store.chosen_uri, store.experiment, str(store.paths.root), store.sends_rows]
            self._child.stdin.write(json.dumps(settings).encode() + b"\n")
            self._child.stdin.flush()

    def log(self, folder: Path, meanwhile: Callable[[], object] = lambda: None) -> Logged | None:
        """None if tracking is off, or after a warning that says how to log the study later.

        `meanwhile` may add files to the folder, which the child copies only once its input has ended.
        """
        self.warm_up()
        if self._child and self._child.stdin:
            with suppress(OSError):  # a child that has failed says why below
                os.write(self._child.stdin.fileno(), json.dumps(str(folder)).encode() + b"\n")
        meanwhile()
        if self._child is None:
            return None
        try:
            output, errors = self._child.communicate(timeout=_LIMIT_S)
        except subprocess.TimeoutExpired:
            output, errors = b"", f"no answer within {_LIMIT_S} s".encode()
        if self._child.returncode != 0:
            reason = without_credentials((errors.decode(errors="replace").strip().splitlines() or ["it exited"])[-1])
            note(f"Warning: MLflow did not take the study: {reason[:300]}")
            note(f"Log it later with: {self._log_command(folder, with_rows=self._tracking.rows)}")
            return None
        experiment, parent, children, has_data = json.loads(output.splitlines()[-1])
        if not has_data:
            note("Notice: this MLflow is remote, so it got only figures, hashes and the protocol.")
            note(f"To send it your rows, sources and report too: {self._log_command(folder, with_rows=True)}")
        return Logged(self._store, self._places(), experiment, parent, children)

    def _log_command(self, folder: Path, *, with_rows: bool) -> str:
        rows = ["tracking.rows=true"] if with_rows else []
        return shlex.join(["recbench", "log", str(folder), *self._places(), *rows])

    def _places(self) -> list[str]:
        tracking, root = self._tracking, self._store.paths.root
        places = [f"tracking.uri={without_credentials(tracking.uri)}"] if tracking.uri else []
        places += [f"tracking.experiment={tracking.experiment}"] if tracking.experiment else []
        return places + ([f"paths.root={root}"] if root != Path.cwd() else [])
