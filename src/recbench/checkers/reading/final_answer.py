"""The first step of a verdict: where a reply gives its final answer."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from recbench.checkers.reading.markup import BOX_CLOSE, BOX_OPEN
from recbench.checkers.reading.statements import Mention, Statement

_ANSWER = r"answer|antwort|réponse|respuesta|resposta|risposta|ответ|答案|答え|정답"
_MARKER = re.compile(
    rf"(?P<box>{BOX_OPEN}(?!\s*{BOX_CLOSE}))"
    # As in GSM8K. A Markdown heading has words after it, and more lines below.
    r"|(?P<hashes>####(?=[^\n]{0,200}\Z|(?:[^\w\n]|\d){1,60}\n))"
    rf"|(?P<label>(?:{_ANSWER})[*_\"' ]*[:=]|final answer[*_ ]*\n)"
    r"|(?:answer|(?:correct|right|best) (?:option|choice))(?: to [^.\n]{1,40}?)? (?:is|(?:would|should|must|will) be)\b"
    r"|答案[是为]|答えは|정답은",
    re.IGNORECASE,
)
_MAX_MARKERS = 20  # a model in a loop may write thousands
_LEAD_IN = re.compile(
    r"(?:[\W_]|\b(?:about|approximately|around|roughly|exactly|equal|to|therefore|thus|then|just|simply|clearly|"
    r"definitely|indeed|still|also|not|the|option|choice|letter|either|between|maybe|probably|[a-z](?= ?=))\b)*",
    re.IGNORECASE,
)
_EMPHASIS = re.compile(r"(?<![A-Za-z\d*%)])(\*\*|__|\*|_)(?=[^\s*_])(?P<text>[^\n]{1,200}?)(?<=\S)\1(?![A-Za-z\d])")
_OPENS_WITH_A_LETTER = re.compile(r"[\W_]*[A-Z][*_]*[.):] ")
_CONCLUDES = re.compile(r"=|\b(?:so|therefore|thus|hence|then|now|finally|total|altogether)\b", re.IGNORECASE)
_CHECKS = re.compile(r"[\W_]*(?:let(?:'s| me| us) |to )?(?:double-)?(?:check|verif|note\b)", re.IGNORECASE)
_CORRECTS = re.compile(r"[\W_]*(?:but )?(?:or|maybe|perhaps|actually|wait|no,|correction|sorry|oops)", re.IGNORECASE)


class FinalAnswer(NamedTuple):
    statement: int
    """The index of the statement that gives it."""
    mentions: list[Mention]
    """Those of its mentions that may be the answer."""
    comes_first: bool = False
    """A marker stands before the answer, and what follows is a remark. Otherwise the answer comes last."""
    is_marked: bool = True
    """By a marker, by emphasis, or by a word such as "therefore"."""


def find_final_answer(text: str, statements: Sequence[Statement]) -> FinalAnswer | None:
    """After the last box, `####` or "Answer:", else in emphasis, else in the last statement that names any."""
    naming = [index for index, each in enumerate(statements) if each.mentions and not each.is_question]
    found = None
    for marker in reversed(list(_MARKER.finditer(text))[-_MAX_MARKERS:]):
        found = _after_marker(text, statements, marker)
        if found:
            break
        if marker["box"]:
            return None
        if marker["label"] and not _opens_the_reply(text, marker):  # all that comes before it is working
            naming = [index for index in naming if statements[index].start >= marker.end()]
            break
    found = found or _emphasised(statements, naming) or _in_last_statement(statements, naming)
    if found is None:
        return None
    later = [index for index in range(found.statement + 1, len(statements)) if statements[index].mentions]
    if any(_CORRECTS.match(each.text) for each in statements[found.statement + 1 : found.statement + 2]) and later:
        return FinalAnswer(later[-1], statements[later[-1]].mentions)
    return found


def after_last_marker(text: str) -> str:
    """For an answer of several parts. All of `text` if it has no marker."""
    return text[max((marker.end() for marker in _MARKER.finditer(text)), default=0) :]


def _after_marker(text: str, statements: Sequence[Statement], marker: re.Match[str]) -> FinalAnswer | None:
    following = next(_mentions_from(statements, marker.end()), None)
    if following is None:
        return None
    index, mentions = following
    if marker["box"]:
        end = text.find(BOX_CLOSE, marker.end())
        boxed = [each for each in mentions if each.start < end or end < 0]
        return FinalAnswer(index, boxed, comes_first=True) if boxed else None
    gap = text[marker.end() : mentions[0].start]
    if _LEAD_IN.fullmatch(gap):
        return FinalAnswer(index, mentions, comes_first=True)
    # A reply that opens with "Answer:" and a sentence may go on with its working.
    is_next = not text[marker.end() : statements[index].start].strip(" \n*_")
    if marker["label"] and is_next and not _opens_the_reply(text, marker):
        return _emphasised(statements, [index]) or FinalAnswer(index, mentions)
    return None


def _mentions_from(statements: Sequence[Statement], position: int) -> Iterator[tuple[int, list[Mention]]]:
    for index, statement in enumerate(statements):
        if statement.end > position and (mentions := [each for each in statement.mentions if each.start >= position]):
            yield index, mentions


def _opens_the_reply(text: str, marker: re.Match[str]) -> bool:
    return not text[: marker.start()].strip(" \n*_#")


def _emphasised(statements: Sequence[Statement], naming: Sequence[int]) -> FinalAnswer | None:
    """Emphasis in the working does not count if a later statement comes to a result."""
    for index in reversed(naming):
        statement = statements[index]
        spans = [found.span() for found in _EMPHASIS.finditer(statement.text) if not found["text"].endswith(":")]
        marked = [each for each in statement.mentions if any(a <= each.start - statement.start < b for a, b in spans)]
        if marked:
            return FinalAnswer(index, marked)
        if index == 0 and _is_bare_answer(statement):
            return FinalAnswer(index, statement.mentions, comes_first=True)
        if _CONCLUDES.search(statement.text) and not _CHECKS.match(statement.text):
            return None
    return None


def _is_bare_answer(statement: Statement) -> bool:
    """As "42" or "C. Paris" above an explanation."""
    first = statement.mentions[0]
    stands_alone = not re.search(r"[^\W_]", statement.before(first) + statement.after(first))
    return stands_alone or bool(_OPENS_WITH_A_LETTER.match(statement.text) and first.end - first.start == 1)


def _in_last_statement(statements: Sequence[Statement], naming: Sequence[int]) -> FinalAnswer | None:
    results = [index for index in naming if not _CHECKS.match(statements[index].text)] or naming
    if not results:
        return None
    last = statements[results[-1]]
    return FinalAnswer(results[-1], last.mentions, is_marked=bool(_CONCLUDES.search(last.text)))
