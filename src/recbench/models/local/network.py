"""A Llama-shaped forward pass over several sequences at once, with no padding.

The tokens of all sequences share each matrix product. Only attention runs per sequence.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from recbench.models.local.products import Product, block_rows, linear, product

_KNOWN = {"llama", "qwen2", "granite", "granitemoehybrid"}


@dataclass(frozen=True)
class Piece:
    """New tokens of one sequence, after `start` tokens that are already in its cache."""

    tokens: list[int]
    start: int
    cache: Tensor
    """Layer, key or value, head, position, channel."""
    wanted: int
    """How many of the last positions need a next token."""


def is_supported(config: dict[str, Any]) -> bool:
    """Whether `Network` computes exactly what this `config.json` describes."""
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    return (
        config.get("model_type") in _KNOWN
        and config.get("hidden_act", "silu") == "silu"
        and rope.get("rope_type", rope.get("type", "default")) in {"default", "llama3", "linear"}
        and set(config.get("layer_types") or ["attention"]) <= {"attention", "full_attention"}
        and not any(config.get(key) for key in ("num_local_experts", "use_sliding_window", "quantization_config"))
        and (config["model_type"] != "granitemoehybrid" or config.get("position_embedding_type") == "rope")
    )


def _joined(*modules: Any) -> Product:
    """Several projections of one input as one product."""
    weight = torch.cat([module.weight.data for module in modules])
    bias = None if modules[0].bias is None else torch.cat([module.bias.data for module in modules])
    return product(weight, bias)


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


class Network:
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
        self._head = linear(model.lm_head.weight.data, None)
        self._layers: list[_Layer] = []
        while len(body.layers):
            self._layers.append(_Layer(body.layers[0]))
            del body.layers[0]

    def new_cache(self, positions: int) -> Tensor:
        like: Tensor = self._embed.weight
        return like.new_empty((len(self._layers), 2, self._kv_heads, positions, self._width))

    @torch.inference_mode()
    def next_tokens(self, pieces: Sequence[Piece]) -> list[list[int]]:
        """The greedy token after each wanted position of each piece. Fills the pieces' caches."""
        device = self._embed.weight.device
        sizes = [len(piece.tokens) for piece in pieces]
        ids = torch.tensor([token for piece in pieces for token in piece.tokens], device=device)
        positions = torch.cat([torch.arange(p.start, p.start + len(p.tokens), device=device) for p in pieces])
        hidden = self._embed(ids) * self._embedding_scale
        cos, sin = (part[0, :, None, : self._width // 2] for part in self._rotary(hidden, positions[None]))
        for index, layer in enumerate(self._layers):
            if index == 0:  # here a row depends on its token alone, and tokens repeat
                distinct, places = ids.unique(return_inverse=True)
                qkv = layer.qkv(layer.before_attention(self._embed(distinct) * self._embedding_scale))[places]
            else:
                qkv = layer.qkv(layer.before_attention(hidden))
            qkv = qkv.unflatten(1, (-1, self._width))
            _rotate(qkv[:, : self._heads + self._kv_heads], cos, sin)
            # Nothing reads the last layer's output at the other positions.
            kept = [piece.wanted for piece in pieces] if layer is self._layers[-1] else sizes
            parts = zip(pieces, qkv.split(sizes), kept, strict=True)
            results = [self._attend(index, piece, part, rows) for piece, part, rows in parts]
            attended = torch.cat(results) if len(results) > 1 else results[0]
            if kept != sizes:
                hidden = torch.cat([part[-rows:] for part, rows in zip(hidden.split(sizes), kept, strict=True)])
            block = block_rows(hidden)
            for rows, seen in zip(hidden.split(block), attended.split(block), strict=True):
                rows.add_(layer.out(seen), alpha=self._residual_scale)
                gate, up = layer.up(layer.before_mlp(rows)).chunk(2, dim=-1)
                rows.add_(layer.down(functional.silu(gate).mul_(up)), alpha=self._residual_scale)
        best = self._head(self._norm(hidden)).argmax(dim=-1)
        return [part.tolist() for part in best.split([piece.wanted for piece in pieces])]

    def _attend(self, layer: int, piece: Piece, qkv: Tensor, rows: int) -> Tensor:
        end = piece.start + len(piece.tokens)
        cache = piece.cache[layer]
        cache[:, :, piece.start : end] = qkv[:, self._heads :].unflatten(1, (2, -1)).permute(1, 2, 0, 3)
        keys, values = cache[None, 0, :, :end], cache[None, 1, :, :end]
        queries = qkv[None, -rows:, : self._heads].transpose(1, 2)
        attend = functional.scaled_dot_product_attention
        if rows > end - rows:
            # The causal kernel skips the masked half but wants a square, so the cached part gets blank queries.
            square = functional.pad(queries, (0, 0, end - rows, 0))
            seen = attend(square, keys, values, is_causal=True, scale=self._scale, enable_gqa=True)[:, :, -rows:]
        else:
            # The heads that share a key head become more rows of one head, so keys are read once.
            group = self._heads // self._kv_heads
            mask = None
            if rows > 1:
                mask = torch.ones(rows, end, dtype=torch.bool, device=qkv.device).tril(end - rows).repeat(group, 1)
            folded = queries.reshape(1, self._kv_heads, group * rows, self._width)
            seen = attend(folded, keys, values, mask, scale=self._scale).reshape(1, self._heads, rows, self._width)
        return seen[0].transpose(0, 1).reshape(rows, -1)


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
