"""A final answer that stands out: in emphasis, alone on the first line, or called right."""

import re
from collections.abc import Sequence

from recbench.checkers.reading.statements import FinalAnswer, Mention, Statement

_EMPHASIS = re.compile(r"(?<![A-Za-z\d*%)])(\*\*|__|\*|_)(?=[^\s*_])[^\n]{1,200}?(?<=[^\s:])\1(?![A-Za-z\d]|:)")
"""With a colon, as in "**Day 1**:", it is a heading."""
_CALLED_RIGHT = re.compile(r"[\W_]*is (?:the )?(?:correct|right|best|answer)\b", re.IGNORECASE)
_EXPLAINS = re.compile(r"[\W_]*(?:explanation|reasoning|breakdown|why|here(?:'s| is) (?:why|how|the))\b", re.IGNORECASE)
_OPENS_WITH_A_LETTER = re.compile(r"[\W_]*[A-Z][*_]*[.):] ")


def emphasised_in(statement: Statement) -> list[Mention]:
    spans = [found.span() for found in _EMPHASIS.finditer(statement.text)]
    return [
        each
        for each in statement.mentions
        if any(start <= each.start - statement.start < end for start, end in spans)
        or _CALLED_RIGHT.match(statement.after(each))
    ]


def answer_that_stands_out(statements: Sequence[Statement], naming: Sequence[int]) -> FinalAnswer | None:
    """`naming` has the indexes of the statements that could give the answer."""
    if naming and naming[0] == 0 and (found := _answer_above_its_explanation(statements)):
        return found
    for index in reversed(naming):
        marked = emphasised_in(statements[index])
        # Above the last statement, emphasis on several values is for those of the working.
        if marked and (index == naming[-1] or len({each.value for each in marked}) == 1):
            return FinalAnswer(index, marked)
        if marked or statements[index].concludes or (index > 0 and _stands_alone(statements[index])):
            return None
    if naming and naming[0] == 0 and _stands_alone(statements[0]):
        return FinalAnswer(0, statements[0].mentions, comes_first=True)
    return None


def _answer_above_its_explanation(statements: Sequence[Statement]) -> FinalAnswer | None:
    """The explanation may emphasise and conclude what it likes."""
    first, second = statements[0], statements[1].text if statements[1:] else ""
    if _OPENS_WITH_A_LETTER.match(first.text) and not _OPENS_WITH_A_LETTER.match(second):
        return None if statements[1:] and statements[-1].concludes else FinalAnswer(0, first.mentions, comes_first=True)
    marked = first.mentions if _stands_alone(first) else emphasised_in(first)
    return FinalAnswer(0, marked) if marked and _EXPLAINS.match(second) else None


def _stands_alone(statement: Statement) -> bool:
    first = statement.mentions[0]
    return not re.search(r"[^\W_]", statement.before(first) + statement.after(first))
