"""vLLM, in this process or as a server."""

import contextlib
import importlib.util
import os
import sys
import time
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

from pydantic import Field, PositiveInt

from recbench.console import note
from recbench.core.errors import ItemError, UsageError
from recbench.core.messages import Reply, Request, Stop, Tool, Usage
from recbench.core.settings import Local
from recbench.models.base import Backend, Compute, Weights, failed, over_context
from recbench.models.chat_template import ChatTemplate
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

    def cannot_take(self, trial: Request) -> str | None:
        return OpenAI.cannot_take(self, trial) if self.host else HubModel.cannot_take(self, trial)

    def open(self, weights: Weights) -> Backend:
        return super().open(weights) if self.host else _InProcess(self)


class _InProcess:
    """Each `collect` is one `LLM.chat` for each set of tools among what was submitted since the last."""

    def __init__(self, model: Vllm) -> None:
        self._model, self._waiting = model, dict[str, Request]()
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
        self._template = ChatTemplate(self._engine.get_tokenizer())
        self._sampling = partial(vllm.SamplingParams, temperature=model.temperature, max_tokens=model.max_new_tokens)

    def submit(self, ticket: str, request: Request) -> None:
        self._waiting[ticket] = request

    def collect(self) -> list[tuple[str, Reply]]:
        replies = []
        batches: dict[tuple[Tool, ...], dict[str, Request]] = {}
        for ticket, request in self._waiting.items():
            if refusal := self._refusal(request):
                replies.append((ticket, refusal))  # in the batch, it would fail them all
            else:
                batches.setdefault(request.tools, {})[ticket] = request
        self._waiting = {}
        for tools, batch in batches.items():
            replies += zip(batch, self._chat(list(batch.values()), tools), strict=True)
        return replies

    def close(self) -> None:
        self._engine.llm_engine.engine_core.shutdown()

    def _refusal(self, request: Request) -> Reply | None:
        try:
            length = len(self._template.encode(request))
        except ItemError as error:
            return failed(str(error))
        return over_context(length, self._model.max_new_tokens, self._model.context_tokens)

    def _chat(self, requests: list[Request], tools: tuple[Tool, ...]) -> list[Reply]:
        conversations = [[message.as_openai() for message in request.messages] for request in requests]
        sampling = [self._sampling(seed=self._model.seed + request.repeat) for request in requests]
        definitions = [tool.as_openai() for tool in tools] or None
        started = time.perf_counter()
        with _quiet():
            outputs = self._engine.chat(conversations, sampling, tools=definitions, use_tqdm=False)
        spent = (time.perf_counter() - started) / len(requests)
        return [self._reply(request, output, spent) for request, output in zip(requests, outputs, strict=True)]

    def _reply(self, request: Request, output: Any, spent: float) -> Reply:
        if spent > self._model.timeout_s:
            return failed(f"no reply within {self._model.timeout_s:g} s", spent)
        [generated] = output.outputs
        written = self._template.read(request, generated.token_ids) if request.tools else Reply(text=generated.text)
        facts = {
            "stop": Stop.LENGTH if generated.finish_reason == "length" else Stop.END,
            "usage": Usage(prompt_tokens=len(output.prompt_token_ids), output_tokens=len(generated.token_ids)),
            "latency_s": round(spent, 6),
        }
        return written.model_copy(update=facts)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Keeps vLLM's usage reports off, and its children's logs off standard output."""
    variables = {
        "VLLM_NO_USAGE_STATS": "1",
        "DO_NOT_TRACK": "1",
        "VLLM_LOGGING_STREAM": os.environ.get("VLLM_LOGGING_STREAM", "ext://sys.stderr"),
        "VLLM_HOST_IP": os.environ.get("VLLM_HOST_IP", "127.0.0.1"),  # else it probes a public address to find its own
    }
    os.environ.update(variables)  # vLLM reads them at any time, so they stay until the run ends
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)
