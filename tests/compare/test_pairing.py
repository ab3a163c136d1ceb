"""Which item of A is which item of B."""

import pytest

from tests.compare.files import compared, counts, csv, doc, inspect_log, lm_eval_log, notes, refused, sample

RIGHT = [1, 0, 0, 1]


def from_one(**changes):
    return inspect_log("i.json", [sample(at + 1, score, asks=at, **changes) for at, score in enumerate(RIGHT)])


def bare(name, ids):
    return csv(name, "id,score", [(key, 1) for key in ids])


def test_ids_from_0_pair_with_ids_from_1_on_the_same_questions():
    docs = lm_eval_log("l.jsonl", [doc(at, score, target="") for at, score in enumerate(RIGHT)])
    for sides, offset in [((docs, from_one()), 1), ((from_one(), docs), -1)]:
        result = compared(*sides)
        assert (*counts(result), result["id_offset"], result["unpaired_a"]) == (4, 0, 0, offset, [])
        assert "are paired so" in notes(result)
    assert "content differs" in refused(docs, from_one(), "--id-offset", "0")


def test_varied_targets_are_evidence_too():
    file = csv("t.csv", "id,score,target", [(at, score, at + 1) for at, score in enumerate(RIGHT)])
    assert counts(compared(file, from_one())) == (4, 0, 0)


@pytest.mark.parametrize(("targets", "message"), [("yyyy", "--id-offset 1 if"), ("ynny", "content differs")])
def test_a_few_like_targets_are_no_evidence(targets, message):
    a, b = (csv(f"{at}.csv", "id,target,score", zip(range(at, at + 4), targets, RIGHT, strict=True)) for at in (0, 1))
    assert message in refused(a, b)
    assert counts(compared(a, b, "--id-offset", "1")) == (4, 0, 0)


@pytest.mark.parametrize("last", [3, 6, 9])
def test_without_evidence_the_user_gives_the_offset(last):
    a, b = bare("a.csv", range(6)), bare("b.csv", range(1, last + 1))
    assert "Give --id-offset 1 if A's 0 is B's 1" in refused(a, b)
    assert "Give --id-offset -1 if A's 1 is B's 0" in refused(b, a)
    assert compared(a, b, "--id-offset", "1")["n"] == min(6, last)
    assert compared(a, b, "--id-offset", "0")["n"] == min(5, last)


def test_a_side_that_only_lacks_item_0_is_not_shifted():
    a = inspect_log("a.json", [sample(at, "C") for at in range(4)])
    result = compared(a, inspect_log("b.json", [sample(at, "C") for at in range(1, 5)]))
    assert (result["id_offset"], result["unpaired_a"], result["unpaired_b"], result["notes"]) == (0, ["0"], ["4"], [])
    assert "Equal ids are paired" in notes(compared(bare("a.csv", range(4)), bare("b.csv", range(1, 4))))


@pytest.mark.parametrize("asked", [[10, 11, 12, 13], [1, 2, 3, 4], [0, 1, 3, 2]])
def test_equal_ids_for_other_questions_are_refused(asked):
    docs = lm_eval_log("l.jsonl", [doc(at, 1, target="yes") for at in range(4)])
    log = inspect_log("i.json", [sample(at, "C", asks=number, target="yes") for at, number in enumerate(asked)])
    assert "3 (wording of the question)" in refused(docs, log)
    trusted = compared(docs, log, "--trust-ids")
    assert trusted["n"] == 4
    assert "3 (wording of the question)" in notes(trusted)


def test_another_wording_throughout_passes_on_varied_targets():
    file = csv("t.csv", "id,score,question,target", [(at, 1, f"What follows {at - 1}?", at) for at in range(1, 5)])
    result = compared(file, from_one())
    assert counts(result) == (4, 2, 0)
    assert "word every question differently" in notes(result)


def test_lm_evals_targets_match_those_of_other_harnesses():
    solved = lm_eval_log("l.jsonl", [doc(at, 1, target=f"Add them.\n#### {at + 1}") for at in range(4)])
    assert counts(compared(solved, from_one())) == (4, 2, 0)
    choices = lm_eval_log("l.jsonl", [doc(at, 1, target="1", arguments=[[], [], []]) for at in range(4)])
    assert counts(compared(choices, from_one(target="B"))) == (4, 2, 0)
    assert "(target)" in refused(choices, from_one(target="C"))


@pytest.mark.parametrize("own_ids", ["wxyz", "xxyy", "4321"])
def test_lm_evals_numbers_serve_where_its_docs_ids_do_not(own_ids):
    docs = [doc(at, RIGHT[at], doc={"id": key, "question": f"{at}+1"}) for at, key in enumerate(own_ids)]
    assert counts(compared(lm_eval_log("l.jsonl", docs), from_one())) == (4, 0, 0)
