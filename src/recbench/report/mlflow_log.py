"""The process that talks to MLflow. It reads its store, then a study's folder, from standard input."""

import contextlib
import json
import math
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from filelock import FileLock

from recbench.cache import cache_folder
from recbench.core import AXES
from recbench.files import copy_atomically
from recbench.formats.config import Paths, Tracking
from recbench.formats.protocol import Cell
from recbench.formats.reading import read_rows, read_study
from recbench.formats.rows import Row
from recbench.formats.study import Study, Summary
from recbench.report.tracking import is_server, local_database, sqlite_uri, store_uri
from recbench.scratch import scratch_folder

_COLUMNS = (
    "item_id",
    "question",
    "expected",
    "reply",
    "correct",
    "cause",
    "retrieved",
    "billed_tokens",
    "error",
    "total_tokens",
)
_TABLE = "rows.json"


def main() -> None:
    uri, root = json.loads(sys.stdin.readline())
    tracking, paths = Tracking(uri=uri), Paths(root=root)
    uri = store_uri(tracking, paths)
    import mlflow

    # Two processes that create one database together corrupt it, and two that log collide.
    lock = FileLock(paths.mlruns / "mlflow.lock") if not is_server(uri) else contextlib.nullcontext()
    with lock:
        if not tracking.uri and not local_database(paths).exists():
            copy_atomically(_empty_database(mlflow), local_database(paths))
        client = mlflow.MlflowClient(uri)
        if not is_server(uri):
            client.search_experiments(max_results=1)  # does the store's slow first step while the study runs
    if not (line := sys.stdin.readline()):
        return
    folder = Path(json.loads(line))
    with lock:
        logged = _log(client, read_study(folder), folder, None if is_server(uri) else paths.mlruns / "artifacts")
    print(json.dumps(logged), flush=True)
    os._exit(0)  # unloading MLflow takes most of a second


def _empty_database(mlflow: Any) -> Path:
    """Migrating a new database takes seconds and a kill would leave half of one, so it is done once, aside."""
    template = cache_folder("mlflow") / f"empty-{mlflow.__version__}.db"
    with FileLock(f"{template}.lock"):
        if not template.exists():
            with (
                tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
                contextlib.chdir(template.parent),
            ):
                draft = Path(scratch, "empty.db")
                mlflow.MlflowClient(sqlite_uri(draft)).search_experiments()
                copy_atomically(draft, template)
    return template


def _log(client: Any, study: Study, folder: Path, artifacts: Path | None) -> tuple[str, list[str]]:
    protocol = study.protocol
    experiment = _experiment(client, protocol.name, artifacts)
    earlier = client.search_runs([experiment], f"tags.payload_sha256 = '{study.payload_sha256}'", max_results=10_000)
    if any(run.info.status == "FINISHED" and "mlflow.parentRunId" not in run.data.tags for run in earlier):
        return experiment, [run.info.run_id for run in reversed(earlier) if "mlflow.parentRunId" in run.data.tags]
    for run in earlier:  # an attempt that broke off
        client.delete_run(run.info.run_id)
    hashes = {key: getattr(study, key) for key in ("protocol_sha256", "rows_sha256", "payload_sha256")}
    tags = {**hashes, "phase": protocol.phase.value}
    parent = client.create_run(
        experiment, tags=tags, run_name=f"{protocol.name} {study.environment.started[:19]}"
    ).info.run_id
    totals = {"cells": len(protocol.cells), "errors": study.errors, "claims": len(study.claims)}
    totals["gates_passed"] = all(gate.passed for gate in study.gates)
    _batch(client, parent, {"experiment": protocol.name, "phase": protocol.phase.value, **hashes}, totals)
    client.log_text(parent, protocol.to_yaml(), f"{protocol.stem}.yaml")
    client.log_artifacts(parent, str(folder))
    rows, children = read_rows(folder), []
    for cell, entry in zip(protocol.cells, study.summary, strict=True):
        own = {
            "mlflow.parentRunId": parent,
            "mlflow.loggedArtifacts": json.dumps([{"path": _TABLE, "type": "table"}]),
        }
        children.append(run := client.create_run(experiment, tags=tags | own, run_name=cell.name[:250]).info.run_id)
        _batch(client, run, {**_params(study, cell), "protocol_sha256": study.protocol_sha256}, _metrics(entry))
        _log_rows(client, run, islice(rows, entry.n))
        client.set_terminated(run)
    client.set_terminated(parent)
    return experiment, children


def _experiment(client: Any, name: str, artifacts: Path | None) -> str:
    from mlflow.exceptions import MlflowException

    if client.get_experiment_by_name(name) is None:
        with contextlib.suppress(MlflowException):  # another command may have made it just now
            client.create_experiment(
                name,
                artifacts and (artifacts / name).as_uri(),
                {"mlflow.experimentKind": "custom_model_development"},
            )
    found = client.get_experiment_by_name(name)
    if found.lifecycle_stage == "deleted":
        client.restore_experiment(found.experiment_id)
    return str(found.experiment_id)


def _params(study: Study, cell: Cell) -> dict[str, object]:
    """MLflow's plot starts with the first params that differ, so `with.` sorts the details after the axes."""
    protocol = study.protocol
    system, model = protocol.systems[cell.system], protocol.models[cell.candidates[0]]
    parts = {
        "model": {**model.settings, "digest": model.digest} if len(cell.candidates) == 1 else {},
        "system": {**system.settings, "version": system.version},
        "family": protocol.families[cell.family].settings,
        "prompt": protocol.prompts[cell.prompt].hashed_fields() if cell.prompt in protocol.prompts else {},
        "budget": protocol.budgets[cell.budget].hashed_fields(),
    }
    details = {f"with.{group}.{key}": value for group, own in parts.items() for key, value in own.items()}
    return {**{axis: getattr(cell, axis) for axis in AXES}, "phase": protocol.phase.value, **details}


def _metrics(entry: Summary) -> dict[str, float]:
    """The same names in every run, with accuracy first. A figure that is undefined there is NaN."""
    values = {"accuracy": entry.accuracy, **entry.model_dump(exclude={"cell", "causes", *AXES})}
    values |= {f"cause_{cause}": count for cause, count in entry.causes.items()}
    return {name: math.nan if value is None else value for name, value in values.items()}


def _batch(client: Any, run: str, params: dict[str, Any], metrics: dict[str, Any]) -> None:
    from mlflow.entities import Metric, Param

    now = int(time.time() * 1000)
    client.log_batch(
        run,
        metrics=[Metric(name, float(value), now, 0) for name, value in metrics.items()],
        params=[Param(name, str(value)[:6000]) for name, value in params.items()],
    )


def _log_rows(client: Any, run: str, rows: Iterator[Row]) -> None:
    """The layout of `log_table`, written as a stream."""
    with scratch_folder() as scratch:
        with (path := Path(scratch, _TABLE)).open("w", encoding="utf-8") as file:
            file.write(f'{{"columns": {json.dumps(_COLUMNS)}, "data": [')
            for index, row in enumerate(rows):
                if index:
                    file.write(",")
                json.dump([getattr(row, column) for column in _COLUMNS], file)
            file.write("]}")
        client.log_artifact(run, str(path))


if __name__ == "__main__":
    main()
