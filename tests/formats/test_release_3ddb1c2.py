"""A user's folder from release 3ddb1c2: its studies open, its commands make the same ones, and its holdout resumes."""

import json
import re
import shlex
import shutil
import tarfile
from pathlib import Path

import pytest
import yaml

import recbench as api
from recbench.formats.config import Paths, Tracking
from recbench.report.tracking import RunStore
from tests.formats.samples import limits_of
from tests.scripted import Calls, careful_reader
from tests.support import REPOSITORY, forge, load, recbench, run

V5 = REPOSITORY / "tests/formats/v5"
PROJECT = V5 / "project"
STUDIES = [V5 / "study", *sorted(PROJECT.glob("outputs/[!.]*"))]
_LINES = (shlex.split(line, comments=True) for line in (PROJECT / "commands.txt").read_text().splitlines())
COMMANDS = {name: [f"name={name}", "run.in_flight=1", *arguments] for name, _, *arguments in filter(None, _LINES)}


@pytest.fixture
def model(server, monkeypatch):
    def rooms_reader(last):
        """Gives a room's code if it is in sight, and otherwise asks for retrieval."""
        if "Summarise the text" in last:
            return "\n".join(last.splitlines()[:2])
        if last.startswith(("hall has", "lab has", "attic has", '{"hits"')) and "?" not in last:
            return re.search(r"K\d+", last)[0]  # it is a tool's result
        if not (room := re.search(r"(\w+) code\?", last)):
            return careful_reader(last)
        if found := re.search(rf"{room[1]} has (K\d+)", last):
            return f"It is {found[1]}" if found[1] == "K1002" else found[1]
        tools = server.requests[-1][0].get("tools")
        return Calls(tools[0]["function"]["name"], {"query": room[1]}) if tools else "RETRIEVE"

    server.name, server.reply = "first", rooms_reader
    server.by_model["second"] = lambda last: rooms_reader(last) if "Summarise" in last else "7"
    monkeypatch.setenv("SAMPLE_SERVER", server.host)
    return server


def copy_project(*, results):
    ignored = () if results else ("protocols", "outputs")
    shutil.copytree(PROJECT, ".", ignore=shutil.ignore_patterns("__pycache__", *ignored), dirs_exist_ok=True)


def stored(name):
    return load(max(PROJECT.glob(f"outputs/{name}-*"), key=lambda folder: folder.name.split("-")[3]))


def version_of(protocol):
    records = ["family.items_version=3", "family.keep_columns=true"] if "records" in protocol["families"] else []
    return ["family.checker_version=2", *records]


def without(value, keys):
    if isinstance(value, dict):
        return {key: without(each, keys) for key, each in value.items() if key not in keys}
    return [without(each, keys) for each in value] if isinstance(value, list) else value


@pytest.mark.parametrize("folder", STUDIES, ids=lambda folder: folder.name[:16])
def test_a_sample_opens_verifies_reports_and_compares(folder):
    study, rows = load(folder)
    opened = api.load(folder)
    assert opened.verify()
    assert opened.claims == study["claims"]
    assert opened.rows().cause.fillna("").tolist() == [row["cause"] or "" for row in rows]
    assert opened.summary().causes.tolist() == [entry["causes"] for entry in study["summary"]]
    assert len(recbench("report", folder, "--output", "out").expect(0).out.split()) == 3
    cells = study["protocol"]["cells"]
    first, *_, last = [cell["name"] for cell in cells if cell["family"] == cells[0]["family"]] * 2
    compared = recbench("compare", f"{folder}:{first}", f"{folder}:{last}")
    if study["protocol"]["policy"].get("stop_early"):  # the release refused these too
        assert "ran with policy.stop_early" in compared.expect(2).err
    else:
        compared.expect(0)


# Timing, the order of calls, the ids that a server draws, and the hashes over those differ from run to run.
CHANGING = {"latency_s", "latency_p50_s", "latency_p95_s", "provenance_sha256", "sha256", "routing_sha256", "id"}
CHANGING |= {"reused", "reused_calls", "tool_call_id", "prompt_sha256", "reply_sha256"}
# The bill has changed on purpose, and the test server now counts in another way.
CHANGING |= {"total_tokens", "text_tokens", "usage", "prompt_tokens", "cost", "opaque"}


@pytest.mark.parametrize(
    "name",
    [
        *("kinds", "tools", "router", "margin", "repriced"),
        *(pytest.param(name, marks=pytest.mark.real) for name in ("vendors", "vendors_mcp")),
    ],
)
def test_its_command_writes_every_key_that_the_release_wrote_with_the_same_value(name, model):
    copy_project(results=False)
    study, rows = stored("early" if name == "repriced" else name)
    outcome = run(*COMMANDS[name], *limits_of(study["protocol"]), *version_of(study["protocol"]))
    [protocol] = Path("protocols").glob("*.yaml")
    assert yaml.safe_load(protocol.read_text()) == yaml.safe_load((PROJECT / "protocols" / protocol.name).read_text())
    if study["protocol"]["policy"].get("stop_early"):  # it now stops at another group
        assert len(outcome.study["claims"]) == len(study["claims"])
        return
    is_steady = [entry["system"] != "asking" for entry in study["summary"]]  # that one asks at random
    for key in ("gates", "routing", "router_bounds"):
        assert without(outcome.study[key], CHANGING) == without(study[key], CHANGING)
    limitations = (
        [text for text in each["limitations"] if not re.search("are priced at|weighs the same", text)]
        for each in (outcome.study, study)
    )
    assert next(limitations) == next(limitations)
    assert without(outcome.study["claim_data"], {"low", "high"}) == without(study["claim_data"], {"low", "high"})
    for new, old, steady in zip(outcome.study["summary"], study["summary"], is_steady, strict=True):
        assert new["causes"] == old["causes"]
        kept = old.keys() - {"inventions"}  # it was miscounted, and the changelog names its successor
        figures = (without({key: each[key] for key in kept}, {*CHANGING, "causes"}) for each in (new, old))
        assert not steady or next(figures) == pytest.approx(next(figures))
    for new, old in zip(outcome.rows, rows, strict=True):
        assert new.keys() == {*old, "text_tokens"}
        assert old["system"] == "asking" or new["text_tokens"] == old["total_tokens"]
        assert old["system"] == "asking" or without(new, CHANGING) == without(old, CHANGING)


def test_the_unfinished_holdout_resumes_without_paying_again(model):
    copy_project(results=True)
    outcome = run(*COMMANDS["unfinished"])
    calls = [call for row in outcome.rows for call in row["calls"]]
    assert len(model.requests) == len(calls) - 9  # the release had recorded nine
    recorded = "".join(path.read_text() for path in PROJECT.glob("outputs/.unfinished/unfinished-*/**/compress.json"))
    stamps = [row["compression"]["active"].split()[-1] for row in outcome.rows if row["system"] == "stamped"]
    assert [stamp in recorded for stamp in stamps] == [True] * 3
    assert {each["holdout_number"] for each in outcome.study["comparisons"]} == {1}
    assert not any("already used" in reason for each in outcome.study["comparisons"] for reason in each["withheld"])
    assert not list(Path("outputs/.unfinished").glob("unfinished-*"))


def test_its_development_cache_still_has_the_replies_and_compressions(model):
    copy_project(results=True)
    protocol = stored("kinds")[0]["protocol"]
    run(*COMMANDS["kinds"], "system=raw,grep,two_steps", *limits_of(protocol), *version_of(protocol))
    assert model.requests == []
    assert not list(Path("outputs/.cache").glob("*/calls-*"))


def test_a_price_of_its_finished_holdout_is_corrected_without_a_call(model):
    copy_project(results=True)
    outcome = run(*COMMANDS["repriced"], "model.price_input=3")
    assert (model.requests, len(outcome.study["claims"])) == ([], 1)


def test_its_report_says_which_count_it_used():
    assert (
        "counted the tokens of the text in o200k_base"
        in recbench("report", V5 / "study", "--format", "text").expect(0).out
    )


def test_its_study_is_a_baseline_by_the_tokens_of_the_text(model):
    copy_project(results=False)
    model.usage = lambda body: (5000, 100)
    [baseline] = PROJECT.glob("outputs/repeats-*")
    command = [*COMMANDS["repeats"], f"regression.baseline={baseline}", "regression.max_token_growth=0.03"]
    run(*command)
    assert {body.get("max_tokens") or body["options"]["num_predict"] for body, _ in model.requests} == {24}
    reply = model.reply
    model.reply = lambda last: f"<think>Let me see.</think>{reply(last)}"
    outcome = run(*command, "run.cache=false", code=3)
    assert "tokens of text an item" in outcome.out + outcome.err


def test_its_ledger_still_knows_the_used_items(model):
    copy_project(results=True)
    [comparison] = run(*COMMANDS["margin"], "policy.margin=0.4").study["comparisons"]
    assert "already used" in comparison["withheld"][0]
    assert all(name in recbench("history").expect(0).out for name in ("margin-", "early-", "unfinished-"))


@pytest.mark.slow
def test_its_mlflow_store_opens_in_another_folder_and_has_the_study_once():
    from mlflow import MlflowClient

    copy_project(results=True)
    with tarfile.open("mlruns.tar.xz") as archive:
        archive.extractall(filter="data")
    [folder] = Path("outputs").glob("margin-*")
    recbench("log", folder).expect(0)
    client = MlflowClient(RunStore.of(Tracking(), Paths()).uri)
    runs = client.search_runs([client.get_experiment_by_name("margin").experiment_id])
    assert sorted(run.data.metrics.get("accuracy", -1) for run in runs) == [-1, 1, 1]
    [parent] = [run for run in runs if "accuracy" not in run.data.metrics]
    assert "study.json" in [each.path for each in client.list_artifacts(parent.info.run_id)]


def test_a_study_cannot_pass_for_another_format(model):
    copy_project(results=False)
    for sample, claimed in ((V5 / "study", "v6"), (V5 / "study", "v1"), (run(*COMMANDS["errors"]).folder, "v5")):
        folder = Path(shutil.copytree(sample, claimed))
        study, rows = load(folder)
        forge(folder, study | {"format": f"recbench.study.{claimed}"}, rows)
        assert "NOT INTACT" in recbench("verify", folder).expect(1).out


def test_a_format_that_no_release_wrote_is_refused():
    folder = Path(shutil.copytree(V5 / "study", "study"))
    study, rows = load(folder)
    forge(folder, study | {"format": "recbench.study.v4"}, rows)
    assert "it says recbench.study.v4" in recbench("verify", folder).expect(2).err


def test_a_protocol_with_a_newer_key_cannot_call_itself_v1():
    Path("sent.yaml").write_text(json.dumps(stored("repeats")[0]["protocol"] | {"format": "recbench.protocol.v1"}))
    assert "has a key that recbench.protocol.v1 does not" in recbench("rerun", "sent.yaml").expect(2).err
