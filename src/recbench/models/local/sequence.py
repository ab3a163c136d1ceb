"""A prompt, and its reply as far as it has got."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field

from recbench.core.messages import Request

_GUESS_LENGTHS = (0, 1, 3, 5, 8)
"""By the length of the match. A wrong guess costs a row in every product, so a weak match gets a short one."""


@dataclass(eq=False)
class Sequence:
    ticket: str
    request: Request
    tokens: list[int]
    prompt_length: int
    longest: int
    """With a reply that reaches the token limit."""
    slots: range = range(0)
    stored: int = 0
    """How many of `tokens` have their keys and values in `slots`."""
    spent_s: float = 0.0
    guess: list[int] = field(default_factory=list)
    goes_first: bool = False

    def longest_prefix(self, others: Iterable[tuple["Sequence", int]]) -> tuple[int, "Sequence | None"]:
        """Each of `others` comes with the number of its tokens that count. A prompt's last token is never borrowed."""
        best, source = 0, None
        for other, count in others:
            most = min(count, self.prompt_length - 1)
            if most > best and other.tokens[best] == self.tokens[best]:
                shared = next((at for at in range(most) if other.tokens[at] != self.tokens[at]), most)
                if shared > best:
                    best, source = shared, other
        return best, source

    def guess_ahead(self) -> None:
        """Takes what followed the longest earlier match of the last tokens. Replies mostly copy from the prompt."""
        tokens, last = self.tokens, len(self.tokens) - 1
        best, best_at, at = 0, 0, -1
        with contextlib.suppress(ValueError):  # the last token has no further match
            while True:
                at, length = tokens.index(tokens[last], at + 1, last), 1
                while (
                    length < len(_GUESS_LENGTHS) - 1 and length <= at and tokens[at - length] == tokens[last - length]
                ):
                    length += 1
                if length >= best:
                    best, best_at = length, at
        count = min(_GUESS_LENGTHS[best], self.longest - len(tokens) - 1)
        self.guess = tokens[best_at + 1 : best_at + 1 + count]

    def start_again(self) -> None:
        del self.tokens[self.prompt_length :]
        self.slots, self.stored, self.guess, self.spent_s = range(0), 0, [], 0.0
