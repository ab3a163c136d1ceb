"""vLLM, in this process or as a server."""

import contextlib
import importlib.util
import os
import sys
import time
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field, PositiveInt

from recbench.console import note
from recbench.core.errors import UsageError
from recbench.core.settings import Local
from recbench.formats.rows import Answer
from recbench.models.base import Compute, Reader, Weights, answered, failed, over_context
from recbench.models.local.weights import HubModel
from recbench.models.openai import OpenAI


class Vllm(OpenAI, HubModel):
    host: Local[str | None] = None
    """A vLLM server's URL. Unset, vLLM runs in this process."""
    api_key_env: Local[str] = "VLLM_API_KEY"
    """The environment variable that holds the server's key, if it has one."""
    dtype: Local[Literal["auto", "float32", "bfloat16", "float16"]] = "auto"
    """In process: vLLM's compute dtype."""
    memory_share: Local[float] = Field(default=0.9, gt=0, le=1)
    """In process: vLLM's `gpu_memory_utilization`."""
    gpus: Local[PositiveInt] = 1
    """In process: vLLM's `tensor_parallel_size`."""
    eager: Local[bool] = False
    """In process: skip compilation, which starts sooner and runs slower."""

    def weights(self) -> Weights:
        if self.host:
            return OpenAI.weights(self)
        if importlib.util.find_spec("vllm") is None:
            raise UsageError(
                "vLLM is not installed.",
                'Run `pip install ".[vllm]"` in the checkout, or set model.host to a vLLM server.',
            )
        return HubModel.weights(self)

    def compute(self) -> Compute:
        if self.host:
            return super().compute()
        with _quiet():
            from vllm.platforms import current_platform

        return Compute(self.dtype, current_platform.device_type, "vllm")

    def open(self, weights: Weights) -> Reader:
        return super().open(weights) if self.host else _InProcess(self)


class _InProcess:
    """Each `collect` is one `LLM.chat` over everything submitted since the last."""

    def __init__(self, model: Vllm) -> None:
        self._model, self._waiting = model, dict[str, list[dict[str, str]]]()
        note(f"Loading {model.name} in vLLM.")
        with _quiet():
            import vllm

            try:
                self._engine: Any = vllm.LLM(
                    str(model.folder()),
                    dtype=model.dtype,
                    seed=model.seed,
                    max_model_len=model.context_tokens,
                    enable_prefix_caching=True,
                    enforce_eager=model.eager,
                    gpu_memory_utilization=model.memory_share,
                    tensor_parallel_size=model.gpus,
                    generation_config="vllm",  # not the checkpoint's own sampling defaults
                )
            except (RuntimeError, ValueError) as error:
                raise UsageError(
                    f"vLLM could not load {model.name}: {str(error)[:400]}",
                    "Its log is above. model.context_tokens and model.memory_share are the usual causes.",
                ) from error
        self._sampling = vllm.SamplingParams(
            temperature=model.temperature, seed=model.seed, max_tokens=model.max_new_tokens
        )

    def submit(self, ticket: str, prompt: str) -> None:
        self._waiting[ticket] = [{"role": "user", "content": prompt}]

    def collect(self) -> list[tuple[str, Answer]]:
        model, tokenizer = self._model, self._engine.get_tokenizer()
        answers, fitting = [], {}
        for ticket, messages in self._waiting.items():
            text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
            length = len(tokenizer.encode(text, add_special_tokens=False))
            if refusal := over_context(length, model.max_new_tokens, model.context_tokens):
                answers.append((ticket, refusal))  # in the batch, it would fail them all
            else:
                fitting[ticket] = messages
        self._waiting, started = {}, time.perf_counter()
        with _quiet():
            outputs = self._engine.chat(list(fitting.values()), self._sampling, use_tqdm=False) if fitting else []
        spent = (time.perf_counter() - started) / max(len(fitting), 1)
        return answers + [
            (ticket, self._answer(output, spent)) for ticket, output in zip(fitting, outputs, strict=True)
        ]

    def close(self) -> None:
        self._engine.llm_engine.engine_core.shutdown()

    def _answer(self, output: Any, spent: float) -> Answer:
        if spent > self._model.timeout_s:
            return failed(f"no reply within {self._model.timeout_s:g} s", spent)
        [reply] = output.outputs
        return answered(
            reply.text,
            ended=reply.finish_reason != "length",
            prompt_tokens=len(output.prompt_token_ids),
            output_tokens=len(reply.token_ids),
            latency_s=spent,
        )


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Keeps vLLM's usage reports off, and its children's logs off standard output."""
    os.environ.update(VLLM_NO_USAGE_STATS="1", DO_NOT_TRACK="1")
    os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
    os.environ.setdefault("VLLM_HOST_IP", "127.0.0.1")  # else it probes a public address to find its own
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)
