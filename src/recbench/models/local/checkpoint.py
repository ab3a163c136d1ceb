"""A model and its tokenizer, as `transformers` loads them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from recbench.core.errors import UsageError
from recbench.core.messages import Reply, Request, Stop
from recbench.models.chat_template import quiet_transformers
from recbench.models.local.hub_model import HubModel
from recbench.models.local.memory import is_out_of_memory
from recbench.models.local.weights import adapter_error
from recbench.process import environment


def load_network(folder: Path, dtype: str, device: str) -> Any:
    """Refuses weights that transformers would fill in at random, or leave unused."""
    import transformers

    # What loading threads allocate stays in their own heaps after the weights are packed: 500 MB for granite.
    in_one_thread = {"HF_DEACTIVATE_ASYNC_LOAD": "1"} if device == "cpu" else {}
    try:
        with quiet_transformers(), environment(**in_one_thread):
            network, report = transformers.AutoModelForCausalLM.from_pretrained(
                folder, dtype=dtype, use_safetensors=True, trust_remote_code=False, output_loading_info=True
            )
        network.to(device).eval()
    except Exception as error:  # each architecture fails in its own way
        if is_out_of_memory(error):
            raise  # no fault of the weights; the caller explains it
        reason = str(error).strip().splitlines()[0][:300]
        raise UsageError(
            f"The weights in {folder} could not be loaded on {device}: {reason}",
            "The backend needs a causal language model that transformers knows without remote code.",
        ) from error
    missing, unexpected = sorted(report["missing_keys"]), sorted(report["unexpected_keys"])
    if any("lora_" in key for key in unexpected):
        raise adapter_error(folder)
    if missing:
        is_compiled = any("_orig_mod." in key for key in unexpected)
        raise UsageError(
            f"The checkpoint in {folder} lacks {len(missing)} of its weights, such as {missing[0]}, "
            "which would be drawn at random.",
            "It was saved through torch.compile; save `model._orig_mod` instead."
            if is_compiled
            else "Save the whole causal language model, with its lm_head, by save_pretrained.",
        )
    return network


class Checkpoint:
    def __init__(self, model: HubModel, dtype: str, device: str) -> None:
        import transformers

        self.template = model.template
        self.model = load_network(model.folder(), dtype, device)
        ends = self.model.generation_config.eos_token_id
        ends = [*(ends if isinstance(ends, list) else [ends]), self.template.tokenizer.eos_token_id]
        self.end_tokens: list[int] = sorted({token for token in ends if token is not None})
        # A checkpoint may ship a repetition penalty or sampling; the protocol says greedy.
        self.model.generation_config = transformers.GenerationConfig(
            do_sample=False, eos_token_id=self.end_tokens, pad_token_id=self.end_tokens[0]
        )

    @property
    def rotation_switch(self) -> int | None:
        """With LongRoPE, as in Phi, the length above which one sequence changes the rotation for its whole batch."""
        rope = getattr(self.model.config.get_text_config(decoder=True), "rope_parameters", None) or {}
        return rope["original_max_position_embeddings"] if rope.get("rope_type") == "longrope" else None

    def has_ended(self, tokens: Sequence[int]) -> bool:
        """Whether a reply ends by itself with the last of its `tokens`."""
        return tokens[-1] in self.end_tokens or self.template.reached_stop(tokens)

    def until_the_end(self, tokens: Sequence[int]) -> Sequence[int]:
        return next((tokens[:count] for count in range(1, len(tokens)) if self.has_ended(tokens[:count])), tokens)

    def reply(self, request: Request, prompt_tokens: int, tokens: Sequence[int], latency_s: float) -> Reply:
        written = self.template.read(request, [token for token in tokens if token not in self.end_tokens])
        facts = {
            "stop": Stop.END if self.has_ended(tokens) else Stop.LENGTH,
            "usage": self.template.usage(prompt_tokens, len(tokens), written),
            "latency_s": round(latency_s, 6),
            "token_ids": tuple(tokens),
        }
        return written.model_copy(update=facts)

    @torch.inference_mode()
    def largest_gap(self, request: Request, tokens: Sequence[int]) -> float:
        """In one teacher-forced pass, how far below the best logit any of `tokens` falls."""
        ids = torch.tensor([[*self.template.encode(request), *tokens[:-1]]], device=self.model.device)
        logits = self.model(ids, logits_to_keep=len(tokens), use_cache=False).logits[0, -len(tokens) :].float()
        forced = logits[torch.arange(len(tokens)), torch.tensor(tokens)]
        return float((logits.max(dim=-1).values - forced).max())
