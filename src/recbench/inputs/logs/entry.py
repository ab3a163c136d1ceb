"""A parsed log."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

PLAIN_TEXT = "a plain text log"


class Entry(NamedTuple):
    """One record."""

    text: str
    """As it stands in the file."""
    fields: dict[str, str]


@dataclass(frozen=True)
class Log:
    format: str
    entries: list[Entry]
    opening: str = ""
    separator: str = "\n"
    closing: str = ""

    def text_of(self, entries: Sequence[Entry]) -> str:
        """Some of its records as a file of the same format."""
        return self.opening + self.separator.join(entry.text for entry in entries) + self.closing


def unambiguous(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Without the names that have two different values."""
    distinct = list(dict.fromkeys(pairs))
    counts = Counter(name for name, _ in distinct)
    return {name: value for name, value in distinct if counts[name] == 1}
