"""Both steps together: the one answer that a reply commits to."""

import re
from collections.abc import Collection, Hashable, Sequence

from recbench.checkers.reading.final_answer import find_final_answer
from recbench.checkers.reading.hedges import gives_a_reason, is_hedged, is_ruled_out
from recbench.checkers.reading.statements import FinalAnswer, Mention, Statement, split_statements


def stated_number(text: str, numbers: Sequence[Mention], given: Collection[Hashable] = ()) -> Hashable | None:
    """A statement may hold other numbers beside the answer. `given` has those of the question."""
    statements = split_statements(text, numbers)
    final = find_final_answer(text, statements)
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
    return candidates[-1].value


def stated_name(text: str, names: Sequence[Mention]) -> Hashable | None:
    """Unless a marker points to one, a statement with two names has no answer."""
    statements = split_statements(text, names)
    final = find_final_answer(text, statements)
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
    return candidates[0].value


def repeats(reply: str, question: str) -> bool:
    """Whether the reply is only a piece of the question."""
    words = reply.casefold().rstrip(" .").split()
    return len(words) > 2 and " ".join(words) in " ".join(question.casefold().split())


def _candidates(statement: Statement, final: FinalAnswer) -> list[Mention]:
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
    """As the 12 of "She pays $54 for the 12 mugs", where the question has 12 mugs."""
    preposition = (
        r"\b(?:for|in|after|over|on|during|within|across|all|from|with|at|by|than|to [a-z]+)(?: the| her| his| a)? \W*$"
    )
    return mention.value in given and bool(re.search(preposition, statement.before(mention)))
