"""Greedy decoding in one batch that refills as replies end.

It reuses the cached prefix of a recent prompt, and checks guessed tokens several at a time. Neither
changes a reply: a guess is kept only where it is the greedy token.
"""

import time
from collections import deque
from dataclasses import dataclass, field

from torch import Tensor

from recbench.core.messages import Reply, Request
from recbench.models.base import failed
from recbench.models.local.checkpoint import Checkpoint
from recbench.models.local.hub_model import HubModel
from recbench.models.local.memory import stop_if_out_of_memory
from recbench.models.local.network import Network, Piece

_KEPT_BYTES = 400 * 2**20
_KEPT_PROMPTS = 16
_LONGEST_GUESS = 8


@dataclass(eq=False)
class _Sequence:
    ticket: str
    request: Request
    tokens: list[int]
    prompt_length: int
    cache: Tensor
    cached: int = 0
    """How many of `tokens` are in the cache."""
    spent_s: float = 0.0
    guess: list[int] = field(default_factory=list)


class Batcher:
    def __init__(self, checkpoint: Checkpoint, model: HubModel, batch_tokens: int) -> None:
        self._checkpoint, self._model, self._batch_tokens = checkpoint, model, batch_tokens
        self._network = Network(checkpoint.model)
        self._waiting: list[_Sequence] = []
        self._running: list[_Sequence] = []
        self._finished: deque[_Sequence] = deque(maxlen=_KEPT_PROMPTS)
        self._replies: list[tuple[str, Reply]] = []

    def submit(self, ticket: str, request: Request) -> None:
        tokens = self._model.prompt_tokens(request)
        if isinstance(tokens, Reply):
            self._replies.append((ticket, tokens))
            return
        with stop_if_out_of_memory():
            cache = self._network.new_cache(len(tokens) + self._model.max_new_tokens)
        sequence = _Sequence(ticket, request, tokens, len(tokens), cache)
        self._borrow_prefix(sequence)  # now, before the first call of a retry is forgotten
        self._waiting.append(sequence)

    def collect(self) -> list[tuple[str, Reply]]:
        while not self._replies:
            self._admit()
            self._step()
        replies, self._replies = self._replies, []
        return replies

    def close(self) -> None:
        self._finished.clear()

    def _admit(self) -> None:
        """Takes waiting prompts in turn, up to the token cap. A longer prompt goes alone.

        Nothing is padded, so sorting by length would gain nothing, and would starve a long prompt.
        """
        # The very first prompt also goes alone, so that the rest can borrow the chat template's preamble.
        room = self._batch_tokens if self._running or self._finished else 0
        taken = 0
        while self._waiting:
            self._borrow_prefix(sequence := self._waiting[0])
            size = sequence.prompt_length - sequence.cached
            if taken and taken + size > room:
                return
            taken += size
            self._running.append(self._waiting.pop(0))

    def _borrow_prefix(self, sequence: _Sequence) -> None:
        for other in (*self._running, *self._finished):
            shared, most = 0, min(other.cached, sequence.prompt_length - 1)
            while shared < most and other.tokens[shared] == sequence.tokens[shared]:
                shared += 1
            if shared > sequence.cached:
                sequence.cache[..., :shared, :] = other.cache[..., :shared, :]
                sequence.cached = shared

    def _step(self) -> None:
        started = time.perf_counter()
        pieces = [
            Piece(each.tokens[each.cached :] + each.guess, each.cached, each.cache, 1 + len(each.guess))
            for each in self._running
        ]
        with stop_if_out_of_memory():
            results = self._network.next_tokens(pieces)
        per_token = (time.perf_counter() - started) / sum(len(piece.tokens) for piece in pieces)
        for sequence, piece, tokens in zip(list(self._running), pieces, results, strict=True):
            sequence.spent_s += per_token * len(piece.tokens)
            if reply := self._extend(sequence, tokens):
                self._replies.append((sequence.ticket, reply))
                self._running.remove(sequence)
                self._finished.append(sequence)
        while len(self._finished) > 1 and sum(each.cache.nbytes for each in self._finished) > _KEPT_BYTES:
            self._finished.popleft()

    def _extend(self, sequence: _Sequence, tokens: list[int]) -> Reply | None:
        if sequence.spent_s > self._model.timeout_s:
            return failed(f"no reply within {self._model.timeout_s:g} s", sequence.spent_s)
        limit = sequence.prompt_length + self._model.max_new_tokens
        for token, guessed in zip(tokens, [*sequence.guess, None], strict=True):
            sequence.cached = len(sequence.tokens)
            sequence.tokens.append(token)
            new = sequence.tokens[sequence.prompt_length :]
            if self._checkpoint.has_ended(new) or len(sequence.tokens) == limit:
                return self._checkpoint.reply(sequence.request, sequence.prompt_length, new, sequence.spent_s)
            if token != guessed:
                break
        sequence.guess = _continuation(sequence.tokens)[: limit - len(sequence.tokens) - 1]
        return None


def _continuation(tokens: list[int]) -> list[int]:
    """What followed the longest earlier match of the last tokens. Replies mostly copy from the prompt."""
    last, best, best_at = len(tokens) - 1, 0, 0
    for at in range(last):
        length = 0
        while length < 4 and length <= at and tokens[at - length] == tokens[last - length]:
            length += 1
        if length and length >= best:
            best, best_at = length, at
    # A wrong guess costs a row in every product, so a weak match gets a short one.
    return tokens[best_at + 1 : best_at + 1 + (0, 1, 3, 5, _LONGEST_GUESS)[best]]
