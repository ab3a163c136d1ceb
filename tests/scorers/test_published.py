"""The checkers beside other people's verdicts."""

import json
import random

import pytest

import recbench
from tests.support import shared


def lines(name):
    return [json.loads(line) for line in shared(name).read_text("utf-8").splitlines()]


def test_number_agrees_with_gsm8ks_published_verdicts():
    agreements = [
        recbench.check("number", sample["solution"], row["ground_truth"].rpartition("A:")[2]) == sample["is_correct"]
        for row in lines("data/gsm8k_model_solutions.jsonl")
        for sample in row.values()
        if isinstance(sample, dict)
    ]
    assert len(agreements) == 5276
    assert sum(agreements) >= 5271


def test_number_accepts_every_reference_solution_of_gsm8k():
    solutions = [row["answer"] for row in lines("data/gsm8k_test.jsonl")]
    assert sum(recbench.check("number", each, each.rpartition("####")[2]) for each in solutions) == 1319


def perturbed(rng, answer, context):
    words, others = answer.split(), context.split()
    changes = [
        lambda: answer.upper(),
        lambda: f"The {answer}.",
        lambda: f' "{answer}" \n',
        lambda: "-".join(words),
        lambda: " ".join(words[1:]),
        lambda: " ".join(words + words[:1]),
        lambda: " ".join(rng.sample(words, len(words))),
        lambda: " ".join([*rng.sample(others, 4), *words]),
        lambda: " ".join(rng.sample(others, 3)),
        lambda: f"It’s “{answer}” – an answer",
    ]
    return rng.choice(changes)()


def test_squad_and_squad_f1_equal_torchmetrics_on_perturbed_xquad_answers():
    from torchmetrics.functional.text import squad

    articles = json.loads(shared("data/xquad.en.json").read_bytes())["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    answers = [
        (each["answers"][0]["text"], paragraph["context"]) for paragraph in paragraphs for each in paragraph["qas"]
    ]
    rng, scores = random.Random(0), set()
    for answer, context in rng.sample(answers, 1000):
        reply = perturbed(rng, answer, context)
        theirs = squad({"id": "0", "prediction_text": reply}, {"id": "0", "answers": {"text": [answer]}})
        assert recbench.score("squad", reply, answer) == theirs["exact_match"].item() / 100
        assert recbench.score("squad_f1", reply, answer) == pytest.approx(theirs["f1"].item() / 100, abs=1e-6)
        scores.add(theirs["f1"].item())
    assert len(scores) > 20
