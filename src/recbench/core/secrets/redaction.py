"""Takes credentials out of error texts. A reply is never redacted, since a key may be an ordinary word."""

import json
import os
import re
from urllib.parse import quote

from recbench.core.secrets.rule import credential_variables

_SHORTEST_UNMISTAKABLE = 8
_used_variables: set[str] = set()


def mark_as_used(variable: str) -> None:
    """Its value is given to a server or to a user's code, so it is redacted whatever its name and length."""
    _used_variables.add(variable)


def redact(text: str) -> str:
    """`text` with the variable's name in place of each credential that cannot be mistaken for a word."""
    values = {os.environ.get(name, "").strip(): name for name in (*credential_variables(), *sorted(_used_variables))}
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
