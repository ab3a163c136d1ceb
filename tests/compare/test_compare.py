"""lm-eval 0.4.13 and Inspect 0.3.298 wrote the files in logs/, on six items of which s1 and s4 were right."""

import json

import pytest

from tests.compare.files import LOGS, compared, refused, table
from tests.support import own_items, recbench, run


@pytest.mark.parametrize("log", ["lm-eval.jsonl", "inspect.eval", "inspect.json"])
def test_a_peers_log_pairs_with_a_table(log):
    result = compared(LOGS / log, table("t.csv", "ID;Score\ns0;1\ns1;1.0\ns2;true\ns3;1\ns4;0\ns5;0\n"))
    assert (result["n"], result["a_only"], result["b_only"]) == (6, 1, 3)


def test_the_two_peers_pair_with_each_other_and_lm_evals_numbers_serve_as_ids():
    result = compared(LOGS / "lm-eval.jsonl", LOGS / "inspect.eval")
    assert (result["n"], result["a_only"], result["b_only"]) == (6, 0, 0)
    assert compared(LOGS / "lm-eval.jsonl", table("t.jsonl", '{"id": 0, "score": 1}\n{"id": 1, "score": 0}'))["n"] == 2


def test_two_cells_give_the_studys_own_comparison(server):
    outcome = run(*server.model(), "system=raw,truncate")
    [own], result = outcome.study["comparisons"], compared(f"{outcome.folder}:raw", f"{outcome.folder}:truncate")
    keys = ["n", "a_only", "b_only", "p_exact", "p_adjusted", "difference", "low", "high"]
    assert [result[key] for key in keys] == [own[key] for key in keys]
    assert "raw; truncate" in recbench("compare", outcome.folder, outcome.folder).expect(2).err
    assert "STUDY:CELL" in refused(outcome.folder / "rows.jsonl", f"{outcome.folder}:raw")


def test_items_on_one_side_are_named():
    outcome = recbench("compare", table("a.csv", "id,score\n007,1\nx,1"), table("b.csv", "id,score\n7,1\nx,0")).expect(
        0
    )
    assert "Only in a.csv, so left out (1): 007" in outcome.err
    assert "Only in b.csv, so left out (1): 7" in outcome.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,score\ns1,1\ns1,0", "duplicate ids: s1"),
        ("id,score\ns1,1.5\ns2,\ns3,P\ns4,nan", "from 0 to 1: s1 ('1.5'), s2 (''), s3 ('P'), s4 ('nan')"),
        ("id,score,target\ns1,1,99", "content differs: s1 (target)"),
        ("id,score\nother,1", "share no id"),
        ("id,points\ns1,1", "no column score"),
    ],
)
def test_what_cannot_be_paired_is_refused_by_name(text, message):
    assert message in recbench("compare", LOGS / "inspect.eval", table("t.csv", text)).expect(2).err


def test_studies_with_the_same_ids_and_other_content_are_refused(server):
    folders = [run(*server.model(), "family.n=1", f"family.records={size}").folder for size in (10, 12)]
    assert "content differs" in recbench("compare", *folders).expect(2).err


def test_a_study_and_its_rows_give_their_groups(server):
    items = own_items("One text.,First?,1", "One text.,Second?,2", "Another.,Third?,3", ",Fourth?,4")
    outcome = run(*server.model(), *items)
    for side in (outcome.folder, outcome.folder / "rows.jsonl"):
        result = compared(side, outcome.folder)
        assert (result["n"], result["groups"], result["method"], result["difference"]) == (4, 3, "betting", 0)
    assert compared(outcome.folder, outcome.folder, "--independent")["method"] == "mcnemar"

    rows = [row | {"score": 1.0} for row in outcome.rows]
    again = [row | {"repeat": 1} for row in rows]
    again[0] |= {"score": 0.0, "error": "timeout"}
    once, twice = (table(f"{len(each)}.jsonl", "\n".join(map(json.dumps, each))) for each in (rows, again + rows))
    result = compared(once, twice)
    assert (result["item_difference"], result["errored_b"]) == (0.5 / 4, [rows[0]["item_id"]])
    assert compared(once, twice, "--errors", "drop")["difference"] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--margin 5", "0.05 is 5 points"),
        ("--margin 0", "not between 0 and 1"),
        ("--margin nan", "not between 0 and 1"),
        ("--group article", "Neither side has a field named article"),
        ("--group id --independent", "not allowed with"),
        ("--score score --score-a score", "--score is for both sides"),
        ("--score f1", "has no column f1"),
        ("--score-b f1", "has no column f1"),
        ("--filter-a none", "has no filters"),
        ("--id-offset 1", "needs whole numbers"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(options, message):
    file = table("t.csv", "id,score\nx,1")
    assert message in refused(file, file, *options.split())
