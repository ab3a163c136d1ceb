"""vLLM, in this process or as a server."""

import contextlib
import importlib.util
import multiprocessing
import os
import sys
import time
from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from recbench.console import note
from recbench.core.errors import UsageError
from recbench.core.messages import Reply, Request, Stop
from recbench.core.settings import Local
from recbench.models.base import Backend, Compute, Weights, failed, timed_out, without_unset
from recbench.models.local.weights import HubModel
from recbench.models.openai import VLLM, OpenAI
from recbench.models.servers.hosted import window_to_reserve
from recbench.process import Guard


class Vllm(OpenAI, HubModel):
    KIND: ClassVar[str] = "vllm"

    host: Local[str | None] = None
    """A vLLM server's URL. Unset, vLLM runs in this process."""
    dtype: Local[Literal["auto", "float32", "bfloat16", "float16"]] = "auto"
    """In process: vLLM's compute dtype."""
    memory_share: Local[float] = Field(default=0.9, gt=0, le=1)
    """In process: vLLM's `gpu_memory_utilization`."""
    gpus: Local[PositiveInt] = 1
    """In process: vLLM's `tensor_parallel_size`."""
    eager: Local[bool] = False
    """In process: skip compilation, which starts sooner and runs slower."""

    @model_validator(mode="after")
    def _extra_body_needs_a_server(self) -> Self:
        if self.extra_body and not self.host:
            raise UsageError("model.extra_body is for a server, and vLLM would run in this process.", "Set model.host.")
        return self

    @property
    def is_remote(self) -> bool:
        return bool(self.host)

    @cached_property
    def software(self) -> str | None:
        return VLLM

    def stated_window(self) -> int | None:
        return OpenAI.stated_window(self) if self.host else window_to_reserve(HubModel.stated_window(self))

    def billing_url(self) -> str | None:
        return None

    def require_working(self, trial: Request) -> None:
        if self.host:
            OpenAI.require_working(self, trial)
        else:
            HubModel.require_working(self, trial)

    def context_error(self, request: Request) -> str | None:
        return OpenAI.context_error(self, request) if self.host else HubModel.context_error(self, request)

    def weights_for(self, pinned_digest: str | None) -> Weights:
        return self.weights() if self.host else HubModel.weights_for(self, pinned_digest)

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

        device = current_platform.device_type
        return Compute(self.dtype, device, "vllm", in_flight=128 if device == "cuda" else 8)

    def cannot_take(self, trial: Request) -> str | None:
        return OpenAI.cannot_take(self, trial) if self.host else HubModel.cannot_take(self, trial)

    def cannot_honour(self, request: Request) -> str | None:
        return OpenAI.cannot_honour(self, request) if self.host else HubModel.cannot_honour(self, request)

    def open(self, weights: Weights) -> Backend:
        return super().open(weights) if self.host else _InProcess(self)


class _InProcess:
    """Each `collect` is one `LLM.generate` for all that was submitted since the last."""

    def __init__(self, model: Vllm) -> None:
        self._model = model
        self._waiting: dict[str, Request] = {}
        note(f"Loading {model.name} in vLLM.")
        others = multiprocessing.active_children()
        with _quiet():
            import vllm

            try:
                self._engine: Any = vllm.LLM(
                    str(model.folder()),
                    dtype=model.dtype,
                    seed=model.seed or 0,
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
        self._guard = Guard(
            [child.pid for child in multiprocessing.active_children() if child not in others and child.pid]
        )

    def submit(self, ticket: str, request: Request) -> None:
        self._waiting[ticket] = request

    def collect(self) -> list[tuple[str, Reply]]:
        waiting, self._waiting = self._waiting, {}
        prompts = {ticket: self._model.prompt_tokens(request) for ticket, request in waiting.items()}
        # In the batch, a refused request would fail them all.
        refused = [(ticket, each) for ticket, each in prompts.items() if isinstance(each, Reply)]
        batch = {ticket: each for ticket, each in prompts.items() if not isinstance(each, Reply)}
        replies = self._generate([waiting[ticket] for ticket in batch], list(batch.values())) if batch else []
        return [*refused, *zip(batch, replies, strict=True)]

    def close(self) -> None:
        self._engine.llm_engine.engine_core.shutdown()
        self._guard.dismiss()

    def _generate(self, requests: list[Request], tokens: list[list[int]]) -> list[Reply]:
        import vllm

        model = self._model
        prompts = [{"prompt_token_ids": each} for each in tokens]
        settings = {"temperature": model.temperature, "max_tokens": model.max_new_tokens, "stop": list(model.stop)}
        sampling = [
            vllm.SamplingParams(seed=model.seed_for(request), **without_unset(settings)) for request in requests
        ]
        started = time.perf_counter()
        with _quiet():
            outputs = self._engine.generate(prompts, sampling, use_tqdm=False)
        spent = (time.perf_counter() - started) / len(requests)
        return [self._reply(request, output, spent) for request, output in zip(requests, outputs, strict=True)]

    def _reply(self, request: Request, output: Any, spent: float) -> Reply:
        if spent > self._model.timeout_s:
            return timed_out(self._model.timeout_s, spent)
        [generated], template = output.outputs, self._model.template
        if generated.finish_reason not in ("stop", "length"):
            return failed(f"vLLM ended the reply with the reason {generated.finish_reason}", spent)
        written = template.read(request, generated.token_ids)
        facts = {
            "stop": Stop.LENGTH if generated.finish_reason == "length" else Stop.END,
            "usage": template.usage(len(output.prompt_token_ids), len(generated.token_ids), written),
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
