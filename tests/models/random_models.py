"""Small random models that need no download. Their tokens are bytes."""

import random

from recbench.core.messages import Request

SHAPE = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
TOKENS = {"vocab_size": 259, "eos_token_id": 1, "pad_token_id": 0, "bos_token_id": None}


def random_model(architecture, folder, **settings):
    import transformers

    transformers.set_seed(0)
    common = {"num_hidden_layers": 2, "max_position_embeddings": 8192, "initializer_range": 0.2}
    settings = {**SHAPE, **TOKENS, **common, "tie_word_embeddings": False, **settings}
    if architecture == "gemma3":
        vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        config = transformers.Gemma3Config(text_config=settings, vision_config=vision, tie_word_embeddings=False)
    else:
        config = transformers.AutoConfig.for_model(architecture, **settings)
    model = transformers.AutoModelForCausalLM.from_config(config)
    model.generation_config.eos_token_id = 1
    model.save_pretrained(folder / "random")
    save_byte_tokenizer(folder / "random")
    return folder / "random"


def save_byte_tokenizer(folder):
    import tokenizers
    import transformers

    letters = ["<pad>", "</s>", "<unk>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({each: at for at, each in enumerate(letters)}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special).save_pretrained(folder)


def text(length):
    return "".join(random.Random(length).choices("abcdefgh ", k=length))


def tokens_of(backend, prompts):
    for prompt in prompts:
        backend.submit(prompt, Request.of(prompt))
    replies = {}
    while len(replies) < len(prompts):
        replies.update(backend.collect())
    return [replies[prompt].token_ids for prompt in prompts]


def tokens_of_generate(model, prompts):
    """One prompt at a time, by transformers alone."""
    import torch
    import transformers

    device = model.compute().device
    plain = transformers.AutoModelForCausalLM.from_pretrained(model.folder(), dtype="float32").to(device)
    found = []
    for prompt in prompts:
        ids = torch.tensor([model.template.encode(Request.of(prompt))], device=device)
        output = plain.generate(ids, do_sample=False, max_new_tokens=model.max_new_tokens)
        found.append(tuple(output[0, ids.shape[1] :].tolist()))
    assert len(set(found)) > len(found) / 2, "a model that ignores its prompt shows nothing"
    return found
