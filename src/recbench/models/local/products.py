"""Matrix products with a fixed weight."""

import math
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

_BLOCK_ROWS = 768  # on a CPU, enough for a product at full rate while the widest activations stay in cache
_TILE = 24  # the outputs that oneDNN's AVX2 kernel holds in registers
_POINTWISE = ([0, 0], [1, 1], [1, 1], 1)  # padding, stride, dilation, groups

Product = Callable[[Tensor], Tensor]


def product(weight: Tensor, bias: Tensor | None) -> Product:
    """`rows @ weight.T + bias`, in the way that is fastest for many rows."""
    if _has_onednn(weight) and weight.dtype == torch.float32 and torch.backends.cpu.get_cpu_capability() == "AVX2":
        return Convolution(weight, bias)
    return linear(weight, bias)


def linear(weight: Tensor, bias: Tensor | None) -> Product:
    """The same, with the weight packed once for oneDNN where that exists."""
    if not _has_onednn(weight):
        return lambda rows: functional.linear(rows, weight, bias)
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, _BLOCK_ROWS)
    return lambda rows: torch.ops.mkldnn._linear_pointwise(rows, packed, bias, "none", [], "")


def block_rows(rows: Tensor) -> int:
    """How many of `rows` to take through a chain of products at a time: even blocks of whole tiles."""
    blocks = max(1, round(len(rows) / _BLOCK_ROWS)) if rows.device.type == "cpu" else 1
    return math.ceil(len(rows) / blocks / _TILE) * _TILE


class Convolution:
    """The product as a 1x1 convolution, for which oneDNN has a faster AVX2 kernel.

    oneDNN chooses the weight's layout by the number of rows, and repacks it on every call that wants another
    layout, which is many times slower. So rows are padded to a number that wants the packed one.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._outputs = len(weight)
        # With a width that only tiles divide, nearly every number of rows wants the same layout.
        extra = -self._outputs % _TILE
        extra += _TILE * ((self._outputs + extra) % 32 == 0)
        self._packed = _pack(functional.pad(weight, (0, 0, 0, extra)), _TILE)
        self._bias = None if bias is None else functional.pad(bias, (0, extra))
        self._shape = (self._outputs + extra, weight.shape[1])

    def __call__(self, rows: Tensor) -> Tensor:
        count = len(rows)
        if (size := _padded_count(self._shape, count)) is None:
            return torch.cat([self(half) for half in rows.chunk(2)])
        padded = rows if size == count else functional.pad(rows, (0, 0, 0, size - count))
        image = padded[None, None].permute(0, 3, 1, 2)
        result: Tensor = torch.ops.mkldnn._convolution_pointwise(
            image, self._packed, self._bias, *_POINTWISE, "none", [], ""
        )
        return result[0, : self._outputs, 0, :count].T


def _has_onednn(weight: Tensor) -> bool:
    if weight.device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    return weight.dtype == torch.float32 or (
        weight.dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def _padded_count(shape: tuple[int, int], count: int) -> int | None:
    """Never None up to `_TILE` rows. Coarse steps keep the kernels few, since each size compiles its own."""
    step = 4 if count < 4 * _TILE else _TILE
    first = count + -count % step
    sizes = range(first, first + 6 * step, step)
    return next((size for size in sizes if _layout(shape, size) == _layout(shape, _TILE)), None)


@cache
def _layout(shape: tuple[int, int], count: int) -> list[int]:
    return list(torch.ops.mkldnn._get_mkldnn_serialized_md(_pack(torch.empty(shape), count)).tolist())


def _pack(weight: Tensor, count: int) -> Tensor:
    size = [1, weight.shape[1], 1, count]
    packed: Tensor = torch.ops.mkldnn._reorder_convolution_weight(weight[:, :, None, None], *_POINTWISE, size)
    return packed
