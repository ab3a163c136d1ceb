"""A model whose weights are on this machine."""

from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import model_validator

from recbench.core.errors import ItemError, UsageError
from recbench.core.messages import Reply, Request
from recbench.core.settings import Local, UserPath
from recbench.models.base import Weights, failed, over_context
from recbench.models.chat_template import ChatTemplate, quiet_transformers
from recbench.models.local.weights import checked_folder, snapshot, weights_in
from recbench.models.shipped import ShippedModel

_NO_LIMIT = 2**31


class HubModel(ShippedModel):
    """A model whose weights are in a local folder or on the Hugging Face hub."""

    revision: str = "main"
    """The branch, tag or commit on the hub."""
    path: Local[UserPath | None] = None
    """A folder of weights. Giving a folder as `name` sets it."""

    @model_validator(mode="before")
    @classmethod
    def _keep_folders_out_of_the_name(cls, values: dict[str, Any]) -> dict[str, Any]:
        name = str(values.get("name") or "")
        folder = Path(name).expanduser()
        if name and not values.get("path") and (folder.is_dir() or folder.is_absolute() or name[0] == "."):
            return {**values, "path": folder, "name": folder.resolve().name}
        return values

    def folder(self) -> Path:
        return checked_folder(self.path or snapshot(self.name, self.revision))

    def require_working(self, trial: Request) -> None:
        if self.thinking is not None and self.template.ignores_thinking():
            raise UsageError(
                f"The chat template of {self.name} cannot turn reasoning {'on' if self.thinking else 'off'}.",
                "Pass model.thinking=null.",
            )

    def cannot_take(self, trial: Request) -> str | None:
        return self.template.cannot_take(trial)

    def prompt_tokens(self, request: Request) -> list[int] | Reply:
        """The tokens of `request`, or its failure."""
        try:
            tokens = self.template.encode(request)
        except ItemError as error:
            return failed(str(error))
        too_long = self._over_context(tokens)
        return failed(too_long) if too_long else tokens

    def context_error(self, request: Request) -> str | None:
        try:
            return self._over_context(self.template.encode(request))
        except ItemError:
            return None  # the call itself gives that reason

    def _over_context(self, tokens: list[int]) -> str | None:
        return over_context(len(tokens), self.max_new_tokens, min(self.context_tokens, self.longest_context))

    def weights(self) -> Weights:
        return weights_in(self.folder())

    def weights_for(self, pinned_digest: str | None) -> Weights:
        """Protocols of the first release pinned both copies of Mistral's weights."""
        found = self.weights()
        if found.digest != pinned_digest:
            with_both = weights_in(self.folder(), both_copies=True)
            if with_both.digest == pinned_digest:
                return with_both
        return found

    @cached_property
    def template(self) -> ChatTemplate:
        return ChatTemplate.load(self.folder(), self.thinking, self.stop)

    @cached_property
    def longest_context(self) -> int:
        """By the model's own config. A multimodal one has it in its part for text."""
        import transformers

        try:
            with quiet_transformers():
                config = transformers.AutoConfig.from_pretrained(self.folder(), trust_remote_code=False)
        except (OSError, ValueError):
            return _NO_LIMIT  # an architecture that only vLLM knows
        return getattr(config.get_text_config(decoder=True), "max_position_embeddings", None) or _NO_LIMIT
