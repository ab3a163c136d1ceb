import re
from pathlib import Path

import pytest

from tests.engine.doors import doors, read_the_code
from tests.scripted import completion
from tests.support import journaled, own_pipeline, recbench, run


def planned(out, cell):
    """The least and the most of its calls, tokens and cost."""
    line = re.sub("[$,]", "", next(line for line in out.splitlines() if line.startswith(cell)))
    columns = [[float(each) for each in column.split(" to ")] for column in re.split(r" {2,}", line.strip())[-3:]]
    return [(column[0], column[-1]) for column in columns]


def test_a_plan_bounds_the_run_without_asking_the_server_or_writing_anything(server):
    pipeline = own_pipeline("answer = lambda context, question, llm: llm(question).text").removeprefix("system=")
    command = [*server.model(), f"system=raw,bm25,truncate,{pipeline}", "phase=holdout", "family.n=3", "budget=100"]
    command += ["model.price_input=1000000", "model.price_output=1000000", "policy.margin=0.1", "repeats=2"]
    server.stop()
    out = recbench("plan", *command).expect(0).out
    assert not (Path("protocols").exists() or Path("outputs").exists())
    assert "no worse within 0.1   betting" in out
    assert "too small for its margin" in out
    server.start()
    for cell, entry in run(*command, "policy.margin=null").summary.items():
        calls, tokens, cost = planned(out, cell)
        assert calls[0] <= entry["calls"] <= calls[1]
        assert tokens[0] <= entry["total_tokens"] * entry["n"] <= tokens[1]
        assert cost == pytest.approx(tokens, rel=1e-3)
    calls, tokens, _ = planned(out, "raw")
    assert (calls, tokens[1] - tokens[0]) == ((6, 6), 6 * (100 + 1024))


def test_a_plan_counts_a_shared_request_once_and_knows_the_ledgers_threshold(server):
    command = [*server.model("ollama"), "system=raw,truncate", "phase=holdout", "family.n=8", "model.price_input=1"]
    assert planned(recbench("plan", *command, "budget=100,200").out, "total")[0] == (24, 24)
    run(*command)
    out = recbench("plan", *command, "seed=2").expect(0).out
    assert re.search(r"mcnemar +8 +0.025", out)
    assert "is detected with power 0.8" in out
    assert "were used under" not in out
    assert "were used under" in recbench("plan", *command, "budget=200").out


def spent():
    return sum(
        each["reply"]["usage"]["prompt_tokens"] + each["reply"]["usage"]["output_tokens"] for each in journaled()
    )


@pytest.mark.parametrize("cap", ["run.max_tokens=3000", "run.max_cost=0.003"])
def test_a_cap_holds_with_calls_in_flight_and_over_runs_and_the_study_resumes(server, cap):
    command = [*doors(server, 20), "model.price_input=1", "model.price_output=1", "run.in_flight=32"]
    command.append("model.max_new_tokens=24")
    usage = {"prompt_tokens": 400, "completion_tokens": 24}  # far more than our own count
    server.reply, server.delay_s = lambda prompt: completion(read_the_code(prompt), usage=usage), 0.01
    for _ in range(2):
        assert f"could pass {cap}" in run(*command, "system=raw", cap, code=1).err
        assert (spent(), len(server.requests)) == (7 * 424, 7)
    assert run(*command, "system=raw").summary["raw"]["correct"] == len(server.requests) == 20


def test_a_cap_counts_for_a_server_that_tells_no_usage(server):
    command = [*doors(server, 20), "system=raw", "run.max_tokens=700", "model.max_new_tokens=24"]
    server.reply = lambda prompt: completion(read_the_code(prompt))
    for _ in range(2):
        run(*command, code=1)
        assert len(server.requests) == 4


def test_a_cap_on_cost_needs_prices(server):
    assert "no model has a price" in run(*doors(server, 2), "run.max_cost=1", code=2).err
