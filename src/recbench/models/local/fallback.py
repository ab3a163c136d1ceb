"""Plain `generate`, for what the batcher cannot compute."""

import time
from functools import partial
from typing import Any

import torch

from recbench.core.messages import Reply, Request
from recbench.models.base import Backend, timed_out
from recbench.models.chat_template import quiet_transformers
from recbench.models.local.checkpoint import Checkpoint
from recbench.models.local.hub_model import HubModel
from recbench.models.local.memory import fits_in_memory, note_smaller_batch, too_large_alone


class PlainGenerate:
    def __init__(self, checkpoint: Checkpoint, model: HubModel, batch_tokens: int, *, pads: bool) -> None:
        """Unless it `pads`, only prompts of equal length share a batch."""
        self._checkpoint, self._model, self._batch_tokens, self._pads = checkpoint, model, batch_tokens, pads
        self._most_prompts: int | None = None
        self._waiting: dict[str, tuple[Request, list[int]]] = {}
        self._replies: list[tuple[str, Reply]] = []

    def submit(self, ticket: str, request: Request) -> None:
        tokens = self._model.prompt_tokens(request)
        if isinstance(tokens, Reply):
            self._replies.append((ticket, tokens))
        else:
            self._waiting[ticket] = (request, tokens)

    def collect(self) -> list[tuple[str, Reply]]:
        while not self._replies:
            tickets = self._next_batch()
            if not fits_in_memory(partial(self._answer, tickets)):
                if len(tickets) == 1:
                    raise too_large_alone()
                self._most_prompts = len(tickets) // 2
                note_smaller_batch(self._most_prompts)
        replies, self._replies = self._replies, []
        return replies

    def close(self) -> None:
        self._waiting.clear()

    def _next_batch(self) -> list[str]:
        """The prompt that has waited longest, and those nearest to it in length."""
        lengths = {ticket: len(tokens) for ticket, (_, tokens) in self._waiting.items()}
        first = longest = next(iter(lengths.values()))
        batch: list[str] = []
        for ticket in sorted(lengths, key=lambda ticket: abs(lengths[ticket] - first)):
            longest = max(longest, lengths[ticket])
            if batch and (
                (len(batch) + 1) * longest > self._batch_tokens or (lengths[ticket] != first and not self._pads)
            ):
                break
            batch.append(ticket)
        return batch[: self._most_prompts]

    def _answer(self, tickets: list[str]) -> None:
        prompts = [self._waiting[ticket][1] for ticket in tickets]
        length, started = max(map(len, prompts)), time.perf_counter()
        output = _generate(
            self._checkpoint,
            prompts,
            max_new_tokens=self._model.max_new_tokens,
            max_time=self._model.timeout_s * len(tickets),
            stopping_criteria=[lambda ids, *_, **__: self._have_ended(ids[:, length:])],
        )
        spent = (time.perf_counter() - started) / len(tickets)
        for ticket, tokens in zip(tickets, output[:, length:].tolist(), strict=True):
            request, prompt = self._waiting.pop(ticket)
            self._replies.append((ticket, self._reply(request, len(prompt), tokens, spent)))

    def _reply(self, request: Request, length: int, tokens: list[int], spent: float) -> Reply:
        if spent > self._model.timeout_s:
            return timed_out(self._model.timeout_s, spent)
        return self._checkpoint.reply(request, length, self._checkpoint.until_the_end(tokens), spent)

    def _have_ended(self, replies: torch.Tensor) -> torch.Tensor:
        return torch.tensor([self._checkpoint.has_ended(each) for each in replies.tolist()], device=replies.device)


class SplitByLength:
    """Gives a call to `short` if its prompt and longest reply have at most `limit` tokens, and otherwise to `long`."""

    def __init__(self, model: HubModel, limit: int, short: Backend, long: Backend) -> None:
        self._model, self._limit, self._short, self._long = model, limit, short, long
        self._backend_of: dict[str, Backend] = {}

    def submit(self, ticket: str, request: Request) -> None:
        tokens = self._model.prompt_tokens(request)
        is_long = isinstance(tokens, list) and len(tokens) + self._model.max_new_tokens > self._limit
        self._backend_of[ticket] = self._long if is_long else self._short
        self._backend_of[ticket].submit(ticket, request)

    def collect(self) -> list[tuple[str, Reply]]:
        replies = next(iter(self._backend_of.values())).collect()
        for ticket, _ in replies:
            del self._backend_of[ticket]
        return replies

    def close(self) -> None:
        self._short.close()
        self._long.close()


def ignores_padding(checkpoint: Checkpoint) -> bool:
    """Tries it. A recurrent model may read the padding, and some count positions from its start."""
    prompt = checkpoint.template.encode(Request.of("Which river flows through Paris?"))
    options = {"max_new_tokens": 1, "output_logits": True, "return_dict_in_generate": True}
    alone, padded = (
        _generate(checkpoint, prompts, **options).logits[0][0] for prompts in ([prompt], [prompt, prompt * 3])
    )
    tolerance = 0.001 if checkpoint.model.dtype == torch.float32 else 0.05  # rounding differs with the batch
    return bool((alone - padded).std() <= tolerance * alone.std())


def _generate(checkpoint: Checkpoint, prompts: list[list[int]], **options: Any) -> Any:
    length, device = max(map(len, prompts)), checkpoint.model.device
    ids = [[checkpoint.end_tokens[0]] * (length - len(prompt)) + prompt for prompt in prompts]
    mask = [[0] * (length - len(prompt)) + [1] * len(prompt) for prompt in prompts]
    with quiet_transformers():
        return checkpoint.model.generate(
            torch.tensor(ids, device=device), attention_mask=torch.tensor(mask, device=device), **options
        )
