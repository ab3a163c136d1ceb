"""A reply that the token limit left without an answer decides no claim."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbench.analysis.betting import Horizon
from recbench.analysis.conclusions import compare
from recbench.analysis.evidence import Evidence, Outcome
from recbench.formats.reading import read_study
from recbench.stats import mcnemar
from tests.scripted import completion
from tests.support import REPOSITORY, forge, load, own_items, recbench, run

INDEPENDENT = "family.independent_questions=true"
THINKING = completion(None, "length", reasoning_content="Let me see")


def holdout(server, rival_reply, *more):
    """The first model is right on all 20 items. `rival_reply` is given an item's number."""
    server.reply = lambda _: "yes"
    server.by_model["rival"] = lambda prompt: rival_reply(int(prompt.partition("pump ")[2][:2]))
    items = own_items(*(f"All is well.,Is pump {number:02} well?,yes" for number in range(20)))
    return run(*server.model(), f"model.name={server.name},rival", *items, "phase=holdout", INDEPENDENT, *more)


def test_a_model_that_reasons_past_its_limit_is_not_declared_worse(server):
    outcome = holdout(server, lambda _: THINKING)
    [comparison] = outcome.study["comparisons"]
    assert (comparison["a_only"], comparison["p_if_answered"], outcome.study["claims"]) == (20, 1, [])
    assert "Next: raise model.max_new_tokens" in outcome.out
    for file in recbench("report", outcome.folder, "--output", "out").expect(0).out.split():
        assert file.endswith(".csv") or "Warning: Replies ended at the token limit" in Path(file).read_text()


@pytest.mark.parametrize(("wrong", "claims"), [(5, 0), (6, 1)])
def test_a_claim_stands_only_if_it_would_with_those_replies_right(server, wrong, claims):
    outcome = holdout(server, lambda number: "no" if number < wrong else THINKING)
    assert outcome.study["comparisons"][0]["p_if_answered"] == pytest.approx(mcnemar(wrong, 0))
    assert len(outcome.study["claims"]) == claims


def test_steps_that_never_reach_their_answer_line_count_too(server):
    outcome = holdout(server, lambda _: completion("First, we look at", "length"), "prompt=step_by_step")
    assert (outcome.study["summary"][1]["causes"]["token_limit"], outcome.study["claims"]) == (20, [])


def test_reasoning_without_a_tag_counts_too(server):
    def reply(number):
        return completion("Okay, so the user wants", "length") if number < 10 else "yes"

    outcome = holdout(server, reply)
    assert {row["cause"] for row in outcome.rows} == {None, "bad_format"}
    assert "Warning: Replies ended" in outcome.out.partition("Results")[0]
    assert outcome.study["claims"] == []


def test_one_wordy_miss_gets_no_warning(server):
    outcome = holdout(server, lambda number: completion("Okay, so the user wants", "length") if number == 0 else "yes")
    assert "Warning: Replies ended" not in outcome.out


def test_the_verifier_refuses_a_study_that_hides_the_cause(server):
    folder = holdout(server, lambda _: THINKING).folder
    study, rows = load(folder)
    forge(folder, study, [row | {"cause": "bad_format"} if row["cause"] else row for row in rows])
    assert "should be 'token_limit'" in recbench("verify", folder).expect(1).out


ENDINGS = st.sampled_from(["right", "wrong", "cut off"])


@pytest.mark.parametrize("sample", ["used", "margin"], ids=["better", "no worse"])
@given(st.lists(st.tuples(ENDINGS, ENDINGS), max_size=12), st.randoms())
def test_no_way_of_answering_the_cut_off_items_gives_a_larger_p(sample, pairs, rng):
    protocol = read_study(next(REPOSITORY.glob(f"tests/formats/v5/project/outputs/{sample}-*"))).protocol

    def result(pairs):
        evidence = Evidence(protocol.comparisons[0].margin, Horizon.of([1] * len(pairs), "items"))
        for item, pair in enumerate(pairs):
            scores = [(float(each == "right"), float(each != "wrong")) for each in pair]
            evidence.add(item, [tuple(Outcome(item, item, now, best) for now, best in scores)])
        return compare(protocol, [evidence], (), (), {})[0]

    pairs = [("right", "wrong")] * 13 + pairs
    answered = [[rng.choice(["right", "wrong"]) if each == "cut off" else each for each in pair] for pair in pairs]
    assert result(answered).p_adjusted <= result(pairs).p_if_answered + 1e-12
