"""The bill that `plan` prints for recorded traffic."""

import json
from pathlib import Path

import pytest

from recbench.config.catalog import Catalog
from recbench.config.composer import Composer
from recbench.config.plan import plan_study
from recbench.config.sweep import Sweep
from recbench.engine.projection import project
from recbench.process import restored
from recbench.tokens import count_all, count_tokens
from tests.agent import SYSTEM, agent, conversation, record
from tests.support import own_system, recbench, run, shared

PRICED = [
    "model=openai",
    "model.host=http://127.0.0.1:9",
    "model.name=mine",
    "model.price_input=2",
    "model.price_output=8",
]


def bills(*overrides):
    with restored():
        design = plan_study(Sweep(list(overrides), Composer(Catalog()))).design
        return {each.setup.cell.name: each.bounds for each in project(design, "traffic")}


def test_every_turn_of_both_phases_is_billed_by_its_parts():
    [raw], [masked] = bills(*record(5), *PRICED, "system=raw,mask_history", "system.keep=1").values()
    results = [[count_tokens(each["content"]) for each in conversation(n) if each["role"] == "tool"] for n in range(5)]
    assert raw.tokens["system prompt"] == masked.tokens["system prompt"] == 20 * count_tokens(SYSTEM)
    assert raw.tokens["tool results"] == sum(3 * first + 2 * second + third for first, second, third in results)
    placeholders = 5 * 3 * count_tokens("[This earlier result was left out.]")
    assert masked.tokens["tool results"] == sum(map(sum, results)) + placeholders
    output = raw.tokens["output"]
    assert raw.cost == pytest.approx((2 * (raw.tokens.total() - output) + 8 * output) / 1e6)


def test_the_bill_is_that_of_a_run_whose_server_counts_as_we_do(server):
    """Each conversation ends with a call here, so that a run has every turn."""
    lines = []
    for number in range(6):
        messages = conversation(number)[:7]
        messages[0]["content"] *= 8
        lines.append(json.dumps({"id": f"c{number}", "messages": messages}))
    Path("week.jsonl").write_text("\n".join(lines))
    server.agent, server.usage = agent, lambda body: (0, 0)
    study = ["family=traffic", "family.path=week.jsonl", "family.holdout_share=0.001", *server.model(), *PRICED[3:]]
    study += ["model.price_cached_input=0.2", "model.price_cache_write=2.5", "system=raw,mask_history", "system.keep=0"]
    planned = bills(*study)
    assert not server.requests
    for cell, entry in run(*study).summary.items():
        [own] = planned[cell]
        assert own.cost < 0.5 * own.cost_without_cache
        assert (own.cost, own.cost_without_cache) == pytest.approx((entry["cost"], entry["cost_without_cache"]), 0.005)


def test_a_system_that_breaks_the_cache_has_fewer_tokens_and_a_higher_bill():
    code = """
import itertools
calls = itertools.count()

def rewrite(messages):
    return [{"role": "system", "content": f"{next(calls)} " + messages[0]["content"][200:]}, *messages[1:]]
"""
    traffic = record(5)
    Path("week.jsonl").write_text(Path("week.jsonl").read_text().replace(SYSTEM, SYSTEM * 8))
    system = f"system=raw,{own_system('mine', code)}"
    [raw], [mine] = bills(*traffic, *PRICED, "model.price_cached_input=0.2", system).values()
    assert mine.cost_without_cache < raw.cost_without_cache
    assert mine.cost > 2 * raw.cost


def test_a_system_that_needs_a_model_gets_bounds(server):
    server.agent, server.usage = agent, lambda body: (0, 0)
    study = [*record(5), *server.model(), "system=summary", "budget.active_tokens=40", "model.max_new_tokens=40"]
    [(least, most)] = bills(*study).values()
    assert not server.requests
    assert least.own_calls == most.own_calls == 5 * 2
    assert most.tokens["own calls"] - least.tokens["own calls"] == 10 * 40
    assert most.tokens["tool results"] - least.tokens["tool results"] == 5 * (3 + 2) * 40


def test_a_failed_turn_is_billed_in_full_and_named():
    code = "def rewrite(messages):\n    raise KeyError('no luck')"
    study = [*record(2), *PRICED, f"system=raw,{own_system('mine', code)}"]
    [raw], [mine] = bills(*study).values()
    assert (mine.cost, mine.failures.total()) == (raw.cost, 8)
    assert "no luck" in recbench("plan", *study).out


def test_recorded_usage_stands_beside_the_estimate_and_is_the_bill_of_raw():
    usage = {"prompt_tokens": 1900, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 100}}
    study = [*record(12, usage), *PRICED]
    [raw], [masked] = bills(*study, "system=raw,mask_history", "system.keep=0").values()
    assert raw.cost == pytest.approx(48 * (2 * 1900 + 8 * 50) / 1e6)
    assert raw.tokens.total() - masked.tokens.total() == raw.tokens["tool results"] - masked.tokens["tool results"]
    out = recbench("plan", *study).expect(0).out
    rows = {line.split("  ")[0]: line.split()[-3:] for line in out.splitlines()}
    assert rows["recorded"] == ["91,200", "4,800", "2,400"]
    assert rows["estimated from the text"][0] == f"{48 * 1900 - raw.tokens['overhead']:,}"
    assert "from 2026-09-21 14:13 to 2026-09-22 01:13 UTC" in out


def test_an_export_without_tool_calls_has_a_bill_and_no_study():
    messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Good morning"}]
    Path("week.jsonl").write_text(json.dumps({"messages": messages}))
    outcome = recbench("plan", "family=traffic", "family.path=week.jsonl", *PRICED).expect(2)
    assert f"{count_all(['Hello', 'Good morning'])}" in next(each for each in outcome.out.splitlines() if "$" in each)


@pytest.mark.real
def test_headroom_rewrites_real_traffic():
    Path("few.json").write_text(json.dumps(json.loads(shared("traffic/tau-bench-airline.json").read_text())[:4]))
    [raw], [own] = bills("family=traffic", "family.path=few.json", *PRICED, "system=raw,headroom").values()
    assert not own.failures
    assert own.tokens["tool results"] < 0.95 * raw.tokens["tool results"]


def test_the_only_call_of_a_system_is_the_turn_however_it_was_changed():
    code = """
from recbench.plugins import Request, System

class Flat(System):
    def run(self, input, trace):
        return (yield Request.of(input.messages[-1].text[:5])).text
"""
    own_system("flat", code)
    Path("conf/system/flat.yaml").write_text("kind: plugin\nplugin: flat.py")
    [raw], [flat] = bills(*record(3), *PRICED, "system=raw,flat").values()
    assert (flat.own_calls, flat.tokens["output"]) == (0, raw.tokens["output"])
