"""Graded scores, advice on the checker, and changing it."""

from pathlib import Path

import pytest

from tests.support import forge, own_items, recbench, run


def piers(count=4):
    return own_items(*(f"Ferry {k} leaves from pier K4.,Which pier has ferry {k}?,K4" for k in range(count)))


def own_checker(result):
    Path("mine.py").write_text(f"import re, numpy\ndef check(reply, expected):\n    return {result}")
    return "family.checker=mine.py"


def test_a_users_score_is_averaged_and_right_only_at_one(server):
    outcome = run(*server.model(), *piers(2), own_checker("0.57"))
    assert [(row["score"], row["correct"]) for row in outcome.rows] == [(0.57, False)] * 2
    assert (outcome.summary["raw"]["mean_score"], outcome.summary["raw"]["accuracy"]) == (0.57, 0)
    assert "0.570" in outcome.out
    assert "count only a score of 1" in outcome.out
    assert run(*server.model(), *piers(2), own_checker("0.57"), "family.checker_version=1").rows[0]["correct"]
    forge(outcome.folder, outcome.study, [row | {"score": 0.9} for row in outcome.rows])
    assert "score: says 0.9" in recbench("verify", outcome.folder, "--code", "mine.py").expect(1).out


@pytest.mark.parametrize(("result", "score"), [("re.search('', reply)", 1), ("None", 0), ("numpy.float32(0.5)", 0.5)])
def test_what_a_checker_usually_returns_is_a_score(server, result, score):
    assert run(*server.model(), *piers(1), own_checker(result)).rows[0]["score"] == score


@pytest.mark.parametrize("result", ["85", "float('nan')", "(False, 'why')"])
def test_what_is_no_score_is_refused(server, result):
    assert "a score from 0 to 1" in run(*server.model(), *piers(1), own_checker(result), code=2).err


def test_wordy_replies_name_a_checker_and_trying_it_asks_nothing_again(server):
    server.reply = lambda _: "It leaves from pier K4."
    command = [*server.model(), *piers()]
    assert (
        "contain the answer, on 4 of 4 items in raw. If a sentence may hold it, try family.checker=contains"
        in run(*command).out
    )
    asked = len(server.requests)
    for checker, score in (("contains", 1), ("f1", 1 / 3), ("exact", 0)):
        outcome = run(*command, f"family.checker={checker}")
        assert outcome.summary["raw"]["mean_score"] == pytest.approx(score)
        assert ("contain the answer" in outcome.out) == (score < 1)
    assert len(server.requests) == asked


def test_replies_without_a_digest_serve_only_another_checker_on_the_same_host(server, other_server):
    def asked(own, *overrides):
        before = len(own.requests)
        run(*own.model(), *piers(), *overrides)
        return len(own.requests) - before

    assert [asked(server), asked(server)] == [4, 4]
    assert asked(server, "family.checker=contains", "run.cache=false") == 4
    assert [asked(server, "phase=holdout", f"family.checker={each}") for each in ("squad", "f1")] == [4, 4]
    assert asked(other_server, "family.checker=contains") == 4


def test_a_corrected_checker_goes_on_from_the_calls_of_the_broken_one(server):
    run(*server.model(), *piers(1), own_checker("1 / 0"), code=2)
    assert run(*server.model(), *piers(1), own_checker("True")).rows[0]["correct"]
    assert len(server.requests) == 1


def test_the_prompts_own_marker_counts_as_one(server):
    server.reply = lambda _: "9 * 2 = 18\nAnswer: $18, from 9 eggs"
    items = own_items("c,How much?,18", "c,How much now?,9")
    command = [*server.model(), *items, "family.checker=number", "prompt=step_by_step"]
    assert [row["correct"] for row in run(*command).rows] == [True, False]
    assert [row["correct"] for row in run(*command, "family.checker_version=1").rows] == [False, True]
