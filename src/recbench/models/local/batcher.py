"""Greedy decoding in one batch that refills as replies end.

It computes a prefix that several prompts share once, and checks guessed tokens several at a time. Neither
changes a reply: a guess is kept only where it is the greedy token.
"""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from recbench.core.messages import Reply, Request
from recbench.models.base import timed_out
from recbench.models.local.checkpoint import Checkpoint, fits_in_memory, note_smaller_batch, too_large_alone
from recbench.models.local.forward import Attention, Piece
from recbench.models.local.weights import HubModel

_GUESS_LENGTHS = (0, 1, 3, 5, 8)
"""How many tokens to guess, by the length of the match. A wrong guess costs work, so a weak match gets a short one."""
_FIRST_BYTES = 2**30
_LEAST_BYTES = 500 * 2**20
_SHARE_OF_WEIGHTS = 0.35
_SHARE_OF_FREE_GPU = 0.5
Network = Callable[[Attention], Tensor]
_KEPT_PROMPTS = 128
_WORTH_A_STEP = 16
"""A prompt waits one step if it can then borrow this many more tokens."""
_WORTH_GOING_FIRST = 256
"""A prompt that can borrow this many tokens goes first, before they have to make room for another."""


@dataclass(eq=False)
class Sequence:
    """A prompt, and its reply as far as it has got."""

    ticket: str
    request: Request
    tokens: list[int]
    prompt_length: int
    longest: int
    """Its length if the reply reaches the token limit."""
    slots: range = range(0)
    stored: int = 0
    """How many of `tokens` have their keys and values in `slots`."""
    spent_s: float = 0.0
    guess: list[int] = field(default_factory=list)
    goes_first: bool = False

    def longest_prefix(self, others: Iterable[tuple["Sequence", int]]) -> tuple[int, "Sequence | None"]:
        """Finds the longest prefix that it can borrow, and the lender. A prompt's last token is never borrowed.

        Each of `others` comes with the number of its tokens that can be borrowed.
        """
        best, source = 0, None
        for other, count in others:
            most = min(count, self.prompt_length - 1)
            if most > best and other.tokens[best] == self.tokens[best]:
                shared = next((at for at in range(most) if other.tokens[at] != self.tokens[at]), most)
                if shared > best:
                    best, source = shared, other
        return best, source

    def guess_ahead(self) -> None:
        """Takes what followed the longest earlier match of the last tokens. Replies mostly copy from the prompt."""
        tokens, last = self.tokens, len(self.tokens) - 1
        best, best_at, at = 0, 0, -1
        with contextlib.suppress(ValueError):  # the last token has no further match
            while True:
                at, length = tokens.index(tokens[last], at + 1, last), 1
                while (
                    length < len(_GUESS_LENGTHS) - 1 and length <= at and tokens[at - length] == tokens[last - length]
                ):
                    length += 1
                if length >= best:
                    best, best_at = length, at
        count = min(_GUESS_LENGTHS[best], self.longest - len(tokens) - 1)
        self.guess = tokens[best_at + 1 : best_at + 1 + count]

    def start_again(self) -> None:
        del self.tokens[self.prompt_length :]
        self.slots, self.stored, self.guess, self.spent_s = range(0), 0, [], 0.0


class KeyValues:
    """One tensor for the keys and values of all sequences. Each sequence has a range of slots, one for each token."""

    def __init__(self, model: Any) -> None:
        config = model.config.get_text_config(decoder=True)
        heads = config.num_key_value_heads or config.num_attention_heads
        width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        shape = (config.num_hidden_layers, 2, heads, 0, width)
        self.tensor: Tensor = torch.empty(shape, dtype=model.dtype, device=model.device)
        """Its dimensions are layer, key or value, head, slot and channel."""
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
        """Adds at least `size` slots, unless that would exceed `most_slots`."""
        slots = min(self.most_slots, max(self._first_slots, 2 * self.slots + size))
        if slots < self.slots + size:
            return False
        earlier = self.tensor
        self._allocate(slots)
        self.tensor[..., : earlier.shape[3], :] = earlier
        return True

    def replace(self, slots: int) -> None:
        """Makes a new tensor, and loses the stored keys and values."""
        self._allocate(0)
        self._allocate(slots)

    def halve(self) -> None:
        """Halves the limit after the device has run out of memory, and loses the stored keys and values."""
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


class Batcher:
    def __init__(
        self, checkpoint: Checkpoint, model: HubModel, batch_tokens: int, network_of: Callable[[Any], Network]
    ) -> None:
        self._checkpoint, self._model, self._batch_tokens = checkpoint, model, batch_tokens
        self._key_values = KeyValues(checkpoint.model)
        self._network = network_of(checkpoint.model)
        self._most_running: int | None = None
        self._waiting: list[Sequence] = []
        self._running: list[Sequence] = []
        self._finished: deque[Sequence] = deque(maxlen=_KEPT_PROMPTS)
        self._replies: list[tuple[str, Reply]] = []
        self._woken = threading.Event()

    def submit(self, ticket: str, request: Request) -> None:
        tokens = self._model.prompt_tokens(request)
        if isinstance(tokens, Reply):
            self._replies.append((ticket, tokens))
            return
        sequence = Sequence(ticket, request, tokens, len(tokens), len(tokens) + self._model.max_new_tokens)
        sequence.goes_first = self._stored_prefix(sequence)[0] >= _WORTH_GOING_FIRST
        self._waiting.append(sequence)

    def collect(self) -> list[tuple[str, Reply]]:
        while not self._replies and not self._woken.is_set():
            if not fits_in_memory(self._step):
                self._shrink()
        self._woken.clear()
        replies, self._replies = self._replies, []
        return replies

    def wake(self) -> None:
        self._woken.set()

    def close(self) -> None:
        self._finished.clear()

    @torch.inference_mode()
    def _step(self) -> None:
        self._admit()
        started = time.perf_counter()
        pieces = [
            Piece(each.tokens[each.stored :] + each.guess, each.stored, each.slots.start, 1 + len(each.guess))
            for each in self._running
        ]
        best = iter(self._network(Attention(self._key_values.tensor, pieces)).argmax(dim=-1).tolist())
        per_token = (time.perf_counter() - started) / sum(len(piece.tokens) for piece in pieces)
        for sequence, piece in zip(list(self._running), pieces, strict=True):
            sequence.spent_s += per_token * len(piece.tokens)
            if reply := self._extend(sequence, list(islice(best, piece.wanted))):
                self._replies.append((sequence.ticket, reply))
                self._running.remove(sequence)
                sequence.slots = sequence.slots[: sequence.stored]
                self._finished.append(sequence)

    def _admit(self) -> None:
        """Takes waiting prompts in turn, up to the token cap. A longer prompt goes alone.

        Nothing is padded, so sorting by length would gain nothing, and would starve a long prompt.
        A prompt that waits to borrow is promised its room, or later ones would push out what it waits for.
        """
        admitted: list[Sequence] = []
        taken, promised, most_slots = 0, 0, self._key_values.most_slots
        for sequence in sorted(self._waiting, key=lambda each: not each.goes_first):
            shared, source = self._stored_prefix(sequence)
            coming, _ = sequence.longest_prefix((other, other.prompt_length) for other in admitted)
            if coming >= shared + _WORTH_A_STEP:
                promised += sequence.longest
                continue
            if promised and promised + sum(each.longest for each in (sequence, *self._running)) > most_slots:
                return
            taken += sequence.prompt_length - shared
            if (admitted and taken > self._batch_tokens) or len(self._running) == self._most_running:
                return
            if not self._place(sequence, shared, source):
                return
            self._waiting.remove(sequence)
            self._running.append(sequence)
            admitted.append(sequence)

    def _stored_prefix(self, sequence: Sequence) -> tuple[int, Sequence | None]:
        return sequence.longest_prefix((other, other.stored) for other in (*self._running, *self._finished))

    def _place(self, sequence: Sequence, shared: int, source: Sequence | None) -> bool:
        """Gives `sequence` slots that hold the prefix of `source`. Returns False if it has to wait for room."""
        key_values, size = self._key_values, sequence.longest
        in_use = [each.slots for each in self._running]
        if key_values.gap(size, in_use) is None and not key_values.grow(size):
            if in_use:
                return False
            self._finished.clear()
            key_values.replace(max(key_values.most_slots, size + size // 8))  # the next question may be longer
            source = None
        while (slots := key_values.gap(size, [*in_use, *(each.slots for each in self._finished)])) is None:
            self._finished.popleft()  # if it is the source, its slots are still as it left them
        if source:
            key_values.copy(source.slots[:shared], slots[:shared])
        sequence.slots, sequence.stored = slots, shared if source else 0
        return True

    def _extend(self, sequence: Sequence, tokens: list[int]) -> Reply | None:
        if sequence.spent_s > self._model.timeout_s:
            return timed_out(self._model.timeout_s, sequence.spent_s)
        for token, guessed in zip(tokens, [*sequence.guess, None], strict=True):
            sequence.stored = len(sequence.tokens)
            sequence.tokens.append(token)
            new = sequence.tokens[sequence.prompt_length :]
            if self._checkpoint.has_ended(new) or len(sequence.tokens) == sequence.longest:
                return self._checkpoint.reply(sequence.request, sequence.prompt_length, new, sequence.spent_s)
            if token != guessed:
                break
        sequence.guess_ahead()
        return None

    def _shrink(self) -> None:
        """Halves what a step may hold, and starts the running replies again."""
        if len(self._running) > 1:
            self._most_running = len(self._running) // 2
            note_smaller_batch(self._most_running)
        elif self._key_values.most_slots == 0:
            raise too_large_alone()
        for sequence in self._running:
            sequence.start_again()
        self._waiting, self._running = self._running + self._waiting, []
        self._finished.clear()
        self._key_values.halve()
