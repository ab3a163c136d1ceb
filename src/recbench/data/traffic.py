"""The family `traffic`, which replays recorded turns and expects the recorded replies."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from recbench.core import JUDGE
from recbench.core.errors import UsageError
from recbench.core.item import Conversation, Item, Phase, RecordedTurn
from recbench.core.messages import UNCONSTRAINED, Constraints, Message, Request, Tool, ToolCall, Usage
from recbench.core.record import Record, added_later
from recbench.core.settings import Local, Text, UserPath
from recbench.core.values import sha256_json, some, well_formed
from recbench.data.base import Family, Source, meaning_of
from recbench.data.judged import Judgeable
from recbench.data.listed import phase_by_hash
from recbench.data.readers.text import Encoding
from recbench.data.traces.conversations import Dialogue, Export, read_export
from recbench.data.traces.schemas import tools_in_file
from recbench.formats.protocol import Coverage, Volume
from recbench.formats.sides import SCORED_TURNS, counted
from recbench.scorers.json_values import is_object_or_array, value_in
from recbench.tokens import count_all

T = TypeVar("T")
Schemas = Literal["recorded", "file", "inferred"]

_UNUSED_KEYS = {
    "independent_questions": "The turns of a conversation are never separate evidence",
    "prompt": "Recorded calls bring their own prompt, whose system message prompt.system can replace",
    "calibration": "Recorded traffic has no items on which a router could measure",
}
_LIMITATIONS = (
    "The items are turns of the user's own recorded traffic. The results hold for traffic like it.",
    "A reply is compared with the recorded one, which is not known to be right.",
    "The same reply is not the same outcome. Each turn is replayed from its recorded history, so the study cannot "
    "see the extra turns that a system may cause.",
)
_PROSE_IS_LEFT_OUT = "Turns whose recorded reply is prose are not scored."
_SCORED_TEXTS: dict[str, Callable[[str], bool]] = {"json": is_object_or_array, JUDGE: lambda text: bool(text.strip())}
"""The recorded replies without a tool call that a checker can score."""
_INFERRED = (
    "Tool schemas that the export did not record were inferred from its calls. They have no descriptions and lack the "
    "tools that were never called, so those requests differ from the recorded ones, and are mostly shorter."
)


class _StoredTurn(Record):
    number: PositiveInt
    """Its position among the turns of its conversation that can be replayed."""
    instructions: tuple[NonNegativeInt, ...]
    """The messages that it opens with. They are apart from the steps, since they may change in every call."""
    reply: NonNegativeInt
    """The step that its other messages end with."""
    tools: NonNegativeInt
    constraints: Constraints = added_later(UNCONSTRAINED)
    usage: Usage | None = added_later(None)
    """The recorded one, for the share of the bill that a claim covers."""


class _StoredConversation(Record):
    """A record of the source. It has the turns that are scored, and each of their messages once."""

    origin: str
    group: str
    fingerprint: str | None
    messages: tuple[Message, ...]
    steps: tuple[tuple[NonNegativeInt | None, NonNegativeInt], ...]
    """Each is an earlier step, or None at the start, and the message that follows it."""
    tools: tuple[tuple[Tool, ...], ...]
    turns: tuple[_StoredTurn, ...]
    unscored: Volume

    @model_validator(mode="after")
    def _has_no_circle(self) -> Self:
        if any(earlier is not None and earlier >= step for step, (earlier, _) in enumerate(self.steps)):
            raise ValueError("a step follows a later one")
        return self

    @classmethod
    def of(
        cls, dialogue: Dialogue, recorded: Sequence[RecordedTurn], is_scored: Callable[[Message], bool]
    ) -> "_StoredConversation":
        messages: dict[Message, int] = {}
        steps: dict[tuple[int | None, int], int] = {}
        tools: dict[tuple[Tool, ...], int] = {}
        turns = []
        for number, (sent, reply, usage, _) in enumerate(recorded, 1):
            if is_scored(reply):
                instructions = [_index(messages, each) for each in sent.instructions]
                step = None
                for message in (*sent.messages[len(instructions) :], reply):
                    step = _index(steps, (step, _index(messages, message)))
                own = {
                    "instructions": instructions,
                    "tools": _index(tools, sent.tools),
                    "constraints": sent.constraints,
                }
                turns.append(_StoredTurn.model_validate({"number": number, "reply": step, "usage": usage, **own}))
        left_out = _volume(turn for turn in recorded if not is_scored(turn.reply))
        return cls(
            origin=dialogue.origin,
            group=dialogue.group,
            fingerprint=dialogue.fingerprint,
            messages=tuple(messages),
            steps=tuple(steps),
            tools=tuple(tools),
            turns=tuple(turns),
            unscored=left_out + dialogue.lost,
        )

    def recorded(self, turn: _StoredTurn) -> RecordedTurn:
        backwards: list[int] = []
        step: int | None = turn.reply
        while step is not None:
            step, message = self.steps[step]
            backwards.append(message)
        *sent, reply = (self.messages[each] for each in (*turn.instructions, *reversed(backwards)))
        request = Conversation(tuple(sent), self.tools[turn.tools], turn.constraints, self.origin)
        return RecordedTurn(request, reply, turn.usage)


class Traffic(Judgeable):
    KIND: ClassVar[str] = "traffic"
    CHECKER: ClassVar[str] = "action"
    HAS_CONVERSATIONS: ClassVar[bool] = True

    checker: Literal["action", "json", "judge"] = "action"
    """`action` wants the recorded tool calls. `json` and `judge` also score the turns without one. Or `FILE.py`."""
    columns: Annotated[dict[Literal["group"], str], Text.PHRASE] = Field(default_factory=dict)
    """`family.columns.group` names a field whose value joins conversations into a wider group, such as a task."""
    encoding: Local[Encoding | None] = None
    """The export's encoding, such as `cp1251`. Unset, it is recognised."""
    holdout_share: float = Field(default=0.75, gt=0, lt=1)
    """The share of groups (conversations) that a stable hash sets aside as the holdout."""
    tools: Local[UserPath | None] = None
    """A JSON file of tool schemas, for calls that have none. Unset, they are inferred from the export's tool calls."""
    schemas: Schemas | None = None
    """Where the schemas must come from: `recorded`, or for calls with none `file` or `inferred`. A protocol sets it."""

    @model_validator(mode="before")
    @classmethod
    def _keep_files_out_of_the_checker(cls, values: dict[str, Any]) -> dict[str, Any]:
        return cls.with_checker_file(values)

    @model_validator(mode="after")
    def _has_no_unused_keys(self) -> Self:
        for key, reason in _UNUSED_KEYS.items():
            if getattr(self, key) != Family.model_fields[key].default:
                raise ValueError(f"{reason}, so leave family.{key} out")
        return self

    @model_validator(mode="after")
    def _has_one_checker(self) -> Self:
        if self.checker_file and self.checker != self.CHECKER:
            raise ValueError(f"family.checker_file would replace the checker {self.checker}, so set only one")
        return self

    def checker_kind(self) -> str:
        return self.checker

    def source(self, phase: Phase) -> Source:
        export, tools = self._export, self._missing_tools
        dialogues = self._dialogues_of(phase)
        if not any(map(self._items_of, dialogues)):
            raise self._nothing_to_score(phase)
        items = 0
        for dialogue in dialogues:
            own = self._items_of(dialogue)
            if self.n and items >= self.n and own:
                return
            items += own
            yield _StoredConversation.of(dialogue, list(export.turns(dialogue, tools)), self._is_scored).plain()

    def size(self, phase: Phase, source: Source) -> int:
        return self._size(phase, (turn for record in source for turn in record["turns"]), "n", self.n)

    def pinned_settings(self, source: Source) -> dict[str, Any]:
        return super().pinned_settings(source) | {"schemas": self._found_schemas}

    def items_in(self, record: dict[str, Any]) -> Iterator[Item]:
        stored = _stored(record)
        for turn in stored.turns:
            sent, reply, *_ = stored.recorded(turn)
            calls = tuple(
                ToolCall(name=name, arguments=text) for name, text in sorted(map(meaning_of, reply.tool_calls))
            )
            labels = {"tool": ", ".join(dict.fromkeys(call.name for call in calls)) or "no tool"}
            expected = Message(role="assistant", tool_calls=calls) if calls else self._expected_text(reply)
            yield Item(f"{stored.origin}/{turn.number}", sent, expected, group=stored.group, labels=labels)

    def hashes_if_misread(self, source: Source) -> Iterator[str]:
        yield from ()

    def records_shown(self, source: Source) -> Iterator[str]:
        """The ledger knows a conversation again though it has other schemas by then, or another id."""
        for stored in map(_stored, source):
            yield from filter(None, [stored.fingerprint])
            for turn in stored.turns[:1]:
                yield sha256_json([stored.origin, Request(stored.recorded(turn).input.messages).sha256])

    def coverage(self, source: Source) -> Coverage:
        scored = unscored = Volume()
        for stored in map(_stored, source):
            scored += _volume(map(stored.recorded, stored.turns))
            unscored += stored.unscored
        return Coverage(scored=scored, unscored=unscored)

    def recorded_turns(self) -> Iterator[RecordedTurn]:
        export, tools = self._export, self._missing_tools
        for dialogue in export.dialogues:
            yield from export.turns(dialogue, tools)

    def limitations(self) -> list[str]:
        schemas = self._found_schemas if self.path else self.schemas
        found = [*_LIMITATIONS] if self.is_judged else [*_LIMITATIONS, _PROSE_IS_LEFT_OUT]
        return [*found, _INFERRED] if schemas == "inferred" else found

    def describe_items(self) -> list[str]:
        export, dialogues = self._export, self._export.dialogues
        kinds = {"call": export.calls, "whole conversation": export.transcripts}
        read = " and ".join(counted(number, noun) for noun, number in kinds.items() if number)
        turns = sum(dialogue.turns for dialogue in dialogues)
        found = sum(dialogue.turns > 0 for dialogue in dialogues)
        joined = "" if read == counted(found, "whole conversation") else f" in {counted(found, 'conversation')}"
        lines = [
            f"{self.required_path().name} has {read}: {counted(turns, 'turn')} to replay{joined}.",
            f"The turns that {SCORED_TURNS[self.checker]} make {self._extent(dialogues)}.",
            f"Development has {self._extent(self._dialogues_of(Phase.DEVELOPMENT))}, "
            f"and the holdout has {self._extent(self._dialogues_of(Phase.HOLDOUT))}.",
        ]
        if self.columns and export.ungrouped:
            lines.append(
                f"Conversations with no {self.columns['group']}, which each count as a group: {export.ungrouped}."
            )
        if export.repeated_turns:
            lines.append(
                f"A turn that was logged again counts once, which drops {counted(export.repeated_turns, 'duplicate')}."
            )
        lines += [f"Cannot be replayed: {each}." for each in _losses(export)]
        lacking = f"The schemas for {counted(export.turns_without_schemas, 'turn')} were not recorded"
        sources = {
            "recorded": "The tool schemas are the recorded ones.",
            "file": f"{lacking}, and come from {self.tools}.",
            "inferred": f"{lacking}, so they were inferred from the calls. For the real ones, pass family.tools=FILE.",
        }
        lines += [sources[self._found_schemas]] if self.tools or export.called.inferred() else []
        if len(export.models) > 1:
            models = some(f"{name[:60]} for {turns}" for name, turns in export.models.most_common())
            lines.append(
                f"Warning: the turns went to {len(export.models)} models ({models}). A cell replays and prices them "
                "all with its one model, so export the calls of the model that you want to replace."
            )
        if len(export.system_prompts) > 1:
            lines.append(f"The turns have {len(export.system_prompts)} different system prompts.")
        return lines

    @property
    def _export(self) -> Export:
        return read_export(self.required_path(), self.columns.get("group"), self.encoding)

    @property
    def _found_schemas(self) -> Schemas:
        lacks_some = self._export.turns_without_schemas and (self.tools or self._export.called.inferred())
        found: Schemas = "recorded" if not lacks_some else "file" if self.tools else "inferred"
        if self.tools and found == "recorded":
            cause = f"family.tools would do nothing, since each call in {self.required_path()} says which tools it had."
            raise UsageError(cause, "Leave it out.")
        if self.schemas not in (None, found):
            cause = f"family.schemas is {self.schemas}, but with this export and family.tools it would be {found}."
            raise UsageError(cause, "Pass the family.path and family.tools that it was set for, or leave it out.")
        return found

    @cached_property
    def _missing_tools(self) -> tuple[Tool, ...]:
        """The tools of each turn whose own were not recorded."""
        if self._found_schemas == "file" and self.tools:
            return tools_in_file(self.tools, self._export.without_schemas)
        return self._export.called.inferred()

    def _is_scored(self, reply: Message) -> bool:
        return bool(reply.tool_calls) or (self.checker in _SCORED_TEXTS and _SCORED_TEXTS[self.checker](reply.text))

    def _expected_text(self, reply: Message) -> str:
        """Equal JSON values get one spelling, for the chance level."""
        return well_formed(value_in(reply.text) or "") if self.checker == "json" else reply.text

    def _items_of(self, dialogue: Dialogue) -> int:
        if self.checker not in _SCORED_TEXTS:
            return dialogue.actions
        return sum(map(self._is_scored, self._export.replies(dialogue)))

    def _extent(self, dialogues: Sequence[Dialogue]) -> str:
        items = list(map(self._items_of, dialogues))
        groups = {dialogue.group for dialogue, count in zip(dialogues, items, strict=True) if count}
        return f"{counted(sum(items), 'item')} in {counted(len(groups), 'group')}"

    def _dialogues_of(self, phase: Phase) -> list[Dialogue]:
        return [
            dialogue
            for dialogue in self._export.dialogues
            if phase_by_hash(dialogue.phase_hash, self.holdout_share) is phase
        ]

    def _nothing_to_score(self, phase: Phase) -> UsageError:
        export, path = self._export, self.required_path()
        if any(map(self._items_of, export.dialogues)):
            cause = f"{path} has {self._extent(export.dialogues)} to score, and none of them fell to the {phase} phase."
            change = "lower" if phase is Phase.DEVELOPMENT else "raise"
            return UsageError(cause, f"Export more conversations, or {change} family.holdout_share.")
        turns = counted(sum(dialogue.turns for dialogue in export.dialogues), "turn")
        losses = "".join(f" Cannot be replayed: {each}." for each in _losses(export))
        return UsageError(
            f"{path} has {turns} to replay, and none that {SCORED_TURNS[self.checker]}.{losses}",
            "For replies in prose, pass family.checker=judge. For replies in JSON, pass family.checker=json.",
        )


def _stored(record: dict[str, Any]) -> _StoredConversation:
    return _StoredConversation.load(record, "A conversation in the study's source")


def _index(known: dict[T, int], value: T) -> int:
    return known.setdefault(value, len(known))


def _volume(turns: Iterable[RecordedTurn]) -> Volume:
    total: Counter[str] = Counter()
    for sent, reply, usage, _ in turns:
        prompt = (usage and usage.prompt_tokens) or count_all(sent.source_texts)
        output = (usage and usage.output_tokens) or count_all(reply.parts)
        total.update(turns=1, prompt_tokens=prompt, output_tokens=output)
    return Volume(**total)


def _losses(export: Export) -> list[str]:
    return [
        f"{counted(turns, 'turn')} with {problem}, first in {export.first_lost[problem]}"
        for problem, turns in export.lost.most_common()
    ]
