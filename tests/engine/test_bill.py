"""The saving is what a provider would bill each side."""

import json
import random
import re
from unittest import mock

import pytest

import recbench as api
from recbench.analysis import bill
from tests.engine.doors import doors, only_comparison, read_the_code
from tests.scripted import Raw, completion, prompt_tokens
from tests.support import REPOSITORY, forge, load, own_items, own_pipeline, recbench, run

MARGIN = "policy.margin=0.4"
PRICES = ["model.price_input=1", "model.price_output=20"]
CACHED = ["model.price_input=1", "model.price_cached_input=0.1", "model.price_cache_write=1.25"]
_CASES = map(json.loads, (REPOSITORY / "tests/models/server_replies.jsonl").read_text().splitlines())
BODIES = {case["kind"]: Raw(200, json.dumps(case["body"])) for case in _CASES}


def is_compressed(body):
    return "[...]" in body["messages"][-1]["content"]


def test_tokens_are_the_backends_and_the_texts_are_kept_beside_them(server):
    server.usage = lambda body: (prompt_tokens(body) + 200, 3)
    outcome = run(*doors(server, 12), MARGIN)
    billed = {False: 0, True: 0}
    for body, _ in server.requests:
        billed[is_compressed(body)] += prompt_tokens(body) + 203
    assert only_comparison(outcome)["token_ratio"] == billed[True] / billed[False]
    assert f"it uses {1 - billed[True] / billed[False]:.1%} fewer tokens" in outcome.study["claims"][0]
    assert {row["total_tokens"] - row["text_tokens"] for row in outcome.rows} == {201}  # a code is two tokens


@pytest.mark.parametrize("prices", [[], PRICES], ids=["tokens", "money"])
def test_reasoning_that_grows_on_the_compressed_prompt_costs_more(server, prices):
    command = [*doors(server, 12), MARGIN, *prices]
    server.usage = lambda body: (prompt_tokens(body), 500 if is_compressed(body) else 3)
    outcome = run(*command)
    assert "is no worse than raw: it loses at most 40 points, but it costs more" in outcome.study["claims"][0]
    assert "but it costs more" in api.load(outcome.folder)._answer.summary()
    explored = run(*command, "phase=development").out.splitlines()[0]
    assert explored.startswith("No pick") and "it costs more" in explored.lower()


@pytest.mark.parametrize("raw_is_worse", [False, True])
def test_fewer_tokens_with_a_larger_bill_are_no_pick(server, raw_is_worse):
    command = [*doors(server, 12), "phase=development"]
    server.usage = lambda body: (prompt_tokens(body), 30 if is_compressed(body) else 3)
    server.reply = lambda prompt: (
        "no" if raw_is_worse and "Door 1." in prompt and "[...]" not in prompt else read_the_code(prompt)
    )
    assert run(*command).out.startswith("Fewest tokens")
    assert run(*command, *PRICES).out.startswith("No pick: nothing saves money")
    assert run(*command, *PRICES, "model.price_output=1").out.startswith("Lowest cost")


def test_longer_output_without_a_price_is_no_saving(server):
    command = [*doors(server, 12), MARGIN, "model.price_input=1"]
    server.usage = lambda body: (prompt_tokens(body), 500 if is_compressed(body) else 3)
    [claim] = run(*command).study["claims"]
    assert "but it costs more, with" in claim and "Output has no price, so the money is not compared" in claim
    assert run(*command, "phase=development").out.startswith("No pick")


def test_a_better_system_is_said_to_cost_more(server):
    outcome = run(*doors(server, 12, lost=lambda _: True), *PRICES, "system=truncate,raw")
    raw, truncate = (1000 * outcome.summary[name]["cost"] / 12 for name in ("raw", "truncate"))
    assert f"but it costs more: ${raw:.3f} per 1,000 requests against ${truncate:.3f}" in outcome.study["claims"][0]
    assert api.load(outcome.folder).summary().cost_per_1000.tolist() == pytest.approx([truncate, raw])


@pytest.mark.parametrize("kind", ["no usage", "usage of zeros"])
def test_missing_usage_is_estimated_and_the_verdict_says_so(server, kind):
    items = own_items(*(f"Key {number}. {'Quiet. ' * 60},Key {number}?,KEY-000000" for number in range(12)))
    server.reply = lambda _: BODIES[kind]
    outcome = run(*server.model(), *items, "system=raw,truncate", "budget=30", "phase=holdout", MARGIN, *PRICES)
    assert all(row["total_tokens"] == row["text_tokens"] > 30 for row in outcome.rows)
    raw = outcome.summary["raw"]
    assert raw["cost"] == pytest.approx(12 * (raw["total_tokens"] + 19 * 4) / 1e6)  # the reply has four tokens
    assert re.search("Bill: .* estimated from the text", outcome.out)


def test_hidden_reasoning_counts(server):
    server.reply = lambda _: BODIES["hidden reasoning"]
    assert [row["total_tokens"] for row in run(*server.model(), "family.n=1").rows] == [1605]


@pytest.fixture
def shared_documents(server):
    """Raw keeps the start of each document. `mine` drops a third of it, and writes the question before it."""
    rng, lines = random.Random(0), []
    for number in range(6):
        text = f"code {1000 + number}. " + " ".join(rng.choices(["red", "green", "door", "wall", "is", "a"], k=3000))
        lines += [f"{text},Question {each} on door {number}?,{1000 + number}" for each in range(5)]
    rng.shuffle(lines)
    own_pipeline("answer = lambda context, question, llm: llm(question + context[: len(context) * 2 // 3]).text")

    def with_a_cache_of_its_own(prompt):
        usage = {"prompt_tokens": 2000 if prompt.startswith("Question") else 3000}
        usage |= {"completion_tokens": 3, "prompt_tokens_details": {"cached_tokens": rng.randrange(2000)}}
        return completion(read_the_code(prompt), usage=usage)

    server.reply = with_a_cache_of_its_own
    return [*server.model(), *own_items(*lines), "system=raw,mine", "phase=holdout", "policy.margin=0.6", *CACHED]


def test_a_system_that_breaks_the_cache_is_billed_more_whatever_the_schedule(server, shared_documents):
    def bills(outcome):
        return {cell: (each["cost"], each["cost_without_cache"]) for cell, each in outcome.summary.items()}

    outcome = run(*shared_documents, "run.in_flight=1")
    first = bills(outcome)
    assert first["mine"] == pytest.approx((30 * 2000 * 1.25e-6, 30 * 2000e-6))
    assert first["raw"] == pytest.approx((6 * 3000 * (1.25 + 4 * 0.1) * 1e-6, 30 * 3000e-6), rel=0.1)
    [claim] = outcome.study["claims"]
    assert "but it costs more: $2.50 per 1,000 requests" in claim
    assert "Without that, it costs $2.00 per 1,000 requests against $3.00, which is 33.3% less." in claim
    others = [*shared_documents, "system=mine,raw", "run.in_flight=16", "paths.root=other"]
    run(*others, "run.max_tokens=60000", code=1)
    assert bills(run(*others)) == first


def test_a_repeat_does_not_profit_from_the_one_before(shared_documents):
    once, twice = (run(*shared_documents, f"repeats={n}", f"paths.root=at{n}").summary for n in (1, 2))
    assert [twice[cell]["cost"] for cell in once] == pytest.approx([2 * once[cell]["cost"] for cell in once])


def test_a_plan_bounds_the_bill_with_caching(shared_documents, server):
    server.reply = read_the_code
    command = [*shared_documents, "system=raw", "policy.margin=null", "model.price_input=1000"]
    command += ["model.price_cached_input=100", "model.price_cache_write=1250"]
    line = next(line for line in recbench("plan", *command).expect(0).out.splitlines() if line.startswith("raw"))
    least, most = (float(each) for each in line.replace("$", "").split()[-3::2])
    assert least - 0.01 <= run(*command).summary["raw"]["cost"] < 1.2 * least < most


@pytest.mark.parametrize(
    ("target", "forgery", "field"),
    [
        ("_LEAST_CACHED_TOKENS", 10**9, "summary.0.cost"),
        ("uncached", lambda usage: usage, "summary.0.cost_without_cache"),
        ("Bill", lambda tokens, *money, honest=bill.Bill: honest(tokens - 3, *money), "total_tokens"),
    ],
)
def test_the_verifier_refuses_a_bill_by_another_rule(shared_documents, target, forgery, field):
    with mock.patch.object(bill, target, forgery):
        folder = run(*shared_documents, code=1).folder
    assert f"{field}: says" in recbench("verify", folder).expect(1).out


def test_the_verifier_refuses_a_bill_that_was_edited(shared_documents):
    folder = run(*shared_documents).folder
    for key in ("a_cost", "a_cost_without_cache", "b_cost_without_cache", "cost_ratio_low", "cost_ratio_high"):
        study, rows = original = load(folder)
        halved = [each | {key: each[key] / 2} for each in study["comparisons"]]
        forge(folder, study | {"comparisons": halved}, rows)
        assert f"comparisons.0.{key}: says" in recbench("verify", folder).expect(1).out
        forge(folder, *original)


def test_a_long_prompt_has_the_prices_of_its_tier(server):
    command = [*doors(server, 2), *PRICES, "model.price_tiers=[{above:100,price_input:5}]"]
    server.usage = lambda body: (100 if is_compressed(body) else 101, 1)
    costs = {cell: each["cost"] for cell, each in run(*command).summary.items()}
    assert costs == pytest.approx({"truncate": 2 * 120e-6, "raw": 2 * 525e-6})


@pytest.mark.parametrize("field", ["model", "provider"])
def test_sides_that_were_answered_by_different_models_make_no_claim_and_no_pick(server, field):
    def routed(prompt):
        body = json.loads(completion(read_the_code(prompt)).body)
        return Raw(200, json.dumps(body | {"model": "a", field: "small" if "[...]" in prompt else "large"}))

    command = [*doors(server, 12), MARGIN]
    server.reply = routed
    [reason] = only_comparison(run(*command))["withheld"]
    assert "the replies came from several" in reason and "large" in reason
    assert run(*command, "phase=development").out.startswith("No pick: both sides were meant to have one model")
    server.reply = lambda prompt: routed(prompt.replace("[...]", ""))
    assert run(*command, "paths.root=other").study["claims"]


def test_a_gate_holds_a_new_baseline_to_the_billed_tokens(server):
    command = [*doors(server, 2), "phase=development"]
    baseline = run(*command).folder
    server.usage = lambda body: (prompt_tokens(body), 300)
    outcome = run(*command, f"regression.baseline={baseline}", "regression.max_token_growth=0.1", code=3)
    assert "tokens an item, by more than 10%" in outcome.out + outcome.err
