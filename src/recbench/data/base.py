"""A family makes the items of a study, and scores the replies to them."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from recbench.components import PLUGIN, from_protocol, load_code
from recbench.core import JUDGE
from recbench.core.item import Item, Output, Phase, RecordedTurn, Score, Scorer, Split
from recbench.core.messages import Request, Step, ToolCall, without_calls
from recbench.core.prompt import Prompt
from recbench.core.record import added_later
from recbench.core.settings import Component, Local, Text, UserPath, choose_version
from recbench.formats.protocol import Coverage, FamilyPin
from recbench.scorers import checkers
from recbench.scorers.json_values import by_value

Source = Iterable[dict[str, Any]]
"""A source has records of real data. The study keeps them, and items are made from that copy alone."""

MAX_ITEMS = 1_000_000


class Family(Component):
    GROUP: ClassVar[str] = "family"
    VERSION: ClassVar[str] = "1"
    """Stored studies regenerate their items, so what a version makes never changes. A new one is a new class."""
    CHECKER: ClassVar[str] = "exact"
    RECORDS_DEVELOPMENT: ClassVar[bool] = False
    """True if the phases may share items, so that the ledger must know what development has used."""
    HAS_CONVERSATIONS: ClassVar[bool] = False
    """True if the input of every item is a `Conversation`. Compressors then work on its tool results."""

    n: int | None = Field(default=None, ge=1, le=MAX_ITEMS)
    """The number of scored items. Unset, the family's own default for the phase."""
    calibration: int = Field(default=4, ge=1, le=1000)
    """The number of items on which a router measures its candidates."""
    prompt: Annotated[str, Text.LITERAL] = "{context}\n\n{question}\nReply with the answer only."
    """The prompt, with `{context}` and `{question}`. Every system gets the same one."""
    checker_file: Local[UserPath | None] = None
    """A Python file whose `check(reply, expected)` gives True, False or a score, in place of the family's checker."""
    independent_questions: bool = added_later(False)
    """Count questions on one document as separate evidence. A claim then holds for those documents only."""
    # The protocol has the two versions beside the settings, not among them.
    items_version: str | None = Field(default=None, exclude=True)
    """The version of the code that makes the items. Unset, the newest."""
    checker_version: str | None = Field(default=None, exclude=True)
    """The version of the checker. Unset, the newest."""

    @field_validator("prompt")
    @classmethod
    def _asks_the_question(cls, prompt: str) -> str:
        if "{question}" not in prompt:
            raise ValueError("It needs {question}, and {context} if the items have one")
        return prompt

    @model_validator(mode="after")
    def _versions_exist(self) -> Self:
        if self.items_version is not None:
            choose_version(f"the family {self.kind}", [self.VERSION], self.items_version)
        self.used_checker_version()
        return self

    @model_validator(mode="after")
    def _uses_its_checker_file(self) -> Self:
        if self.checker_file and self.kind == PLUGIN and type(self).scorer is not Family.scorer:
            raise ValueError("This family has a scorer of its own, so leave family.checker_file out")
        return self

    @classmethod
    def choose_class(cls, classes: Sequence[type[Self]], values: Mapping[str, Any]) -> type[Self]:
        by_version = {each.VERSION: each for each in classes}
        wanted = values.get("items_version")
        version = choose_version(f"the family {values['kind']}", by_version, None if wanted is None else str(wanted))
        return by_version[version]

    @classmethod
    def from_pin(cls, pin: FamilyPin, local: Mapping[str, Any]) -> "Family":
        """Returns the family in the versions that `pin` names. A plugin has one version, which its digest pins."""
        versions: dict[str, str | None] = {"checker_version": pin.checker_version}
        if pin.checker_sha256 and not local.get("checker_file") and pin.checker_version != "1":
            # The version is that of the user's file, which is absent. Items depend only on whether it is the first.
            versions["checker_version"] = None
        if pin.kind != PLUGIN:
            versions["items_version"] = pin.version
        return from_protocol(Family, pin, {**local, **versions})

    @classmethod
    def with_checker_file(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Moves a `checker` that names a Python file to `checker_file`, which keeps its path out of the protocol."""
        if str(values.get("checker")).endswith(".py"):
            return {**values, "checker": cls.CHECKER, "checker_file": values["checker"]}
        return values

    @classmethod
    def recognises(cls, path: Path) -> bool:
        """Returns whether `family.path` is meant for this family, when a sweep has several that take one."""
        return True

    @property
    def has_default_prompt(self) -> bool:
        return bool(self.prompt == type(self).model_fields["prompt"].default)

    def source(self, phase: Phase) -> Source | None:
        """Reads the real data that items come from. A constructed family returns None."""
        return None

    def source_with_optional_contexts(self, phase: Phase) -> Source | None:
        """Replaces `source` where the study has a prompt of its own, which may not need a context."""
        return self.source(phase)

    def size(self, phase: Phase, source: Source) -> int:
        return self.n or 8

    def pinned_settings(self, source: Source) -> dict[str, Any]:
        """Returns the settings that the protocol records, with any that depend on what the source held."""
        return self.hashed_fields()

    @abstractmethod
    def items(self, split: Split, seed: int, source: Source) -> Iterator[Item]:
        """Yields the split's items in a fixed order. The caller takes as many as it needs."""

    def checker_kind(self) -> str:
        return self.CHECKER

    def used_checker_version(self) -> str:
        kind = checkers.USERS_FILE if self.checker_file else self.checker_kind()
        return checkers.find_version(kind, self.checker_version)

    def checker_options(self, item: Item) -> dict[str, Any]:
        """Returns what the checker needs to know about `item` besides its answer."""
        return {}

    def checker_for(self, item: Item) -> checkers.Checker:
        if self.checker_file:
            return checkers.make_checker(checkers.USERS_FILE, self.checker_version, module=load_code(self.checker_file))
        return checkers.make_checker(self.checker_kind(), self.checker_version, **self.checker_options(item))

    def judge(self, item: Item, reply: str) -> Score:
        """Returns the best score of `reply` against any of the item's right answers."""
        checker = self.checker_for(item)
        return max(checker(reply, target) for target in item.targets)

    def scorer(self, prompt: Prompt) -> Scorer:
        """Returns what scores the outputs of a cell with this prompt. By default that is the family's checker."""
        return Rule(self, prompt)

    def own_models(self) -> tuple[str, ...]:
        """Names the model presets that its scorer asks. A request that names none goes to the first."""
        return ()

    @property
    def is_judged(self) -> bool:
        return self.kind != PLUGIN and self.checker_kind() == JUDGE

    def judges_request(self, item: Item, reply: str) -> Request | None:
        """Returns what the study's judge is asked about that reply, or None if it has no say on the item."""
        return None

    def probes_for(self, phase: Phase) -> Source | None:
        """Returns the probes that the study's judge is tested on, if it scores this family."""
        return None

    def judge_reply(self, item: Item, reply: str, prompt: Prompt) -> Score:
        """Judges the part of `reply` that the prompt set aside for the answer."""
        answer = prompt.final_answer(reply)
        verdict = self.judge(item, answer)
        if answer == reply or verdict.format_exact or self.checker_file:
            return verdict
        if not checkers.takes_a_marker(self.checker_kind(), self.used_checker_version()):
            return verdict
        return self.judge(item, f"Answer: {answer}")  # in "Answer: $18 for 9 eggs", the first number counts

    def describe_items(self) -> list[str]:
        """Returns lines that tell the user how the file was read. They show nothing of the holdout."""
        return []

    def records_used(self, split: Split, seed: int, source: Source) -> Source:
        """Returns the records that the split's items are made from, where a study takes only some of its source."""
        return source

    def records_shown(self, source: Source) -> Iterable[str]:
        """Returns a hash of each record in the contexts, by which the ledger recognises it in other items."""
        return ()

    def coverage(self, source: Source) -> Coverage | None:
        """Says how much of some recorded traffic the items are. Other families return None."""
        return None

    def recorded_turns(self) -> Iterator[RecordedTurn]:
        """Yields every turn of recorded traffic that can be replayed, of both phases, one conversation at a time."""
        yield from ()

    def limitations(self) -> list[str]:
        return []


class Rule(Scorer):
    """Scores an output's tool calls by their meaning, and its text with the family's checker. It asks no model."""

    def __init__(self, family: Family, prompt: Prompt) -> None:
        self._family, self._prompt = family, prompt

    def score(self, item: Item, output: Output) -> Step[Score]:
        made, wanted = output.message.tool_calls, item.expected_calls
        if (made or wanted) and not self._family.checker_file:
            is_right = sorted(map(meaning_of, made)) == sorted(map(meaning_of, wanted))
            return without_calls(Score(is_right, format_exact=is_right and not output.message.text.strip()))
        return without_calls(self._family.judge_reply(item, output.message.text_with_calls, self._prompt))


def meaning_of(call: ToolCall) -> tuple[str, str]:
    """Calls mean the same whatever the order of their keys, their white space, and whether they write 1 or 1.0."""
    return call.name, by_value(call.arguments) or call.arguments
