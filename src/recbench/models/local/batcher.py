"""Greedy decoding in one batch that refills as replies end.

It computes a prefix that several prompts share once, and checks guessed tokens several at a time. Neither
changes a reply: a guess is kept only where it is the greedy token.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from recbench.core.messages import Reply, Request
from recbench.models.base import timed_out
from recbench.models.local.attention import Attention, Piece
from recbench.models.local.checkpoint import Checkpoint
from recbench.models.local.hub_model import HubModel
from recbench.models.local.key_values import KeyValues
from recbench.models.local.memory import fits_in_memory, note_smaller_batch, too_large_alone
from recbench.models.local.sequence import Sequence

Network = Callable[[Attention], Tensor]

_KEPT_PROMPTS = 128
_WORTH_A_STEP = 16
"""A prompt waits one step if it can then borrow this many more tokens."""
_WORTH_GOING_FIRST = 256
"""A prompt that can borrow this many tokens goes first, before they have to make room for another."""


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
                self._finished.append(sequence)

    def _admit(self) -> None:
        """Takes waiting prompts in turn, up to the token cap. A longer prompt goes alone.

        Nothing is padded, so sorting by length would gain nothing, and would starve a long prompt.
        """
        admitted: list[Sequence] = []
        taken = 0
        for sequence in sorted(self._waiting, key=lambda each: not each.goes_first):
            shared, source = self._stored_prefix(sequence)
            coming, _ = sequence.longest_prefix((other, other.prompt_length) for other in admitted)
            if coming >= shared + _WORTH_A_STEP:
                continue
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
        """Gives it slots, with the prefix of `source`. False if it has to wait for a reply to end."""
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
