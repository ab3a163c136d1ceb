import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

import recbench
from tests.config.support import write_config
from tests.formats.samples import PROJECT, SAMPLES
from tests.support import forge, load, own_items, own_pipeline

pytestmark = pytest.mark.slow

QUIET = "tracking.enabled=false"


def test_a_study_is_run_and_read_with_nothing_on_standard_output(server, capfd):
    study = recbench.run(*server.model(), "system=raw,truncate", "phase=holdout", "family.n=8", "budget=100")
    assert capfd.readouterr().out == ""
    assert (study.path / "report.html").is_file()
    assert Path("mlruns/mlflow.db").is_file()
    assert study.rows().groupby("system").correct.sum().to_dict() == {"raw": 8, "truncate": 0}
    assert study.summary().accuracy.tolist() == [1, 0]
    assert study.comparisons().a_only.tolist() == [8]
    assert study.claims == recbench.load(str(study.path / "study.json")).claims != []
    assert study.verify(replay=2).intact


def test_verify_is_false_for_a_changed_study(server):
    path = recbench.run(*server.model(), QUIET).path
    study, rows = load(path)
    rows[0]["total_tokens"] -= 1
    forge(path, study, rows)
    found = recbench.load(path).verify()
    assert not found
    assert "total_tokens" in found.failures[0]


def test_rows_keep_the_users_other_columns_outside_the_protocol(server):
    header = "context,question,answer,Topic,model,Topic,essay"
    items = own_items(f"c1,q,a,maths,x,1,{'z' * 1001}", "c2,q,a,,y,2,", header=header)
    study = recbench.run(*server.model(), *items, "family.keep_columns=true", QUIET)
    rows = study.rows()
    assert rows["Topic"].fillna("-").tolist() == ["maths", "-"]
    assert (rows["data.model"].tolist(), rows["Topic (column 6)"].tolist()) == (["x", "y"], ["1", "2"])
    assert (set(rows.model), "essay" in rows) == ({server.name}, False)
    private = recbench.run(*server.model(), *items, "family.keep_columns=false", QUIET)
    assert not any(b"maths" in file.read_bytes() for file in private.path.rglob("*.*"))
    bare = recbench.run(*server.model(), *own_items("c1,q,a", "c2,q,a"), QUIET)
    assert len({load(each.path)[0]["protocol_sha256"] for each in (study, private, bare)}) == 1
    assert list(bare.comparisons().a) == []


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_a_v1_study_loads(sample):
    study, (stored, rows) = recbench.load(sample.folder), load(sample.folder)
    assert study.claims == stored["claims"]
    assert study.rows().correct.tolist() == [row["correct"] for row in rows]
    assert (study.rows().total_tokens > study.rows().billed_tokens).all()
    assert (len(study.summary()), len(study.comparisons())) == (len(stored["summary"]), len(stored["comparisons"]))
    assert study.verify(code=[PROJECT / "doubling.py", PROJECT / "starts_with.py"])


@pytest.mark.parametrize(
    "call", [lambda: recbench.run("system=nope"), lambda: recbench.run(["system=raw"]), lambda: recbench.load("absent")]
)
def test_bad_input_raises_a_usage_error(call):
    with pytest.raises(recbench.UsageError):
        call()


def test_a_regression_raises_with_its_study(server):
    server.reply = lambda _: "?"
    with pytest.raises(recbench.RegressionError, match="raw_accuracy") as caught:
        recbench.run(*server.model(), "gates.raw_accuracy=1", "regression.gates=true", QUIET)
    assert caught.value.study.verify()


@pytest.mark.parametrize("launcher", ["basic", "joblib"])
def test_a_second_run_in_one_process_sees_edited_files(server, launcher):
    async def in_an_event_loop(word):
        Path("check.py").write_text(f"check = lambda reply, expected: reply == '{word}'")
        system = own_pipeline(f"answer = lambda c, q, llm: '{word}'")
        settings = ["family.n=1", "seed=1,2", "family.checker_file=check.py", f"hydra/launcher={launcher}", QUIET]
        study = recbench.run(*server.model(), system, *settings)
        assert study.verify()
        return study.rows()[["reply", "correct"]].values.tolist()

    assert [asyncio.run(in_an_event_loop(word)) for word in ("one", "two")] == [
        [["one", True]] * 2,
        [["two", True]] * 2,
    ]


STATE = """
import csv, logging, os, random, signal, subprocess, sys, warnings

def state():
    root = logging.getLogger()
    children = subprocess.run(["pgrep", "-fP", str(os.getpid()), "serve.py"], capture_output=True).stdout
    signals = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
    return dict(os.environ), os.getcwd(), root.level, list(root.handlers), signals, csv.field_size_limit(), children
"""


def in_a_new_process(code, *arguments):
    Path("app.py").write_text(STATE + code)
    done = subprocess.run([sys.executable, "app.py", *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_it_runs_inside_the_users_own_hydra_application(server):
    write_config("config", "defaults: [_self_, {seed: default}]\nrate: 3\nhydra: {job: {name: trainer}}\n")
    write_config("seed/default", "numpy: 5\n")
    overrides = [*server.model(), own_pipeline("answer = lambda c, q, llm: llm(q).text"), *own_items("c,q,a"), QUIET]
    code = f"""
import hydra, recbench
from hydra.core.hydra_config import HydraConfig

@hydra.main("conf", "config", version_base="1.2")
def main(config):
    before = state(), HydraConfig.get(), hydra.version.getbase()
    for _ in range(2):
        assert len(recbench.run(*{overrides!r}).rows()) == 1
    assert (state(), HydraConfig.get(), hydra.version.getbase()) == before
    again = hydra.compose("config", ["rate=4"], return_hydra_config=True)
    print(config.rate, again.rate, again.seed.numpy, again.hydra.job.name)

main()
"""
    assert in_a_new_process(code) == "3 4 5 trainer\n"


@pytest.mark.real
def test_a_local_model_leaves_the_process_as_it_was():
    code = f"""
import recbench, torch, transformers

def own_state():
    return state(), torch.get_num_threads(), transformers.logging.get_verbosity()

before = own_state()
study = recbench.run("model=smollm2_135m", "model.threads=3", "family=logic", "family.n=1", "{QUIET}")
assert study.verify(replay=1)
assert own_state() == before
"""
    assert in_a_new_process(code) == ""


@pytest.mark.real
def test_the_example_notebook_runs_a_study_on_the_real_model_and_plots_its_rows():
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(Path(__file__).parents[1] / "docs/example.ipynb", as_version=4)
    NotebookClient(notebook, timeout=900, kernel_name="python3").execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not any(output.get("name") == "stdout" for output in outputs)
    [study] = Path("outputs").glob("*/study.json")
    assert len(json.loads(study.read_text())["comparisons"]) == 1
