import json
import re
import shlex
import shutil
import sqlite3
from datetime import datetime
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from playwright.sync_api import expect

from recbench.formats.config import Paths, Tracking
from recbench.report.tracking import QUIET, RunStore, sqlite_uri
from tests.agent import agent, record
from tests.scripted import error
from tests.support import PROGRAM, free_port, own_items, own_system, recbench, run, serving

pytestmark = pytest.mark.slow

MOST_IN_A_TOOLTIP = 22
PRICES = ["model.price_input=3", "model.price_cached_input=0.3", "model.price_output=15"]
WIDE_SWEEP = [
    *("system=bm25", "system.hits=1,2", "budget=150", "family.n=1", *PRICES),
    *("model.temperature=0,0.5", "model.max_new_tokens=20,30"),
]
PLACES = ("context", "question", "answer", "id", "group", "column", "label", "reply", "error", "file", "figure")
PLACE_OF_A_POINT = """(plot, at) => {
    const [box, { xaxis, yaxis }, { x, y }] = [plot.getBoundingClientRect(), plot._fullLayout, plot.data[at]];
    return [box.x + xaxis._offset + xaxis.d2p(x[0]), box.y + yaxis._offset + yaxis.d2p(y[0])];
}"""
NAMES_A_FIGURE = """
from recbench.plugins import Details, System

class Seen(Details):
    word: str

    def figures(self, row, setup):
        return {self.word: 1}

class Counting(System):
    DETAILS = Seen

    def run(self, input, trace):
        trace.details = Seen(word=input.context.split()[-1])
        return (yield input.request(trace.prompt)).text
"""


@pytest.fixture
def client_of(monkeypatch):
    for name, value in QUIET.items():
        monkeypatch.setenv(name, value)
    import mlflow

    return lambda root: mlflow.MlflowClient(sqlite_uri(Path(root).absolute() / "mlruns/mlflow.db"))


def parents(client, experiment="adhoc"):
    runs = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    return [each for each in runs if "mlflow.parentRunId" not in each.data.tags]


def experiments(database):
    with sqlite3.connect(database) as connection:
        query = "SELECT experiments.name FROM experiments JOIN runs USING (experiment_id)"
        return {name for (name,) in connection.execute(query)}


def marked_study(server):
    """Has the word `mark_PLACE` in each of PLACES. The system `lossy` is the pick, but loses all items of one label."""

    def reply(prompt):
        number = int(re.search(r"mark_question (\d+)", prompt)[1])
        if number == 29:
            return error(400, "mark_error")
        return "mark_reply" if "short" in prompt and number < 3 else f"mark_answer{number}"

    server.reply = reply
    lines = [
        f"mark_id{n},mark_context {n} mark_figure,mark_question {n},mark_answer{n},mark_group{n},mark_label{int(n < 3)}"
        for n in range(30)
    ]
    Path("mark_file.csv").write_text("\n".join(["id,context,question,answer,group,mark_column", *lines]))
    own_system("lossy", "compress = lambda text, question, budget: 'short'")
    Path("counting.py").write_text(NAMES_A_FIGURE)
    Path("conf/system/counting.yaml").write_text("kind: plugin\nplugin: counting.py")
    return [*server.model(), "family=records", "family.path=mark_file.csv", "policy.margin=0.3"]


def marks_in(folder):
    """Searches every byte, and reads past the backslashes of Markdown."""
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    stored = b"".join(bytes(path) + path.read_bytes() for path in files).replace(b"\\", b"")
    return {place for place in PLACES if f"mark_{place}".encode() in stored}


def test_runs_name_their_data_model_verdict_and_times(sweep, client_of):
    client, study = client_of(sweep.folder.parents[1]), sweep.study
    [parent] = parents(client)
    [model] = study["protocol"]["models"].values()
    assert f"raw, head, truncate, bm25 on tickets.csv with {model['settings']['name']}" in parent.info.run_name
    for fact in (model["settings"]["name"], "tickets.csv", sweep.out.splitlines()[0]):
        assert fact in parent.data.tags["mlflow.note.content"]
    started = datetime.fromisoformat(study["environment"]["started"]).timestamp()
    runs = client.search_runs([parent.info.experiment_id], order_by=["start_time"])
    assert [each.info.run_name for each in runs[1:]] == list(sweep.summary)
    for number, each in enumerate(runs):
        [data] = each.inputs.dataset_inputs
        digest = study["protocol"]["families"]["records"]["source_sha256"][:32]
        assert (data.dataset.name, data.dataset.digest) == ("tickets.csv", digest)
        assert each.info.start_time == started * 1000 + number
        assert each.info.end_time - started * 1000 == round(study["environment"]["wall_s"] * 1000)


@pytest.mark.parametrize(
    "design",
    [
        lambda: ["system=raw,bm25,mask", "budget=150,300", "family.n=1", *PRICES],
        lambda: ["system=raw,mask_history,truncate", *record(8), *PRICES],
        lambda: ["system=raw,tool_assisted", "family=arithmetic", "family.n=1"],
        lambda: WIDE_SWEEP,
    ],
    ids=["recovery", "traffic", "routing", "many settings"],
)
def test_a_cells_run_fits_a_tooltip_and_has_the_rest_in_an_artifact(server, client_of, design):
    server.agent = agent if "family=traffic" in (overrides := design()) else None
    outcome, client = recbench(*server.model(), *overrides).expect(0), client_of(".")
    _, *children = client.search_runs([client.get_experiment_by_name("adhoc").experiment_id], order_by=["start_time"])
    for child, entry in zip(children, outcome.study["summary"], strict=True):
        params, metrics = child.data.params, child.data.metrics
        assert len(params) + len(metrics) <= MOST_IN_A_TOOLTIP
        assert (child.info.run_name, params["system"], params["with.model.name"]) == (
            entry["cell"],
            entry["system"],
            server.name,
        )
        assert all(metrics[name] == entry[name] for name in ("accuracy", "total_tokens", "cost"))
        assert ("cost_per_1000" in metrics) == (PRICES[0] in overrides)
        whole = json.loads(Path(client.download_artifacts(child.info.run_id, "cell.json")).read_text())
        numbers = {name: value for name, value in entry.items() if type(value) in (int, float) and name != "seed"}
        assert whole["metrics"].items() >= numbers.items() and "with.model.timeout_s" in whole["params"]
    assert overrides is not WIDE_SWEEP or {each.data.params["with.model.temperature"] for each in children} == {
        "0.0",
        "0.5",
    }


def test_a_moved_project_keeps_its_artifacts_and_leaves_the_old_folder_alone(server, client_of, monkeypatch):
    old, new = Path("old place").absolute(), Path("new 100% place").absolute()
    old.mkdir()
    monkeypatch.chdir(old)
    recbench(*server.model(), "family.n=1").expect(0)
    monkeypatch.chdir(old.parent)
    shutil.move(old, new)
    monkeypatch.chdir(new)
    recbench(*server.model(), "family.n=2").expect(0)
    assert not old.exists()
    client = client_of(new)
    runs = parents(client)
    assert len({each.info.run_name for each in runs}) == 2
    for each in runs:
        assert Path(unquote(urlparse(each.info.artifact_uri).path)).is_relative_to(new)
        assert "study.json" in {file.path for file in client.list_artifacts(each.info.run_id)}


def test_mlflows_variables_count_below_explicit_keys(sweep, server, monkeypatch):
    shutil.copy(sweep.folder.parents[1] / "mlruns/mlflow.db", "theirs.db")
    shutil.copy("theirs.db", "mine.db")
    path = f"{Path.cwd()}/outside/../my runs"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///theirs.db")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", path)
    folder = recbench(*server.model(), *own_items("c,q,a")).expect(0).folder
    assert experiments("theirs.db") == {"adhoc", path}
    assert not Path("mlruns/mlflow.db").exists() and not Path("my runs").exists()
    recbench("log", folder, "tracking.uri=sqlite:///mine.db", "tracking.experiment=/Shared/a, b").expect(0)
    assert experiments("mine.db") == {"adhoc", "/Shared/a, b"}
    assert "experiment: named" in recbench("name=named", "--cfg", "job").expect(0).out
    assert "experiment: null" in recbench("+experiment=smoke", "--cfg", "job").expect(0).out


def test_ui_names_a_file_that_is_no_store():
    Path("mlruns").mkdir()
    Path("mlruns/mlflow.db").write_text("not a database")
    assert "cannot be used as an MLflow store" in recbench("ui", "--port", free_port()).expect(2).err


@pytest.mark.real
def test_the_printed_links_and_the_reports_own_work_in_mlflow_after_a_move(sweep, server, browser):
    shutil.copytree(sweep.folder.parents[1] / "mlruns", "mlruns")
    port = free_port()
    with Path("ui.txt").open("w") as printed, serving([*PROGRAM, "ui", "--port", port], port, stdout=printed) as host:
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(120_000)
        page.goto(re.search(r"The runs are at (\S+)", Path("ui.txt").read_text())[1])
        expect(page.get_by_text("raw, head, truncate, bm25 on tickets.csv").first).to_be_visible(timeout=60_000)

        parent = host + re.search(r"The study is at http://127.0.0.1:5000(\S+)", sweep.out)[1]
        page.goto(parent)
        expect(page.get_by_text("Fewest tokens within 5 points of raw").first).to_be_visible(timeout=60_000)
        page.goto(page.get_by_role("link", name="Compare the cells").evaluate("link => link.href"))
        for text in ("Comparing 12 Runs", "billed_ratio"):
            expect(page.get_by_text(text).first).to_be_attached(timeout=60_000)
        page.get_by_role("tab", name="Scatter Plot").click()
        plot = page.locator(".js-plotly-plot:has(.legend)")
        plot.scroll_into_view_if_needed()
        page.mouse.move(*plot.evaluate(PLACE_OF_A_POINT, list(sweep.summary).index("truncate budget=150")))
        expect(page.locator(".hovertext .line").first).to_have_text("truncate budget=150", timeout=60_000)

        page.goto(f"{parent}/artifacts/report.html")
        preview = page.frame_locator("iframe")
        preview.get_by_role("link", name="Items", exact=True).click()
        expect(preview.locator("#filters")).to_be_in_viewport()
        preview.get_by_role("link", name="raw budget=300 against head budget=300").click()
        expect(preview.locator("#count")).to_contain_text("of 62 items that both ran")
        page.close()

        # The same server, as a tracking server.
        remote = recbench("log", run(*server.model(), "family.n=1").folder, f"tracking.uri={host}").expect(0)
        assert f"{host}/#/compare-runs" in remote.out


@pytest.mark.real
def test_a_real_tracking_server_gets_the_users_data_only_on_request(server, monkeypatch):
    for name, value in {**QUIET, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}.items():
        monkeypatch.setenv(name, value)
    import mlflow

    port, study = free_port(), [*marked_study(server), "system=raw,lossy,counting"]
    command = [PROGRAM[0], "-m", "mlflow", "server", "--backend-store-uri", "sqlite:///remote.db", "--workers", 1]
    Path("remote").mkdir()
    with serving([*command, "--host", "127.0.0.1", "--port", port], port, cwd="remote") as host:
        client = mlflow.MlflowClient(host)
        client.search_experiments()
        outcome = recbench(*study, f"tracking.uri={host}").expect(1)
        experiment = client.get_experiment_by_name("adhoc").experiment_id
        parent, raw, lossy, _ = client.search_runs([experiment], order_by=["start_time"])
        assert (raw.info.run_name, lossy.data.tags["mlflow.parentRunId"]) == ("raw", parent.info.run_id)
        assert {"model", "system", "family", "budget", "seed"} <= raw.data.params.keys()
        assert raw.data.metrics.keys() == lossy.data.metrics.keys()
        for figure in ("accuracy", "total_tokens", "billed_ratio"):
            assert lossy.data.metrics[figure] == outcome.summary["lossy"][figure]
        assert "mark_label" in outcome.out and "it clearly lost on" in parent.data.tags["mlflow.note.content"]
        [protocol] = [each.name for each in Path("protocols").glob("*.yaml")]
        assert [each.path for each in client.list_artifacts(parent.info.run_id)] == [protocol]
        assert [each.path for each in client.list_artifacts(lossy.info.run_id)] == ["cell.json"]

        monkeypatch.setenv("MLFLOW_TRACKING_URI", host)
        holdout = [*study[:-1], "system=raw,lossy", "phase=holdout", "name=held", "paths.root=held"]
        claimed = recbench(*holdout, "policy.margin=0.5").expect(1)
        assert claimed.study["claims"] and "mark_label" in claimed.out
        recbench("log", claimed.folder, "tracking.experiment=later").expect(0)
        assert len(parents(client, "held")) == len(parents(client, "later")) == 1
        assert marks_in("remote") == set()

        asked = recbench(*study, "tracking.rows=true", "tracking.experiment=whole").expect(1)
        assert asked.study["protocol_sha256"] == outcome.study["protocol_sha256"]
        assert marks_in("remote") == set(PLACES) and "tracking.rows" not in asked.err

        # The command in the notice replaces the runs that lack the data.
        recbench(*shlex.split(re.search(r"recbench (log .*)", claimed.err)[1])).expect(0)
        assert "tracking.rows" not in recbench("log", claimed.folder).expect(0).err
        [parent] = parents(client, "held")
        files = {each.path for each in client.list_artifacts(parent.info.run_id)}
        assert files > {"study.json", "rows.jsonl", "report.html", "sources"}
        _, raw, _ = client.search_runs([parent.info.experiment_id], order_by=["start_time"])
        table = client.load_table(parent.info.experiment_id, "rows.json", [raw.info.run_id])
        assert list(table["reply"]) == [row["reply"] for row in claimed.rows[:30]]
    assert not Path("mlruns/mlflow.db").exists()


def test_the_local_store_keeps_everything(server):
    outcome = recbench(*marked_study(server), "system=raw,lossy,counting").expect(1)
    assert marks_in("mlruns") == set(PLACES) and "tracking.rows" not in outcome.err


@pytest.mark.parametrize(
    ("uri", "artifacts", "is_local"),
    [
        (None, "file:///project/mlruns/artifacts/adhoc", True),
        ("sqlite:///mine.db", "./mlruns/1", True),
        ("file:///data/mlruns", "/data/mlruns/1", True),
        (None, "s3://bucket/1", False),
        ("sqlite:///mine.db", "mlflow-artifacts:/1", False),
        ("sqlite:///mine.db", "file://nas/runs", False),
        ("http://127.0.0.1:5000", "/srv/mlruns/1", False),
        ("postgresql:///runs", "file:///project/mlruns/artifacts/adhoc", False),
        ("databricks", "/mlruns/1", False),
    ],
)
def test_a_store_is_local_only_if_it_and_its_artifacts_are_files(uri, artifacts, is_local):
    assert RunStore.of(Tracking(uri=uri), Paths()).may_have_data(artifacts) == is_local
    assert RunStore.of(Tracking(uri=uri, rows=True), Paths()).may_have_data(artifacts)
