"""Names the config key that would make a server take a request that it refused."""

import re
from collections.abc import Collection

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


def fix_for(message: str, extra_keys: Collection[str]) -> str | None:
    """`extra_keys` are those in `model.extra_body`."""
    named = [key for key in extra_keys if re.search(rf"\b{re.escape(key)}\b", message)]
    if named:
        return f"Correct or remove {named[0]} in model.extra_body."
    fixes = [*_matching(_ABOUT_TOKENS, message)[:1], *_matching(_ABOUT_OTHER_FIELDS, message)]
    return f"Pass {' and '.join(fixes)}." if fixes else None


def _matching(fixes: dict[str, str], message: str) -> list[str]:
    return [fix for pattern, fix in fixes.items() if re.search(pattern, message, re.IGNORECASE)]
