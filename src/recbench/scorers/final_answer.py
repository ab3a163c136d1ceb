"""Finds the one answer that a free-form reply gives: after a marker, in emphasis, or in its last statement."""

import re
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from recbench.scorers.statements import (
    Mention,
    Statement,
    gives_a_reason,
    is_hedged,
    is_in_a_list,
    is_ruled_out,
    split_statements,
)
from recbench.scorers.text import BOX_CLOSE, BOX_OPEN

_HESITATES = re.compile(
    r"[\W_]*(?:but )?(?:or|maybe|perhaps|actually|wait|no(?=,)|correction|sorry|oops)\b", re.IGNORECASE
)
_OFFERS_ANOTHER = re.compile(
    r"(?:^\W*(?:or|maybe|perhaps|actually|wait|no|correction|sorry|oops)"
    r"|\b(?:maybe|(?:it|that)(?:'s| is)|be|meant?|make that)"
    r"|\b(?:so|therefore|thus)\b.*)[\W_]*$",
    re.IGNORECASE,
)
"""This stands before the value in "Or 43", "Actually, it is 43" and "Wait, ... So she has 43"."""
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
"""This stands before the word in "To find the answer:" and "I thought the answer is"."""
_ONE_OF_SEVERAL = re.compile(
    r"^\s*(?:[-*•] |\(?[a-z][.)] )|[\d=]|\b(?:possible|potential|alternative|candidate|an|one|if)\b", re.IGNORECASE
)
"""This stands before the marker in "2. Answer: B" and "Possible answer: B", which replace no earlier answer."""
_MAX_MARKERS = 20  # a model in a loop may write thousands
_LEAD_IN = re.compile(
    r"(?:[\W_]|\b(?:about|approximately|around|roughly|exactly|equal|to|therefore|thus|then|just|simply|clearly|"
    r"definitely|indeed|still|also|not|the|option|choice|letter|either|between|maybe|probably|[a-z](?= ?=))\b)*",
    re.IGNORECASE,
)
_EMPHASIS = re.compile(r"(?<![A-Za-z\d*%)])(\*\*|__|\*|_)(?=[^\s*_])[^\n]{1,200}?(?<=[^\s:])\1(?![A-Za-z\d]|:)")
"""With a colon, as in "**Day 1**:", it is a heading."""
_CALLED_RIGHT = re.compile(r"[\W_]*is (?:the )?(?:correct|right|best|answer)\b", re.IGNORECASE)
_EXPLAINS = re.compile(r"[\W_]*(?:explanation|reasoning|breakdown|why|here(?:'s| is) (?:why|how|the))\b", re.IGNORECASE)
_OPENS_WITH_A_LETTER = re.compile(r"[\W_]*[A-Z][*_]*[.):] ")


class _FinalAnswer(NamedTuple):
    statement: int
    """This is the index of the statement that gives the answer."""
    mentions: list[Mention]
    """These mentions of the statement may be the answer."""
    comes_first: bool = False
    """True if a marker stands before the answer, so that what follows is a remark. Otherwise the answer comes last."""
    is_marked: bool = True
    """True if a marker, emphasis or a word such as "therefore" points to the answer."""


def stated_number(
    text: str, numbers: Sequence[Mention], given: Collection[Hashable] = (), last_marker_wins: bool = False
) -> Hashable | None:
    """Returns the number that the reply commits to, if any. `given` has the numbers of the question."""
    statements = split_statements(text, numbers)
    final = _find_final_answer(text, statements)
    if final is None:
        return None
    statement = statements[final.statement]
    candidates = _candidates(statement, final)
    candidates = [each for each in candidates if not _is_in_brackets(statement, each)] or candidates
    if final.comes_first:
        candidates = [each for each in candidates if each.value is not None][:1]
    while len(candidates) > 1 and _is_context(statement, candidates[-1], given) and candidates[-2].value is not None:
        candidates.pop()
    if not candidates or is_hedged(statements, final.statement, candidates[-1]):
        return None
    return None if _is_listed(statements, final, last_marker_wins) else candidates[-1].value


def stated_name(text: str, names: Sequence[Mention], last_marker_wins: bool) -> Hashable | None:
    """Returns the name that the reply commits to. A statement with two names has none, unless a marker picks one."""
    statements = split_statements(text, names)
    final = _find_final_answer(text, statements)
    if final is None:
        return None
    candidates = _candidates(statements[final.statement], final)[: 1 if final.comes_first else None]
    if len({each.value for each in candidates}) != 1:
        return None
    # A reply that goes through several names, and breaks off after one of them, has not chosen it.
    goes_on = any(not each.is_question for each in statements[final.statement + 1 :])
    if goes_on and not final.is_marked and len({each.value for each in names}) > 1:
        return None
    if any(is_hedged(statements, final.statement, each) for each in {candidates[0], candidates[-1]}):
        return None
    return None if _is_listed(statements, final, last_marker_wins) else candidates[0].value


def _is_listed(statements: Sequence[Statement], final: _FinalAnswer, last_marker_wins: bool) -> bool:
    """Returns whether the answer is one entry of a list. Older versions take "Answer: A", "Answer: D" for one too."""
    if not is_in_a_list(statements, final.statement):
        return False
    text = statements[final.statement].text
    markers = markers_in(text) if last_marker_wins else []
    return not markers or bool(_ONE_OF_SEVERAL.search(text[: markers[0].start()]))


def _candidates(statement: Statement, final: _FinalAnswer) -> list[Mention]:
    candidates: list[Mention] = []
    for mention in final.mentions:
        if candidates and gives_a_reason(statement, candidates[-1], mention):
            break
        if not is_ruled_out(statement, mention):
            candidates.append(mention)
    return candidates


def _is_in_brackets(statement: Statement, mention: Mention) -> bool:
    return bool(re.search(r"[(\[][^)\]]*$", statement.before(mention)))


def _is_context(statement: Statement, mention: Mention, given: Collection[Hashable]) -> bool:
    """Recognises the 12 of "She pays $54 for the 12 mugs", where the question has 12 mugs."""
    preposition = (
        r"\b(?:for|in|after|over|on|during|within|across|all|from|with|at|by|than|to [a-z]+)(?: the| her| his| a)? \W*$"
    )
    return mention.value in given and bool(re.search(preposition, statement.before(mention)))


def _find_final_answer(text: str, statements: Sequence[Statement]) -> _FinalAnswer | None:
    """Looks after the last marker, then at what stands out, and then in the last statement that names an answer."""
    working_ends = 0
    for marker in markers_in(text):
        if found := _answer_after(text, statements, marker):
            return _corrected(statements, found)
        if marker["box"]:
            return None
        if _ends_the_working(text, marker):
            working_ends = marker.end()
            break
    naming = [
        index
        for index, each in enumerate(statements)
        if each.mentions and each.mentions[-1].start >= working_ends and not each.is_question
    ]
    naming = [index for index in naming if not statements[index].is_an_aside] or naming
    if found := _answer_that_stands_out(statements, naming):
        return _corrected(statements, found)
    if not naming:
        return None
    last = statements[naming[-1]]
    return _FinalAnswer(naming[-1], last.mentions, is_marked=last.concludes)


def _corrected(statements: Sequence[Statement], found: _FinalAnswer) -> _FinalAnswer:
    later = range(found.statement + 1, len(statements))
    if later and _HESITATES.match(statements[later[0]].text):
        for index in reversed(later):
            statement = statements[index]
            offered = [each for each in statement.mentions if _OFFERS_ANOTHER.search(statement.before(each))]
            if offered and not statement.is_an_aside:
                return _FinalAnswer(index, offered)
    return found


def markers_in(text: str) -> list[re.Match[str]]:
    """Finds each box, `####`, "Answer:" and "the answer is", from the last to the first."""
    last = list(_MARKER.finditer(text))[-_MAX_MARKERS:]
    return [
        marker
        for marker in reversed(last)
        if marker["box"] or not _GIVES_NO_ANSWER.search(text[max(marker.start() - 40, 0) : marker.start()])
    ]


def _ends_the_working(text: str, marker: re.Match[str]) -> bool:
    """True if nothing before it can be the answer. A reply that opens with "Answer:" may go on with its working."""
    return bool(marker["box"] or (marker["label"] and text[: marker.start()].strip(" \n*_#")))


def _answer_after(text: str, statements: Sequence[Statement], marker: re.Match[str]) -> _FinalAnswer | None:
    following = (at for at, each in enumerate(statements) if each.mentions and each.mentions[-1].start >= marker.end())
    index = next(following, None)
    if index is None:
        return None
    statement = statements[index]
    mentions = [each for each in statement.mentions if each.start >= marker.end()]
    if marker["box"]:
        end = text.find(BOX_CLOSE, marker.end())
        boxed = [each for each in mentions if each.start < end or end < 0]
        return _FinalAnswer(index, boxed, comes_first=True) if boxed else None
    # After a label, a whole sentence may be the answer, or only the first step towards a later conclusion.
    is_a_first_step = marker["label"] and index + 1 < len(statements) and statements[-1].concludes
    if _LEAD_IN.fullmatch(text, marker.end(), mentions[0].start):
        is_a_sentence = re.match(r"(?: [a-z]+){3,}\. *$", statement.after(mentions[0]))
        return None if is_a_first_step and is_a_sentence else _FinalAnswer(index, mentions, comes_first=True)
    is_next = not text[marker.end() : statement.start].strip(" \n*_")
    if _ends_the_working(text, marker) and is_next and not is_a_first_step:
        return _FinalAnswer(index, _emphasised_in(statement) or mentions)
    return None


def _emphasised_in(statement: Statement) -> list[Mention]:
    spans = [found.span() for found in _EMPHASIS.finditer(statement.text)]
    return [
        each
        for each in statement.mentions
        if any(start <= each.start - statement.start < end for start, end in spans)
        or _CALLED_RIGHT.match(statement.after(each))
    ]


def _answer_that_stands_out(statements: Sequence[Statement], naming: Sequence[int]) -> _FinalAnswer | None:
    """Finds an answer in emphasis or alone on the first line, among the statements whose indexes are in `naming`."""
    if naming and naming[0] == 0 and (found := _answer_above_its_explanation(statements)):
        return found
    for index in reversed(naming):
        marked = _emphasised_in(statements[index])
        # Above the last statement, emphasis on several values is for those of the working.
        if marked and (index == naming[-1] or len({each.value for each in marked}) == 1):
            return _FinalAnswer(index, marked)
        if marked or statements[index].concludes or (index > 0 and _stands_alone(statements[index])):
            return None
    if naming and naming[0] == 0 and _stands_alone(statements[0]):
        return _FinalAnswer(0, statements[0].mentions, comes_first=True)
    return None


def _answer_above_its_explanation(statements: Sequence[Statement]) -> _FinalAnswer | None:
    """Finds an answer that opens the reply. The explanation below it may emphasise and conclude what it likes."""
    first, second = statements[0], statements[1].text if statements[1:] else ""
    if _OPENS_WITH_A_LETTER.match(first.text) and not _OPENS_WITH_A_LETTER.match(second):
        return (
            None if statements[1:] and statements[-1].concludes else _FinalAnswer(0, first.mentions, comes_first=True)
        )
    marked = first.mentions if _stands_alone(first) else _emphasised_in(first)
    return _FinalAnswer(0, marked) if marked and _EXPLAINS.match(second) else None


def _stands_alone(statement: Statement) -> bool:
    first = statement.mentions[0]
    return not re.search(r"[^\W_]", statement.before(first) + statement.after(first))
