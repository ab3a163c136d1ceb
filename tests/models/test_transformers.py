import json
import random
import shutil
from itertools import islice
from pathlib import Path

import pytest

from recbench.core.hashing import sha256_text
from recbench.core.item import Split
from recbench.core.messages import Request
from recbench.core.prompt import Prompt
from recbench.families.extraction import Extraction
from recbench.families.memory import Memory
from recbench.models.transformers import Transformers
from tests.support import finish, journaled, recbench, replies, run, start, wait_until

pytestmark = pytest.mark.real
SMOL, GRANITE = "HuggingFaceTB/SmolLM2-135M-Instruct", "ibm-granite/granite-4.0-350m"
FAST = ["model=smollm2_135m", "model.dtype=float32", "model.max_new_tokens=6"]


def answers(backend, prompts, at_once):
    found, waiting = {}, list(prompts)
    while len(found) < len(prompts):
        while waiting and len(prompts) - len(waiting) - len(found) < at_once:
            backend.submit(waiting[0], Request.of(waiting.pop(0)))
        found.update(backend.collect())
    return found


def opened(name, **settings):
    model = Transformers(kind="transformers", name=str(name), dtype="float32", device="cpu", **settings)
    return model.open(model.weights())


def saved(model, folder):
    model.save_pretrained(folder)
    for file in Transformers(kind="transformers", name=SMOL).folder().glob("tokenizer*"):
        shutil.copyfile(file, folder / file.name)
    return folder


@pytest.fixture
def tiny_qwen2(tmp_path):
    """Random weights, and the biases that the other tuned architectures lack."""
    import transformers

    transformers.set_seed(0)
    shape = {"hidden_size": 64, "intermediate_size": 80, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.Qwen2Config(vocab_size=49152, num_hidden_layers=2, eos_token_id=2, **shape)
    model = transformers.Qwen2ForCausalLM(config)
    for weight in model.parameters():
        weight.data.normal_(std=0.3)
    return saved(model, tmp_path / "tiny")


@pytest.fixture
def tiny_gpt2(tmp_path):
    """Random weights of an architecture that the tuned path does not know."""
    import transformers

    transformers.set_seed(0)
    config = transformers.GPT2Config(vocab_size=49152, n_embd=16, n_layer=1, n_head=2, eos_token_id=2, bos_token_id=1)
    return saved(transformers.GPT2LMHeadModel(config), tmp_path / "tiny")


@pytest.mark.parametrize("name", [SMOL, GRANITE, "tiny_qwen2"])
def test_the_tuned_path_gives_the_replies_of_plain_generate_in_any_batch_and_order(name, request):
    import transformers

    name = name if "/" in name else str(request.getfixturevalue(name))
    families = [Extraction(kind="extraction"), Memory(kind="memory")]
    tasks = [item.task for family in families for item in islice(family.items(Split.DEVELOPMENT, 1, ()), 2)]
    prompts = [Prompt(families[0].prompt).request(task.context, task.question).text for task in tasks]
    prompts += ["Hi", f"{tasks[0].context}\n\nRepeat the first sentence."]  # the last shares a prefix, as a retry does
    folder = Transformers(kind="transformers", name=name).folder()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    plain, expected = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32"), {}
    for prompt in prompts:
        chat = [{"role": "user", "content": prompt}]
        inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt", return_dict=True)
        output = plain.generate(**inputs, do_sample=False, max_new_tokens=12)
        expected[prompt] = tuple(output[0, inputs["input_ids"].shape[1] :].tolist())
    backend = opened(name, max_new_tokens=12, batch_tokens=200)
    assert type(backend).__name__ == "Batcher"
    for at_once in (1, 3, 8):
        random.Random(at_once).shuffle(prompts)
        backend.close()  # forgets the prefixes of the round before
        assert {prompt: each.token_ids for prompt, each in answers(backend, prompts, at_once).items()} == expected


def test_an_unknown_architecture_falls_back_and_says_so(tiny_gpt2):
    outcome = run(f"model.name={tiny_gpt2}", "family=logic", "family.n=3", "model.max_new_tokens=4")
    assert "falling back to generate" in outcome.err
    assert outcome.study["environment"]["runtimes"][0]["engine"] == "generate"
    assert str(tiny_gpt2) not in json.dumps(outcome.study["protocol"])
    recbench("verify", outcome.folder, "--replay", "all").expect(0)


def test_other_weights_or_another_dtype_reuse_nothing(tiny_gpt2):
    Path("t.csv").write_text(f"context,question,answer\nshort,q,a\n{'long ' * 2000},q,a\n")
    command = [f"model.name={tiny_gpt2}", "family=records", "family.path=t.csv", "model.max_new_tokens=2"]

    def calls_after(*more):
        outcome = run(*command, *more, code=1)
        assert "over the context" in outcome.rows[1]["error"]
        return sum(record["answer"]["error"] is None for record in journaled())

    assert [calls_after("model.dtype=float32") for _ in range(2)] == [1, 1]
    assert calls_after("model.dtype=bfloat16") == 2
    data = bytearray((tiny_gpt2 / "model.safetensors").read_bytes())
    data[-4] ^= 1
    (tiny_gpt2 / "model.safetensors").write_bytes(data)
    assert calls_after("model.dtype=float32") == 3


def test_a_slow_call_times_out():
    [answer] = answers(opened(SMOL, timeout_s=1e-6), ["Hi"], 1).values()
    assert "no reply within" in answer.error


def test_a_run_killed_twice_ends_like_an_unbroken_one():
    command = [*FAST, "family=memory", "family.n=28", "tracking.enabled=false"]
    for count in (3, 12):
        process = start(*command)
        wait_until(lambda count=count: len(journaled()) >= count)
        process.kill()
        process.communicate()
    kept = {record["prompt_sha256"]: record["answer"]["latency_s"] for record in journaled()}
    assert 12 <= len(kept) == len(journaled()) < 28
    resumed = finish(start(*command)).expect(0)
    calls = {sha256_text(row["calls"][0]["prompt"]): row["calls"][0]["latency_s"] for row in resumed.rows}
    assert kept.items() <= calls.items()
    assert replies(resumed) == replies(run(*command, "paths.root=unbroken"))


def test_a_sweep_is_one_study_that_loads_the_model_once(tiny_gpt2):
    outcome = run(
        "-m", "system=raw,entroly", "budget=300,600", "seed=7,8", f"model.name={tiny_gpt2}", "family.n=1", code=1
    )
    assert len(outcome.summary) == 8
    assert outcome.err.count("Loading ") == 1
    tight, loose = (outcome.summary[f"entroly budget={budget} seed=7"]["active_ratio"] for budget in (300, 600))
    assert tight < loose


def test_smoke_runs_the_default_model_and_both_compressors():
    outcome = recbench("+experiment=smoke").expect(0)
    raw, entroly, headroom = outcome.rows
    assert raw["correct"]
    assert entroly["expected"] not in entroly["compression"]["active"]
    assert [call["reply"] for call in entroly["calls"]] == ["RETRIEVE", entroly["expected"]]
    assert headroom["expected"] in headroom["compression"]["active"]
    assert "Compare the cells" in outcome.out
