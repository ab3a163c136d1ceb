"""Groups, graded scores, repeats and the margin."""

import pytest

from tests.compare.files import compared, counts, csv, doc, inspect_log, lm_eval_log, notes, refused, sample, table
from tests.support import recbench


def sides(a_only, b_only, n):
    a = csv("a.csv", "id,score", [(at, int(not a_only <= at < a_only + b_only)) for at in range(n)])
    return a, csv("b.csv", "id,score", [(at, int(at >= a_only)) for at in range(n)])


def test_independent_items_get_the_exact_test():
    assert recbench("compare", *sides(6, 0, 10)).expect(0).out.splitlines()[2:] == [
        "10 paired items. Only A is right on 6, only B on 0.",
        "Difference +60.0 points (95% interval +15.6 to +83.2), exact two-sided p = 0.03125.",
    ]


@pytest.mark.parametrize(("figures", "p"), [((0, 0, 36), 0.0236), ((5, 5, 100), 0.0061), ((3, 6, 100), 0.0284)])
def test_a_margin_is_of_a_against_b_and_one_sided(figures, p):
    arguments = [*sides(*figures), "--margin", "0.1"]
    result = compared(*arguments)
    assert (result["method"], result["margin"]) == ("unconditional", 0.1)
    assert (result["p_exact"], result["p_adjusted"] / 2) == pytest.approx((p, p), abs=1e-4)
    assert (result["low"] > -0.1) == (p < 0.025)
    assert ("the data rule out that A is worse than B by 10" in recbench("compare", *arguments).out) == (p < 0.025)


@pytest.mark.parametrize("column", ["group", "Context", "article"])
def test_items_or_groups_weigh_the_same_and_an_empty_one_stands_alone(column):
    a = csv("a.csv", f"id,score,{column}", [*((at, 1, "x") for at in range(6)), (6, 0, ""), (7, 0, "")])
    b = csv("b.csv", "id,score", [(at, int(at == 7)) for at in range(8)])
    arguments = [a, b, *(["--group", column] if column == "article" else [])]
    assert compared(*arguments)["difference"] == pytest.approx(5 / 8)
    arguments += ["--weigh", "groups"]
    result = compared(*arguments)
    assert (*counts(result), result["groups"], result["method"]) == (8, 6, 1, 3, "betting")
    assert (result["difference"], result["item_difference"], result["p_exact"]) == (0, 5 / 8, 1)
    text = recbench("compare", *arguments).out
    assert "Every group weighs the same.\nIf every item weighed the same, the difference would be +62.5" in text
    alone = compared(a, b, "--independent")
    assert (alone["groups"], alone["method"], alone["difference"], alone["p_exact"]) == (8, "mcnemar", 5 / 8, 0.125)


def test_a_group_column_comes_before_the_context():
    file = csv("t.csv", "id,score,context,group", [(1, 1, "x", "g"), (2, 1, "x", "h"), (3, 1, "x", "")])
    assert (compared(file, file)["groups"], compared(file, file)["method"]) == (3, "mcnemar")
    assert "give --independent" in notes(compared(file, file, "--group", "context"))


def test_groups_that_are_spelt_alike_are_named():
    file = table("t.csv", "id,score,group\n1,1,The manual\n2,1,the  manual")
    assert "count apart: 'The manual', 'the  manual'" in notes(compared(file, file))


def test_items_that_either_side_puts_together_are_one_group():
    a, b = (
        csv(f"{names}.csv", "id,group,score", zip("1234", names, "1111", strict=True)) for names in ("xxyz", "zxxy")
    )
    result = compared(a, b)
    assert result["groups"] == 2
    assert "group the items differently" in notes(result)


def test_groups_come_from_inspects_metadata_and_lm_evals_doc():
    log = inspect_log("i.json", [sample(at, "C", metadata={"topic": at // 3}) for at in range(6)])
    docs = lm_eval_log("l.jsonl", [doc(at, 1, doc={"topic": at // 2}) for at in range(6)])
    assert [compared(each, each, "--group", "topic")["groups"] for each in (log, docs)] == [2, 3]


def test_graded_scores_get_the_betting_test():
    a = csv("a.csv", "id,score", [(at, '"0,75"') for at in range(40)])
    b = csv("b.csv", "id,score", [(at, 0.25 if at % 2 else 0.75) for at in range(40)])
    result = compared(a, b)
    assert (*counts(result), result["method"], result["difference"]) == (40, 20, 0, "betting", 0.25)
    assert compared(a, b, "--margin", "0.1")["p_exact"] < result["p_exact"] < 0.01
    assert 0 < result["low"] < 0.25 < result["high"]
    backwards = csv("backwards.csv", "id,score", [(at, 0.25 if at % 2 else 0.75) for at in reversed(range(40))])
    assert compared(backwards, a)["p_exact"] == result["p_exact"]
    assert compared(b, a, "--margin", "0.1")["p_exact"] == 1


def test_repeats_are_averaged_within_an_item_and_items_within_a_group():
    a = csv("a.csv", "id,repeat,group,score", [(1, 0, "x", 1), (1, 1, "x", 1), (1, 2, "x", 1), (2, 0, "x", 0)])
    result = compared(a, csv("b.csv", "id,score", [(1, 0), (2, 0)]))
    assert (result["n"], result["difference"]) == (2, 0.5)
    assert "a.csv has 1 to 3 epochs or repeats" in notes(result)


def test_means_that_differ_by_rounding_tie():
    a = table("a.csv", "id,epoch,score\nx,1,0.1\nx,2,0.2")
    assert counts(compared(a, table("b.csv", "id,score\nx,0.15"))) == (1, 0, 0)


@pytest.mark.parametrize(
    ("rows", "message"),
    [("x,1,1,Why?\nx,1,0,Why?", "duplicate ids: x"), ("x,1,1,Why?\nx,2,0,How?", "differ in their content")],
)
def test_repeats_are_different_answers_to_one_item(rows, message):
    file = table("t.csv", f"id,repeat,score,question\n{rows}")
    assert message in refused(file, file)
