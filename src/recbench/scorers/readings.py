"""Rewrites a reply and its answer, so that the newest checkers see one form of what can be written in several.

Each newest version is the one before it, given these rewritten texts.
"""

import unicodedata
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import regex

from recbench.core.item import Score
from recbench.scorers import literal
from recbench.scorers.numerals import CURRENCY, SCALES
from recbench.scorers.text import BOX_OPEN, canonical, plain, visible

UNSPACED = (
    r"[[\p{L}\p{Nl}]&&[\p{lb=ID}\p{lb=CJ}\p{lb=SA}\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{Hangul}\p{Java}\p{Bali}]"
    r"--\p{Latin}]"
)
"""A letter of a script in which no space separates a word from the next, or from its ending."""
MINUS = r"(?<!\d[^\s,;]? ?)-(?=\p{Sc}?\.?\d)"
"""A hyphen before a number, unless it joins a range such as 5%-10%."""

_SIGN_AFTER_A_WORD = regex.compile(rf"(?<={UNSPACED}\p{{M}}*)(?={MINUS})", regex.VERSION1)
# A comma of another script between two digits separates two numbers, unless it marks thousands.
_MARK = regex.compile(r"(?!(?<=\d)[、،]\d|(?<=\d)，(?!\d{3}(?!\d))\d)[[\p{P}ʼ]--\p{ASCII}]", regex.VERSION1)
_FORMS = {
    r"FULLWIDTH FULL STOP|DECIMAL SEPARATOR": ".",
    r"FULL STOP|DANDA|MARK (?:NYIS )?SHAD|KHMER SIGN (?:KHAN|BARIYOOSAN)|MYANMAR SIGN SECTION|MUCAAD|CHEIKHEI": "。",
    r"(?<!INVERTED )QUESTION MARK": "？",
    r"COMMA$|THOUSANDS SEPARATOR": ",",
    r"SINGLE (?!.*ANGLE).*QUOTATION|APOSTROPHE|GERESH": "'",
    r"QUOTATION|GERSHAYIM|(?:CORNER|LENTICULAR|^\w+ DOUBLE ANGLE|^\w+ ANGLE) BRACKET": '"',
    r"SMALL HYPHEN-MINUS|FIGURE DASH": "-",
}
"""Each pattern finds marks by their Unicode names. Unlike ".", "。" is never a decimal point or part of a label."""

_BETWEEN_BOXES = regex.compile(r"\n(?<=\}[ $\\\]\r]{0,9}\n)(?=[\s$\\\[]{0,9}\\boxed)")
"""LaTeX joins two boxes across this line break, which would make them a list."""

_BOOLEANS = (
    ("true", "yes", "ja", "oui", "sí", "sì", "sim", "да", "是", "是的", "はい", "예", "네", "हाँ", "نعم"),
    ("false", "no", "nein", "non", "não", "нет", "否", "不是", "いいえ", "아니요", "नहीं", "لا"),
)
_VERDICT = r"(?<=(?:\A|:|\banswer is\b)[\W_]{0,9})\L<words>(?!\. ?\d)(?=[*_\"'`]*(?:$|[,.。!！;\n]| ?—| - ))"

_AMOUNT = regex.compile(
    rf"(?:(?P<currency>{CURRENCY} ?)|(?<=(?:^|[:={BOX_OPEN}是为は]|####|\b(?:is|are|was|were|be|of))[ *_\"]{{0,9}}))"
    rf"\( ?(?P<amount>(?:{CURRENCY} ?)?\.?\d(?:[.,' ]?\d)*(?: ?(?:%|{CURRENCY}|(?i:\L<scales>)))?) ?\)(?! ?[\d(])",
    regex.MULTILINE,
    scales=list(SCALES),
)
"""A number in brackets where a value is due. After a noun or another number, it is an aside."""
_NUMBERING_OR_YEAR = regex.compile(r"\((?:\d\d?|(?:19|20)\d\d)\)")


def with_common_marks(text: str) -> str:
    """Writes the full stops, commas and quotation marks of every script as the checkers know them."""
    return text if text.isascii() else _MARK.sub(lambda found: _common_form(found[0]), text)


@cache
def _common_form(mark: str) -> str:
    name = unicodedata.name(mark, "")
    return next((form for names, form in _FORMS.items() if regex.search(names, name)), mark)


def with_minus_signs(text: str, *, in_doubt: bool = False) -> str:
    """Writes an accountant's `(2,340)` as `-2,340`. `(3)` and `(1995)` are rewritten only `in_doubt`."""

    def signed(found: regex.Match[str]) -> str:
        is_kept = not in_doubt and _NUMBERING_OR_YEAR.fullmatch(found[0])
        return found[0] if is_kept else f"-{found['currency'] or ''}{found['amount']}"

    return str(_AMOUNT.sub(signed, text))


def as_text(check: Callable[..., Score], reply: str, expected: str, **options: Any) -> Score:
    """Runs a checker that compares texts. To a question of true or false, "Yes" is `true`."""
    reply, expected = _text(reply), _text(expected)
    truth = canonical(expected)
    for words in _BOOLEANS:
        if truth in words[:2]:
            reply = regex.sub(_VERDICT, truth, reply, count=1, flags=regex.IGNORECASE, words=words)
    return check(reply, expected, **options)


def one_value(reply: str, expected: str, rivals: Iterable[str], question: str, key: str) -> Score:
    return as_text(
        literal.one_value, reply, expected, rivals=map(_text, rivals), question=_text(question), key=_text(key)
    )


def _text(text: str) -> str:
    return str(_SIGN_AFTER_A_WORD.sub(" ", with_common_marks(visible(text))))


def as_statements(check: Callable[..., Score], reply: str, expected: str, **options: Any) -> Score:
    """Runs a checker that looks for the final answer."""
    if "question" in options:
        options["question"] = with_common_marks(options["question"])
    return check(_statements(reply), with_common_marks(expected), last_marker_wins=True, **options)


def _statements(reply: str) -> str:
    return str(_BETWEEN_BOXES.sub(".\n", with_common_marks(reply)))


def as_amounts(check: Callable[..., Score], reply: str, expected: str, **options: Any) -> Score:
    """Works like `as_statements`, and reads an accountant's brackets. `(3)` may be 3 or -3."""

    def signed(text: str, in_doubt: bool) -> str:
        read = plain(_statements(text))
        rewritten = with_minus_signs(read, in_doubt=in_doubt)
        return text if rewritten == read else rewritten

    doubts = {False, "-" in plain(signed(expected, True))}
    readings = {(signed(reply, each), signed(expected, each)) for each in doubts}
    return max(as_statements(check, *reading, **options) for reading in readings)
