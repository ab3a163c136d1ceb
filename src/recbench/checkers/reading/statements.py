"""A reply as sentences and lines, with the possible answers that each of them names."""

import re
from bisect import bisect_left
from collections.abc import Hashable, Sequence
from typing import NamedTuple

# The full stop of "B. Paris" or "2. Add them" ends nothing.
_END = re.compile(r"(?P<label>^[ \t*(]*(?:[A-Za-z]|\d{1,2})\. +)|[.!?]+[\"'*_)”]*(?: +|$)|[。！？]|\n", re.MULTILINE)


class Mention(NamedTuple):
    """A number, a name or a letter, and its place in the reply."""

    start: int
    end: int
    value: Hashable | None
    """None for a part of something larger, such as the 8 of `50 - 8`."""


class Statement(NamedTuple):
    start: int
    text: str
    mentions: list[Mention]

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_question(self) -> bool:
        return self.text.rstrip(" \n\"'*_)”").endswith(("?", "？"))

    def before(self, mention: Mention) -> str:
        """Enough to judge the mention by."""
        at = mention.start - self.start
        return self.text[max(at - 200, 0) : at]

    def after(self, mention: Mention) -> str:
        at = mention.end - self.start
        return self.text[at : at + 200]

    def spelling(self, mention: Mention) -> str:
        return self.text[mention.start - self.start : mention.end - self.start]

    def between(self, first: Mention, second: Mention) -> str:
        return self.text[first.end - self.start : second.start - self.start]


def split_statements(text: str, mentions: Sequence[Mention]) -> list[Statement]:
    ends = [found.end() for found in _END.finditer(text) if not found["label"]]
    starts = [mention.start for mention in mentions]
    return [
        Statement(start, text[start:end], list(mentions[bisect_left(starts, start) : bisect_left(starts, end)]))
        for start, end in zip([0, *ends], [*ends, len(text)], strict=True)
        if text[start:end].strip()
    ]
