"""A config holds `$secret:NAME$` in place of a credential, which is in the environment variable NAME."""

import os
import re
from collections.abc import Mapping
from typing import Any

from recbench.core.errors import UsageError
from recbench.core.secrets.redaction import mark_as_used
from recbench.core.secrets.rule import credential_variables, is_credential

PLACEHOLDER = re.compile(r"\$secret:([\w.-]+)\$")
_LIKE_A_KEY = re.compile(r"(?=.*\d)\S{16,}")
_OWN_PREFIX = "RECBENCH_SECRET_"


def placeholder(variable: str) -> str:
    return f"$secret:{variable}$"


def placeholder_for_typed(name: str, credential: str) -> str:
    """For a credential that was typed into the config. It is put in a variable named after its key, for this run."""
    for variable in credential_variables():
        if os.environ[variable] == credential:
            return placeholder(variable)
    stem = _OWN_PREFIX + re.sub(r"[^A-Z0-9]+", "_", name.upper()).strip("_")
    variable, number = stem, 1
    while os.environ.get(variable, credential) != credential:  # that name holds another credential
        number += 1
        variable = f"{stem}_{number}"
    os.environ[variable] = credential
    return placeholder(variable)


def variables_in(value: object) -> list[str]:
    return PLACEHOLDER.findall(repr(value))


def possible_settings_in(value: object) -> list[str]:
    """The concealed values that may be ordinary settings.

    A value is surely a credential only if it looks like a key, and the user's variable for it is named like one.
    """
    found = {name: os.environ.get(name, "") for name in variables_in(value)}
    return [
        text
        for name, text in found.items()
        if name.startswith(_OWN_PREFIX) or not is_credential(name, text) or not _LIKE_A_KEY.fullmatch(text.strip())
    ]


def reveal(value: Any, key: str) -> Any:
    """`value` with its credentials, for the code that needs them. An error names `key`."""
    if isinstance(value, Mapping):
        return {name: reveal(each, f"{key}.{name}") for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [reveal(each, key) for each in value]
    if isinstance(value, str):
        return PLACEHOLDER.sub(lambda found: _read(found[1], key), value)
    return value


def _read(variable: str, key: str) -> str:
    if variable not in os.environ:
        fix = f"Put it in the environment as {variable}."
        if key in ("model.host", "system.command") and variable.startswith(_OWN_PREFIX):
            fix = f"Pass {key} again."
        raise UsageError(f"{key} needs a credential, which recbench does not store.", fix)
    mark_as_used(variable)
    return os.environ[variable]
