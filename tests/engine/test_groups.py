import csv
from collections import Counter
from pathlib import Path

import pytest

from recbench.stats import wilson
from tests.engine.doors import door_rows, doors, only_comparison, read_the_code
from tests.support import own_items, own_pipeline, recbench, run


def test_three_lost_documents_are_no_claim_however_many_questions_they_have(server):
    outcome = run(*doors(server, 6, questions=5, lost=lambda number: number < 3))
    result = only_comparison(outcome)
    assert (result["method"], result["n"], result["groups"], result["a_only"]) == ("betting", 30, 6, 15)
    assert outcome.study["claims"] == []
    entry = outcome.summary["truncate"]
    assert (entry["wilson_low"], entry["wilson_high"]) == pytest.approx(wilson(3, 6))
    assert "With 6 groups in a cell" in outcome.out
    assert "groups would settle it" in outcome.out


def test_questions_that_are_declared_independent_give_a_claim_for_these_documents_only(server):
    outcome = run(*doors(server, 1, questions=8, lost=lambda _: True), "family.independent_questions=true")
    assert (only_comparison(outcome)["method"], only_comparison(outcome)["groups"]) == ("mcnemar", 8)
    assert "it holds for these documents only." in outcome.study["claims"][0]
    compared = recbench("compare", f"{outcome.folder}:raw", f"{outcome.folder}:truncate").expect(0)
    assert "these documents only" in compared.err


def test_equal_group_names_in_pooled_files_are_one_group_with_a_notice(server):
    for name in "ab":
        Path(f"{name}.csv").write_text(f"context,question,answer,group\n{name}1,q,x,1\n{name}2,q,x,{name}")
    sweep = ["system=raw,truncate", "family=records", "family.path=a.csv,b.csv"]
    outcome = run(*server.model(), *sweep, "comparisons=[{a: raw, b: truncate, pool_families: true}]")
    assert (only_comparison(outcome)["groups"], "1 groups are in more than one" in outcome.err) == (3, True)


def test_each_group_can_weigh_the_same_and_the_claim_says_so(server):
    command = doors(server, 1)
    rows = [f"{row},small {at}" for at, row in enumerate(door_rows(12, lost=lambda _: True))]
    own_items(*rows, *(f"{row},large" for row in door_rows(12, questions=3)), header="context,question,answer,group")
    outcome = run(*command, "policy.weigh=groups")
    result = only_comparison(outcome)
    assert (result["groups"], result["difference"], result["item_difference"]) == pytest.approx((13, 12 / 13, 12 / 48))
    assert "Weighted by items the difference is +25.0 points, which is not tested." in outcome.study["claims"][0]
    assert "Large and small groups disagree" in outcome.out


def test_contexts_that_differ_in_outer_white_space_are_one_group_and_blank_ones_stand_alone(server):
    items = own_items('"a\nb",q1,x', '"a\r\nb\n",q2,x', '" ",q3,x', '" ",q4,x')
    assert run(*server.model(), *items).summary["raw"]["groups"] == 3


def test_graded_scores_are_compared_as_scores(server):
    command = doors(server, 24, lost=lambda _: True)
    server.reply = lambda prompt: f"{read_the_code(prompt)} perhaps"
    outcome = run(*command, "family.checker=f1")
    result = only_comparison(outcome)
    assert (result["method"], result["difference"]) == ("betting", pytest.approx(2 / 3))
    assert "raw is better than truncate" in outcome.study["claims"][0]


def test_duplicate_rows_are_named_and_count_once(server):
    outcome = run(*server.model(), "system=raw,truncate", *own_items("a,q,x", "b,q,x", "a,q,x"))
    assert "line 4 repeats line 2" in outcome.err
    assert (only_comparison(outcome)["n"], only_comparison(outcome)["method"]) == (2, "mcnemar")


def groups_by_phase(*command):
    return [{row["group"] for row in run(*command, f"phase={phase}").rows} for phase in ("development", "holdout")]


def test_holdout_share_keeps_a_document_on_one_side(server):
    development, holdout = groups_by_phase(*server.model(), *own_items(*door_rows(10, 4)), "family.holdout_share=0.5")
    assert (len(development | holdout), development & holdout, bool(development and holdout)) == (10, set(), True)


def test_a_file_that_was_divided_row_by_row_stays_so_and_its_holdout_is_unused(server):
    command = [*server.model(), *own_items(*door_rows(4, 4)), "family.holdout_share=0.5"]
    used = {row["item_id"] for row in run(*command, "family.items_version=2").rows}
    outcome = run(*command, "phase=holdout")
    assert "that division is kept" in outcome.err
    assert len(used | {row["item_id"] for row in outcome.rows}) == len(used) + len(outcome.rows) == 16


def test_a_split_column_that_divides_a_document_is_warned_of(server):
    items = own_items("a,q1,x,dev", "a,q2,x,test", header="context,question,answer,split")
    assert "puts 1 groups (documents) in both phases" in run(*server.model(), *items).err


def test_repeats_are_separate_samples_that_count_once(server):
    command = doors(server, 4)
    server.reply = lambda prompt: (
        read_the_code(prompt) if server.requests[-1][0]["seed"] or "[...]" not in prompt else "?"
    )
    outcome = run(*command, "repeats=3", "model.temperature=1", "run.in_flight=1")
    assert Counter(body["seed"] for body, _ in server.requests) == {0: 8, 1: 8, 2: 8}
    assert [row["repeat"] for row in outcome.rows[:4]] == [0, 1, 2, 0]
    result = only_comparison(outcome)
    assert (result["method"], result["n"], result["difference"]) == ("betting", 4, pytest.approx(1 / 3))
    recbench("report", outcome.folder, "--format", "csv", "--output", ".").expect(0)
    assert [row["repeat"] for row in csv.DictReader(Path("rows.csv").read_text("utf-8-sig").splitlines())][:3] == [
        "0",
        "1",
        "2",
    ]
    again = run("rerun", outcome.folder)
    assert len(again.rows) == 24


def test_a_pipeline_that_votes_gets_other_seeds_in_each_repeat_and_replays(server):
    server.reply = lambda _: "x"
    system = own_pipeline("answer = lambda context, question, llm: max(llm(question).text for _ in range(2))")
    outcome = run(*server.model(), system, *own_items("a,q,x"), "repeats=2", "model.temperature=1")
    assert len({body["seed"] for body, _ in server.requests}) == 4
    recbench("verify", outcome.folder, "--replay", "all").expect(0)
    assert "without a replay" in recbench("verify", outcome.folder, "model.device=cpu").expect(2).err


def test_seeds_and_repeats_that_cannot_do_what_they_seem_to_say_so(server):
    command = [*server.model(), *own_items("a,q,x")]
    assert "pass repeats=3" in run(*command, "seed=1,2,3", "model.temperature=1").err
    assert "model.temperature is 0" in run(*command, "repeats=2").err


def test_spellings_of_one_group_are_one_group(server):
    names = ["Café 1", "cafe\u0301  1", "ＣＡＦÉ 1.", "Café 2"]
    items = own_items(*(f"c{at},q,x,{name}" for at, name in enumerate(names)), header="context,question,answer,group")
    outcome = run(*server.model(), *items)
    assert [row["group"] for row in outcome.rows] == ["Café 1", "Café 1", "Café 1", "Café 2"]
    assert "2 rows with another spelling" in outcome.err
