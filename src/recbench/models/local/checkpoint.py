"""A model and its tokenizer, as `transformers` loads them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from recbench.core.errors import UsageError
from recbench.formats.rows import Answer
from recbench.models.base import answered


class Checkpoint:
    def __init__(self, folder: Path, dtype: str, device: str) -> None:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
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
        ends = [*(ends if isinstance(ends, list) else [ends]), self.tokenizer.eos_token_id]
        self.end_tokens: list[int] = sorted({token for token in ends if token is not None})
        # A checkpoint may ship a repetition penalty or sampling; the protocol says greedy.
        self.model.generation_config = transformers.GenerationConfig(
            do_sample=False, eos_token_id=self.end_tokens, pad_token_id=self.end_tokens[0]
        )
        self.max_positions: int = getattr(self.model.config, "max_position_embeddings", None) or 2**31

    def encode(self, prompt: str) -> list[int]:
        if not self.tokenizer.chat_template:
            return list(self.tokenizer.encode(prompt))
        message = [{"role": "user", "content": prompt}]
        text = self.tokenizer.apply_chat_template(message, add_generation_prompt=True, tokenize=False)
        return list(self.tokenizer.encode(text, add_special_tokens=False))  # the template has the BOS

    def decode(self, tokens: Sequence[int]) -> str:
        shown = [token for token in tokens if token not in self.end_tokens]
        return str(self.tokenizer.decode(shown, skip_special_tokens=True))

    def answer(self, prompt_tokens: int, tokens: Sequence[int], latency_s: float) -> Answer:
        return answered(
            self.decode(tokens),
            ended=tokens[-1] in self.end_tokens,
            prompt_tokens=prompt_tokens,
            output_tokens=len(tokens),
            latency_s=latency_s,
            token_ids=tokens,
        )

    @torch.inference_mode()
    def largest_gap(self, prompt: str, tokens: Sequence[int]) -> float:
        """In one teacher-forced pass, how far below the best logit any of `tokens` falls."""
        ids = torch.tensor([[*self.encode(prompt), *tokens[:-1]]], device=self.model.device)
        logits = self.model(ids, logits_to_keep=len(tokens), use_cache=False).logits[0, -len(tokens) :].float()
        forced = logits[torch.arange(len(tokens)), torch.tensor(tokens)]
        return float((logits.max(dim=-1).values - forced).max())
