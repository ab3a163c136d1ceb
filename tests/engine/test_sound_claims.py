"""Claims that would be empty or misleading, each beside an honest twin that earns its claim."""

import re
import shutil
from pathlib import Path

import pytest

from tests.engine.doors import door_rows, doors, only_comparison, read_the_code
from tests.scripted import Raw, completion
from tests.support import forge, is_sealed, load, own_items, own_system, recbench, run, run_with_next_step

MARGIN, STOP = "policy.margin=0.2", "policy.stop_early=true"


def door_of(prompt):
    return int(re.search(r"on door (\d+)", prompt)[1])


def is_cut(prompt):
    return "[...]" in prompt


def verdict(outcome):
    return re.match(r"Claim|No claim: [^.]+", outcome.out)[0]


def tickets(server, classes, *more):
    """Returns the overrides of a holdout in which each ticket names its class, and truncate keeps the name."""
    rows = [
        f"{name} ticket {at}. {'Nothing else to say. ' * 20},Which class?,{name},{at % 2}"
        for at, name in enumerate(classes)
    ]
    server.reply = lambda prompt: re.search(r"(\w+) ticket", prompt)[1]
    items = own_items(*rows, header="context,question,answer,region")
    sweep = ["system=raw,truncate", "budget=30", "phase=holdout", "family.independent_questions=true"]
    return [*server.model(), *items, *sweep, *more]


@pytest.mark.parametrize("stop", [STOP, "policy.stop_early=false"])
@pytest.mark.parametrize(
    ("classes", "constant", "is_claimed"),
    [
        (["spam", "ham"] * 20, "neither", False),
        (["ham"] * 38 + ["spam"] * 2, "Ham.", False),
        (["ham"] * 38 + ["spam"] * 2, None, False),
        (["spam", "ham"] * 20, None, True),
    ],
    ids=["both score nothing", "a constant reply", "a perfect reference near chance", "honest"],
)
def test_the_reference_must_beat_the_best_constant_reply(server, classes, constant, is_claimed, stop):
    command = tickets(server, classes, MARGIN, stop)
    server.reply = (lambda _: constant) if constant else server.reply
    outcome = run(*command)
    assert verdict(outcome) == ("Claim" if is_claimed else "No claim: the test could not tell")
    assert only_comparison(outcome)["chance_level"] >= 0.5
    assert ("not even a perfect reference" in outcome.err) == (classes.count("spam") == 2)
    assert is_claimed or "a constant reply would score" in outcome.out
    assert run(*command, "phase=development").out.startswith("Fewest tokens" if is_claimed else "No pick")


def test_a_constant_reply_that_a_lenient_checker_always_takes_is_the_chance_level(server):
    command = tickets(server, ["spam", "ham", "bill", "bug"] * 6, MARGIN, "family.checker=contains")
    server.reply = lambda _: "spam, ham, bill or bug"
    result = only_comparison(run(*command))
    assert (result["b_score"], result["chance_level"], bool(result["withheld"])) == (1, 1, True)


def test_a_holdout_that_ties_could_not_carry_stays_sealed_and_a_test_for_a_difference_runs(server):
    command = doors(server, 35)
    refused = run(*command, "policy.margin=0.1", code=2)
    assert "needs 36 items" in refused.err and "could show a margin of 0.15" in refused.err
    assert is_sealed() and not server.requests
    assert "too small ever" in run(*doors(server, 3), "paths.root=difference").err
    assert run(*doors(server, 36), "policy.margin=0.1").study["claims"]


def test_the_confirm_command_keeps_its_margin_on_a_small_holdout(server):
    command = [*doors(server, 40)[:-1], "family.holdout_share=0.5"]
    outcome = run_with_next_step(*command)
    assert "policy.margin=0.05" in outcome.confirm_command
    assert re.search(r"needs \d+ items.*could show a margin of 0\.\d", outcome.out, re.S)
    run(*outcome.confirm_command, code=2)


@pytest.mark.parametrize(("weigh", "is_claimed"), [("items", False), ("groups", True)])
def test_a_large_document_that_is_lost_weighs_as_its_items(server, weigh, is_claimed):
    command = doors(server, 1)
    lost = door_rows(61, questions=2, lost=lambda _: True)[-2:]
    rows = [*door_rows(60), *(row.replace("Question", f"Query {at}") for at in range(2) for row in lost)]
    own_items(*rows)
    outcome = run(*command, "policy.margin=0.22", f"policy.weigh={weigh}")
    result = only_comparison(outcome)
    assert result["difference"] == pytest.approx(-4 / 64 if weigh == "items" else -1 / 61)
    assert bool(outcome.study["claims"]) == is_claimed
    assert not is_claimed or "on the average group" in outcome.study["claims"][0]
    sides = [f"{outcome.folder}:truncate", f"{outcome.folder}:raw"]
    assert f"{result['difference'] * 100:.1f} points" in recbench("compare", *sides, "--weigh", weigh).expect(0).out


@pytest.mark.parametrize(("ending", "expected"), [("length", "No claim: the test could not tell"), ("stop", "Claim")])
def test_each_wordy_miss_of_the_reference_at_the_token_limit_is_unknown(server, ending, expected):
    command = doors(server, 60, lost=lambda number: number % 10 < 3)
    wordy = completion("Well, let me think about that door", ending)
    server.reply = lambda prompt: wordy if door_of(prompt) % 10 < 4 and not is_cut(prompt) else read_the_code(prompt)
    outcome = run(*command, "policy.margin=0.1")
    assert verdict(outcome) == expected
    assert only_comparison(outcome)["b_unknown"] == (24 if ending == "length" else 0)
    assert ending == "stop" or "Next: raise model.max_new_tokens" in outcome.out


def filtering(*numbers):
    return lambda prompt: completion("", "content_filter") if door_of(prompt) in numbers else read_the_code(prompt)


@pytest.mark.parametrize("stop", [STOP, "policy.stop_early=false"])
def test_one_filtered_item_counts_against_the_claim_and_the_test_goes_on(server, stop):
    command = [*doors(server, 50), MARGIN, stop, "model.price_input=1"]
    server.reply = filtering(*range(0, 50, 25))
    outcome = run(*command, code=1)
    result = only_comparison(outcome)
    assert verdict(outcome) == "Claim"
    assert result["p_adjusted"] <= result["p_if_answered"] <= 0.05
    assert result["billed_items"] == result["n"] - result["b_unknown"] < result["n"]
    gated = run(*command, "gates.no_errors=true", "paths.root=gated", code=1)
    assert only_comparison(gated)["withheld"] == ["the gate no_errors failed"]


def test_many_failed_calls_give_no_claim_until_they_are_retried(server):
    command = [*doors(server, 30), MARGIN]
    server.reply = lambda prompt: Raw(400) if door_of(prompt) < 10 else read_the_code(prompt)
    outcome = run(*command, code=1)
    assert verdict(outcome) == "No claim: the test could not tell"
    assert "Next: run the same command again" in outcome.out
    assert only_comparison(outcome)["low"] < -0.2
    server.reply = read_the_code
    assert verdict(run(*command)) == "Claim"


def test_editing_a_system_does_not_reset_its_count_and_a_claim_does(server):
    command = [*server.model(), "phase=holdout", "family.n=8", "policy.margin=0.6"]

    def threshold(seed, kept):
        name = own_system("mine", f"# try {seed}\ncompress = lambda text, question, budget: text[:{kept}]")
        result = only_comparison(run(*command, f"system=raw,{name}", f"seed={seed}"))
        assert bool(result["withheld"]) == (kept == 10)
        return result["threshold"]

    tries = [(1, None), (2, None), (3, 10), (4, 10), (5, None), (6, None)]
    assert [threshold(*each) for each in tries] == [0.05, 0.05, 0.05, 0.025, 0.0125, 0.05]


def test_a_claim_at_one_budget_does_not_reset_the_count_of_another_that_fails(server):
    command = [*server.model(), "system=raw,truncate", "phase=holdout", "family.n=8", "policy.margin=0.6"]
    assert len(run(*command, "budget=100,9000").study["claims"]) == 1
    assert only_comparison(run(*command, "budget=100", "seed=2"))["threshold"] == 0.025


def test_a_crash_on_a_holdout_stands_in_a_replication_and_is_named(server):
    code = """
import os
def compress(text, question, budget):
    if "Door 0." in text and not os.path.exists("tried"):
        raise RuntimeError(open("tried", "w"))
    return text[:30]
"""
    command = [*doors(server, 18), f"system=raw,{own_system('flaky', code)}", MARGIN]
    for outcome in (run(*command, code=1), run(*command, code=1)):
        assert (outcome.summary["flaky"]["own_failures"], outcome.study["claims"]) == (1, [])
        assert "Failed: flaky on 1 item" in outcome.out and "mend the failures" in outcome.out.lower()


def test_one_unknown_outcome_is_not_blamed_for_a_real_loss(server):
    command = [*doors(server, 50, lost=lambda number: number % 6 == 1), MARGIN]
    server.reply = filtering(0)
    assert verdict(run(*command, code=1)) == "No claim: not enough data"


def test_a_claim_that_the_reference_is_better_resets_nothing(server):
    command = [*server.model(), "system=raw,truncate", "phase=holdout", "family.n=8", "budget=100"]
    assert run(*command).study["claims"]
    assert only_comparison(run(*command, "seed=2"))["threshold"] == 0.025


@pytest.mark.parametrize("lost", ["refund", None])
def test_a_class_that_is_lost_whole_is_named_beside_the_claim(server, lost):
    command = tickets(server, ["spam", "ham", "bug"] * 20 + ["refund"] * 4, MARGIN)
    read = server.reply
    server.reply = lambda prompt: "ham" if read(prompt) == lost and is_cut(prompt) else read(prompt)
    outcome = run(*command, "--verbose")
    claim, beside, *_ = outcome.out.splitlines()
    assert claim.startswith("Claim: truncate can replace raw: it loses at most 20 points, and it uses")
    assert ("expected answer “refund” (0% against 100% on 4 items)" in beside) == bool(lost)
    assert re.search(rf"^region “1” +32/32 +{30 if lost else 32}/32", outcome.out, re.M)
    assert len(outcome.study["claims"]) == 1


@pytest.mark.parametrize("axis", ["prompt", "model"])
def test_a_margin_sets_each_prompt_or_model_against_the_first(server, axis):
    command = doors(server, 20)
    server.by_model["small"] = read_the_code
    sweep = "prompt=step_by_step,answer_only" if axis == "prompt" else f"model.name={server.name},small"
    outcome = run(*command, "system=raw", sweep, MARGIN)
    result = only_comparison(outcome)
    first, second = (cell["name"] for cell in outcome.study["protocol"]["cells"])
    assert (result["a"], result["b"], result["margin"], result["withheld"]) == (second, first, 0.2, [])
    assert ("answer_only" if axis == "prompt" else "small") in outcome.study["claims"][0].partition(":")[0]


@pytest.mark.parametrize(
    ("every", "expected", "step"),
    [(2, "No claim: worse", "keep raw"), (9, "No claim: not enough data", "run a larger holdout")],
)
def test_each_view_gives_the_same_reason_and_the_step_that_fits_it(server, every, expected, step):
    outcome = run(*doors(server, 30, lost=lambda number: number % every == 0), MARGIN)
    assert verdict(outcome) == expected and f"Next: {step}" in outcome.out
    assert (every == 9) == bool(re.search(r"a new holdout of about \d+ items", outcome.out))
    [page] = recbench("report", outcome.folder, "--format", "markdown").out.split()
    assert outcome.out.splitlines()[0] in Path(page).read_text()


def test_the_report_of_a_failed_regression_gate_says_so_first(server):
    command = [*doors(server, 4, lost=lambda _: True), "phase=development", "regression.against_raw=true"]
    outcome = run(*command, code=3)
    assert outcome.out.startswith("The regression gate failed.")
    for page in recbench("report", outcome.folder, "--output", "out").out.split()[:2]:
        text = Path(page).read_text()
        assert text.index("The regression gate failed.") < text.index("No pick") < text.index("passed")


def test_the_verifier_refuses_a_forged_weight_stake_level_or_chance_level(server):
    command = doors(server, 1)
    own_items(*door_rows(50), *door_rows(52, questions=2)[-4:])
    folder = run(*command, MARGIN, STOP).folder
    study, rows = load(folder)
    [result] = study["comparisons"]
    assert result["stopped_early"] and study["claims"]
    forgeries = {"weigh": "groups", "largest_group": 1, "planned_items": 52, "mean_stake": result["mean_stake"] / 2}
    for key, value in (forgeries | {"level": 0.1, "chance_level": 0.0, "b_unknown": 1}).items():
        forge(copy := Path(shutil.copytree(folder, key)), study | {"comparisons": [result | {key: value}]}, rows)
        assert f"comparisons.0.{key}" in recbench("verify", copy).expect(1).out
