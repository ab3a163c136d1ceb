import shutil
import sqlite3
from pathlib import Path

import pytest

from recbench.config.catalog import SHIPPED
from recbench.config.cells import short_names
from recbench.tokens import count_tokens
from tests.config.support import composed, write_config
from tests.scripted import careful_reader
from tests.support import own_items, own_pipeline, recbench, run

pytestmark = pytest.mark.slow

FEW_SHOT = """
system: You read {context}.
template: "Q: {question}"
examples:
  - {question: "Which version?", answer: 1.10}
"""


def pairs(outcome):
    return [(each["a"], each["b"]) for each in outcome.study["comparisons"]]


@pytest.fixture
def two_prompts(server):
    """`good` is right on every item, and `bad` on none."""
    write_config("prompt/good", 'template: "{context} Question: {question}"')
    write_config("prompt/bad", 'template: "{context} {question}"')
    return [*server.model(), "prompt=good,bad", "phase=holdout", "family.n=10", "family.records=8"]


@pytest.mark.parametrize("kind", ["openai", "ollama", "vllm"])
def test_the_system_message_and_the_examples_are_sent_and_counted(server, kind):
    write_config("prompt/few", FEW_SHOT)
    [row] = run(*server.model(kind), "prompt=few", *own_items("{question},why,a")).rows
    sent = [(each["role"], each["content"]) for each in server.requests[-1][0]["messages"]]
    assert sent == [
        ("system", "You read {question}."),
        ("user", "Q: Which version?"),
        ("assistant", "1.10"),
        ("user", "Q: why"),
    ]
    assert row["total_tokens"] == sum(count_tokens(text) for text in [*(text for _, text in sent), row["reply"]])
    assert row["billed_tokens"] == count_tokens("{question}")


def test_step_by_step_brings_its_limit_and_is_judged_on_its_last_line(server):
    server.reply = lambda text: "Maybe b or c.\n**Answer:** a" if "step by step" in text else "b"
    outcome = run(*server.model(), "prompt=answer_only,step_by_step", *own_items("c,q,a"))
    assert sorted(body["max_tokens"] for body, _ in server.requests) == [512, 1024]
    assert pairs(outcome) == [("raw prompt=answer_only", "raw prompt=step_by_step")]
    assert [(row["prompt"], row["correct"]) for row in outcome.rows] == [("answer_only", False), ("step_by_step", True)]
    assert outcome.rows[1]["reply"].startswith("Maybe")
    [model] = composed("prompt=step_by_step", "model.max_new_tokens=99")["model"].values()
    assert model["max_new_tokens"] == 99


def test_a_claim_names_both_prompts_and_is_data(two_prompts):
    study = run(*two_prompts, "prompt=bad,good").study
    [claim], [data] = study["claims"], study["claim_data"]
    assert claim.startswith("the prompt good is better than the prompt bad:")
    assert (data["subject"], data["other"], data["difference"]) == ("raw prompt=good", "raw prompt=bad", 1)


def test_the_ledger_knows_a_prompt_by_its_content(two_prompts):
    def history(*overrides):
        [result] = run(*two_prompts, *overrides).study["comparisons"]
        return result["holdout_number"], "already used" in " ".join(result["withheld"])

    shutil.copy("conf/prompt/good.yaml", "conf/prompt/renamed.yaml")
    write_config("prompt/edited", 'template: "{context} {question} Be brief."')
    small = "family.n=2"  # too few for a claim, which would reset the count
    assert history(small) == (1, False)
    assert history(small, "prompt=renamed,bad", "seed=2") == (2, False)
    assert history(small, "prompt=good,answer_only") == (3, True)
    assert history("prompt=good,edited", "seed=3") == (4, False)
    assert history("prompt=good,bad", "seed=4") == (1, False)
    assert "raw prompt=good: 10/10" in recbench("history").expect(0).out


def test_another_prompt_buys_two_systems_no_new_first_holdout(two_prompts):
    systems = [*two_prompts, "system=raw,truncate", "budget=50"]
    prompts = enumerate(["default", "good", "bad", "default"], 1)
    outcomes = [run(*systems, f"prompt={prompt}", f"seed={seed}") for seed, prompt in prompts]
    assert [each.study["comparisons"][0]["holdout_number"] for each in outcomes] == [1, 2, 3, 4]


def test_rewording_one_sides_prompt_buys_two_systems_no_new_first_holdout(two_prompts):
    def number(prompt, seed):
        declared = f"comparisons=[{{a:{{system:raw,prompt:{prompt}}},b:{{system:truncate,prompt:bad}}}}]"
        outcome = run(*two_prompts, "system=raw,truncate", f"prompt={prompt},bad", f"seed={seed}", declared)
        return outcome.study["comparisons"][0]["holdout_number"]

    assert [number("good", 1), number("answer_only", 2)] == [1, 2]


def test_a_declared_side_may_name_a_prompt(two_prompts):
    declared = "comparisons=[{a:{prompt:bad},b:{prompt:good}}]"
    outcome = run(*two_prompts, "system=raw,truncate", "family.n=1", declared)
    assert pairs(outcome) == [(f"{system} prompt=bad", f"{system} prompt=good") for system in ("raw", "truncate")]
    assert "Did you mean good?" in run(*two_prompts, declared.replace("good", "goood"), code=2).err


def test_prompts_are_logged_to_mlflow(two_prompts):
    recbench(*two_prompts, "family.n=1").expect(0)
    with sqlite3.connect("mlruns/mlflow.db") as store:
        params = set(store.execute("select key, value from params"))
    assert {("prompt", "good"), ("prompt", "bad"), ("with.prompt.template", "{context} {question}")} <= params


@pytest.mark.parametrize("key", ["family.prompt", "family.recovery.prompt", "prompt.template"])
def test_a_sweep_of_texts_is_compared_under_readable_labels(server, key):
    server.reply = lambda text: careful_reader(text) if "carefully" in text else "?"
    texts = "'{context} Question: {question} Read it/carefully, please.','{context} Question: {question} Be quick.'"
    outcome = run(*server.model(), f"{key}={texts}", "family.n=3")
    names = [f"raw prompt={name}" for name in ("read_it_carefully_please", "be_quick")]
    assert (pairs(outcome), outcome.study["comparisons"][0]["a_only"]) == ([tuple(names)], 3)


def test_a_system_message_is_compared_with_none(server):
    outcome = run(*server.model(), "prompt.system=null,'Be brief, please.'", "family.n=1")
    assert pairs(outcome) == [("raw prompt=none", "raw prompt=be_brief_please")]
    assert sorted(len(body["messages"]) for body, _ in server.requests) == [1, 2]


def test_the_regression_gate_finds_a_prompt_that_brought_its_limit_to_a_sweep(server):
    server.reply = lambda text: "Answer: a" if "step by step" in text else "b"
    command = [*server.model(), *own_items("c,q,a")]
    baseline = f"regression.baseline={run(*command, 'prompt=answer_only,step_by_step').folder}"
    server.reply = lambda _: "b"
    assert "fell from 1.000" in run(*command, "prompt=step_by_step", baseline, code=3).err
    assert "no cell for raw prompt=default" in run(*command, "prompt=default,answer_only", baseline, code=3).err


def test_a_prompt_that_lowers_a_limit_or_never_retrieves_gets_a_notice():
    write_config("model/thinker", "kind: openai\nname: t\nmax_new_tokens: 4000\n")
    notices = recbench("model=thinker", "system=bm25", "prompt=step_by_step", "--cfg", "job").expect(0).err
    assert "512 tokens and not its own 4000" in notices
    assert "does not mention RETRIEVE" in notices


def test_texts_that_read_alike_get_distinct_names():
    assert list(short_names(["Be brief!", "Be brief.", "Be brief, always"]).values()) == [
        "plain_1",
        "plain_2",
        "always",
    ]


def test_items_without_a_context_need_no_column_and_no_placeholder(server):
    items = own_items("Why?,a,x", header="question,answer,topic")
    for prompt in ("prompt.template={question}", "family.prompt={question}", "prompt=answer_only", "prompt=default"):
        assert "If it is one of topic" in run(*server.model(), *items, prompt).err
        assert server.prompts[-1].startswith("Why?")
    assert "prompt=answer_only" in run(*server.model(), *items, "family.items_version=1", code=2).err


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["prompt.template={question}"], "has no {context}"),
        (["family.prompt={question}"], "has no {context}"),
        (
            [
                "prompt.system={context}",
                "prompt.template={question}",
                "prompt.examples=[{context:c,question:q,answer:a}]",
            ],
            "The examples have a context",
        ),
        (["prompt.template={context}"], "It needs {question}"),
        (["prompt=step_by_stp"], "Did you mean step_by_step?"),
        (["prompt.sytem=x"], "Did you mean prompt.system?"),
        (["prompt.examples=[{question:q}]"], "prompt.examples.0.answer is not set"),
        (["prompt=answer_only", "family.prompt={context}{question}"], "would do nothing"),
        (["prompt=answer_only", "family.prompt='a {question}','b {question}'"], "Sweep one of them"),
    ],
)
def test_a_mistake_leaves_the_holdout_sealed(server, overrides, message):
    assert message in run(*server.model(), "phase=holdout", *overrides, code=2).err
    assert not Path("protocols/ledger.jsonl").exists()


def test_a_pipeline_is_not_compared_with_itself_across_prompts(two_prompts):
    outcome = run(*two_prompts, own_pipeline("answer = lambda c, q, llm: 'a'"), "family.n=1")
    assert pairs(outcome) == []
    assert "is not given the prompt" in outcome.err


def test_a_released_primary_config_needs_no_prompt_and_takes_one():
    write_config("config", (SHIPPED / "config.yaml").read_text().replace("  - prompt: default\n", ""))
    assert list(composed()["prompt"]) == ["default"]
    assert list(composed("prompt=default,answer_only")["prompt"]) == ["default", "answer_only"]


def test_an_experiment_names_a_prompt():
    write_config("experiment/mine", "prompt: answer_only\n")
    assert composed("+experiment=mine", "prompt.system=Be brief, ${always}.")["prompt"]["answer_only"]["system"] == (
        "Be brief, ${always}."
    )


def offered_retrieval(outcome):
    return {row["system"] for row in outcome.rows if "RETRIEVE" in row["calls"][0]["prompt"]}


def test_records_offers_retrieval_only_to_a_system_that_acts_on_it(server):
    systems = ["system=raw,truncate,bm25", "system.trigger=model,tool,always,never"]
    outcome = run(*server.model(), *own_items("c,q,a"), *systems)
    assert len(outcome.rows) == 6
    assert offered_retrieval(outcome) == {"bm25"}
    assert "RETRIEVE" not in outcome.err


@pytest.mark.parametrize(
    ("override", "offered"),
    [
        ("family.items_version=3", {"raw", "bm25"}),
        ("family.prompt={context} {question} Or say RETRIEVE.", {"raw", "bm25"}),
        ("family.prompt={context} {question}", set()),
    ],
)
def test_an_earlier_version_and_a_users_prompt_are_the_same_for_all_with_a_notice(server, override, offered):
    outcome = run(*server.model(), *own_items("c,q,a"), "system=raw,bm25", override)
    assert offered_retrieval(outcome) == offered
    assert "RETRIEVE" in outcome.err


def test_a_reference_that_would_take_the_offer_no_longer_loses(server):
    server.reply = lambda text: "RETRIEVE" if "RETRIEVE" in text else "a"
    command = [*server.model(), *own_items("c,q,a")]
    assert run(*command).rows[0]["correct"]
    assert not run(*command, "family.items_version=3").rows[0]["correct"]
