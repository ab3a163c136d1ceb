"""Every way of batching gives the replies of plain `generate`. These tests take a GPU where there is one."""

import json
from unittest import mock

import pytest

from recbench.core.errors import Stopped
from recbench.models.transformers import PACKED, Transformers
from tests.models.random_models import random_model, text, tokens_of, tokens_of_generate

pytestmark = pytest.mark.slow

PROMPTS = [text(3), text(700), text(70), text(700) + text(20), text(300), text(300) + text(900), text(700) + text(600)]
WINDOW = {"sliding_window": 48, "layer_types": ["sliding_attention", "full_attention"]}
LONG_ROPE = {
    "rope_type": "longrope",
    "short_factor": [1.0] * 8,
    "long_factor": [4.0] * 8,
    "original_max_position_embeddings": 512,
}
SETTINGS = {
    "llama": {"hidden_act": "gelu"},
    "granite": {"hidden_act": "gelu"},
    "qwen2": {"use_sliding_window": True, **WINDOW},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32},
    "phi3": {"sliding_window": 48},
    "mistral": {"sliding_window": 48},
    "mixtral": {"sliding_window": 48},
    "starcoder2": {"sliding_window": 48},
    "smollm3": {"no_rope_layers": [1, 0]},
    **dict.fromkeys(("gemma3", "gemma3_text", "ministral", "olmo3"), WINDOW),
}


def model_of(architecture, folder, **settings):
    folder = random_model(architecture, folder, **settings)
    return Transformers(kind="transformers", name=str(folder), dtype="float32", max_new_tokens=10)


def opened(model):
    return model.open(model.weights())


@pytest.fixture
def computed_tokens():
    """The number of tokens in each forward pass."""
    from recbench.models.local.forward import Attention

    sizes = []

    def counting(key_values, pieces):
        sizes.append(sum(len(piece.tokens) for piece in pieces))
        return Attention(key_values, pieces)

    with mock.patch("recbench.models.local.batcher.Attention", counting):
        yield sizes


@pytest.mark.parametrize(
    ("architecture", "settings", "engine"),
    [
        ("llama", {}, "tuned"),
        *((name, SETTINGS.get(name, {}), "packed") for name in sorted(PACKED)),
        ("phi3", {"rope_parameters": LONG_ROPE, "original_max_position_embeddings": 512}, "packed"),
    ],
)
def test_attention_with_and_without_padding_gives_the_replies_of_generate(tmp_path, architecture, settings, engine):
    model = model_of(architecture, tmp_path, **settings)
    expected = tokens_of_generate(model, PROMPTS)
    assert model.compute().engine == engine
    for pads in (False, True):
        with mock.patch("recbench.models.local.forward.pads_attention", return_value=pads):
            assert tokens_of(opened(model), PROMPTS) == expected


@pytest.mark.parametrize(("architecture", "batches"), [("gpt_neox", 1), ("gemma2", 1), ("rwkv", 4)])
def test_the_fallback_pads_only_a_model_that_ignores_padding(tmp_path, architecture, batches):
    model, prompts = model_of(architecture, tmp_path), [text(length) for length in (3, 20, 21, 60)]
    expected, backend = tokens_of_generate(model, prompts), opened(model)
    with mock.patch.object(backend, "collect", wraps=backend.collect) as collect:
        assert tokens_of(backend, prompts) == expected
    assert (model.compute().engine, collect.call_count) == ("generate", batches)


@pytest.mark.parametrize("length", [100, 1500])
def test_a_document_is_computed_once_for_all_of_its_questions(tmp_path, computed_tokens, length):
    model = model_of("qwen3", tmp_path).model_copy(update={"max_new_tokens": 1})
    tokens_of(opened(model), [f"{text(length)} {number}?" for number in range(8)])
    assert length < sum(computed_tokens) < length + 100


def test_the_turns_of_a_conversation_keep_their_prefix_where_room_is_short(tmp_path, computed_tokens):
    model = model_of("llama", tmp_path).model_copy(update={"max_new_tokens": 1})
    turns = [text(300) + text(400 + talk)[: 100 * turn] for talk in range(6) for turn in range(1, 5)]
    with mock.patch("recbench.models.local.batcher._allowed_bytes", return_value=1500 * 512):
        assert tokens_of(opened(model), turns) == tokens_of_generate(model, turns)
    assert sum(computed_tokens) < 1.02 * (300 + 6 * 400)


@pytest.mark.parametrize("architecture", ["llama", "qwen3"])
def test_a_head_that_shares_the_embeddings_is_not_stored_twice(tmp_path, architecture):
    import torch

    model = model_of(architecture, tmp_path, tie_word_embeddings=True).model_copy(update={"device": "cpu"})
    vocabulary = json.loads((model.folder() / "config.json").read_text())["vocab_size"]
    with mock.patch("torch.ops.mkldnn._reorder_linear_weight", wraps=torch.ops.mkldnn._reorder_linear_weight) as pack:
        assert tokens_of(opened(model), PROMPTS) == tokens_of_generate(model, PROMPTS)
    packed_rows = {len(call.args[0]) for call in pack.call_args_list}
    assert packed_rows
    assert vocabulary not in packed_rows


@pytest.mark.parametrize("slots", [0, 800, 1700])
def test_little_room_for_keys_and_values_changes_no_reply(tmp_path, slots):
    model = model_of("llama", tmp_path)
    with mock.patch("recbench.models.local.batcher._allowed_bytes", return_value=slots * 512):
        assert tokens_of(opened(model), PROMPTS) == tokens_of_generate(model, PROMPTS)


def test_keys_and_values_outlast_the_growth_of_their_tensor(tmp_path):
    model = model_of("llama", tmp_path)
    with mock.patch("recbench.models.local.batcher._FIRST_BYTES", 1):
        assert tokens_of(opened(model), PROMPTS) == tokens_of_generate(model, PROMPTS)


def test_a_document_that_fills_the_room_alone_is_still_computed_once(tmp_path, computed_tokens):
    model = model_of("llama", tmp_path).model_copy(update={"max_new_tokens": 1})
    with mock.patch("recbench.models.local.batcher._allowed_bytes", return_value=0):
        tokens_of(opened(model), [f"{text(900)} {'?' * number}" for number in range(8)])
    assert sum(computed_tokens) < 1000


@pytest.mark.parametrize("architecture", ["llama", "qwen3", "gpt_neox"])
def test_running_out_of_memory_shrinks_the_batch_and_then_stops(tmp_path, capsys, architecture):
    """With a made-up limit on the tokens of one forward pass."""
    import torch

    model, prompts = model_of(architecture, tmp_path), [text(length) for length in range(100, 108)]
    expected, backend = tokens_of_generate(model, prompts), opened(model)
    embedding = torch.nn.functional.embedding

    def limited(ids, *arguments):
        if ids.numel() > 300:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
        return embedding(ids, *arguments)

    with mock.patch("torch.nn.functional.embedding", limited):
        assert tokens_of(backend, prompts) == expected
        assert "the batch shrinks" in capsys.readouterr().err
        with pytest.raises(Stopped, match="a single reply"):
            tokens_of(backend, [text(400)])
