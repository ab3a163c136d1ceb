"""Plain `generate`, for architectures that `Network` does not know."""

import time

import torch

from recbench.core.messages import Reply, Request
from recbench.models.base import failed
from recbench.models.chat_template import quiet_transformers
from recbench.models.local.checkpoint import Checkpoint
from recbench.models.local.hub_model import HubModel
from recbench.models.local.memory import stop_if_out_of_memory


class PlainGenerate:
    """Batches only prompts of equal length, because padding can change a greedy reply."""

    def __init__(self, checkpoint: Checkpoint, model: HubModel, batch_tokens: int) -> None:
        self._checkpoint, self._model, self._batch_tokens = checkpoint, model, batch_tokens
        self._waiting: dict[str, tuple[Request, list[int]]] = {}
        self._refused: list[tuple[str, Reply]] = []

    def submit(self, ticket: str, request: Request) -> None:
        tokens = self._model.prompt_tokens(request)
        if isinstance(tokens, Reply):
            self._refused.append((ticket, tokens))
        else:
            self._waiting[ticket] = (request, tokens)

    def collect(self) -> list[tuple[str, Reply]]:
        if self._refused:
            refused, self._refused = self._refused, []
            return refused
        lengths = {ticket: len(tokens) for ticket, (_, tokens) in self._waiting.items()}
        length = next(iter(lengths.values()))
        tickets = [ticket for ticket, own in lengths.items() if own == length][: max(1, self._batch_tokens // length)]
        requests, prompts = zip(*map(self._waiting.pop, tickets), strict=True)
        started = time.perf_counter()
        with quiet_transformers(), stop_if_out_of_memory():
            ids = torch.tensor(prompts, device=self._checkpoint.model.device)
            output = self._checkpoint.model.generate(
                ids,
                attention_mask=torch.ones_like(ids),
                max_new_tokens=self._model.max_new_tokens,
                max_time=self._model.timeout_s * len(tickets),
                stopping_criteria=[lambda ids, *_, **__: self._have_ended(ids[:, length:])],
            )
        spent = (time.perf_counter() - started) / len(tickets)
        results = zip(tickets, requests, output[:, length:].tolist(), strict=True)
        return [(ticket, self._reply(request, length, tokens, spent)) for ticket, request, tokens in results]

    def close(self) -> None:
        self._waiting.clear()

    def _reply(self, request: Request, length: int, tokens: list[int], spent: float) -> Reply:
        if spent > self._model.timeout_s:
            return failed(f"no reply within {self._model.timeout_s:g} s", spent)
        return self._checkpoint.reply(request, length, self._checkpoint.until_the_end(tokens), spent)

    def _have_ended(self, replies: torch.Tensor) -> torch.Tensor:
        return torch.tensor([self._checkpoint.has_ended(each) for each in replies.tolist()], device=replies.device)
