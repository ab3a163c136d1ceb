"""The ways in which a call to a server fails: how each is recognised, and which setting fixes it."""

import contextlib
import json
import os
import re
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from recbench.core.errors import ItemError
from recbench.core.messages import Usage
from recbench.core.secrets import redact_foreign
from recbench.models.base import MAX_REPLY_MB

_LONGEST_MESSAGE = 500
# The status does not always tell: Anthropic reports a low balance with a 400, and Gemini a bad key.
_NO_QUOTA = re.compile(r"insufficient_quota|credit balance is too low|billing_hard_limit|billing_not_active", re.I)
_BAD_KEY = re.compile(r"API[ _]key[ _](not valid|invalid|expired)|invalid_api_key|pass a valid API key", re.I)
_NEVER_FITS = re.compile(r"request too large", re.I)  # OpenAI's 429 for a prompt above the limit of a minute
_UNREADABLE_CALL = re.compile(
    r"error parsing tool call|XML syntax error"  # Ollama
    r"|Failed to parse input at pos|output that does not match the expected"  # llama.cpp
    r"|malformed_function_call",  # Gemini
    re.I,
)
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


class Transient(ItemError):
    """A failure that another try may not have, such as a lost connection or a 5xx."""

    def __init__(self, message: str, wait_s: float | None = None) -> None:
        super().__init__(message)
        self.wait_s = wait_s


class Unreachable(Transient):
    """No connection was made, or it broke."""


class RateLimited(Transient):
    """Every call should wait, and this one has not failed."""


class Refused(ItemError):
    """The server does not take this request, and has done no work for it."""


class TimedOut(ItemError):
    def __init__(self, timeout_s: float) -> None:
        super().__init__(f"no reply within {timeout_s:g} s")


class TooLarge(ItemError):
    def __init__(self) -> None:
        super().__init__(f"the reply is larger than the limit of {MAX_REPLY_MB} MB")


class Withheld(ItemError):
    """The server did the work, and may bill it, but gave no usable reply."""

    def __init__(self, message: str, usage: Usage) -> None:
        super().__init__(message)
        self.usage = usage


class NoAccess(ItemError):
    """Every further call would fail too, until the user acts."""

    def __init__(self, message: str, *, is_sure: bool) -> None:
        """`is_sure` is false if a firewall or a moderator may have refused only this prompt."""
        super().__init__(message)
        self.is_sure = is_sure


class BadKey(NoAccess):
    pass


class NoQuota(NoAccess):
    pass


def http_failure(status: int, body: str, headers: Mapping[str, str]) -> ItemError:
    try:
        error = json.loads(body)
        error = error[0] if isinstance(error, list) else error  # Gemini sends a list
        error = error.get("error") or error
    except (ValueError, LookupError, AttributeError, RecursionError):
        error = body
    return _failure(status, f"HTTP {status}: {_message(error)}", body, _retry_after(headers))


def failure_inside(error: Any, headers: Mapping[str, str]) -> ItemError:
    """Reads an `error` that came with the status 200. If it has no status of its own, it is worth another try."""
    code = str(error.get("code")) if isinstance(error, dict) else ""
    status = 429 if "rate_limit" in str(error) else 500
    if re.fullmatch(r"[45]\d\d", code):
        status = int(code)
    return _failure(status, f"the server reported an error: {_message(error)}", str(error), _retry_after(headers))


def not_a_reply(body: str, what: str) -> ItemError:
    return ItemError(f"the server's body is not {what}: {redact_foreign(body)[:200]!r}")


def is_unreadable_call(failure: ItemError) -> bool:
    """True if the server reports, as an error of its own, that the model wrote a malformed tool call."""
    return isinstance(failure, Transient | Withheld) and bool(_UNREADABLE_CALL.search(str(failure)))


def _failure(status: int, message: str, body: str, wait_s: float | None) -> ItemError:
    if status == 402 or _NO_QUOTA.search(body):
        return NoQuota(message, is_sure=status in (402, 429))
    if status in (401, 403) or _BAD_KEY.search(body):
        return BadKey(message, is_sure=status == 401)
    if status == 429 and not _NEVER_FITS.search(body):
        return RateLimited(message, wait_s)
    if status in (408, 409) or status >= 500:
        return Transient(message, wait_s)
    return Refused(message)


def _message(error: Any) -> str:
    text = error if isinstance(error, str) else json.dumps(error, ensure_ascii=False)
    if isinstance(error, dict) and error.get("message"):
        text = str(error["message"])
        if error.get("param") and str(error["param"]) not in text:
            text += f" (parameter {error['param']})"
        if isinstance(error.get("metadata"), dict) and error["metadata"].get("raw"):  # from behind OpenRouter
            text += f": {error['metadata']['raw']}"
    return " ".join(redact_foreign(text).split())[:_LONGEST_MESSAGE].rstrip(".")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with contextlib.suppress(KeyError, ValueError, TypeError):
        return max(0.0, (parsedate_to_datetime(headers["retry-after"]) - datetime.now(UTC)).total_seconds())
    return None


def fix_for(failure: ItemError, key_variable: str | None, extra_keys: Collection[str], about_the_name: str) -> str:
    """Names the setting that would make the server take a request that it refused.

    `extra_keys` are the keys of `model.extra_body`, and `about_the_name` is the advice if the model may be missing.
    """
    message = str(failure)
    if isinstance(failure, BadKey):
        if key_variable is None:
            return "No key was sent. To send one to this host, name its variable, as in model.api_key_env=MY_KEY."
        return f"Put a valid key in {key_variable}" + ("." if os.environ.get(key_variable) else ", which is not set.")
    if isinstance(failure, NoQuota):
        return f"Add credit, or put another key in {key_variable}." if key_variable else "Add credit."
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
