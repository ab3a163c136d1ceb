"""A final answer in a box, or after `####`, "Answer:" or "the answer is"."""

import re
from collections.abc import Sequence

from recbench.checkers.reading.emphasis import emphasised_in
from recbench.checkers.reading.markup import BOX_CLOSE, BOX_OPEN
from recbench.checkers.reading.statements import FinalAnswer, Statement

_ANSWER = r"answer|antwort|réponse|respuesta|resposta|risposta|ответ|答案|答え|정답"
_MARKER = re.compile(
    rf"(?P<box>{BOX_OPEN}(?!\s*{BOX_CLOSE}))"
    # As in GSM8K. A Markdown heading has words after it, and more lines below.
    r"|####(?=[^\n]{0,200}\Z|(?:[^\w\n]|\d){1,60}\n)"
    rf"|(?P<label>(?:{_ANSWER})[*_\"' ]*[:=]|final answer[*_ ]*\n)"
    r"|(?:answer|(?:correct|right|best) (?:option|choice))(?: to [^.\n]{1,40}?)? (?:is|(?:would|should|must|will) be)\b"
    r"|答案[是为]|答えは|정답은",
    re.IGNORECASE,
)
_GIVES_NO_ANSWER = re.compile(
    r"\b(?:incorrect|wrong|(?:get|find|out|at|for|calculate|compute|determine|reach|check|verify|thought|if|suppose)"
    r" the(?: final| correct)?) $",
    re.IGNORECASE,
)
"""What stands before the word in "To find the answer:" and "I thought the answer is"."""
_MAX_MARKERS = 20  # a model in a loop may write thousands
_LEAD_IN = re.compile(
    r"(?:[\W_]|\b(?:about|approximately|around|roughly|exactly|equal|to|therefore|thus|then|just|simply|clearly|"
    r"definitely|indeed|still|also|not|the|option|choice|letter|either|between|maybe|probably|[a-z](?= ?=))\b)*",
    re.IGNORECASE,
)


def markers_in(text: str) -> list[re.Match[str]]:
    """The last one first."""
    last = list(_MARKER.finditer(text))[-_MAX_MARKERS:]
    return [
        marker
        for marker in reversed(last)
        if marker["box"] or not _GIVES_NO_ANSWER.search(text[max(marker.start() - 40, 0) : marker.start()])
    ]


def ends_the_working(text: str, marker: re.Match[str]) -> bool:
    """Whether nothing before it can be the answer. A reply that opens with "Answer:" may go on with its working."""
    return bool(marker["box"] or (marker["label"] and text[: marker.start()].strip(" \n*_#")))


def answer_after(text: str, statements: Sequence[Statement], marker: re.Match[str]) -> FinalAnswer | None:
    following = (at for at, each in enumerate(statements) if each.mentions and each.mentions[-1].start >= marker.end())
    index = next(following, None)
    if index is None:
        return None
    statement = statements[index]
    mentions = [each for each in statement.mentions if each.start >= marker.end()]
    if marker["box"]:
        end = text.find(BOX_CLOSE, marker.end())
        boxed = [each for each in mentions if each.start < end or end < 0]
        return FinalAnswer(index, boxed, comes_first=True) if boxed else None
    # After a label, a whole sentence may be the answer, or only the first step towards a later conclusion.
    is_a_first_step = marker["label"] and index + 1 < len(statements) and statements[-1].concludes
    if _LEAD_IN.fullmatch(text, marker.end(), mentions[0].start):
        is_a_sentence = re.match(r"(?: [a-z]+){3,}\. *$", statement.after(mentions[0]))
        return None if is_a_first_step and is_a_sentence else FinalAnswer(index, mentions, comes_first=True)
    is_next = not text[marker.end() : statement.start].strip(" \n*_")
    if ends_the_working(text, marker) and is_next and not is_a_first_step:
        return FinalAnswer(index, emphasised_in(statement) or mentions)
    return None
