"""Causal attention for the new tokens of several sequences, which lie one after the other without padding."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_MASKED_ROWS = 512  # a mask has a cell for each row and key, so more rows than this go in blocks
_MOST_PADDED_KEYS = 2**18
_MOST_PADDED_CELLS = 2**24


@dataclass(frozen=True)
class Piece:
    """New tokens of one sequence, after `start` tokens whose keys and values are stored already."""

    tokens: list[int]
    start: int
    first_slot: int
    wanted: int
    """How many of the last positions need a next token."""

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)


class _Span(NamedTuple):
    """Consecutive queries of one sequence, and the keys that they may see. The last query sees the last key."""

    first_row: int
    rows: int
    first_slot: int
    keys: int


def pads_attention(device: torch.device) -> bool:
    """On a GPU, starting a kernel for each sequence costs more than padding. On a CPU it is the other way round."""
    return device.type != "cpu"


class Attention:
    """For one forward pass. It stores each layer's new keys and values."""

    def __init__(self, key_values: Tensor, pieces: Sequence[Piece]) -> None:
        self._key_values, self._pieces = key_values, pieces
        device = key_values.device
        self.ids = torch.tensor([token for piece in pieces for token in piece.tokens], device=device)
        self.positions = torch.cat([torch.arange(piece.start, piece.end) for piece in pieces]).to(device)
        self._slots = torch.cat([torch.arange(p.start, p.end) + p.first_slot for p in pieces]).to(device)
        wanted: list[int] = []
        end = 0
        for piece in pieces:
            end += len(piece.tokens)
            wanted += range(end - piece.wanted, end)
        self.wanted_rows = torch.tensor(wanted, device=device)
        self._plans: dict[tuple[int | None, bool], tuple[list[_Span], list[_PaddedSpans]]] = {}

    def __call__(
        self, layer: int, queries: Tensor, keys: Tensor, values: Tensor, scale: float | None, window: int | None = None
    ) -> Tensor:
        """Each tensor is row, head, channel. `queries` has every row, or only the `wanted_rows`."""
        stored = self._key_values[layer]
        stored[0].index_copy_(1, self._slots, keys.transpose(0, 1))
        stored[1].index_copy_(1, self._slots, values.transpose(0, 1))
        kind = (window, len(queries) < len(keys))
        if kind not in self._plans:
            self._plans[kind] = self._plan(*kind, sharing=queries.shape[1] // keys.shape[1])
        alone, together = self._plans[kind]
        seen = queries.new_empty(queries.shape)
        for span in alone:
            rows = slice(span.first_row, span.first_row + span.rows)
            own = stored[:, None, :, span.first_slot : span.first_slot + span.keys]
            seen[rows] = _attend_alone(queries[rows], own[0], own[1], scale, window)
        for spans in together:
            spans.attend(queries, stored, scale, seen)
        return seen

    def _plan(self, window: int | None, only_wanted: bool, sharing: int) -> tuple[list[_Span], list["_PaddedSpans"]]:
        spans = list(self._spans(window, only_wanted))
        if not pads_attention(self._key_values.device):
            return spans, []
        batches = list(_batches(span for span in spans if span.rows <= _MASKED_ROWS))
        padded = [_PaddedSpans(batch, window, sharing, self._key_values) for batch in batches]
        return [span for span in spans if span.rows > _MASKED_ROWS], padded

    def _spans(self, window: int | None, only_wanted: bool) -> Iterator[_Span]:
        row = 0
        for piece in self._pieces:
            count = piece.wanted if only_wanted else len(piece.tokens)
            block = count if _needs_no_mask(count, piece.end, window) else _MASKED_ROWS
            for start in range(piece.end - count, piece.end, block):
                rows = min(block, piece.end - start)
                first_key = max(0, start - window + 1) if window else 0
                yield _Span(row, rows, piece.first_slot + first_key, start + rows - first_key)
                row += rows


def _needs_no_mask(rows: int, keys: int, window: int | None) -> bool:
    """Whether the causal kernel serves. It skips the masked half, but computes a whole square."""
    return 2 * rows > keys and (window is None or keys <= window)


def _attend_alone(queries: Tensor, keys: Tensor, values: Tensor, scale: float | None, window: int | None) -> Tensor:
    (rows, heads, width), (_, key_heads, count, _) = queries.shape, keys.shape
    by_head = queries.transpose(0, 1)[None]
    if _needs_no_mask(rows, count, window):
        square = functional.pad(by_head, (0, 0, count - rows, 0))  # the stored part gets blank queries
        seen = functional.scaled_dot_product_attention(
            square, keys, values, is_causal=True, scale=scale, enable_gqa=True
        )
        return seen[0, :, -rows:].transpose(0, 1)
    mask = None
    if rows > 1:
        positions = torch.arange(count, device=queries.device)
        mask = _visible(positions[-rows:], positions, window).repeat(heads // key_heads, 1)
    # The heads that share a key head become more rows of one head, so keys are read once.
    folded = by_head.reshape(1, key_heads, -1, width)
    seen = functional.scaled_dot_product_attention(folded, keys, values, mask, scale=scale)
    return seen.reshape(heads, rows, width).transpose(0, 1)


def _visible(query_positions: Tensor, key_positions: Tensor, window: int | None) -> Tensor:
    distance = query_positions[..., None] - key_positions
    return (distance >= 0) & (distance < window) if window else distance >= 0


def _batches(spans: Iterator[_Span]) -> Iterator[list[_Span]]:
    """Spans with similar numbers of rows."""
    batch: list[_Span] = []
    keys = 0
    for span in sorted(spans, key=lambda span: span.rows):
        padded_keys = (len(batch) + 1) * max(keys, span.keys)
        is_too_large = padded_keys > _MOST_PADDED_KEYS or padded_keys * span.rows > _MOST_PADDED_CELLS
        if batch and (is_too_large or span.rows > 16 * batch[0].rows):
            yield batch
            batch, keys = [], 0
        batch.append(span)
        keys = max(keys, span.keys)
    if batch:
        yield batch


class _PaddedSpans:
    """Spans that go through one kernel. Padding repeats a span's last row and key, since a free slot may hold NaN."""

    def __init__(self, spans: list[_Span], window: int | None, sharing: int, like: Tensor) -> None:
        """`sharing` is the number of query heads for each key head."""
        first_row, rows, first_slot, keys = torch.tensor(spans, device=like.device).T[:, :, None]
        row_numbers = torch.arange(max(span.rows for span in spans), device=like.device)
        most_keys = max(span.keys for span in spans)
        padded_keys = 16 * math.ceil(most_keys / 16)  # for any other number, the kernel pads the mask
        key_numbers = torch.arange(padded_keys, device=like.device)
        own_rows = row_numbers.minimum(rows - 1)
        self._rows = first_row + own_rows
        self._slots = first_slot + key_numbers.minimum(keys - 1)
        visible = _visible(keys - rows + own_rows, key_numbers, window).repeat_interleave(sharing, dim=1)
        self._mask = like.new_zeros(visible.shape).masked_fill_(~visible, -torch.inf)[:, None]
        self._real = (row_numbers < rows).flatten().nonzero()[:, 0]
        self._real_rows = self._rows.flatten()[self._real]

    def attend(self, queries: Tensor, stored: Tensor, scale: float | None, seen: Tensor) -> None:
        """Writes its rows of `seen`."""
        keys, values = stored[:, :, self._slots].transpose(1, 2)
        count, key_heads, _, width = keys.shape
        by_key_head = queries[self._rows].unflatten(2, (key_heads, -1)).transpose(1, 2)
        folded = by_key_head.reshape(count, key_heads, -1, width)
        result = functional.scaled_dot_product_attention(folded, keys, values, self._mask, scale=scale)
        by_row = result.reshape(by_key_head.shape).transpose(1, 2).reshape(-1, *seen.shape[1:])
        seen.index_copy_(0, self._real_rows, by_row[self._real])
