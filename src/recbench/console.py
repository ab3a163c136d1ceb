"""Terminal output in which nothing that a user or a model wrote takes effect."""

import re
import sys

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_controls(text: str) -> str:
    """`text` with control and direction characters spelt out. Tabs and line feeds stay."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def note(text: str) -> None:
    """Progress and warnings, on standard error."""
    print(escape_controls(text), file=sys.stderr, flush=True)


def say(text: str) -> None:
    """Results, on standard output."""
    print(escape_controls(text), flush=True)
