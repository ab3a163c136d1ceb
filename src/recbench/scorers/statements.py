"""Splits a reply into statements, and tells whether a statement commits to the answer that it names."""

import re
from bisect import bisect_left
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import NamedTuple

from recbench.scorers.text import BOX_CLOSE, BOX_OPEN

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
    """It is None for a part of something larger, such as the 8 of `50 - 8`."""


class Statement(NamedTuple):
    """A sentence or a line, with the possible answers that it names."""

    start: int
    text: str
    mentions: list[Mention]

    @property
    def is_question(self) -> bool:
        return self.text.rstrip(" \n\"'*_)”").endswith(("?", "？"))

    @property
    def is_an_aside(self) -> bool:
        return bool(_ASIDE.match(self.text))

    @property
    def concludes(self) -> bool:
        """True if it draws a conclusion, or ends in the result of a calculation."""
        ends_in_a_result = bool(self.mentions) and self.before(self.mentions[-1]).rstrip(" $*").endswith("=")
        return not self.is_an_aside and (ends_in_a_result or bool(_CONCLUSION.match(self.text)))

    def before(self, mention: Mention) -> str:
        """Returns enough of the text before the mention to judge it by."""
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


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_DRESS = rf"[\s*_$€£¥₹\"'`()\[\]{{}}{BOX_OPEN}{BOX_CLOSE}]"
"""Spaces, emphasis, currency and brackets may stand between a word and its value."""
_WORD = r"[^\W\d_]+"
_UNIT = rf"{_DRESS}*(?P<unit>%|{_WORD}(?: {_WORD})??)??{_DRESS}*"
_CLAUSE_STARTS = _pattern(r"\b(?:so|therefore|thus|hence|but|which means)\b|;")
_REASON = _pattern(r"\b(?:because|since|as there)\b")
_QUOTATION = re.compile(r'"[^"]{20,}"|“[^”]{20,}”')
_DOUBT = _pattern(r"\b(?:maybe|perhaps|possibly|probably|not sure|unsure|guess)\b|可能|也许|或许")
_MODAL_BEFORE = _pattern(
    rf"\b(?:might|could|may)(?: also| well)? (?:be|have|equal)(?: about| around| in| option)?{_DRESS}*$"
)
_DOUBT_AFTER = _pattern(
    rf"{_UNIT}[,.]* ?(?:maybe|perhaps|possibly|probably|I guess)(?:\W*$|\W*\d)|.*\b(?:not sure|unsure)\b"
    rf"|{_DRESS}*(?:might|could|may) be(?: the (?:\w+ )?(?:answer|one)| it| right| correct)\b"
)
_NO_ANSWER = _pattern(
    r"\b(?:cannot|can't|can not|unable to|impossible to) (?:be )?(?:tell|say|know|answer|determine|sure|confirm)"
    r"|\b(?:don't|do not) know\b"
    r"|\bnot enough information\b|\banswer is \W*(?:unknown|unclear|none|neither)\b"
)
_TAKEN_BACK = _pattern(
    r"\b(?:that|this|which)(?:'s| is| was)(?: wrong| incorrect| a mistake|(?: not|n't) (?:right|correct))\W*$"
)
_DENIED_BEFORE = _pattern(
    r"(?:(?:\bnot|n't|\bcannot|\bnever|\bno longer|\bneither|\bnor|\binstead of|\brather than|\bunrelated|\bfalse that"
    r"|\d out of|≠|!=|不是)"
    r"(?: (?:think|believe|it|it's|that|be|is|the|a|an|answer|option|equal|related|to|in|at|exactly))*"
    r"|(?:\bno|(?:\bnot|n't|\bcannot) (?:find|see|have|contain|mention|include|show|list))"
    rf"(?: (?!is\b|are\b){_WORD}){{0,2}})"
    rf"{_DRESS}*$|~~$"
)
_DENIED_AFTER = _pattern(
    rf"{_UNIT}(?:is|are|was|would be|seems) "
    r"(?:wrong|incorrect|false|ruled out|not (?:correct|right|the (?:\w+ )?answer))\b"
    rf"|{_DRESS}*(?:does(?: not|n't) (?:exist|appear|apply|match|fit|work|occur)|can(?:not|'t) be|(?:is|was) never"
    r"|(?:is|was)(?: not|n't)(?:\W*$| (?:the|it|what|in|correct|right|valid|possible|mentioned|listed|found|present"
    r"|relevant|related|affected|applicable|an? (?:valid|match|solution|option))\b))"
)
_BOUND_BEFORE = _pattern(
    r"(?:\b(?:(?:more|less|fewer|greater|smaller|larger|bigger|higher|lower) than(?: or equal to)?|at (?:least|most)"
    r"|up to|over|under|above|below|exceeds?|in excess of|upwards of|almost|nearly)|(?<![-=<>])[<>]=?|[≤≥⩽⩾]"
    rf"|超过|大于|小于|至少)(?: about| approximately| around| roughly)?{_DRESS}*$"
)
_NO_BOUND = _pattern(
    rf"\b(?:left over|(?:add|sum|round|come|came|total)\w* (?:\w+ )?up to){_DRESS}*$"
    rf"|\b(?:at least|at most|up to){_DRESS}*{BOX_OPEN}$"  # the answer to a question for a minimum or a maximum
)
_BOUND_AFTER = _pattern(
    rf"{_UNIT}(?:or (?:so|more|less|fewer|higher|lower|greater|above|below)\b|at (?:least|most)\W*$|以上|以下)"
    r"|\+(?! *[\d($])"
)
_OR = _pattern(
    rf"{_UNIT},? ?(?:\bor\b|或者?|\boder\b|\bou\b)"
    rf"(?:{_DRESS}|[,=]|\b(?:else|it|is|it's|about|even|option|in|[a-z])\b)*"
)
_OR_BEFORE = _pattern(rf"(?:\beither|(?<!, )\bor|(?:^\W*or|\balternatively),?(?: (?:it|the answer) is)?){_DRESS}*$")
_OR_AFTER = _pattern(rf"{_DRESS}*,? ?or\b")
_LIST_GLUE = _pattern(rf"(?:{_DRESS}|[,;/&|•~、，-]|\b(?:and|to)\b|\b[a-e\d][.)] )*")
_BULLET = re.compile(r"[\s*•-]*(?:\(?(?:[A-Za-z]|\d{1,2})[.):] +)?")


def is_ruled_out(statement: Statement, mention: Mention) -> bool:
    """Returns whether the statement names it only to deny it, or as a bound."""
    before, after = statement.before(mention)[-60:], statement.after(mention)
    is_denied = _DENIED_BEFORE.search(before) or _DENIED_AFTER.match(after)
    is_a_bound = (_BOUND_BEFORE.search(before) and not _NO_BOUND.search(before)) or _BOUND_AFTER.match(after)
    return bool(is_denied or is_a_bound)


def gives_a_reason(statement: Statement, first: Mention, second: Mention) -> bool:
    """Returns whether `second` is part of the reason for `first`."""
    return bool(_REASON.search(statement.between(first, second)))


def has_doubts(text: str) -> bool:
    return bool(_DOUBT.search(text) or _NO_ANSWER.search(text) or text.endswith("?"))


def is_hedged(statements: Sequence[Statement], index: int, answer: Mention) -> bool:
    """Returns whether the reply doubts its answer, takes it back, or offers another in the same statement."""
    statement = statements[index]
    before = _CLAUSE_STARTS.split(_QUOTATION.sub("", statement.before(answer)))[-1]
    after = _REASON.split(_QUOTATION.sub("", statement.after(answer)))[0]
    if statement.is_question or has_doubts(before) or _MODAL_BEFORE.search(before):
        return True
    if _DOUBT_AFTER.match(after) or _NO_ANSWER.search(after) or _TAKEN_BACK.search(after):
        return True
    for later in statements[index + 1 :]:
        if later.mentions:
            break
        if _TAKEN_BACK.search(later.text) or _NO_ANSWER.search(later.text):
            return True
    return _has_a_rival(statement, answer)


def _has_a_rival(statement: Statement, answer: Mention) -> bool:
    """Finds a second answer, as in "41 or 42", "41, 42" and "41 to 42". "2 hours, or 120 minutes" has only one."""
    at = statement.mentions.index(answer)
    neighbours = statement.mentions[max(at - 1, 0) : at + 2]
    is_restated = False
    for first, second in pairwise(neighbours):
        gap = statement.between(first, second)
        if joined := _OR.fullmatch(gap):
            if not _says_the_same(statement, first, second, joined["unit"]):
                return True
            is_restated = True
        differ = None not in (first.value, second.value) and first.value != second.value
        if differ and isinstance(first.value, str) and re.search(r"\bor\W*$", gap):  # "(C) 7 or (D) 9"
            return True
        if differ and _LIST_GLUE.fullmatch(gap) and not _ends_a_calculation(statement, first, gap):
            return True
    return not is_restated and bool(
        _OR_BEFORE.search(statement.before(answer)) or _OR_AFTER.match(statement.after(answer))
    )


def _says_the_same(statement: Statement, first: Mention, second: Mention, unit: str | None) -> bool:
    if first.value == second.value:
        return statement.spelling(first) != statement.spelling(second)
    other_unit = re.match(rf"{_DRESS}*(%|{_WORD})", statement.after(second))
    if "%" in (unit, other_unit and other_unit[1]):
        return unit != (other_unit and other_unit[1])
    return bool(unit and other_unit and unit[:3].lower() != other_unit[1][:3].lower())


def _ends_a_calculation(statement: Statement, first: Mention, gap: str) -> bool:
    """Recognises the 12 of "5 + 7 = 12, 36 in all"."""
    return "," in gap and statement.before(first).rstrip(" $").endswith("=")


def is_in_a_list(statements: Sequence[Statement], index: int) -> bool:
    """Returns whether the statement above or below differs from this one in nothing but its answer."""
    own = statements[index]
    for other in statements[max(index - 1, 0) : index + 2]:
        if len(own.mentions) == len(other.mentions) == 1 and own.mentions[0].value != other.mentions[0].value:
            (own_start, own_end), (other_start, other_end) = _words_around(own), _words_around(other)
            # A list of names or options may describe each. Steps of a calculation may all start with a number.
            is_described = isinstance(own.mentions[0].value, str) and not own_start
            if own_start == other_start and (own_end == other_end or is_described):
                return True
    return False


def _words_around(statement: Statement) -> tuple[list[str], list[str]]:
    [mention] = statement.mentions
    before = _BULLET.sub("", statement.before(mention), count=1)
    return re.findall(_WORD, before.lower()), re.findall(_WORD, statement.after(mention).lower())
