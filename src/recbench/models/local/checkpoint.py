"""A model and its tokenizer, as `transformers` loads them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from recbench.core.errors import ItemError, UsageError
from recbench.core.messages import Reply, Request, Stop, Usage
from recbench.models.base import Model, failed, over_context
from recbench.models.chat_template import ChatTemplate, quiet_transformers


class Checkpoint:
    def __init__(self, folder: Path, dtype: str, device: str) -> None:
        import transformers

        self.template = ChatTemplate.load(folder)
        try:
            with quiet_transformers():
                self.model: Any = transformers.AutoModelForCausalLM.from_pretrained(
                    folder, dtype=getattr(torch, dtype), use_safetensors=True, trust_remote_code=False
                )
            self.model.to(device).eval()
        except Exception as error:  # each architecture fails in its own way
            reason = str(error).strip().splitlines()[0][:300]
            raise UsageError(
                f"The weights in {folder} could not be loaded on {device}: {reason}",
                "The backend needs a causal language model that transformers knows without remote code.",
            ) from error
        ends = self.model.generation_config.eos_token_id
        ends = [*(ends if isinstance(ends, list) else [ends]), self.template.tokenizer.eos_token_id]
        self.end_tokens: list[int] = sorted({token for token in ends if token is not None})
        # A checkpoint may ship a repetition penalty or sampling; the protocol says greedy.
        self.model.generation_config = transformers.GenerationConfig(
            do_sample=False, eos_token_id=self.end_tokens, pad_token_id=self.end_tokens[0]
        )
        self.max_positions: int = getattr(self.model.config, "max_position_embeddings", None) or 2**31

    def reply(self, request: Request, prompt_tokens: int, tokens: Sequence[int], latency_s: float) -> Reply:
        written = self.template.read(request, [token for token in tokens if token not in self.end_tokens])
        facts = {
            "stop": Stop.END if tokens[-1] in self.end_tokens else Stop.LENGTH,
            "usage": Usage(prompt_tokens=prompt_tokens, output_tokens=len(tokens)),
            "latency_s": round(latency_s, 6),
            "token_ids": tuple(tokens),
        }
        return written.model_copy(update=facts)

    def prompt_tokens(self, request: Request, model: Model) -> list[int] | Reply:
        """The tokens of `request`, or its failure."""
        try:
            tokens = self.template.encode(request)
        except ItemError as error:
            return failed(str(error))
        return over_context(len(tokens), model.max_new_tokens, min(model.context_tokens, self.max_positions)) or tokens

    @torch.inference_mode()
    def largest_gap(self, request: Request, tokens: Sequence[int]) -> float:
        """In one teacher-forced pass, how far below the best logit any of `tokens` falls."""
        ids = torch.tensor([[*self.template.encode(request), *tokens[:-1]]], device=self.model.device)
        logits = self.model(ids, logits_to_keep=len(tokens), use_cache=False).logits[0, -len(tokens) :].float()
        forced = logits[torch.arange(len(tokens)), torch.tensor(tokens)]
        return float((logits.max(dim=-1).values - forced).max())
