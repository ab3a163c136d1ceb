"""The transformers backend on a GPU, with small random models that need no download."""

import gc
import random
from unittest import mock

import pytest

from recbench.core.errors import UsageError
from recbench.core.messages import Request
from recbench.models.transformers import Transformers
from tests.support import journaled, own_items, recbench, run

MB = 2**20
SHAPE = {"hidden_size": 512, "intermediate_size": 2048, "num_attention_heads": 8, "num_key_value_heads": 2}
PATHS = pytest.mark.parametrize(("architecture", "engine"), [("llama", "tuned"), ("qwen3", "generate")])


@pytest.fixture
def cuda():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return torch.cuda


@pytest.fixture
def allow_memory(cuda):
    """Lets this process take only so many more bytes of the GPU."""

    def allow(size):
        gc.collect()
        cuda.empty_cache()
        cuda.set_per_process_memory_fraction(min(1.0, (cuda.memory_reserved() + size) / cuda.mem_get_info()[1]))

    yield allow
    cuda.set_per_process_memory_fraction(1.0)


def random_model(architecture, folder):
    """Its tokens are bytes."""
    import transformers

    transformers.set_seed(0)
    settings = {"vocab_size": 259, "num_hidden_layers": 2, "max_position_embeddings": 8192, "initializer_range": 0.05}
    config = transformers.AutoConfig.for_model(architecture, eos_token_id=1, head_dim=64, **settings, **SHAPE)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder / "random")
    transformers.ByT5Tokenizer(extra_ids=0).save_pretrained(folder / "random")
    return folder / "random"


def text(length):
    return "".join(random.Random(length).choices("abcdefgh ", k=length))


def tokens_of(backend, prompts):
    for prompt in prompts:
        backend.submit(prompt, Request.of(prompt))
    replies = {}
    while len(replies) < len(prompts):
        replies.update(backend.collect())
    return [replies[prompt].token_ids for prompt in prompts]


@PATHS
def test_float32_gives_the_replies_of_plain_generate(cuda, tmp_path, architecture, engine):
    import torch
    import transformers

    folder = random_model(architecture, tmp_path)
    model = Transformers(kind="transformers", name=str(folder), dtype="float32", max_new_tokens=12)
    prompts = [text(3), text(5000), text(70), text(5000) + text(20), text(900), text(900) + text(2000)]
    plain, expected = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32").cuda(), []
    for prompt in prompts:
        ids = torch.tensor([model.template.encode(Request.of(prompt))]).cuda()
        expected.append(tuple(plain.generate(ids, do_sample=False, max_new_tokens=12)[0, ids.shape[1] :].tolist()))
    assert len(set(expected)) > 3
    assert (model.compute().device, model.compute().engine) == ("cuda", engine)
    assert tokens_of(model.open(model.weights()), prompts) == expected


@PATHS
def test_a_study_takes_the_gpu_by_default_and_replays(cuda, tmp_path, architecture, engine):
    outcome = run(f"model.name={random_model(architecture, tmp_path)}", "family=logic", "family.n=3")
    [runtime] = outcome.study["environment"]["runtimes"]
    assert (runtime["device"], runtime["engine"]) == ("cuda", engine)
    recbench("verify", outcome.folder, "--replay", "all").expect(0)


@PATHS
def test_a_full_gpu_stops_the_run_and_the_same_command_resumes(allow_memory, tmp_path, architecture, engine):
    command = [f"model.name={random_model(architecture, tmp_path)}", "model.dtype=float32", "run.in_flight=1"]
    command += own_items("short,q,a", f"{text(7000)},q,a")
    allow_memory(4 * MB)
    assert "ran out of memory while loading" in run(*command, code=2).err
    allow_memory(150 * MB)
    assert "ran out of memory while computing" in run(*command, code=1).err
    assert [record["answer"]["error"] for record in journaled()] == [None]
    allow_memory(2**40)
    outcome = run(*command)
    allow_memory(150 * MB)
    assert "ran out of memory while replaying" in recbench("verify", outcome.folder, "--replay", "all").expect(2).err


@PATHS
def test_running_out_of_memory_is_neither_a_traceback_nor_an_error_row(tmp_path, architecture, engine):
    """With a made-up error, so that it needs no GPU."""
    import torch

    command = [f"model.name={random_model(architecture, tmp_path)}", "model.max_new_tokens=2", *own_items("short,q,a")]
    error = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
    full = mock.patch("torch.nn.functional.scaled_dot_product_attention", side_effect=error)
    with full:
        assert "lower run.in_flight" in run(*command, code=1).err
    assert not journaled()
    outcome = run(*command)
    with full:
        assert "model.device=cpu" in recbench("verify", outcome.folder, "--replay", "all").expect(2).err


@pytest.mark.parametrize("message", ["CUDA error: out of memory", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED"])
def test_a_full_gpu_is_not_blamed_on_the_weights(tmp_path, message):
    model = Transformers(kind="transformers", name=str(random_model("llama", tmp_path)))
    full = mock.patch("transformers.PreTrainedModel.to", side_effect=RuntimeError(message))
    with full, pytest.raises(UsageError, match="ran out of memory while loading"):
        model.open(model.weights())
