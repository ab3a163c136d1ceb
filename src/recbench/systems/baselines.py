"""The reference system, and the baselines that cannot retrieve."""

from functools import lru_cache
from typing import ClassVar

from pydantic import NonNegativeInt

from recbench.core.item import Conversation, Input
from recbench.core.messages import Message, Request, Step, without_calls
from recbench.core.prompt import Prompt
from recbench.core.row import Call
from recbench.formats.config import Budget
from recbench.formats.protocol import DIRECT, REFERENCE
from recbench.systems.base import Identity, System, Trace
from recbench.systems.compressor import Compressed, Compressor
from recbench.systems.details import Details, Setup
from recbench.systems.recovery import RecoveryDetails
from recbench.systems.turns import TurnDetails
from recbench.tokens import count_tokens, encoding

_MASKED = "[This earlier result was left out.]"
_GAP = "\n[...]\n"
_WORDS_IN_A_TOKEN = 0.6  # with room for numbers and ids


class Raw(System):
    """Sends the whole input once."""

    KIND: ClassVar[str] = REFERENCE
    DETAILS: ClassVar[type[Details]] = RecoveryDetails
    REMEMBERS: ClassVar[bool] = False

    def identify(self) -> Identity:
        return Identity("1", DIRECT)

    def known_request(self, input: Input, setup: Setup) -> Request:
        return input.request(setup.prompt)

    def run(self, input: Input, trace: Trace) -> Step[Message]:
        reply = yield input.request(trace.prompt)
        return reply.message


class _MaskedDetails(TurnDetails):
    def due_request(self, call: Call, turn: Conversation, setup: Setup) -> Request:
        keep = setup.pin.settings.get("keep")
        return _masked(turn, setup.prompt, keep if isinstance(keep, int) else 0)


class MaskHistory(System):
    """Replaces the older tool results of a conversation with a placeholder."""

    KIND: ClassVar[str] = "mask_history"
    DETAILS: ClassVar[type[Details]] = _MaskedDetails
    INPUTS: ClassVar[tuple[type, ...]] = (Conversation,)
    REMEMBERS: ClassVar[bool] = False

    keep: NonNegativeInt = 3
    """How many of the latest tool results stay as they are."""

    def identify(self) -> Identity:
        return Identity("1", DIRECT.model_copy(update={"mode": "compress"}))

    def known_request(self, input: Conversation, setup: Setup) -> Request:
        return _masked(input, setup.prompt, self.keep)

    def run(self, input: Conversation, trace: Trace) -> Step[Message]:
        reply = yield self.known_request(input, trace.setup)
        return reply.message


def _masked(turn: Conversation, prompt: Prompt, keep: int) -> Request:
    messages = list(turn.request(prompt).messages)
    results = [at for at, message in enumerate(messages) if message.role == "tool"]
    for at in results[: max(len(results) - keep, 0)]:
        messages[at] = messages[at].model_copy(update={"content": _MASKED})
    return turn.request_with(messages)


class Truncate(Compressor):
    """Keeps the head and the tail that fit the budget."""

    KIND: ClassVar[str] = "truncate"
    RETRIEVES: ClassVar[bool] = False
    KEEPS_BUDGET: ClassVar[bool] = True

    def compress(self, text: str, question: str | None, trace: Trace) -> Step[Compressed]:
        return without_calls(Compressed(_head_and_tail(text, trace.budget.active_tokens)))


@lru_cache(maxsize=16)  # a document's questions come one after the other
def _head_and_tail(text: str, cap: int) -> str:
    tokens, active = encoding().encode_ordinary(text), text
    kept = cap
    while count_tokens(active) > cap:  # tokens can merge differently at the seams
        kept -= 1
        head, tail = tokens[: (kept + 1) // 2], tokens[len(tokens) - kept // 2 :]
        active = _GAP.join(encoding().decode(part, errors="ignore") for part in (head, tail)) if kept > 0 else ""
    return active


class Summarise(Compressor):
    """Has the model summarise the text. The call that writes the summary counts like any other."""

    KIND: ClassVar[str] = "summary"
    RETRIEVES: ClassVar[bool] = False
    KEEPS_BUDGET: ClassVar[bool] = True

    def identify(self) -> Identity:
        return Identity("1", self.behaviour(retrieves=False, writes_requests=True))

    def most_own_calls(self) -> int:
        return 1

    def reply_tokens_needed(self, budget: Budget) -> int:
        return budget.active_tokens

    def compress(self, text: str, question: str | None, trace: Trace) -> Step[Compressed]:
        """A text within the budget needs no summary. A summary over it is cut."""
        cap = trace.budget.active_tokens
        if count_tokens(text) <= cap:
            return Compressed(text)
        words = max(1, round(cap * _WORDS_IN_A_TOKEN))
        instruction = f"Summarise the text above in at most {words} words. Keep names, ids and numbers exact."
        if question:
            instruction += f" Keep what bears on this question, and do not just answer it: {question}"
        reply = yield Request.of(f"{text}\n\n{instruction}")
        return Compressed(encoding().decode(encoding().encode_ordinary(reply.text)[:cap], errors="ignore"))
