"""A model's own forward pass over several sequences at once. Only its attention is replaced."""

from typing import Any

import torch
import transformers
from torch import Tensor

from recbench.models.local.attention import Attention
from recbench.models.local.products import has_onednn, linear

_NAME = "recbench"


class PackedNetwork:
    def __init__(self, model: Any) -> None:
        transformers.AttentionInterface.register(_NAME, _attend)
        self._model = model
        embeddings = model.get_input_embeddings().weight
        for parent in list(model.modules()):
            for name, child in list(parent.named_children()):
                if type(child) is torch.nn.Linear and has_onednn(child.weight):
                    setattr(parent, name, _PackedLinear(child, is_shared=child.weight is embeddings))
                    del child.weight  # so that the weights are in memory once

    def __call__(self, attention: Attention) -> Tensor:
        """The logits of the wanted rows. The model is left fit for `generate`."""
        config = self._model.config.get_text_config(decoder=True)
        earlier, config._attn_implementation = config._attn_implementation, _NAME
        try:
            output = self._model(
                input_ids=attention.ids[None],
                position_ids=attention.positions[None],
                logits_to_keep=attention.wanted_rows,
                use_cache=False,
                recbench_attention=attention,
            )
        finally:
            config._attn_implementation = earlier
        logits: Tensor = output.logits[0]
        return logits


class _PackedLinear(torch.nn.Module):
    def __init__(self, plain: torch.nn.Linear, is_shared: bool) -> None:
        super().__init__()
        self._product = linear(plain.weight.data, None if plain.bias is None else plain.bias.data, is_shared=is_shared)

    def forward(self, rows: Tensor) -> Tensor:
        return self._product(rows)


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, *_: object, recbench_attention: Attention, **options: Any
) -> tuple[Tensor, None]:
    queries, keys, values = (each[0].transpose(0, 1) for each in (query, key, value))
    scale, window = options.get("scaling"), options.get("sliding_window")
    return recbench_attention(module.layer_idx, queries, keys, values, scale, window)[None], None
