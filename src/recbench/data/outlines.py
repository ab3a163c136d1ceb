"""Blanks the values in a text that are unlikely to be facts: ids, times and long numbers.

Protocols and ledgers keep hashes of the results, so any change to these rules needs a new version of `records`.
"""

import re
from dataclasses import dataclass
from typing import Self

BLANK = "\0"
_MONTH = r"(?:Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec)(?:r?uary|ch|il|e|y|ust|t?ember|ober)?"
_NTH = r"\d\d?(?:st|nd|rd|th)?"
_DAY = rf"""(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{{0,6}},?[ ])?
    (?: \d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}(?![-.]\w)
      | (?:{_NTH}[-/ ]{_MONTH} | {_MONTH}[ ]{{1,2}}{_NTH})(?:,?[-/ ]\d{{4}})? )"""
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:[ ]?[APap][Mm])?(?:Z|[ ]?[+-]\d\d:?\d\d)?"
_CANDIDATE = re.compile(
    rf"""(?<!\w)(?:
        (?: (?i:(?:[a-z]{{1,20}}[-_]|uu|gu|request|trace)?id|nonce) | [a-z]{{1,20}}I[dD] )
            ["']?[ ]?[:=][ ]?["']? (?P<named>\w[-\w]*)
      | (?: (?i:p?id|req|request|trace|span|session|transaction|txn|ref)[-_ :=\#"']{{1,4}} | \#(?=\d{{3}}) )
            (?P<numbered>(?=[-A-Za-z_]{{0,40}}\d)[-\w]+)
      | (?P<time>{_DAY}(?:[T :]{_CLOCK})? | {_CLOCK})
      | (?<!-)(?P<word>(?=[-A-Za-z_]*\d|[-\w]{{16}}|[a-f]{{8}})[-\w]+(?:\.\d\w*)*)
    )(?!\w)""",
    re.VERBOSE | re.ASCII,
)
"""Finds what a label calls an id, times, and the words that `_kind_of` has to judge."""
_LONG_NUMBER = re.compile(r"-?(?:\d{6,}|(?=.{9})\d+\.\d+)")
_HEX_OR_ADDRESS = re.compile(r"[0-9a-f]{6,}|[0-9A-Fa-f][-0-9A-Fa-f]{15,}|\d+(?:\.\d+){3}")
_SPELLED = re.compile(r"[a-z]{4,}|[A-Z]{4,}")


@dataclass(frozen=True)
class Outline:
    text: str
    places: dict[str, int]
    """For each value, the number of the first blank that stands for it."""

    @classmethod
    def of(cls, context: str, kept: tuple[str, ...]) -> Self:
        """`kept` names the kinds of value that stay in the text."""
        parts = _cut(context, kept)
        return cls(BLANK.join(parts[::2]), {value: at for at, value in reversed(list(enumerate(parts[1::2])))})

    def blank(self, question: str) -> str:
        """Replaces each value of the context with its place, so that questions about two log lines remain two."""
        parts = _cut(question, ())
        parts[1::2] = [f"{BLANK}{self.places[value]}" if value in self.places else value for value in parts[1::2]]
        return " ".join("".join(parts).split())

    def hides(self, answer: str) -> bool:
        """Returns whether the answer has one of the values that were blanked."""
        return any(value in self.places for value in (answer, *answer.split(), *_cut(answer, ())[1::2]))


def _cut(text: str, kept: tuple[str, ...]) -> list[str]:
    """Returns the text in parts, of which every second is a value of a kind that is not kept."""
    parts, end = [], 0
    for found in _CANDIDATE.finditer(text):
        group = str(found.lastgroup)
        kind = _kind_of(found[group]) if group == "word" else group
        if kind and kind not in kept:
            parts += [text[end : found.start(group)], found[group]]
            end = found.end(group)
    return [*parts, text[end:]]


def _kind_of(word: str) -> str | None:
    """A long word with digits or mixed case looks random if runs of letters in one case are less than half of it."""
    if _LONG_NUMBER.fullmatch(word):
        return "number"
    if _HEX_OR_ADDRESS.fullmatch(word):
        return "id"
    is_mixed = re.search(r"\d|[a-z][A-Z]", word) and "." not in word
    return "id" if len(word) >= 8 and is_mixed and 2 * len(_SPELLED.sub("", word)) > len(word) else None
