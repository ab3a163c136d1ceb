"""Keeps credentials out of everything that is stored or printed. docs/models.md has the rule.

A config holds `$secret:NAME$` in place of a credential, whose value is in the environment variable NAME. It holds
`$secret:NAME.decoded$` where that value is to be read as `oc.decode` reads it.
"""

import json
import os
import re
from collections.abc import Iterable
from itertools import pairwise
from urllib.parse import quote

from recbench.core.values import sha256_json

# The words are those of Sentry's denylist, with some of Logfire's and detect-secrets'. Sentry also finds them inside
# other words, and so would hide `max_tokens` and `compressor`. The rule is kept here because hashes depend on it.
_PASSWORD = re.compile(r".*(pass(word|wd|phrase|code)|pwd|secret(?!ar)).*|pw")
_KEY = re.compile(
    r".*key|.*token|.*(api|access|account|auth|bearer|client|database|db|hmac|licen[cs]e|master|priv|private|refresh"
    r"|service|signing|ssh|subscription)(key|token)s?"
)
_DOUBTFUL = re.compile(
    r".*(authenticat|authori[sz]|bearer|cookie|credential|[cx]srf|jwt|sess(ion)?id).*|(basic|o)?auth"
    r"|(database|db|key|ssh)pass|creds|identity|saml|session|sid|sig|signature|ssn|sso"
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SMALL_NUMBER = re.compile(r"-?[\d.]{1,7}")
_VARIABLE_NAME = re.compile(r"[A-Z]{1,12}\d{0,2}(_[A-Z]{0,12}\d{0,2})*")


def is_credential(name: str, value: object) -> bool:
    """`name` is that of a config key, a flag, a header or an environment variable."""
    words = _words(name)
    text = str(value)
    if value is None or text.strip().lower() in ("", "true", "false"):
        return False
    if words[-1:] == ["env"] and is_variable_name(text):  # as in api_key_env
        return False
    if name in ("PWD", "OLDPWD") and os.path.isabs(text):  # noqa: PTH117 (it is the shell's working folder)
        return False
    if isinstance(value, float) or _SMALL_NUMBER.fullmatch(text):  # as in token_budget: 300
        return _has(words[-1:], _PASSWORD) or (words[-1:] == ["key"] and len(text) > 3)
    return names_a_credential_itself(name) or (not isinstance(value, int) and _has(words, _PASSWORD, _KEY, _DOUBTFUL))


def names_a_credential_itself(name: str) -> bool:
    """As `api_key` does, and `token_filter` does not. Whatever stands under such a key is a credential."""
    words = _words(name)
    is_a_compound = len(words) > 1 and _has(words[-2:], _KEY, _DOUBTFUL) and words[-1] in ("keys", "tokens", "id")
    return is_a_compound or words[-1:] in (["pass"], ["keys"]) or _has(words[-1:], _PASSWORD, _KEY, _DOUBTFUL)


def _has(words: list[str], *patterns: re.Pattern[str]) -> bool:
    """Two words in a row count as one too, as in `api_keys`."""
    return any(pattern.fullmatch(word) for word in (*words, *map("".join, pairwise(words))) for pattern in patterns)


def is_variable_name(text: str) -> bool:
    """As opposed to a key that was typed in its place."""
    return text in os.environ or bool(_VARIABLE_NAME.fullmatch(text))


def credential_variables() -> list[str]:
    return sorted(name for name, value in os.environ.items() if is_credential(name, value))


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


PLACEHOLDER = re.compile(r"\$secret:([\w.-]+?)(\.decoded)?\$")
_LIKE_A_KEY = re.compile(r"(?=.*\d)\S{16,}")
OWN_PREFIX = "RECBENCH_SECRET_"


def placeholder(variable: str, *, is_decoded: bool = False) -> str:
    return f"$secret:{variable}{'.decoded' if is_decoded else ''}$"


def placeholder_for_typed(name: str, value: object) -> str:
    """For a credential that was typed into the config. It is put in a variable named after its key, for this run."""
    credential = value if isinstance(value, str) else json.dumps(value)
    variable = next((each for each in credential_variables() if os.environ[each] == credential), None)
    if variable is None:
        stem = OWN_PREFIX + re.sub(r"[^A-Z0-9]+", "_", name.upper()).strip("_")
        variable, number = stem, 1
        while os.environ.get(variable, credential) != credential:  # that name holds another credential
            number += 1
            variable = f"{stem}_{number}"
        os.environ[variable] = credential
    return placeholder(variable, is_decoded=not isinstance(value, str))


def variables_in(value: object) -> list[str]:
    return [variable for variable, _ in PLACEHOLDER.findall(repr(value))]


def possible_settings_in(value: object) -> list[str]:
    """The concealed values that may be ordinary settings.

    A value is surely a credential only if it looks like a key, and the user's variable for it is named like one.
    """
    found = {name: os.environ.get(name, "") for name in variables_in(value)}
    return [
        text
        for name, text in found.items()
        if name.startswith(OWN_PREFIX)
        or not (_has(_words(name), _PASSWORD, _KEY) and _LIKE_A_KEY.fullmatch(text.strip()))
    ]


def settings_mark(value: object) -> str:
    """Tells one set of those values from another, by a hash of 16 bits, which tells next to nothing of a long key."""
    settings = possible_settings_in(value)
    return sha256_json(settings)[:4] if settings else ""


_SHORTEST_UNMISTAKABLE = 8
_used_variables: dict[str, bool] = {}


def mark_as_used(variable: str, *, as_credential: bool = True) -> None:
    """Its value is given to a server or to a user's code, so it is redacted whatever its name and length."""
    _used_variables[variable] = as_credential or _used_variables.get(variable, False)


def redact(text: str) -> str:
    """Returns a message with the variable's name in place of each value that cannot be mistaken for a word."""
    return _redacted(text, (*credential_variables(), *sorted(_used_variables)))


def redact_data(text: str) -> str:
    """A text that a model will read loses only credentials, since any other value may be a part of the answer."""
    names = (*credential_variables(), *sorted(name for name, is_one in _used_variables.items() if is_one))
    return _redacted(text, (name for name in names if not os.environ.get(name, "").isalpha()))


def _redacted(text: str, variables: Iterable[str]) -> str:
    values = {os.environ.get(name, "").strip(): name for name in variables}
    for value in sorted(values, key=len, reverse=True):
        if len(value) >= _SHORTEST_UNMISTAKABLE:
            escaped = json.dumps(value)[1:-1]
            for spelling in (value, escaped, escaped.replace("/", "\\/"), repr(value)[1:-1], quote(value, safe="")):
                text = text.replace(spelling, f"[{values[value]}]")
    return text


def redact_foreign(text: str) -> str:
    """For the words of a server or of a user's code, which may echo a short credential too. Cut the text only after."""
    text = redact(text)
    for name in sorted(_used_variables):
        if value := os.environ.get(name, "").strip():
            text = re.sub(rf"(?<![\w\[]){re.escape(value)}(?!\w)", f"[{name}]", text)
    return text
