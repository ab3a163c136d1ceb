"""The first step of a verdict: where a reply gives its final answer."""

import re
from collections.abc import Sequence

from recbench.checkers.reading.emphasis import answer_that_stands_out
from recbench.checkers.reading.markers import answer_after, ends_the_working, markers_in
from recbench.checkers.reading.statements import FinalAnswer, Statement

_HESITATES = re.compile(
    r"[\W_]*(?:but )?(?:or|maybe|perhaps|actually|wait|no(?=,)|correction|sorry|oops)\b", re.IGNORECASE
)
_OFFERS_ANOTHER = re.compile(
    r"(?:^\W*(?:or|maybe|perhaps|actually|wait|no|correction|sorry|oops)"
    r"|\b(?:maybe|(?:it|that)(?:'s| is)|be|meant?|make that)"
    r"|\b(?:so|therefore|thus)\b.*)[\W_]*$",
    re.IGNORECASE,
)
"""What stands before the value in "Or 43", "Actually, it is 43" and "Wait, ... So she has 43"."""


def find_final_answer(text: str, statements: Sequence[Statement]) -> FinalAnswer | None:
    """After the last marker, else what stands out, else in the last statement that names any."""
    working_ends = 0
    for marker in markers_in(text):
        if found := answer_after(text, statements, marker):
            return _corrected(statements, found)
        if marker["box"]:
            return None
        if ends_the_working(text, marker):
            working_ends = marker.end()
            break
    naming = [
        index
        for index, each in enumerate(statements)
        if each.mentions and each.mentions[-1].start >= working_ends and not each.is_question
    ]
    naming = [index for index in naming if not statements[index].is_an_aside] or naming
    if found := answer_that_stands_out(statements, naming):
        return _corrected(statements, found)
    if not naming:
        return None
    last = statements[naming[-1]]
    return FinalAnswer(naming[-1], last.mentions, is_marked=last.concludes)


def _corrected(statements: Sequence[Statement], found: FinalAnswer) -> FinalAnswer:
    later = range(found.statement + 1, len(statements))
    if later and _HESITATES.match(statements[later[0]].text):
        for index in reversed(later):
            statement = statements[index]
            offered = [each for each in statement.mentions if _OFFERS_ANOTHER.search(statement.before(each))]
            if offered and not statement.is_an_aside:
                return FinalAnswer(index, offered)
    return found
