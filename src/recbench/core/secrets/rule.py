"""Which values are credentials."""

import os
import re

_CREDENTIAL_WORDS = {"key", "apikey", "token", "secret", "password"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SMALL_NUMBER = re.compile(r"-?[\d.]{1,7}")
_VARIABLE_NAME = re.compile(r"[A-Z]{1,12}\d{0,2}(_[A-Z]{0,12}\d{0,2})*")


def is_credential(name: str, value: object) -> bool:
    """`name` is that of a config key, a flag or an environment variable."""
    words = _words(name)
    text = str(value)
    if value is None or text.strip().lower() in ("", "true", "false"):
        return False
    if words[-1:] == ["env"] and is_variable_name(text):  # as in api_key_env
        return False
    if isinstance(value, int | float) or _SMALL_NUMBER.fullmatch(text):  # as in token_budget: 300
        return words[-1:] in (["secret"], ["password"])
    return not _CREDENTIAL_WORDS.isdisjoint(words)


def names_a_credential_itself(name: str) -> bool:
    """As `api_key` does, and `token_filter` does not. Whatever stands under such a key is a credential."""
    return not _CREDENTIAL_WORDS.isdisjoint(_words(name)[-1:])


def is_variable_name(text: str) -> bool:
    """As opposed to a key that was typed in its place."""
    return text in os.environ or bool(_VARIABLE_NAME.fullmatch(text))


def credential_variables() -> list[str]:
    return sorted(name for name, value in os.environ.items() if is_credential(name, value))


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]
