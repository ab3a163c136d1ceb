"""Checkers that judge the final answer of a free-form reply: a number, a letter, an id, a name, or names in order."""

import operator
import re
from collections.abc import Callable, Sequence
from decimal import Context, Decimal
from fractions import Fraction
from functools import partial

from recbench.core.item import Score
from recbench.scorers import WRONG
from recbench.scorers.final_answer import markers_in, stated_name, stated_number
from recbench.scorers.numerals import SCALES, find_numbers, with_ascii_numbers
from recbench.scorers.statements import Mention, has_doubts
from recbench.scorers.text import BOX_CLOSE, BOX_OPEN, WRAPPERS, canonical, plain, visible
from recbench.scorers.version1 import LIST_OF_WORDS

_DIVISION = Context(prec=2100)  # exact for every number that is written as a decimal
_ALONE = re.compile(r"[\W_]*([A-Za-z])[\W_]*")
# In "A dog" and "I think", the capital is a word.
_AS_A_WORD = (
    r"(?<![a-z,:] )A (?!(?:or|and|is|was|would|seems|because|since|as|but|fits|matches)\b)[a-z\d]|(?<!ption )I [a-z]"
)
_NAMED_BY_A_LETTER = "".join(
    f"(?<!(?i:{noun}) )" for noun in ("vitamin", "hepatitis", "plan", "type", "group", "class", "grade")
)
_LETTER = re.compile(
    # A capital that stands alone, a small letter in brackets or after "Answer:", or the second of "B/C".
    r"(?<![A-Za-z\d°'/&-])(?<![A-Za-z]\.)(?<![A-Za-z\d]_)(?:"
    rf"(?!{_AS_A_WORD}){_NAMED_BY_A_LETTER}[A-Z](?![A-Za-z\d'+#]|[-.][A-Za-z])"
    rf"|(?<=[(\[{BOX_OPEN}])[a-z](?=[)\]{BOX_CLOSE}])|\A[a-z](?=[.)] )"
    r"|(?:(?<=: )|(?<=is )|(?<=ption )|(?<=\*\*))[a-z](?=[.*]* *(?:\n|\Z)|\)|,? (?:because|since)\b)"
    r")|(?<=[A-Z]/)[A-Z]\b"
)
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(ord("Ａ"), ord("Ｚ") + 1)}
_WITH_ITS_TEXT = re.compile(r"(?P<letter>(?<![\w'])[A-Z][*_]*[.):][*_]* +)(?P<text>[^\n.?!*]+)")
_GOES_ON = re.compile(
    r"^(?i:or|and|is|was|but|actually|wait|maybe|no(?=,))\b|\b(?i:answer|so|therefore|thus|correct|incorrect|wrong)\b"
    r"|\([A-Z]\)|\b[A-Z]\)|\bor [A-Z]$"
)
"""These show that the words after a letter are the reply's own, and not the text of that option."""
_CVE = re.compile(r"(?<![a-z0-9])cve-\d{4}-\d{4,}(?![a-z0-9])", re.IGNORECASE)
_ARXIV = re.compile(
    r"(?<!\d)(?<!\d\.)(\d{4}\.\d{4,5})(?!\d)(?:v\d+)?|(?<![a-z-])([a-z][a-z-]*(?:\.[a-z]{2})?/\d{7})(?!\d)(?:v\d+)?",
    re.IGNORECASE,
)
_REORDERS = re.compile(r"\b(?:after|needs?|requires?|depends?|waits?|not|or|either)\b", re.IGNORECASE)
"""With these words, the order of mention is not the order that is meant."""
_MIGHT_BE = re.compile(r"\b(?:might|(?:could|may)(?: also)? be)\b", re.IGNORECASE)


def number(
    reply: str,
    expected: str,
    question: str = "",
    agrees: Callable[[Decimal, Decimal], bool] = operator.eq,
    may_quote: bool = False,
    last_marker_wins: bool = False,
) -> Score:
    """A reply that is only a piece of the question is wrong, unless it `may_quote`."""
    truth, text, asked = _truth(expected), with_ascii_numbers(plain(reply)), with_ascii_numbers(plain(question))
    if truth is None or (not may_quote and _is_a_piece_of(text, asked)):
        return WRONG
    given = {each.value for each in find_numbers(asked)} - {None}
    # To "How many dozens?" or "In millions?", the reply "7 dozen" or "7 million" means 7.
    units = frozenset(re.findall(r"(?:how many|\bin) ([a-z]{4,}?)s?\b", asked.lower())) & frozenset(SCALES)
    for unscaled in {frozenset(), units}:
        found = find_numbers(text, unscaled)
        value = stated_number(text, found, given, last_marker_wins)
        if isinstance(value, Fraction) and agrees(_decimal(value), _decimal(truth)):
            bare = with_ascii_numbers(visible(reply)).strip(WRAPPERS + " .。")
            return Score(True, bare == text[found[0].start : found[0].end])
    return WRONG


def _is_a_piece_of(reply: str, question: str) -> bool:
    words = reply.casefold().rstrip(" .").split()
    return len(words) > 2 and " ".join(words) in " ".join(question.casefold().split())


def _truth(expected: str) -> Fraction | None:
    """Reads an expected answer, which is one number or a worked solution that marks its result."""
    text = with_ascii_numbers(plain(expected))
    found = find_numbers(text)
    if len(found) == 1:
        value = found[0].value
    else:
        value = stated_number(text, found) if "####" in text or BOX_OPEN in text else None
    return value if isinstance(value, Fraction) else None


def _decimal(value: Fraction) -> Decimal:
    return _DIVISION.divide(value.numerator, value.denominator)


def choice(reply: str, expected: str, last_marker_wins: bool = False) -> Score:
    text = _without_option_texts(plain(reply).translate(_FULL_WIDTH))
    truth = _ALONE.fullmatch(plain(expected))
    if truth is None or stated_name(text, _letters(text), last_marker_wins) != truth[1].upper():
        return WRONG
    return Score(True, bool(_ALONE.fullmatch(visible(reply))))


def _letters(text: str) -> list[Mention]:
    if alone := _ALONE.fullmatch(text):
        return [Mention(*alone.span(1), alone[1].upper())]
    return [Mention(*found.span(), found[0].upper()) for found in _LETTER.finditer(text)]


def _without_option_texts(text: str) -> str:
    """Hides the text of each quoted option, since it may say "Cannot be determined" or "A and B only"."""
    return _WITH_ITS_TEXT.sub(
        lambda found: found[0] if _GOES_ON.search(found["text"]) else f"{found['letter']}text", text
    )


def _single(pattern: re.Pattern[str], reply: str, expected: str, last_marker_wins: bool = False) -> Score:
    """The final answer must be the truth, and nothing else that `pattern` finds."""

    def find(text: str) -> list[Mention]:
        return [Mention(*found.span(), found[found.lastindex or 0].casefold()) for found in pattern.finditer(text)]

    text, truth = plain(reply), {each.value for each in find(visible(expected))}
    if len(truth) != 1 or stated_name(text, find(text), last_marker_wins) not in truth:
        return WRONG
    return Score(True, bool(pattern.fullmatch(canonical(visible(reply)))))


cve = partial(_single, _CVE)
arxiv_id = partial(_single, _ARXIV)


def one_of(reply: str, expected: str, names: Sequence[str], last_marker_wins: bool = False) -> Score:
    return _single(_any_of(names), reply, expected, last_marker_wins)


def symbol(reply: str, expected: str, names: Sequence[str], last_marker_wins: bool = False) -> Score:
    """Works like `one_of`, for names in code. Letter case counts, and any list of words is wrong."""
    text = visible(reply)
    # The line break in "Answer: a\nAnswer: b" makes no list.
    is_a_list = LIST_OF_WORDS.fullmatch(text[:500]) and not (last_marker_wins and markers_in(text)[1:])
    return one_of(reply, expected, names, last_marker_wins) if expected in text and not is_a_list else WRONG


def sequence_of(reply: str, expected: str, names: Sequence[str]) -> Score:
    """The final answer must name each step once, in the expected order."""
    pattern = _any_of(names)

    def order(text: str) -> list[str]:
        return [each.casefold() for each in pattern.findall(text)]

    def has_other_words(text: str) -> bool:
        return bool(re.search(r"[^\W\d]", pattern.sub("", text)))

    text = plain(reply)
    answer = text[max((marker.end() for marker in markers_in(text)), default=0) :]
    last_line = answer.rpartition("\n")[2]
    if len(order(last_line)) >= len(order(expected)) and has_other_words(answer.removesuffix(last_line)):
        answer = last_line
    if order(answer) != order(expected) or _REORDERS.search(answer) or has_doubts(answer) or _MIGHT_BE.search(answer):
        return WRONG
    return Score(True, not has_other_words(text))


def _any_of(names: Sequence[str]) -> re.Pattern[str]:
    choices = sorted((re.escape(visible(name)) for name in names), key=len, reverse=True)
    return re.compile(rf"(?<!\w)(?:{'|'.join(choices)})(?!\w)", re.IGNORECASE)
