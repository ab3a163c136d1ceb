"""The process that talks to MLflow. It reads its store, and then a study's folder, from standard input."""

import contextlib
import json
import math
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

from filelock import FileLock

from recbench.core import AXES
from recbench.core.values import sha256_json, some
from recbench.files import cache_folder, copy_atomically
from recbench.formats.config import Paths
from recbench.formats.protocol import Cell
from recbench.formats.reading import read_study
from recbench.formats.study import MLFLOW_COLUMNS, StoredStudy, Summary
from recbench.process import scratch_folder
from recbench.report.answer import Answer
from recbench.report.files import as_markdown, verdict_as_markdown
from recbench.report.tracking import RunStore, comparison_page, sqlite_uri
from recbench.report.verdicts import Verdict
from recbench.systems.details import Figures

_PARENT = "mlflow.parentRunId"
_TABLE = "rows.json"
_MOST_CHARACTERS = 5000  # of a tag, in the strictest store
_WITHHELD = "rows_withheld"  # the tag of runs that have none of the user's data
_METRICS = (
    *("accuracy", "wilson_low", "wilson_high", "mean_score", "n", "errors", "latency_p50_s"),
    *("total_tokens", "billed_ratio", "cost", "cost_per_1000", "cost_per_1000_without_cache"),
)
_MOST_PARAMS = 10
"""MLflow's scatter plot shows no tooltip that is taller than itself, and the tooltip lists every param and metric."""


def main() -> None:
    uri, experiment, root, sends_rows = json.loads(sys.stdin.readline())
    store = RunStore(uri, experiment, Paths(root=root), sends_rows)
    import mlflow

    # Two processes that create one database together corrupt it, and two that log collide.
    lock = contextlib.nullcontext() if store.is_server else FileLock(store.paths.mlruns / "mlflow.lock")
    with lock:
        if not store.chosen_uri and not store.own_database.exists():
            copy_atomically(_empty_database(mlflow), store.own_database)
        client = mlflow.MlflowClient(store.uri)
        if not store.is_server:
            client.search_experiments(max_results=1)  # does the store's slow first step while the study runs
    if not (line := sys.stdin.readline()):
        return
    folder = Path(json.loads(line))
    with lock:
        store.follow_a_move()
        logged = _log(client, store, read_study(folder), folder)
    print(json.dumps(logged), flush=True)
    os._exit(0)  # unloading MLflow takes most of a second


def _empty_database(mlflow: Any) -> Path:
    """Migrating a new database takes seconds and a kill would leave half of one, so it is done once, aside."""
    template = cache_folder("mlflow") / f"empty-{mlflow.__version__}.db"
    with FileLock(f"{template}.lock"):
        if not template.exists():
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, contextlib.chdir(template.parent):
                draft = Path(scratch, "empty.db")
                mlflow.MlflowClient(sqlite_uri(draft)).search_experiments()
                copy_atomically(draft, template)
    return template


def _log(client: Any, store: RunStore, study: StoredStudy, folder: Path) -> tuple[str, str, list[str], bool]:
    """Returns the ids of the experiment, the parent run and the cells' runs, and whether they have the user's data."""
    protocol = study.protocol
    found = _experiment(client, store, store.experiment or protocol.name)
    experiment, with_data = str(found.experiment_id), store.may_have_data(found.artifact_location)
    earlier = client.search_runs([experiment], f"tags.payload_sha256 = '{study.payload_sha256}'", max_results=10_000)
    for run in earlier:  # a study is logged once
        has_data = _WITHHELD not in run.data.tags
        if run.info.status == "FINISHED" and _PARENT not in run.data.tags and (has_data or not with_data):
            logged = [each.info.run_id for each in reversed(earlier) if _PARENT in each.data.tags]
            return experiment, run.info.run_id, logged, has_data
    for run in earlier:  # an attempt that broke off, or runs without the data that is now wanted
        client.delete_run(run.info.run_id)
    answer = Answer(study, folder)
    verdicts = answer.verdicts if with_data else answer.verdicts_without_data()
    data_names = {family: (with_data and study.data_file(family)) or family for family in protocol.families}
    hashes = {key: getattr(study, key) for key in ("protocol_sha256", "rows_sha256", "payload_sha256")}
    tags = {**hashes, "phase": protocol.phase.value} | ({} if with_data else {_WITHHELD: "true"})
    start, end = _times(study)
    parent = client.create_run(experiment, start, tags, _run_name(study, some(data_names.values()))).info.run_id
    totals = {"cells": len(protocol.cells), "errors": study.errors, "claims": len(study.claims)}
    totals["gates_passed"] = all(gate.passed for gate in study.gates) and not study.regressions
    _batch(client, parent, {"experiment": protocol.name, "phase": protocol.phase.value, **hashes}, totals, end)
    _log_data(client, parent, study, data_names)
    client.log_text(parent, protocol.as_yaml, f"{protocol.stem}.yaml")
    settings, figures = {cell.name: _settings(study, cell) for cell in protocol.cells}, _figures(answer, with_data)
    params = _params(list(settings.values()))
    metrics = [name for name in _METRICS if any(name in own for own in figures.values())]
    children: list[str] = []
    for cell in protocol.cells:
        # The cells run interleaved, so each has the study's times. A millisecond between them keeps their order.
        child_start = min(start + len(children) + 1, end)
        child = client.create_run(experiment, child_start, tags | {_PARENT: parent}, cell.name[:250]).info.run_id
        own, numbers = settings[cell.name], figures[cell.name]
        values = {name: math.nan if numbers.get(name) is None else numbers[name] for name in metrics}
        _batch(client, child, {name: own[name] for name in params if name in own}, values, end)
        client.log_dict(child, {"params": own, "metrics": numbers}, "cell.json")
        _log_data(client, child, study, {cell.family: data_names[cell.family]})
        client.set_terminated(child, end_time=end)
        children.append(child)
    if with_data:
        rows = answer.diagnosis.row_values()
        for child, entry in zip(children, study.summary, strict=True):
            _log_rows(client, child, islice(rows, entry.n))
        sys.stdin.read()  # it ends once the report is written
        client.log_artifacts(parent, str(folder))
    description = _description(answer, verdicts, some(data_names.values()), comparison_page(experiment, children))
    client.set_tag(parent, "mlflow.note.content", description)
    client.set_terminated(parent, end_time=end)
    return experiment, parent, children, with_data


def _figures(answer: Answer, with_data: bool) -> dict[str, Figures]:
    """A plugin may name a figure after a value in the data. Without the data, only recbench's own names are kept."""
    diagnosis = answer.diagnosis
    derived = (name for cell in diagnosis.cells.values() for name in _numbers(cell.summary()))
    known = {*Summary.model_fields, *_METRICS, *derived}
    return {
        cell: {name: value for name, value in _numbers(own).items() if with_data or name in known}
        for cell, own in diagnosis.figures.items()
    }


def _experiment(client: Any, store: RunStore, name: str) -> Any:
    from mlflow.exceptions import MlflowException

    if client.get_experiment_by_name(name) is None:
        tags = {"mlflow.experimentKind": "custom_model_development"}
        try:
            client.create_experiment(name, store.artifact_location(name), tags)
        except MlflowException:
            if client.get_experiment_by_name(name) is None:  # else another command has made it just now
                raise
    found = client.get_experiment_by_name(name)
    if found.lifecycle_stage == "deleted":
        client.restore_experiment(found.experiment_id)
    return found


def _batch(client: Any, run: str, params: dict[str, Any], metrics: dict[str, Any], time_ms: int) -> None:
    from mlflow.entities import Metric, Param

    client.log_batch(
        run,
        metrics=[Metric(name, float(value), time_ms, 0) for name, value in metrics.items()],
        params=[Param(name, str(value)[:6000]) for name, value in params.items()],
    )


def _log_data(client: Any, run: str, study: StoredStudy, names: dict[str, str]) -> None:
    """The digest is that of the records that the items were made from, or else of all that generates them."""
    from mlflow.entities import Dataset, DatasetInput, InputTag

    protocol, inputs = study.protocol, []
    for family, name in names.items():
        pin = protocol.families[family]
        sha256 = pin.source_sha256 or sha256_json([pin.plain(), protocol.phase, protocol.seeds])
        source = json.dumps({"tags": {"family": family, "phase": protocol.phase, "sha256": sha256}})
        dataset = Dataset(name[:500], sha256[:32], "code", source, profile=json.dumps({"num_rows": pin.n}))
        inputs.append(DatasetInput(dataset, [InputTag("mlflow.data.context", protocol.phase.value)]))
    client.log_inputs(run, inputs)


def _log_rows(client: Any, run: str, rows: Iterator[Figures]) -> None:
    """The layout of `log_table`, written as a stream."""
    with scratch_folder() as scratch:
        with (path := Path(scratch, _TABLE)).open("w", encoding="utf-8") as file:
            file.write(f'{{"columns": {json.dumps(MLFLOW_COLUMNS)}, "data": [')
            for index, row in enumerate(rows):
                file.write(("," if index else "") + json.dumps([row.get(column) for column in MLFLOW_COLUMNS]))
            file.write("]}")
        client.log_artifact(run, str(path))
    client.set_tag(run, "mlflow.loggedArtifacts", json.dumps([{"path": _TABLE, "type": "table"}]))


def _run_name(study: StoredStudy, data_name: str) -> str:
    """MLflow's list shows only a name's start, so that has the start of the protocol's hash."""
    protocol, started = study.protocol, study.environment.started[:19].replace("T", " ")
    systems = some((pin.name for pin in protocol.systems.values()), at_most=4)
    what = f"{systems} on {data_name} with {protocol.short_model_names}"
    return f"{protocol.sha256[:4]} {what[:190]}, {protocol.phase}, {started}"


def _description(answer: Answer, verdicts: Sequence[Verdict], data_name: str, comparison_page: str) -> str:
    """It is in Markdown. MLflow shows two short paragraphs before it folds the rest away."""
    models = ", ".join(answer.study.protocol.model_names)
    facts = f"**Model:** {as_markdown(models[:300])}. **Data:** {as_markdown(data_name[:300])}."
    if len(comparison_page) <= _MOST_CHARACTERS / 2:
        facts += f" [Compare the cells]({comparison_page})"
    evidence = [verdict_as_markdown(each) for each in verdicts if each.lines]
    paragraphs = [f"**Verdict:** {as_markdown(answer.summary(verdicts)[:600])}", facts, *evidence]
    return "\n\n".join(paragraphs)[:_MOST_CHARACTERS]


def _times(study: StoredStudy) -> tuple[int, int]:
    """Returns the times of the study's start and end, in milliseconds."""
    start = round(datetime.fromisoformat(study.environment.started).timestamp() * 1000)
    return start, start + round(study.environment.wall_s * 1000)


def _settings(study: StoredStudy, cell: Cell) -> dict[str, Any]:
    """MLflow's plot starts with the first params that differ, so `with.` sorts the details after the axes."""
    protocol = study.protocol
    system, model = protocol.systems[cell.system], protocol.models[cell.candidates[0]]
    parts: dict[str, dict[str, Any]] = {
        "model": {**model.settings, "digest": model.digest} if len(cell.candidates) == 1 else {},
        "system": {**system.settings, "version": system.version},
        "family": protocol.families[cell.family].settings,
        "judge": {"name": protocol.models[protocol.judge].name} if protocol.judge else {},
        "prompt": protocol.prompts[cell.prompt].hashed_fields() if cell.prompt in protocol.prompts else {},
        "budget": protocol.budgets[cell.budget].hashed_fields(),
    }
    details = {f"with.{group}.{key}": value for group, own in parts.items() for key, value in own.items()}
    return {axis: getattr(cell, axis) for axis in AXES} | details


def _params(cells: Sequence[dict[str, Any]]) -> list[str]:
    """Names the axes, the model, and as many as fit of the settings in which the cells differ."""
    names = dict.fromkeys(name for own in cells for name in own if not name.endswith((".kind", ".version", ".digest")))
    varied = [name for name in names if len({str(own[name]) for own in cells if name in own}) > 1]
    return list(dict.fromkeys([*AXES, "with.model.name", *varied]))[:_MOST_PARAMS]


def _numbers(figures: Figures) -> Figures:
    values = figures | {f"cause_{cause}": count for cause, count in figures.get("causes", {}).items()}
    return {name: value for name, value in values.items() if isinstance(value, int | float | None) and name not in AXES}


if __name__ == "__main__":
    main()
