"""Matrix products with a fixed weight."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

_BLOCK_ROWS = 768  # on a CPU, enough for a product at full rate while the widest activations stay in cache

Product = Callable[[Tensor], Tensor]


def linear(weight: Tensor, bias: Tensor | None, *, is_shared: bool = False) -> Product:
    """`rows @ weight.T + bias`, with the weight packed once for oneDNN where that exists.

    A weight that `is_shared`, as a head's often is with the embeddings, stays as it is: packing would store it twice.
    """
    if not has_onednn(weight):
        return lambda rows: functional.linear(rows, weight, bias)
    packed = weight if is_shared else torch.ops.mkldnn._reorder_linear_weight(weight, _BLOCK_ROWS)
    return lambda rows: torch.ops.mkldnn._linear_pointwise(rows, packed, bias, "none", [], "")


def block_rows(rows: Tensor) -> int:
    """How many of `rows` to take through a chain of products at a time."""
    blocks = max(1, round(len(rows) / _BLOCK_ROWS)) if rows.device.type == "cpu" else 1
    return math.ceil(len(rows) / blocks)


def has_onednn(weight: Tensor) -> bool:
    if weight.device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    return weight.dtype == torch.float32 or (
        weight.dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )
