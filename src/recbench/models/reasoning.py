"""Takes a model's reasoning out of its answer, where it wrote both as one text."""

from recbench.core.messages import Reply

OPENING, CLOSING = "<think>", "</think>"


def split_reasoning(text: str, *, is_open: bool = False) -> tuple[str, str]:
    """The reasoning and the answer. `is_open` says that the prompt ended in the opening tag."""
    reasoning, closed, answer = text.partition(CLOSING)
    # A server does not tell whether its template opened the tag. Then only the closing one shows, at a line's end.
    closes_alone = closed and OPENING not in reasoning and answer.startswith("\n")
    if not (is_open or closes_alone or text.lstrip().startswith(OPENING)):
        return "", text
    return reasoning.lstrip().removeprefix(OPENING).strip(), answer.lstrip()


def with_reasoning_apart(reply: Reply) -> Reply:
    if reply.reasoning:
        return reply
    reasoning, answer = split_reasoning(reply.text)
    return reply if answer == reply.text else reply.model_copy(update={"text": answer, "reasoning": reasoning})
