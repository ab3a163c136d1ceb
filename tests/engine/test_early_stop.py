import random
import time
from collections import Counter

import pytest

from tests.engine.doors import doors, only_comparison, read_the_code
from tests.support import is_sealed, own_pipeline, own_system, recbench, run, start, wait_until

pytestmark = pytest.mark.slow

STOP = "policy.stop_early=true"


def rows_of(outcome):
    return [(row["cell"], row["item_id"], row["score"]) for row in outcome.rows]


def test_ten_straight_wins_end_it_and_nothing_more_is_asked(server):
    outcome = run(*doors(server, 40, questions=2, lost=lambda _: True), STOP, "run.in_flight=1")
    result = only_comparison(outcome)
    assert (result["groups"], result["planned_groups"], result["stopped_early"]) == (10, 40, True)
    assert len(outcome.rows) == len(server.requests) == 10 * 2 * 2
    assert "stopped early, after 10 of 40 groups" in outcome.study["claims"][0]
    assert result["low"] > 0
    recbench("verify", outcome.folder, "--replay", "4").expect(0)
    assert "stop_early" in recbench("compare", f"{outcome.folder}:raw", f"{outcome.folder}:truncate").expect(2).err


def test_the_order_is_seeded_and_is_not_the_files(server):
    command = [*doors(server, 40, lost=lambda _: True), STOP, "phase=development"]
    first, second = ([row["item_id"] for row in run(*command, f"seed={seed}").rows[:8]] for seed in (1, 2))
    assert first != second != [f"row-{number}" for number in range(1, 9)]


def test_it_ends_when_a_claim_has_become_very_unlikely_though_it_is_still_possible(server):
    outcome = run(*doors(server, 200, lost=lambda number: number % 4 == 0), STOP, "policy.margin=0.05")
    assert only_comparison(outcome)["groups"] < 100
    assert outcome.out.startswith("No claim: worse.")


def test_a_cell_that_no_open_comparison_needs_stops(server):
    command = doors(server, 40, lost=lambda _: True)
    whole = own_system("whole", "compress = lambda text, question, budget: text")
    outcome = run(*command, f"system={whole},truncate,raw", STOP, "policy.margin=0.3")
    rows = Counter(row["cell"] for row in outcome.rows)
    assert rows["truncate"] < rows["whole"] == rows["raw"] < 40
    assert [each["groups"] for each in outcome.study["comparisons"]] == [rows["whole"], rows["truncate"]]
    assert [claim["subject"] for claim in outcome.study["claim_data"]] == ["whole"]
    assert sum("[...]" in prompt for prompt in server.prompts) <= rows["truncate"] + 4 * 8


def test_a_study_that_is_killed_and_resumed_stops_at_the_same_group_whatever_the_timing(server):
    command = [*doors(server, 150, questions=2, lost=lambda number: number % 3 == 0), STOP]
    unbroken = run(*command, "paths.root=unbroken", "run.in_flight=1")
    assert 15 < only_comparison(unbroken)["groups"] < 150
    rng = random.Random(4)
    server.reply = lambda prompt: time.sleep(rng.uniform(0, 0.05)) or read_the_code(prompt)
    for _ in range(2):
        process, calls = start(*command, "tracking.enabled=false"), len(server.requests) + 25
        wait_until(lambda calls=calls: len(server.requests) >= calls)
        process.kill()
        process.communicate()
    resumed = run(*command, "run.in_flight=32")
    assert "Resuming" in resumed.err
    assert rows_of(resumed) == rows_of(unbroken)
    assert resumed.study["comparisons"] == unbroken.study["comparisons"]


def test_pooled_seeds_families_and_a_router_stop_and_verify(server):
    server.reply = lambda _: "?"
    declared = "comparisons=[{a: tool_assisted, b: raw, pool_families: true}]"
    sweep = ["system=raw,tool_assisted,truncate", "family=memory,planning", "seed=1,2", "family.n=10"]
    outcome = run(*server.model(), *sweep, declared, STOP, "phase=holdout")
    result = only_comparison(outcome)
    assert (result["groups"], result["stopped_early"], len(outcome.study["claims"])) == (10, True, 1)
    assert all(entry["n"] >= 1 for entry in outcome.summary.values())


def test_code_that_keeps_replies_cannot_answer_another_cell_for_free(server):
    code = """
        known = {}
        def answer(context, question, llm):
            if question not in known:
                known[question] = llm(context + question).text
            return known[question]
    """
    command = [*doors(server, 10), own_pipeline(code) + ",raw", "budget=30,40", "run.in_flight=1"]
    outcome = run(*command, STOP, "policy.margin=0.6")
    assert all(len(row["calls"]) == 1 for row in outcome.rows)


@pytest.mark.parametrize("key", [STOP, "run.max_tokens=100", "run.max_cost=1"])
def test_a_launcher_with_a_job_for_each_cell_is_refused_with_the_reason(server, key):
    assert "runs each cell as a job of its own" in run(*doors(server, 2), key, "hydra/launcher=joblib", code=2).err
    assert is_sealed()


def test_with_nothing_to_compare_every_item_runs(server):
    outcome = run(*doors(server, 3), STOP, "system=raw")
    assert (len(outcome.rows), "no comparison to decide" in outcome.err) == (3, True)
