"""A reply as sentences and lines, with the possible answers that each of them names."""

import re
from bisect import bisect_left
from collections.abc import Hashable, Sequence
from typing import NamedTuple

# The full stop of "B. Paris" or "2. Add them" ends nothing.
_END = re.compile(r"(?P<label>^[ \t*(]*(?:[A-Za-z]|\d{1,2})\. +)|[.!?]+[\"'*_)”]*(?: +|$)|[。！？]|\n", re.MULTILINE)
_ASIDE = re.compile(
    r"[\W_]*(?:(?:wait|now), )?(?:let(?:'s| me| us) |to )?(?:double-)?(?:check|verif)"
    r"|[\W_]*(?:note|explanation|assuming|confidence)\b",
    re.IGNORECASE,
)
_CONCLUSION = re.compile(r"[\W_]*(?:so|therefore|thus|hence|then|now|finally|in total|altogether)\b", re.IGNORECASE)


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

    @property
    def is_an_aside(self) -> bool:
        return bool(_ASIDE.match(self.text))

    @property
    def concludes(self) -> bool:
        """It draws a conclusion, or ends in the result of a calculation."""
        ends_in_a_result = bool(self.mentions) and self.before(self.mentions[-1]).rstrip(" $*").endswith("=")
        return not self.is_an_aside and (ends_in_a_result or bool(_CONCLUSION.match(self.text)))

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


class FinalAnswer(NamedTuple):
    statement: int
    """The index of the statement that gives it."""
    mentions: list[Mention]
    """Those of its mentions that may be the answer."""
    comes_first: bool = False
    """A marker stands before the answer, and what follows is a remark. Otherwise the answer comes last."""
    is_marked: bool = True
    """By a marker, by emphasis, or by a word such as "therefore"."""


def split_statements(text: str, mentions: Sequence[Mention]) -> list[Statement]:
    ends = [found.end() for found in _END.finditer(text) if not found["label"]]
    starts = [mention.start for mention in mentions]
    return [
        Statement(start, text[start:end], list(mentions[bisect_left(starts, start) : bisect_left(starts, end)]))
        for start, end in zip([0, *ends], [*ends, len(text)], strict=True)
        if text[start:end].strip()
    ]
