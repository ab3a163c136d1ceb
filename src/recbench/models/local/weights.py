"""Finds, downloads and identifies a folder of weights, for the backends that run them in this process."""

import json
import math
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import model_validator

from recbench.console import note
from recbench.core.errors import ItemError, UsageError
from recbench.core.messages import Reply, Request
from recbench.core.settings import Local, UserPath
from recbench.core.values import sha256_json
from recbench.files import cache_folder, sha256_file, write_atomically
from recbench.models.base import ShippedModel, Weights, failed, over_context
from recbench.models.constraints import lacking
from recbench.models.local.chat_template import ChatTemplate, quiet_transformers
from recbench.process import environment

_NO_LIMIT = 2**31
# These are all the files that shape a reply. No pickle or Python file is among them.
_SUFFIXES = (".safetensors", ".json", ".jinja", ".model", "merges.txt", "vocab.txt")
_NOT_THE_MODEL = ("_results.json", "trainer_state.json")
_SECOND_COPY = "consolidated*.safetensors"  # Mistral's repositories hold the weights in their own layout too


class HubModel(ShippedModel):
    """A model whose weights are in a local folder or on the Hugging Face hub, and run in this process."""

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
        return self.cannot_honour(trial) or self.template.cannot_take(trial)

    def cannot_honour(self, request: Request) -> str | None:
        return lacking("a model that runs in this process", request)

    def prompt_tokens(self, request: Request) -> list[int] | Reply:
        """Returns the tokens of `request`, or a failed reply if the model cannot take it."""
        if reason := self.cannot_honour(request):
            return failed(reason)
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

    def stated_window(self) -> int | None:
        return None if self.longest_context == _NO_LIMIT else self.longest_context

    def weights(self) -> Weights:
        return weights_in(self.folder())

    def weights_for(self, pinned_digest: str | None) -> Weights:
        """A protocol of the first release may have pinned both copies of Mistral's weights."""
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
        """The context length in the model's own config. A multimodal model has it in the part for text."""
        import transformers

        try:
            with quiet_transformers():
                config = transformers.AutoConfig.from_pretrained(self.folder(), trust_remote_code=False)
        except (OSError, ValueError):
            return _NO_LIMIT  # an architecture that only vLLM knows
        return getattr(config.get_text_config(decoder=True), "max_position_embeddings", None) or _NO_LIMIT


def adapter_error(folder: Path) -> UsageError:
    return UsageError(
        f"{folder} holds an adapter, which this backend would ignore.",
        "Merge it with peft's merge_and_unload(), and save_pretrained the result into an empty folder.",
    )


def checked_folder(folder: Path) -> Path:
    if (folder / "adapter_config.json").exists() or any(folder.glob("adapter_model*")):
        raise adapter_error(folder)
    if not _is_whole(folder):
        raise UsageError(
            f"{folder} does not hold a model: config.json, a tokenizer or *.safetensors is missing.",
            "Set model.name to a hub name, or to a folder written by save_pretrained.",
        )
    return folder


def weights_in(folder: Path, *, both_copies: bool = False) -> Weights:
    files = [
        file for file in folder.iterdir() if file.name.endswith(_SUFFIXES) and not file.name.endswith(_NOT_THE_MODEL)
    ]
    one_copy = [file for file in files if not file.match(_SECOND_COPY)]
    if not both_copies and any(file.suffix == ".safetensors" for file in one_copy):
        files = one_copy
    count = sum(_parameters(file) for file in files if file.suffix == ".safetensors")
    size = f"{count / 1e9:.1f}B" if count >= 1e9 else f"{count / 1e6:.0f}M"
    return Weights(sha256_json({file.name: _digest(file) for file in files}), {"parameters": size})


def _is_whole(folder: Path) -> bool:
    index = folder / "model.safetensors.index.json"
    shards = set(json.loads(index.read_bytes())["weight_map"].values()) if index.is_file() else set()
    return (
        all((folder / name).is_file() for name in {"config.json", *shards})
        and any(folder.glob("*.safetensors"))
        and any(folder.glob("tokenizer*"))
    )


def snapshot(name: str, revision: str) -> Path:
    """Returns the folder of a model from the hub. Once a download has finished, the hub is not asked again."""
    with environment(HF_HUB_DISABLE_TELEMETRY="1"):  # read once, at import
        from huggingface_hub import constants, snapshot_download
        from huggingface_hub.utils import disable_progress_bars

    marker = cache_folder("snapshots") / sha256_json([name, revision, constants.HF_HUB_CACHE])
    if marker.is_file() and _is_whole(known := Path(marker.read_text("utf-8"))):
        return known
    wanted = {
        "revision": revision,
        "allow_patterns": [f"*{end}" for end in _SUFFIXES],
        "ignore_patterns": ["*/*", _SECOND_COPY],
    }
    try:
        if not constants.HF_HUB_OFFLINE:
            with disable_progress_bars():
                listed = snapshot_download(name, dry_run=True, **wanted)
                if not any(file.filename.endswith(".safetensors") for file in listed):  # that copy is the only one
                    wanted["ignore_patterns"] = ["*/*"]
                    listed = snapshot_download(name, dry_run=True, **wanted)
            if missing := [file for file in listed if file.will_download]:
                note(f"Downloading {name} ({sum(file.file_size or 0 for file in missing) / 1e6:.0f} MB).")
        folder = Path(snapshot_download(name, **wanted))
    except Exception as error:  # the hub's errors share no base class
        try:
            return Path(snapshot_download(name, local_files_only=True, **wanted))
        except Exception:
            reason = str(error.__cause__ or error).strip().splitlines()[0][:200]
            raise UsageError(
                f"The model {name} could not be downloaded from huggingface.co: {reason}",
                "Check the name, your network and HF_TOKEN, or set model.name to a folder of weights. "
                "`recbench list` shows the presets.",
            ) from error
    write_atomically(marker, str(folder).encode())
    return folder


def _digest(file: Path) -> str:
    """Hashing gigabytes takes seconds, so a digest is kept until the file is touched."""
    status = file.stat()
    state = [str(file.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    memo = cache_folder("digests") / sha256_json(state)
    if not memo.is_file():
        write_atomically(memo, sha256_file(file).encode())
    return memo.read_text()


def _parameters(file: Path) -> int:
    try:
        with file.open("rb") as stream:
            header = json.loads(stream.read(min(int.from_bytes(stream.read(8), "little"), 10**8)))
        return sum(math.prod(tensor["shape"]) for key, tensor in header.items() if key != "__metadata__")
    except ValueError:
        raise UsageError(f"{file} is not a safetensors file.", "Download or save it again.") from None
