"""Plain `generate`, for architectures that `Network` does not know."""

import time

import torch

from recbench.formats.rows import Answer
from recbench.models.base import Model, failed, over_context
from recbench.models.local.checkpoint import Checkpoint


class Generator:
    """Batches only prompts of equal length, because padding can change a greedy reply."""

    def __init__(self, checkpoint: Checkpoint, model: Model, batch_tokens: int) -> None:
        self._checkpoint, self._model, self._batch_tokens = checkpoint, model, batch_tokens
        self._waiting: dict[str, list[int]] = {}

    def submit(self, ticket: str, prompt: str) -> None:
        self._waiting[ticket] = self._checkpoint.encode(prompt)

    def collect(self) -> list[tuple[str, Answer]]:
        length = len(next(iter(self._waiting.values())))
        tickets = [ticket for ticket, tokens in self._waiting.items() if len(tokens) == length]
        batch = {ticket: self._waiting.pop(ticket) for ticket in tickets[: max(1, self._batch_tokens // length)]}
        limit = min(self._model.context_tokens, self._checkpoint.max_positions)
        if refusal := over_context(length, self._model.max_new_tokens, limit):
            return [(ticket, refusal) for ticket in batch]
        ids = torch.tensor(list(batch.values()), device=self._checkpoint.model.device)
        started = time.perf_counter()
        output = self._checkpoint.model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=self._model.max_new_tokens,
            max_time=self._model.timeout_s * len(batch),
        )
        spent = (time.perf_counter() - started) / len(batch)
        replies = zip(batch, output[:, length:].tolist(), strict=True)
        return [(ticket, self._answer(length, tokens, spent)) for ticket, tokens in replies]

    def close(self) -> None:
        self._waiting.clear()

    def _answer(self, length: int, tokens: list[int], spent: float) -> Answer:
        if spent > self._model.timeout_s:
            return failed(f"no reply within {self._model.timeout_s:g} s", spent)
        ends = [at for at, token in enumerate(tokens) if token in self._checkpoint.end_tokens]
        return self._checkpoint.answer(length, tokens[: ends[0] + 1] if ends else tokens, spent)
