"""Deterministic answer checkers. A hedge, a list of candidates or an echo is never right."""

import operator
import re
import unicodedata
from collections.abc import Callable, Sequence
from decimal import Decimal
from types import ModuleType
from typing import NamedTuple

from recbench.spec.errors import UsageError, nearest


class Verdict(NamedTuple):
    correct: bool
    """The stated answer is right."""
    format_exact: bool
    """The reply is the answer and nothing else."""


Checker = Callable[[str, str], Verdict]
WRONG = Verdict(False, False)

_WRAPPERS = "\"'`*“”‘’«»"
_HEDGE = re.compile(
    r"\b(?:or|either|maybe|perhaps|possibly|probably|might|could be|may be|not sure|unsure|"
    r"cannot|can't|don't know|do not know)\b"
)
_NEGATION = re.compile(r"(?:\bnot|n't|\bnever|\bno longer|≠|!=)\W*(?:(?:be|is|the|a|an|equal|to|in|at)\W+)*$")
_NUMBER = re.compile(
    r"(?<![^\W_])(?<![.^])(?<!\^[-{(])(?<!\w_)(?P<sign>(?<![)%])-)?[$€£¥]?"
    r"(?P<digits>\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|\.\d+)(?P<exponent>e[-+]?\d{1,4})?(?!\d|\.\d)"
)
_LIST_GLUE = re.compile(r"[\s,;/&|*•()\[\]-]*(?:(?:and|to)\b[\s*]*)?")
_CVE = re.compile(r"(?<![a-z0-9])cve-\d{4}-\d{4,}(?![a-z0-9])")
_ARXIV = re.compile(
    r"(?<!\d)(?<!\d\.)(\d{4}\.\d{4,5})(?!\d)(?:v\d+)?|([a-z][a-z-]*(?:\.[a-z]{2})?/\d{7})(?!\d)(?:v\d+)?"
)


def stated(reply: str) -> str:
    """The reply without its reasoning, in one letter case and Unicode form. Open reasoning states nothing."""
    text = reply.rpartition("</think>")[2]
    if "<think>" in text:
        return ""
    text = unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold())
    return re.sub("[−‐‑–]", "-", text).replace("’", "'").strip()


def canonical(reply: str) -> str:
    """What `exact` compares: white space, letter case, quoting and a closing full stop do not count."""
    text = " ".join(stated(reply).split())
    start, end = 0, len(text)
    while start < end and text[start] in _WRAPPERS + " ":
        start += 1
    while start < end and text[end - 1] in _WRAPPERS + " .。":
        end -= 1
    return text[start:end] or text


def mentions(text: str, answer: str) -> bool:
    """Whether `answer` stands in `text` as a whole, not as part of a longer word or number."""
    needle = canonical(answer)
    haystack = " ".join(stated(text.replace("think>", "think")).replace("\\n", " ").split())
    at = haystack.find(needle) if needle else -1
    while at >= 0:
        around = haystack[max(at - 1, 0) : at] + haystack[at + len(needle) : at + len(needle) + 1]
        if not any(character.isascii() and character.isalnum() for character in around):
            return True
        at = haystack.find(needle, at + 1)
    return False


def exact(reply: str, expected: str) -> Verdict:
    right = bool(stated(reply)) and canonical(reply) == canonical(expected)
    return Verdict(right, right)


def numbers_in(text: str) -> list[Decimal]:
    return [_value(found) for found in _NUMBER.finditer(stated(text))]


def number(question: str = "", agrees: Callable[[Decimal, Decimal], bool] = operator.eq) -> Checker:
    """The last number stated must agree with the truth."""

    def check(reply: str, expected: str) -> Verdict:
        text, truth = stated(reply), numbers_in(expected)
        found = list(_NUMBER.finditer(text))
        if len(truth) != 1 or not found or _evades(text, found[-1].start(), question):
            return WRONG
        if len(found) > 1 and _value(found[-2]) != _value(found[-1]):
            between = text[found[-2].end() : found[-1].start()]
            # "17 and 25 is 42" ends with a statement; "41, 42" and "41 and 42" end with a list.
            if _LIST_GLUE.fullmatch(between) or _numbered_list(text):
                return WRONG
        right = agrees(_value(found[-1]), truth[0])
        return Verdict(right, right and bool(_NUMBER.fullmatch(canonical(reply))))

    return check


def one_of(candidates: Sequence[str], question: str = "") -> Checker:
    """The reply must name the truth and no other candidate."""
    return _single(_any_of(candidates), question)


def sequence_of(steps: Sequence[str]) -> Checker:
    """The reply must name each step once, in the expected order."""
    pattern = _any_of(steps)

    def check(reply: str, expected: str) -> Verdict:
        text = stated(reply)
        # With these words, the order of mention is not the order that is meant.
        reversing = re.search(r"\b(?:after|needs?|requires?|depends?|waits?|not)\b", text)
        if pattern.findall(text) != pattern.findall(stated(expected)) or reversing or _evades(text, 0, ""):
            return WRONG
        return Verdict(True, not re.search(r"[^\W\d]", pattern.sub("", text)))

    return check


def _single(pattern: re.Pattern[str], question: str = "") -> Checker:
    def names(text: str) -> list[tuple[str, int]]:
        return [(found[found.lastindex or 0], found.start()) for found in pattern.finditer(text)]

    def check(reply: str, expected: str) -> Verdict:
        text = stated(reply)
        found, truth = names(text), {name for name, _ in names(stated(expected))}
        if len(truth) != 1 or {name for name, _ in found} != truth:
            return WRONG
        if any(_evades(text, at, question) for _, at in found):
            return WRONG
        return Verdict(True, bool(pattern.fullmatch(canonical(reply))))

    return check


def _any_of(names: Sequence[str]) -> re.Pattern[str]:
    choices = sorted((re.escape(stated(name)) for name in names), key=len, reverse=True)
    return re.compile(rf"(?<!\w)(?:{'|'.join(choices)})(?!\w)")


def _evades(text: str, answer_at: int, question: str) -> bool:
    """The reply hedges, asks, denies the answer, or only repeats the question."""
    if question and len(text.split()) > 2 and canonical(text) in " ".join(stated(question).split()):
        return True
    # Quoted titles and code may hold any word.
    own_words = re.sub(r'"[^"]{20,}"|“[^”]{20,}”', "", text)
    denied = _NEGATION.search(text[max(answer_at - 40, 0) : answer_at])
    return bool(_HEDGE.search(own_words) or denied or text.rstrip(_WRAPPERS + " ").endswith("?"))


def _numbered_list(text: str) -> bool:
    return len(re.findall(r"(?:^|\s)(?:\d|[a-e])[.)]\s+-?[\d.]+\s*(?=$|\n|,|[a-e]\))", text)) > 1


def _value(found: re.Match[str]) -> Decimal:
    return Decimal((found["sign"] or "") + found["digits"].replace(",", "") + (found["exponent"] or ""))


CHECKERS: dict[str, Checker] = {
    "exact": exact,
    "number": number(),
    "cve": _single(_CVE),
    "arxiv_id": _single(_ARXIV),
}


def find_checker(name: str) -> Checker:
    if name not in CHECKERS:
        raise UsageError(f"There is no checker {name!r}.", nearest(name, CHECKERS) or f"Use {', '.join(CHECKERS)}.")
    return CHECKERS[name]


def from_function(module: ModuleType) -> Checker:
    """A user's `check(reply, expected) -> bool` as a checker."""

    def check(reply: str, expected: str) -> Verdict:
        try:
            right = bool(module.check(reply, expected))
        except Exception as error:
            raise UsageError(
                f"check(reply, expected) in {module.__file__} failed on {reply[:80]!r}: {error!r}.",
                "It must return True or False for any text.",
            ) from error
        return Verdict(right, right and canonical(reply) == canonical(expected))

    return check


def best_verdict(checker: Checker, reply: str, answers: Sequence[str]) -> Verdict:
    return max(checker(reply, answer) for answer in answers)
