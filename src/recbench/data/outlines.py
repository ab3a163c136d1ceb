"""Blanks the values in a text that differ between copies of one document: ids, times and long numbers.

Protocols and ledgers keep hashes of the results, so any change to these patterns needs a new version of `records`.
"""

import re
from dataclasses import dataclass
from typing import Self

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_DAY = rf"""(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{{0,6}},?[ ])?
    (?: \d{{4}}[-/.]\d\d?[-/.]\d\d? | \d\d?[-/.]\d\d?[-/.]\d{{4}} | \d\d?/\d\d?/\d\d
      | \d\d?[-/ ]{_MONTH}[-/ ]\d{{4}} | {_MONTH}[ ]{{1,2}}\d\d?(?:,?[ ]\d{{4}})? )"""
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:[ ]?[APap][Mm])?(?:Z|[ ]?[+-]\d\d:?\d\d)?"
_VALUE = re.compile(
    rf"""(?<![A-Za-z0-9])(?:
        (?: (?i:[a-z]{{0,20}}[-_ ]id|id|uu?id|guid|nonce|requestid|traceid) | [a-z]{{1,20}}I[dD] )
            ["']?[ ]?[:=][ ]?["']? (?P<named_id>[A-Za-z0-9][-A-Za-z0-9_]*)
      | (?i:id|pid|req|request|trace|span|session|correlation|transaction|txn|ref)(?i:[ ]number|[ ]no\.)?
            [-_ :=\#"']{{1,4}} (?P<numbered_id>(?=[-A-Za-z_]{{0,40}}\d)[-A-Za-z0-9_]+)
      | (?P<time>{_DAY}(?:[T :]{_CLOCK})? | {_CLOCK} | 1\d{{9}}(?:\d{{3}}|\.\d+)?)
      | (?P<number>(?<!\d\.)\d{{6,}}(?![-.]?[A-Za-z0-9]))
      | (?P<id>[0-9A-Fa-f]{{8}}(?:-[0-9A-Fa-f]{{4}}){{3}}-[0-9A-Fa-f]{{12}} | \d{{1,3}}(?:\.\d{{1,3}}){{3}}
          | (?=[A-Za-z]*\d)(?=\d*[A-Za-z])(?:[0-9a-f]{{6,}}|[A-Za-z0-9]{{8,}}) | [a-f]{{8,}})
    )(?![A-Za-z0-9])""",
    re.VERBOSE | re.ASCII,
)
"""Its groups name the kinds of value."""
_BLANK = "\0"


@dataclass(frozen=True)
class Outline:
    text: str
    places: dict[str, int]
    """For each value, the number of the first blank that stands for it."""

    @classmethod
    def of(cls, context: str, kept: tuple[str, ...]) -> Self:
        """`kept` names the kinds of value that stay in the text."""
        parts = _cut(context, kept)
        return cls(_BLANK.join(parts[::2]), {value: at for at, value in reversed(list(enumerate(parts[1::2])))})

    def blank(self, question: str) -> str:
        """Replaces each value of the context with its place, so that questions about two log lines remain two."""
        parts = _cut(question, ())
        parts[1::2] = [f"{_BLANK}{self.places[value]}" if value in self.places else value for value in parts[1::2]]
        return " ".join("".join(parts).split())

    def hides(self, answer: str) -> bool:
        """Returns whether the answer has one of the values that were blanked."""
        return any(value in self.places for value in (answer, *_cut(answer, ())[1::2]))


def _cut(text: str, kept: tuple[str, ...]) -> list[str]:
    """Returns the text in parts, of which every second is a value of a kind that is not kept."""
    parts, end = [], 0
    for found in _VALUE.finditer(text):
        if (kind := found.lastgroup) and kind not in kept:
            parts += [text[end : found.start(kind)], found[kind]]
            end = found.end(kind)
    return [*parts, text[end:]]
