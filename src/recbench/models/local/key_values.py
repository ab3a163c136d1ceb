"""One tensor for the keys and values of all sequences. Its size bounds the memory of a batch."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_FIRST_BYTES = 2**30
_LEAST_BYTES = 500 * 2**20
_SHARE_OF_WEIGHTS = 0.35
_SHARE_OF_FREE_GPU = 0.5


class KeyValues:
    """A sequence has a range of slots, one for each of its tokens."""

    def __init__(self, model: Any) -> None:
        config = model.config.get_text_config(decoder=True)
        heads = config.num_key_value_heads or config.num_attention_heads
        width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        shape = (config.num_hidden_layers, 2, heads, 0, width)
        self.tensor: Tensor = torch.empty(shape, dtype=model.dtype, device=model.device)
        """Layer, key or value, head, slot, channel."""
        slot_bytes = config.num_hidden_layers * 2 * heads * width * self.tensor.element_size()
        self.most_slots: int = _allowed_bytes(model) // slot_bytes
        """Only a sequence that runs alone may have more."""
        self._first_slots: int = _FIRST_BYTES // slot_bytes
        self._last_asked = 0

    @property
    def slots(self) -> int:
        return self.tensor.shape[3]

    def gap(self, size: int, taken: Iterable[range]) -> range | None:
        start = 0
        for each in sorted(taken, key=lambda each: each.start):
            if each.start - start >= size:
                break
            start = each.stop
        return range(start, start + size) if start + size <= self.slots else None

    def grow(self, size: int) -> bool:
        """Adds at least `size` slots, if it may."""
        slots = min(self.most_slots, max(self._first_slots, 2 * self.slots + size))
        if slots < self.slots + size:
            return False
        earlier = self.tensor
        self._allocate(slots)
        self.tensor[..., : earlier.shape[3], :] = earlier
        return True

    def replace(self, slots: int) -> None:
        """What it held is lost."""
        self._allocate(0)
        self._allocate(slots)

    def halve(self) -> None:
        """After the device has run out of memory. What it held is lost."""
        self.most_slots = min(self.most_slots, self._last_asked) // 2
        self._allocate(0)

    def copy(self, source: range, target: range) -> None:
        if source == target:
            return
        old, new = (self.tensor[..., each.start : each.stop, :] for each in (source, target))
        if source.start < target.stop and target.start < source.stop:
            for old_layer, new_layer in zip(old, new, strict=True):  # an overlap needs a clone, which stays small
                new_layer.copy_(old_layer.clone())
        else:
            new.copy_(old)

    def _allocate(self, slots: int) -> None:
        layers, _, heads, _, width = self.tensor.shape
        self._last_asked = slots
        self.tensor = self.tensor.new_empty((layers, 2, heads, slots, width))


def _allowed_bytes(model: Any) -> int:
    if model.device.type == "cuda":
        free, _ = torch.cuda.mem_get_info(model.device)
        return int(_SHARE_OF_FREE_GPU * free)
    return max(_LEAST_BYTES, int(_SHARE_OF_WEIGHTS * model.get_memory_footprint()))
