"""Names the config key that would make a server take a request that it refused."""

import os
import re
from collections.abc import Collection

from recbench.core.errors import ItemError
from recbench.models.failures import BadKey, NoQuota, TimedOut, Unreachable

_OTHER_KEYS = (
    "The request is also made from model.temperature, model.seed, model.max_new_tokens, model.thinking, model.stop "
    "and model.extra_body."
)
# One message about tokens may match several of these. The first is then the right one.
_ABOUT_TOKENS = {
    r"context (length|size|window)|over the context|num_ctx|system memory|max_model_len": (
        "another model.context_tokens or model.max_new_tokens"
    ),
    r"use .?max_completion_tokens|max_tokens\W+ (is )?not supported": "model.limit_field=max_completion_tokens",
    r"(unknown|unrecognized|unsupported|extra).*max_completion_tokens": "model.limit_field=max_tokens",
    r"(unknown|unrecognized|unsupported).*max_tokens": "model.limit_field=max_completion_tokens",
    r"max_(completion_|output_)?tokens|num_predict": "another model.max_new_tokens or model.limit_field",
}
_ABOUT_OTHER_FIELDS = {
    r"temperature": "model.temperature=null",
    r"\bseed\b": "model.seed=null",
    r"\bstop\b": "model.stop=[]",
    r"\bthink|enable_thinking|reasoning_effort|chat_template_kwargs": "model.thinking=null",
}


def fix_for(failure: ItemError, key_variable: str, extra_keys: Collection[str], about_the_name: str) -> str:
    """`extra_keys` are those in `model.extra_body`, and `about_the_name` is what to say if the model may be missing."""
    message = str(failure)
    if isinstance(failure, BadKey):
        return f"Put a valid key in {key_variable}" + ("." if os.environ.get(key_variable) else ", which is not set.")
    if isinstance(failure, NoQuota):
        return f"Add credit, or put another key in {key_variable}."
    if isinstance(failure, Unreachable):
        return "Start it, or correct model.host."
    if isinstance(failure, TimedOut):
        return "Raise model.timeout_s."
    if message.startswith("HTTP 404") or "body is not" in message:
        return about_the_name
    named = [key for key in extra_keys if re.search(rf"\b{re.escape(key)}\b", message)]
    if named:
        return f"Correct or remove {named[0]} in model.extra_body."
    fixes = [*_matching(_ABOUT_TOKENS, message)[:1], *_matching(_ABOUT_OTHER_FIELDS, message)]
    return f"Pass {' and '.join(fixes)}." if fixes else f"{about_the_name} {_OTHER_KEYS}"


def _matching(fixes: dict[str, str], message: str) -> list[str]:
    return [fix for pattern, fix in fixes.items() if re.search(pattern, message, re.IGNORECASE)]
