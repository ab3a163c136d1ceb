"""Matrix products with a fixed weight."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

BLOCK_ROWS = 1024  # on a CPU, enough for a product at full rate while the widest activations stay in cache

Product = Callable[[Tensor], Tensor]


def product(weight: Tensor, bias: Tensor | None) -> Product:
    """`rows @ weight.T + bias`, with the weight packed once for oneDNN where that exists."""
    if weight.device.type == "cpu" and torch.backends.mkldnn.is_available():
        operators = torch.ops.mkldnn
        if weight.dtype == torch.float32 or (weight.dtype == torch.bfloat16 and operators._is_mkldnn_bf16_supported()):
            packed = operators._reorder_linear_weight(weight, BLOCK_ROWS)
            return lambda rows: operators._linear_pointwise(rows, packed, bias, "none", [], "")
    return lambda rows: functional.linear(rows, weight, bias)
