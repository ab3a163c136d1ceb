"""What Inspect and lm-eval write."""

import json
import zipfile
from pathlib import Path

import pytest

from tests.compare.files import compared, counts, csv, doc, inspect_log, lm_eval_log, notes, refused, sample, table
from tests.support import shared

ERROR = {"message": "TimeoutError()"}


def all_right(n=3):
    return inspect_log("right.json", [sample(at, "C") for at in range(n)])


def case(name):
    return Path(__file__).with_name("cases") / name


@pytest.mark.parametrize(("value", "score"), [("N", 0), ("P", 0.5), ("yes", 1), (False, 0), ("0.25", 0.25)])
def test_inspects_values_have_its_own_meaning(value, score):
    assert compared(inspect_log("a.json", [sample(0, value)]), all_right(1))["difference"] == score - 1


def test_an_errored_sample_counts_as_0_or_is_left_out_and_either_is_said():
    log = inspect_log("a.json", [sample(0, "C"), sample(1, None, error=ERROR), sample(2, "C", error=ERROR)])
    result = compared(log, all_right())
    assert (*counts(result), result["errored_a"], result["left_out"]) == (3, 0, 1, ["1", "2"], [])
    assert "counted as 0 unless you give --errors drop (1): 1" in notes(result)
    assert "counted with their logged score (1): 2" in notes(result)
    dropped = compared(log, all_right(), "--errors", "drop")
    assert (*counts(dropped), dropped["left_out"], dropped["unpaired_b"]) == (1, 0, 0, ["1", "2"], [])
    assert "Errored in a.json, so left out (2): 1, 2" in notes(dropped)


def test_an_errored_epoch_leaves_the_others():
    log = inspect_log("a.json", [sample(0, "C"), sample(0, None, epoch=2, error=ERROR)])
    assert compared(log, all_right(1))["difference"] == -0.5
    dropped = compared(log, all_right(1), "--errors", "drop")
    assert (dropped["difference"], dropped["method"]) == (0, "betting")
    assert "0 (1 of 2)" in notes(dropped)


def test_unfinished_and_unscored_samples_are_left_out_by_name():
    samples = [sample(0, "C"), sample(1, None, error={"message": "CancelledError()"}), sample(2, float("nan"))]
    result = compared(inspect_log("a.json", samples, status="cancelled"), all_right())
    assert (*counts(result), result["left_out"], result["errored_a"]) == (1, 0, 0, ["1", "2"], [])
    assert "a.json is the log of a run that was cancelled" in notes(result)
    assert "was cancelled" in refused(inspect_log("a.json", [], status="cancelled"), all_right())
    other = inspect_log("b.json", [sample(0, None), sample(1, "C")])
    assert "No item has a score on both sides" in refused(inspect_log("a.json", samples), other)


def test_an_archive_with_no_header_and_a_sample_in_parts():
    with zipfile.ZipFile("a.eval", "w") as archive:
        archive.writestr("samples/0_epoch_1.json", json.dumps(sample(0, "I", metadata={"group": "x"})))
        archive.writestr("samples/1_epoch_1/sample.json", json.dumps(sample(1, "C")))
        archive.writestr("samples/1_epoch_1/metadata.json", '{"group": "x"}')
        archive.writestr("samples/1_epoch_1/events/0.json", "[]")
    result = compared("a.eval", all_right(2))
    assert (*counts(result), result["groups"]) == (2, 0, 1, 1)
    assert "has not finished" in notes(result)


def test_another_reducer_than_the_mean_is_named():
    log = inspect_log("a.json", [sample(0, "C"), sample(0, "I", epoch=2)], eval={"config": {"epochs_reducer": ["max"]}})
    assert "reduces its epochs by max" in notes(compared(log, log))


def test_each_key_of_a_dict_is_a_score():
    log = inspect_log("a.json", [sample(0, {"em": "I", "f1": 0.75})])
    assert "has the scores match.em, match.f1" in refused(log, all_right(1))
    assert compared(log, all_right(1), "--score", "f1")["difference"] == -0.25
    assert compared(log, log, "--score-a", "match.f1", "--score-b", "em")["difference"] == 0.75
    assert "no single score named match" in refused(log, log, "--score", "match")


def test_a_side_with_one_score_may_call_it_otherwise():
    both = lm_eval_log("both.jsonl", [doc(0, 1, acc_norm=0)])
    result = compared(both, all_right(1), "--score", "acc_norm")
    assert (result["score_a"], result["score_b"], result["difference"]) == ("acc_norm", "match", -1)
    assert "right.json has no score named acc_norm, so its score named match is used" in notes(result)
    assert "no single score named acc_norm" in refused(
        both, lm_eval_log("one.jsonl", [doc(0, 1)]), "--score", "acc_norm"
    )
    assert "no single score named typo" in refused(all_right(1), all_right(1), "--score", "typo")


def test_the_oldest_lm_eval_files_are_one_array():
    old = table("old.jsonl", json.dumps([doc(at, at % 2) for at in range(3)], indent=2))
    assert counts(compared(old, all_right())) == (3, 0, 2)
    other = lm_eval_log("other.jsonl", [doc(0, 1, doc={"text": "Another."})])
    assert "content differs" in refused(old, other)


def test_unnamed_filters_are_numbered_and_never_averaged():
    old = lm_eval_log("old.jsonl", [doc(0, 0), doc(1, 0), doc(0, 1), doc(1, 0)])
    new = lm_eval_log("new.jsonl", [doc(at, 1, filter=name) for name in ("strict", "loose") for at in range(2)])
    assert "has the filters 1, 2. It does not name them" in refused(old, new)
    assert counts(compared(old, new, "--filter-a", "2", "--filter-b", "loose")) == (2, 0, 1)
    file = csv("t.csv", "id,score", [(0, 1)])
    assert "--filter has no effect" in notes(compared(file, file, "--filter", "strict"))


@pytest.mark.parametrize(
    ("a", "b", "options", "expected", "said"),
    [
        ("inspect_noanswer.json", "inspect_plain.json", [], (3, 0, 1), ""),
        ("inspect_one_errored.json", "inspect_plain.json", [], (3, 0, 1), "counted as 0"),
        ("inspect_cancelled.json", "inspect_plain.json", [], (2, 0, 1), "was cancelled"),
        ("inspect_two_epochs_a.json", "inspect_two_epochs_b.json", [], (3, 1, 0), "has 2 epochs"),
        ("lmeval_no_filter_key_a.jsonl", "lmeval_no_filter_key_b.jsonl", ["--filter", "1"], (3, 0, 0), ""),
        ("lmeval_no_filter_key_a.jsonl", "inspect_noanswer.json", ["--filter", "2"], (3, 1, 0), ""),
    ],
)
def test_the_shared_cases(a, b, options, expected, said):
    result = compared(case(a), case(b), *options)
    assert counts(result) == expected
    assert said in notes(result)


def test_logs_that_the_harnesses_wrote():
    def log(name):
        return shared(f"peer-logs/{name}")

    assert counts(compared(log("lmeval_gsm8k_base.jsonl"), log("lmeval_gsm8k_tuned.jsonl"))) == (3, 1, 0)
    scored = log("inspect_popularity_b.eval")
    epochs = compared(log("inspect_log_streaming.eval"), scored)
    assert (epochs["n"], epochs["difference"], len(epochs["unpaired_b"])) == (2, -0.25, 8)
    assert "has no scores. Score it with `inspect score`" in refused(log("inspect_popularity_a.eval"), scored)
    assert "content differs" in refused(log("inspect_mmlu_a.eval"), log("inspect_log_read_sample.eval"))
