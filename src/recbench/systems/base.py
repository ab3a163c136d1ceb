"""A system turns an input into a message. It never calls a model: it yields requests, and is sent the replies."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self

from recbench.core.errors import ItemError, UsageError
from recbench.core.item import Conversation, Task
from recbench.core.messages import Message, Request, Step
from recbench.core.prompt import Prompt
from recbench.core.row import ReportedUsage
from recbench.core.secrets import possible_settings_in
from recbench.core.settings import Component
from recbench.core.values import sha256_json
from recbench.formats.config import Budget
from recbench.formats.protocol import DIRECT, REFERENCE, Behaviour, SystemPin
from recbench.systems.details import Details, Setup
from recbench.systems.recovery import RecoveryDetails
from recbench.systems.steps import Steps
from recbench.systems.turns import TurnDetails

USUAL_MAX_CALLS = 16
WRITES_REQUESTS = DIRECT.model_copy(update={"writes_requests": True})


@dataclass
class Trace:
    """A system's work on one item. What is recorded here outlives a run that fails half-way."""

    setup: Setup
    steps: Steps
    """Where a system records work that a resumed study must not do again."""
    key: str = ""
    """Names this item's own records there."""
    details: Details | None = None
    reported_usage: ReportedUsage | None = None
    borrowed_usage: ReportedUsage | None = None
    """The part of `reported_usage` that an earlier item or study has spent, on work that they share."""
    memory: dict[Any, Any] = field(default_factory=dict)
    """What the system has kept from the earlier turns of this conversation, which it is given one after the other."""

    @property
    def prompt(self) -> Prompt:
        return self.setup.prompt

    @property
    def budget(self) -> Budget:
        return self.setup.budget


@dataclass(frozen=True)
class Identity:
    version: str
    behaviour: Behaviour
    code_sha256: str | None = None
    offers_tools_to: tuple[str | None, ...] = ()
    """The models that must take tools, by the system's names for them. None is the cell's model."""


class Forecast(NamedTuple):
    """Bounds the calls that one item makes with the cell's prompt. Each list has the prompt tokens of each call."""

    least: Sequence[int] = ()
    most: Sequence[int] = ()


class System(Component):
    GROUP: ClassVar[str] = "system"
    DETAILS: ClassVar[type[Details]] = Details
    """The class of what it puts in `Trace.details`."""
    INPUTS: ClassVar[tuple[type, ...]] = (Task, Conversation)
    """The kinds of input that it takes."""
    USES_PROMPT: ClassVar[bool] = True
    REMEMBERS: ClassVar[bool] = True
    """False if its work on a turn never depends on the turns before, so that they may all be asked at once."""

    @abstractmethod
    def run(self, input: Any, trace: Trace) -> Step[Message | str]:
        """Works on one of its `INPUTS`. It raises `ItemError` for a failure that costs this item alone."""

    @classmethod
    def details_class(cls, setup: Setup) -> type[Details]:
        """On conversations, a system that has no details of its own gets those of a turn."""
        return TurnDetails if setup.has_conversations and cls.DETAILS in (Details, RecoveryDetails) else cls.DETAILS

    def check_input(self, kind: type, setup: Setup) -> None:
        """Raises `UsageError` if it cannot work on inputs of this kind in that cell."""
        if not issubclass(kind, self.INPUTS):
            given = "conversations" if kind is Conversation else "questions about a context"
            raise UsageError(
                f"The items of {setup.cell.family} are {given}, which {setup.cell.system} cannot take.", "Leave it out."
            )

    def identify(self) -> Identity:
        """Makes the system ready and says what it is. Raises `UsageError` if it cannot run."""
        return Identity("1", WRITES_REQUESTS)

    def as_pinned(self, pin: SystemPin) -> Self:
        """Returns the system as it was when `pin` was frozen, where it now words its requests otherwise."""
        return self

    @property
    def is_reference(self) -> bool:
        return self.kind == REFERENCE

    def most_own_calls(self) -> int:
        """Returns how many requests of its own it may write for one item. One more costs that item."""
        return USUAL_MAX_CALLS

    def call_limit(self, input: Any) -> int:
        """Returns that number for this input, which may have several texts to work on."""
        return self.most_own_calls()

    def own_models(self) -> tuple[str, ...]:
        """Names the model presets that it asks besides the cell's model."""
        return ()

    def candidate_models(self) -> tuple[str, ...] | Literal["swept"]:
        """Names the model presets that `choose_model` chooses from, in place of the cell's model."""
        return ()

    def choose_model(self, scores: Mapping[str, int]) -> str:
        """Is given each candidate's number of right calibration items, if its behaviour says that it chooses."""
        raise NotImplementedError

    def code_files(self) -> list[Path]:
        """Returns the user's files that it is made of."""
        return [self.plugin] if self.plugin else []

    def label_settings(self) -> dict[str, str | None]:
        """Returns the settings that its label shows though they are not swept, and None for any that it never shows."""
        return {}

    @classmethod
    def advice(cls, pin: SystemPin) -> dict[str, str]:
        """Says what to try for the problems that its details can flag, where it knows better than the usual advice."""
        return {}

    def check_budget(self, budget: Budget) -> None:
        """Raises `UsageError` for a budget that it cannot work with."""

    def reply_tokens_needed(self, budget: Budget) -> int:
        """Returns what `model.max_new_tokens` must allow for its requests to make sense."""
        return 0

    def known_request(self, input: Any, setup: Setup) -> Request | None:
        """Returns its only request for this input, if that is known beforehand."""
        return None

    def forecast(self, input: Any, setup: Setup, reply_tokens: int) -> Forecast:
        """Bounds its calls where no request is known. `reply_tokens` is the model's longest reply."""
        return Forecast()

    def processes(self) -> int:
        """Returns the number of processes in which it may work on items at once, apart from recbench's own."""
        return 0

    def work_identity(self, pin: SystemPin) -> object:
        """Systems for which this is equal share their recorded work. None shares nothing."""
        return None

    def unpinned_settings(self) -> list[str]:
        """Returns the values that the protocol leaves out as credentials, though they may be ordinary settings."""
        return possible_settings_in([self.hashed_fields(), self.local_fields()])

    @cached_property
    def unpinned_sha256(self) -> str:
        """A hash of those settings, cut so short that it tells next to nothing of a long key."""
        return sha256_json(self.unpinned_settings())[:4]


def as_message(answer: object) -> Message:
    """Takes what `System.run` returned, and keeps of it what a row holds."""
    if isinstance(answer, str):
        return Message(role="assistant", content=answer)
    if not isinstance(answer, Message):
        raise ItemError(f"the system returned {type(answer).__name__} instead of a text or a message")
    return Message(role="assistant", content=answer.text, tool_calls=answer.tool_calls)
