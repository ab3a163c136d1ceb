from pathlib import Path

import pytest

from recbench.config.catalog import Catalog
from recbench.config.composer import Composer
from recbench.config.plan import plan_study
from recbench.config.sweep import Sweep
from recbench.engine.regression import RegressionGate
from recbench.engine.run import run_study
from tests.engine.doors import doors
from tests.formats.test_release_3ddb1c2 import COMMANDS, PROJECT, copy_project, model  # noqa: F401
from tests.scripted import Raw, prompt_tokens
from tests.support import load, own_system, run

pytestmark = pytest.mark.slow


@pytest.fixture
def study(server):
    return [*doors(server, 4), "phase=development", "run.cache=false"]


@pytest.fixture
def gated(study):
    return [*study, f"regression.baseline={run(*study).folder}"]


def test_a_loss_beyond_the_margin_has_its_own_exit_code(server, gated):
    run(*gated)
    server.reply = lambda prompt, before=server.reply: "?" if "door 0" in prompt else before(prompt)
    assert "fell from 1.000 to 0.750, by more than the margin of 0 (worse on 1 items" in run(*gated, code=3).err
    run(*gated, "regression.margin=0.25")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (["system=raw,bm25"], "bm25 was not compared"),
        (["family.n=3"], "it has 3 items and the baseline 4"),
        (["budget=127"], "truncate has stopped compressing"),
        (["family.checker=contains"], "scored by another checker"),
        (["budget=60", "regression.max_token_growth=0.1"], "tokens an item, by more than 10%"),
    ],
)
def test_the_gate_passes_nothing_that_it_did_not_compare_or_that_saves_less(gated, change, message):
    assert message in run(*gated, *change, code=3).err


def test_items_are_paired_by_content_and_not_by_place(gated):
    header, *rows = Path("items.csv").read_text().splitlines()
    Path("items.csv").write_text("\n".join([header, *reversed(rows)]))
    run(*gated, "regression.max_token_growth=0")
    Path("items.csv").write_text("\n".join([header, *rows]).replace("door 3?", "door three?"))
    assert "3 are in both" in run(*gated, code=3).err


def test_a_system_is_held_against_raw_and_a_floor_without_a_baseline(server):
    command = [*doors(server, 4, lost=lambda number: number == 0), "phase=development"]
    assert "truncate scores 0.750 and raw 1.000" in run(*command, "regression.against_raw=true", code=3).err
    lenient = [*command, "regression.against_raw=true", "regression.margin=0.25"]
    run(*lenient, "regression.max_token_ratio=0.5", "regression.min_accuracy=0.75")
    assert "more than 0.2 of" in run(*command, "regression.max_token_ratio=0.2", code=3).err
    assert "below the floor of 0.8" in run(*command, "regression.min_accuracy=0.8", code=3).err
    whole = own_system("whole", "compress = lambda text, question, budget: text[:-1]")
    assert "whole removes only 0.8%" in run(*lenient, f"system=raw,{whole}", code=3).err
    run(*command, "system=raw", "gates.raw_accuracy=1", "regression.gates=true")
    server.reply = lambda _: "?"
    run(*command, "system=raw", "gates.raw_accuracy=1", "regression.gates=true", code=3)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["regression.max_token_growth=0.1"], "needs regression.baseline"),
        (["regression.max_cost_growth=0.1"], "needs regression.baseline"),
        (["regression.against_raw=true", "system=truncate"], "need raw beside"),
        (["regression.baseline=any", "policy.stop_early=true"], "needs every item"),
    ],
)
def test_a_gate_that_cannot_work_is_refused_before_any_call(server, study, overrides, message):
    assert message in run(*study, *overrides, code=2).err
    assert server.requests == []


def test_a_baseline_with_errors_is_refused(server, study):
    server.reply = lambda prompt: Raw(400) if "door 0" in prompt else "?"
    assert "execution errors" in run(*study, f"regression.baseline={run(*study, code=1).folder}", code=2).err


def test_a_run_with_errors_does_not_pass_the_gate(server, study):
    server.reply = lambda _: Raw(400)
    plan = plan_study(Sweep([*study, "regression.against_raw=true", "system=raw,bm25"], Composer(Catalog())))
    finished = run_study(plan)
    assert any(
        "errors" in line for line in RegressionGate(plan.config, plan.design).failures(finished.study, finished.folder)
    )


def test_the_cost_may_grow_by_its_share_and_no_more(server, study):
    priced = [*study, "model.price_input=1", "model.price_output=100"]
    gated = [*priced, f"regression.baseline={run(*priced).folder}", "regression.max_cost_growth=0.1"]
    run(*gated, "model.price_output=109")
    assert "other prices" in run(*gated, "model.price_output=130", code=3).err
    server.usage = lambda body: (prompt_tokens(body), 4)  # one more token, which is a dear one
    assert "other prices" not in run(*gated, code=3).err
    run(*gated, "regression.max_cost_growth=0.4", "regression.max_token_growth=0.1")


@pytest.mark.usefixtures("model")
def test_a_released_baseline_is_billed_again_from_its_calls(server):
    copy_project(results=False)
    [baseline] = PROJECT.glob("outputs/kinds-*")
    usage = next(row for row in load(baseline)[1] if row["system"] == "raw")["calls"][0]["usage"]
    command = [*COMMANDS["kinds"], "system=raw", f"regression.baseline={baseline}", "regression.max_cost_growth=0.2"]
    server.usage = lambda _: (usage["prompt_tokens"], usage["output_tokens"])
    run(*command)
    server.usage = lambda _: (2 * usage["prompt_tokens"], usage["output_tokens"])
    run(*command, "run.cache=false", code=3)


@pytest.mark.parametrize(("before", "now"), [([], ["model.price_input=1"]), (["model.price_input=1"], [])])
def test_a_bound_on_the_cost_needs_prices_on_both_sides(server, study, before, now):
    gated = [*study, *now, f"regression.baseline={run(*study, *before).folder}", "regression.max_cost_growth=0.1"]
    server.requests, server.trials = [], []
    assert "needs prices" in run(*gated, code=2).err
    assert server.requests == server.trials == []
