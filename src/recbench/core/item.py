"""An item, the output that a system gives for it, and its score."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from itertools import takewhile
from typing import Any, ClassVar, NamedTuple

from recbench.core.errors import ItemError, UsageError
from recbench.core.messages import UNCONSTRAINED, Constraints, Message, Request, Step, Tool, ToolCall, Usage
from recbench.core.prompt import Prompt
from recbench.core.values import sha256_json, sha256_text


class Phase(StrEnum):
    DEVELOPMENT = "development"
    HOLDOUT = "holdout"


class Split(StrEnum):
    DEVELOPMENT = "development"
    DEVELOPMENT_CALIBRATION = "development-calibration"
    HOLDOUT = "holdout"
    HOLDOUT_CALIBRATION = "holdout-calibration"

    @classmethod
    def of(cls, phase: Phase, *, calibration: bool = False) -> "Split":
        return cls(f"{phase}-calibration" if calibration else phase.value)


NOT_FOUND = "NOT_FOUND"
"""The right answer to a question about a record that is not in the context."""
_LONGEST_QUESTION = 200


@dataclass(frozen=True, slots=True)
class Task:
    """A question about a context."""

    context: str
    question: str
    first_question: str | None = None
    """All that a compressor is told besides the context."""

    @property
    def sha256(self) -> str:
        return sha256_json([self.context, self.question])

    @property
    def source_texts(self) -> list[str]:
        """The texts that a system may shorten."""
        return [self.context]

    @property
    def source_sha256(self) -> str:
        return sha256_text(self.context)

    def request(self, prompt: Prompt) -> Request:
        """Returns the request that shows a model all of this input."""
        return prompt.request(self.context, self.question)


@dataclass(frozen=True)
class Conversation:
    """The messages that a model is to continue, and the tools that it may call. Each may be a dict in OpenAI's form."""

    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    constraints: Constraints = UNCONSTRAINED
    origin: str = ""
    """Names the recorded conversation that this is a turn of. Equal turns of two conversations are two items."""

    context: ClassVar[str] = ""
    """A conversation has no document that other items could share."""

    def __post_init__(self) -> None:
        if not self.messages:
            raise UsageError("A conversation has no messages.", "Give it at least one.")
        object.__setattr__(self, "messages", tuple(map(Message.from_openai, self.messages)))
        object.__setattr__(self, "tools", tuple(map(Tool.from_openai, self.tools)))
        object.__setattr__(self, "constraints", Constraints.from_openai(self.constraints))

    @property
    def question(self) -> str:
        """The start of the last message, which stands for the conversation where a row or a report names it."""
        text = self.messages[-1].text_with_calls
        return text if len(text) <= _LONGEST_QUESTION else f"{text[:_LONGEST_QUESTION]}…"

    @property
    def instructions(self) -> tuple[Message, ...]:
        """The system and developer messages that it opens with."""
        return tuple(takewhile(lambda each: each.is_instruction, self.messages))

    @cached_property
    def sha256(self) -> str:
        return sha256_json([self.origin, self._sending(self.messages).sha256])

    @property
    def source_texts(self) -> list[str]:
        return self._sending(self.messages).parts

    @property
    def source_sha256(self) -> str:
        return self.sha256

    def request(self, prompt: Prompt) -> Request:
        """Returns the request that shows a model all of it. A prompt's system message replaces the opening ones."""
        if prompt.system is None:
            return self.request_with(self.messages)
        own = [Message(role="system", content=prompt.system)] if prompt.system else []
        return self.request_with((*own, *self.messages[len(self.instructions) :]))

    def request_with(self, messages: Sequence[Message]) -> Request:
        """Returns the request that has these messages in place of its own."""
        request = self._sending(messages)
        return replace(request, context=request.text)

    def _sending(self, messages: Sequence[Message]) -> Request:
        return Request(tuple(messages), self.tools, constraints=self.constraints)


Input = Task | Conversation
"""What a system receives. It never holds the expected answer."""


@dataclass(frozen=True, slots=True)
class Item:
    id: str
    input: Input
    reference: str | Message
    """The expected answer. A message can expect a tool call."""
    accepted: tuple[str, ...] = ()
    """Other right answers."""
    group: str | None = None
    """Names the items that are one piece of evidence. Unset, those with the same context are."""
    labels: Mapping[str, str] = field(default_factory=dict, compare=False)
    """Anything else that is known of the item, to slice the results by."""
    rivals: tuple[str, ...] = ()
    """Wrong answers that its context offers. A checker may refuse a reply that gives one beside the right one."""

    def __post_init__(self) -> None:
        """A plugin may give numbers where rows hold text, and a message in OpenAI's form."""
        if not isinstance(self.input, Task | Conversation):
            raise UsageError(
                f"The input of item {self.id} is a {type(self.input).__name__}.",
                "Give a Task(context, question) or a Conversation(messages).",
            )
        if isinstance(self.reference, Mapping):
            object.__setattr__(self, "reference", Message.from_openai(self.reference))
        object.__setattr__(self, "group", None if self.group is None else str(self.group))
        object.__setattr__(self, "labels", {str(name): str(value) for name, value in self.labels.items()})

    @property
    def expected(self) -> str:
        """The reference as text."""
        return self.reference.text_with_calls if isinstance(self.reference, Message) else self.reference

    @property
    def expected_calls(self) -> tuple[ToolCall, ...]:
        return self.reference.tool_calls if isinstance(self.reference, Message) else ()

    @property
    def targets(self) -> tuple[str, ...]:
        return (self.expected, *self.accepted)

    @property
    def sha256(self) -> str:
        """Identifies the content, whatever id, seed or prompt it comes with.

        A recorded request that was made again, and got another reply, is another item.
        """
        is_recorded = isinstance(self.input, Conversation) and self.input.origin
        return sha256_json([self.input.sha256, self.expected]) if is_recorded else self.input.sha256

    @property
    def group_name(self) -> str:
        """An item without a context or a group stands alone."""
        if self.group is not None:
            return self.group
        return document_name(self.input.context) or self.sha256[:16]


class RecordedTurn(NamedTuple):
    """What a model was sent in some recorded traffic, and what it replied."""

    input: Conversation
    reply: Message
    usage: Usage | None = None
    """The provider's own counts, if they were recorded."""
    time: datetime | None = None


class Output(NamedTuple):
    """What a system made of an item."""

    message: Message
    details: Any = None
    """What the system recorded besides, in the class that it names as its `DETAILS`."""


class Score(NamedTuple):
    value: float
    """From 0 to 1. A checker that knows only right and wrong gives True or False."""
    format_exact: bool = False
    """True if the reply is the answer and nothing else."""

    @property
    def correct(self) -> bool:
        return self.value == 1


class Scorer(ABC):
    """Judges an output. Like a system, it never calls a model itself."""

    @abstractmethod
    def score(self, item: Item, output: Output) -> Step[Score]:
        """Yields each request for a model, is sent its reply, and returns the score. A fixed rule yields nothing."""


def document_name(context: str) -> str | None:
    """The same whatever the line ends and the white space around it. None for a blank context."""
    text = context.replace("\r\n", "\n").strip()
    return sha256_text(text)[:16] if text else None


def scorer_models(named: Mapping[str, str]) -> dict[str | None, str]:
    """Returns the label for each name that a scorer's request may have. One without a name goes to the first."""
    models: dict[str | None, str] = {None: next(iter(named.values()))} if named else {}
    models.update(named.items())
    return models


def checked_score(score: object) -> Score:
    if not isinstance(score, Score) or not isinstance(score.value, int | float) or not 0 <= score.value <= 1:
        raise ItemError(f"the scorer returned {score!r:.60} instead of a Score from 0 to 1")
    return score
