"""A Llama-shaped forward pass over several sequences at once. Their tokens share each matrix product."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from recbench.models.local.attention import Attention
from recbench.models.local.products import Product, block_rows, linear


def _joined(*modules: Any) -> Product:
    """Several projections of one input as one product."""
    weights = [module.weight.data for module in modules]
    weight = torch.cat(weights) if len(weights) > 1 else weights[0]  # a needless copy would leave a hole in the heap
    bias = None if modules[0].bias is None else torch.cat([module.bias.data for module in modules])
    return linear(weight, bias)


class _Layer:
    def __init__(self, layer: Any) -> None:
        attention = layer.self_attn
        self.before_attention = partial(_normalise, layer.input_layernorm)
        self.before_mlp = partial(_normalise, layer.post_attention_layernorm)
        self.qkv = _joined(attention.q_proj, attention.k_proj, attention.v_proj)
        self.out = _joined(attention.o_proj)
        if hasattr(layer, "shared_mlp"):
            self.up, self.down = _joined(layer.shared_mlp.input_linear), _joined(layer.shared_mlp.output_linear)
        else:
            self.up, self.down = _joined(layer.mlp.gate_proj, layer.mlp.up_proj), _joined(layer.mlp.down_proj)


class TunedNetwork:
    """Takes the layers out of `model`, so that the weights are in memory once."""

    def __init__(self, model: Any) -> None:
        config, body = model.config, model.model
        self._heads: int = config.num_attention_heads
        self._kv_heads: int = config.num_key_value_heads
        self._width: int = body.layers[0].self_attn.head_dim
        self._scale: float = body.layers[0].self_attn.scaling
        self._embedding_scale = float(getattr(config, "embedding_multiplier", 1))
        self._residual_scale = float(getattr(config, "residual_multiplier", 1))
        self._embed, self._rotary, self._norm = body.embed_tokens, body.rotary_emb, body.norm
        self._head = linear(model.lm_head.weight.data, None, is_shared=model.lm_head.weight is self._embed.weight)
        self._layers: list[_Layer] = []
        while len(body.layers):
            self._layers.append(_Layer(body.layers[0]))
            del body.layers[0]

    def __call__(self, attention: Attention) -> Tensor:
        """The logits of the wanted rows, up to a positive factor."""
        hidden = self._embed(attention.ids) * self._embedding_scale
        cos, sin = (part[0, :, None, : self._width // 2] for part in self._rotary(hidden, attention.positions[None]))
        for index, layer in enumerate(self._layers):
            if index == 0:  # here a row depends on its token alone, and tokens repeat
                distinct, places = attention.ids.unique(return_inverse=True)
                qkv = layer.qkv(layer.before_attention(self._embed(distinct) * self._embedding_scale))[places]
            else:
                qkv = layer.qkv(layer.before_attention(hidden))
            qkv = qkv.unflatten(1, (-1, self._width))
            _rotate(qkv[:, : self._heads + self._kv_heads], cos, sin)
            queries, keys, values = qkv.split([self._heads, self._kv_heads, self._kv_heads], dim=1)
            if layer is self._layers[-1]:  # nothing reads its output at the other positions
                queries, hidden = queries[attention.wanted_rows], hidden[attention.wanted_rows]
            attended = attention(index, queries, keys, values, self._scale).flatten(1)
            block = block_rows(hidden)
            for rows, seen in zip(hidden.split(block), attended.split(block), strict=True):
                rows.add_(layer.out(seen), alpha=self._residual_scale)
                gate, up = layer.up(layer.before_mlp(rows)).chunk(2, dim=-1)
                rows.add_(layer.down(functional.silu(gate).mul_(up)), alpha=self._residual_scale)
        return self._head(self._norm(hidden))


def _rotate(heads: Tensor, cos: Tensor, sin: Tensor) -> None:
    first, second = heads.chunk(2, dim=-1)
    turned = first * sin
    first.mul_(cos).addcmul_(second, sin, value=-1)
    torch.addcmul(turned, second, cos, out=second)


def _normalise(norm: Any, rows: Tensor) -> Tensor:
    """What the RMS norm module `norm` gives, in fewer passes over the rows."""
    length = torch.linalg.vector_norm(rows, dim=-1, keepdim=True, dtype=torch.float32)
    scale = torch.rsqrt(length.square_().div_(rows.shape[-1]).add_(norm.variance_epsilon))
    return torch.mul(rows, scale, out=torch.empty_like(rows)).mul_(norm.weight)
