"""Checkers that compare the reply's own text with the answer, and look for no hedge."""

import re
import unicodedata
from collections.abc import Callable, Iterable

import regex

from recbench.core.errors import UsageError
from recbench.core.item import Score
from recbench.scorers import WRONG
from recbench.scorers.text import visible, without_reasoning

_QUOTES = {'"': '"', "'": "'", "`": "`", "“": "”", "‘": "'", "«": "»", "„": "“", "「": "」"}
_SEARCH_TIMEOUT_S = 5
_IPV4 = re.compile(r"(?:\d{1,3}\.){3}\d{1,3}")
# In these scripts no space separates a word from the next, or from its ending.
_WORD_CHARACTER = r"[[\p{L}\p{M}\p{N}]--[\p{Han}\p{scx=Hira}\p{scx=Kana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
_IS_WORD_CHARACTER = regex.compile(_WORD_CHARACTER, regex.VERSION1).match


def exact(reply: str, expected: str) -> Score:
    right = _bare(expected) in _unwrappings(folded(reply), {**_QUOTES, "*": "*", "_": "_"})
    return Score(right, right)


def contains(reply: str, expected: str) -> Score:
    text, answer = folded(reply), _bare(expected)
    if "*" not in answer:
        text = text.replace("**", "")
    places = (found.start() for found in re.finditer(f"(?={re.escape(answer)})", text))
    if not answer or not any(_stands_whole(text, at, at + len(answer)) for at in places):
        return WRONG
    return Score(True, exact(reply, expected).correct)


def one_value(reply: str, expected: str, rivals: Iterable[str], question: str, key: str) -> Score:
    """The reply must give the answer and none of its `rivals`, so that listing them all earns nothing.

    `key` is the id by which `question` names the record. A reply may repeat both.
    """
    if _IPV4.fullmatch(expected):
        reply = re.sub(rf"({_IPV4.pattern}):\d+", r"\1", reply)  # an address may come with its port
    verdict = contains(reply, expected)
    if not verdict.correct or verdict.format_exact:
        return verdict
    text = folded(reply)
    if not re.search(rf"(?<!\w[/_-])(?<!\w(?=/)){re.escape(_bare(expected))}(?![/_-]\w)", text):
        return WRONG  # web1-backup is not web1, nor is /api/users /api
    text = re.sub(rf"(?<!\w){re.escape(folded(key))}(?!\w)", " ", text)
    wording = folded(question).replace(folded(key), " ")
    given = (rival for rival in rivals if contains(text, rival).correct)
    # "Windows" is no second answer in "Windows Server".
    is_alone = all(contains(expected, rival).correct or contains(wording, rival).correct for rival in given)
    return verdict if is_alone else WRONG


def matches(
    reply: str, expected: str, pattern: str | None = None, equals: Callable[[str, str], Score] = exact
) -> Score:
    """The expected answer is a pattern to find. With `pattern`, that finds the text to compare with the answer."""
    text = without_reasoning(reply).strip()
    try:
        found = list(compile_pattern(pattern or expected).finditer(text, timeout=_SEARCH_TIMEOUT_S))
    except TimeoutError:
        raise UsageError(
            f"The pattern {(pattern or expected)[:80]!r} took over {_SEARCH_TIMEOUT_S} s on one reply.",
            "Write it without a repetition inside a repetition.",
        ) from None
    if not text or not found:
        return WRONG
    last = found[-1]
    extracted = next((group for group in last.groups() if group is not None), last[0])
    if pattern and not equals(extracted, expected).correct:
        return WRONG
    return Score(True, last[0] == text)


def compile_pattern(pattern: str) -> "regex.Pattern[str]":
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise UsageError(
            f"{pattern[:80]!r} is not a regular expression: {error}.", "Put a backslash before a literal ( [ * + or ?."
        ) from None


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", unicodedata.normalize("NFD", visible(text)).casefold()).split())


def _bare(expected: str) -> str:
    """Quotes and a full stop are no part of an expected answer. An asterisk is."""
    return (_unwrappings(folded(expected), _QUOTES) or [""])[-1]


def _unwrappings(text: str, pairs: dict[str, str]) -> list[str]:
    """Returns `text`, and what is left of it as each closing full stop and each pair around it is taken off."""
    forms: list[str] = []
    while text and len(forms) < 20:
        forms.append(text)
        if re.search(r"[^\s.][.。]$", text[-2:]):
            text = text[:-1].strip()
        elif len(text) > 2 and pairs.get(text[0]) == text[-1]:
            text = text[1:-1].strip()
        elif "*" in pairs and re.search(r"[\w.]\*\*$", text):  # the rest of "**Answer: Oslo**"
            text = text[:-2]
        else:
            break
    return forms


def _stands_whole(text: str, start: int, end: int) -> bool:
    """Returns False if the span is part of a longer word or number, as 308 is of 1,308 and -308."""
    before, after = text[max(start - 2, 0) : start], text[end : end + 2]
    if text[start].isdigit() and re.search(r"\d[.,:/]$|(?<!\w)[-.]$|-[$€£]$", before):
        return False
    if text[end - 1].isdigit() and re.match(r"[.,:/]\d", after):
        return False
    if text[end - 1].isalpha() and after.startswith(("++", "#")):  # C is not C++
        return False
    edges = ((before[-1:], text[start]), (after[:1], text[end - 1]))
    return not any(_IS_WORD_CHARACTER(outside) and _IS_WORD_CHARACTER(inside) for outside, inside in edges)
