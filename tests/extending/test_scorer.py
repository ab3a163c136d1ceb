"""A plugin's scorer that calls a model."""

from pathlib import Path

import pytest

import recbench
from tests.scripted import completion, error
from tests.support import forge, load
from tests.support import recbench as command

PLUGIN = """
from recbench.plugins import Family, Item, Request, Score, Scorer, Task


class AskTheJudge(Scorer):
    def score(self, item, output):
        reply = yield Request.of(f"Does <{output.message.text}> mean <{item.reference}>?")
        return Score(reply.text == "yes")


class Weather(Family):
    def items(self, split, seed, source):
        for number in range(100):
            yield Item(f"day-{number}", Task(f"On day {number} it rained.", "How was the weather?"), f"wet {number}")

    def own_models(self):
        return ("judge",)

    def scorer(self, prompt):
        return AskTheJudge()
"""


@pytest.fixture
def judged(server):
    """The judge refuses the reply about day 1."""
    Path("weather.py").write_text(PLUGIN)
    files = {
        "family/weather": "kind: plugin\nplugin: weather.py",
        "model/judge": f"kind: openai\nname: judge\nhost: {server.host}\nprice_input: 1000\nretries: 0",
    }
    for name, text in files.items():
        Path("conf", name).parent.mkdir(parents=True)
        Path("conf", f"{name}.yaml").write_text(text)
    server.reply = lambda prompt: "It was rainy."
    server.by_model["judge"] = lambda prompt: "no" if "<wet 1>" in prompt else "yes"
    return [*server.model(), "family=weather", "family.n=3", "system=raw,truncate", "tracking.enabled=false"]


def calls_of_the_judge(server):
    return sum(body["model"] == "judge" for body, _ in server.requests)


def test_it_is_verified_without_being_asked_again(judged, server):
    study = recbench.run(*judged, "phase=holdout")
    assert study.rows().score.tolist() == [1, 0, 1] * 2
    assert calls_of_the_judge(server) == 3  # equal replies to one item share one verdict
    server.stop()
    assert recbench.load(study.path).verify(code="weather.py")
    assert calls_of_the_judge(server) == 3
    server.start()


def test_its_calls_are_no_part_of_a_sides_bill_and_count_against_a_cap(judged, server):
    with pytest.raises(recbench.RecbenchError, match=r"run\.max_cost=0\.01"):
        recbench.run(*judged, "run.max_cost=0.01")
    summary = recbench.run(*judged).summary()
    assert (summary.cost.tolist(), summary.calls.tolist()) == ([0, 0], [3, 3])


def test_a_failed_verdict_is_an_error_and_only_that_call_is_made_again(judged, server):
    judge = server.by_model["judge"]
    server.by_model["judge"] = lambda prompt: error(400, "no") if "<wet 2>" in prompt else judge(prompt)
    failed = recbench.run(*judged, "system=raw").rows()
    assert failed.error.notna().tolist() == [False, False, True]
    assert failed.reply[2] == "It was rainy."
    server.by_model["judge"], server.requests = judge, []
    assert recbench.run(*judged, "system=raw").rows().score.tolist() == [1, 0, 1]
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("edit", "failure"),
    [
        (lambda row: row.update(score=1.0, correct=True), "score: says 1.0, but should be 0.0"),
        (lambda row: row.pop("scorer_calls"), "scorer_calls: are not what the scorer asks"),
        (lambda row: row["scorer_calls"][0].update(reply="yes"), "scorer_calls.0.reply_sha256: says"),
        (lambda row: row["scorer_calls"].append(row["scorer_calls"][0]), "a call that the scorer does not make"),
    ],
)
def test_a_score_must_follow_from_the_recorded_verdict(judged, edit, failure):
    folder = recbench.run(*judged).path
    study, rows = load(folder)
    edit(rows[1])
    forge(folder, study, rows)
    assert failure in command("verify", folder, "--code", "weather.py").expect(1).out


@pytest.mark.parametrize(
    "reply", [completion(None, "length", reasoning_content="Well"), completion(None, "stop", refusal="No.")]
)
def test_a_judge_that_gives_no_verdict_makes_unknown_outcomes_and_no_claim(judged, server, reply):
    server.by_model["judge"] = lambda prompt: reply
    study = recbench.run(*judged, "phase=holdout", "policy.margin=0.9")
    assert study.rows().no_verdict.str.contains("the scorer's model judge").all()
    assert study.claims == []


def test_a_scorer_without_a_yield_just_returns_its_score(judged):
    Path("weather.py").write_text(
        PLUGIN.replace("reply = yield", "reply = output.message #").replace("yes", "It was rainy.")
    )
    assert recbench.run(*judged).rows().score.tolist() == [1] * 6


def test_a_checker_file_that_it_would_ignore_is_refused(judged):
    Path("never.py").write_text("check = lambda reply, expected: False")
    with pytest.raises(recbench.UsageError, match="has a scorer of its own"):
        recbench.run(*judged, "family.checker_file=never.py")
