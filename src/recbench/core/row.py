"""A row is all that one cell did for one item: the item, the output, the calls, the score and the details."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field, JsonValue, NonNegativeFloat, NonNegativeInt

from recbench.core.messages import (
    UNCONSTRAINED,
    Attempt,
    Constraints,
    Message,
    Reply,
    Request,
    Stop,
    Tool,
    ToolCall,
    Usage,
)
from recbench.core.prompt import Prompt
from recbench.core.record import OpenRecord, Record, added_later
from recbench.core.values import sha256_json


class Call(Record):
    """A request and its reply."""

    model: str
    model_digest: str | None
    settings_sha256: str

    prompt: str
    """Everything that was sent, as one text."""
    messages: tuple[Message, ...] | None = Field(min_length=1)
    """None for a single user message without tools, which is `prompt` itself."""
    tools: tuple[Tool, ...]
    constraints: Constraints = added_later(UNCONSTRAINED)
    repeat: NonNegativeInt
    prompt_sha256: str
    written_by_system: bool
    """True if the asker wrote the messages. Otherwise they are the cell's prompt, filled with `context`."""
    context: str
    """Where the asker wrote the messages, all of `prompt` counts as context."""
    context_sha256: str
    context_tokens: int

    reply: str
    tool_calls: tuple[ToolCall, ...]
    tool_error: str | None
    reasoning: str
    stop: Stop
    error: str | None
    reply_sha256: str

    usage: Usage
    latency_s: NonNegativeFloat
    token_ids: tuple[int, ...] | None
    attempts: tuple[Attempt, ...]
    opaque: dict[str, JsonValue] = added_later({})
    served_model: str | None = added_later(None)
    provider: str | None = added_later(None)
    prompt_cut: bool = added_later(False)
    reused: bool
    """True if the reply came from an identical call, in this study or in the development cache."""

    @property
    def ends_the_item(self) -> bool:
        """True if the call failed, or its reply has a malformed tool call."""
        return self.error is not None or self.tool_error is not None

    def why_no_verdict(self, prompt: Prompt) -> str | None:
        """Says why a scorer cannot use this reply. A score made from it would pass for the system's miss."""
        if self.is_cut_off(prompt):
            return f"the scorer's model {self.model} reached its max_new_tokens before it answered; raise that limit"
        if self.stop is Stop.REFUSAL:
            return f"the scorer's model {self.model} refused to answer"
        return (
            self.tool_error and f"the scorer's model {self.model} made a tool call that cannot run: {self.tool_error}"
        )

    @property
    def answered_by(self) -> str:
        """Names who the server says has answered. It is empty if the server does not say."""
        return " at ".join(filter(None, [self.served_model, self.provider]))

    def as_request(self) -> Request:
        messages = Request.of(self.prompt).messages if self.messages is None else self.messages
        return Request(messages, self.tools, repeat=self.repeat, constraints=self.constraints)

    def as_reply(self) -> Reply:
        return Reply(text=self.reply, **{name: getattr(self, name) for name in Reply.model_fields if name != "text"})

    def is_cut_off(self, prompt: Prompt) -> bool:
        """True if the token limit came before the answer, or reasoning left too little room for it.

        A reply that is merely wordy is the model's own miss.
        """
        if self.stop is not Stop.LENGTH:
            return False
        if self.reasoning or self.usage.reasoning_tokens or self.tool_error is not None:
            return True
        if self.written_by_system:
            return not self.tool_calls and not self.reply.strip()
        return not prompt.reaches_answer(self.reply)


class ReportedUsage(Record):
    """What a system says that it spent on calls that the engine never saw."""

    prompt_tokens: NonNegativeInt = 0
    output_tokens: NonNegativeInt = 0
    cost: NonNegativeFloat = 0.0

    def added_to(self, earlier: "ReportedUsage | None") -> "ReportedUsage":
        return ReportedUsage(**{name: value + getattr(earlier, name) for name, value in self}) if earlier else self


class Row(OpenRecord):
    """One line of `rows.jsonl`. Its `others` are the system's details, and copies of the diagnostics."""

    cell: str
    system: str
    system_version: str
    family: str
    prompt: str

    item_id: str
    group: str
    repeat: int
    labels: dict[str, str]
    item_sha256: str
    source_sha256: str
    input_tokens: int
    question: str
    expected: str
    expected_calls: tuple[ToolCall, ...] = added_later(())
    accepted: tuple[str, ...]

    reply: str
    tool_calls: tuple[ToolCall, ...] = added_later(())
    """With `reply`, they are the output."""
    calls: tuple[Call, ...]
    reported_usage: ReportedUsage | None
    total_tokens: int
    """What the backends counted for `calls`, and `reported_usage`."""
    text_tokens: int
    """The same, but with the texts of the calls counted by the shared tokenizer."""

    score: float
    correct: bool
    format_exact: bool
    scorer_calls: tuple[Call, ...] = added_later(())
    """They are no part of the system's bill."""
    no_verdict: str | None = added_later(None)
    """Why the scorer could not tell from its model's reply."""

    error: str | None
    error_in_scorer: bool = added_later(False)
    error_in_system: bool = added_later(False)
    """True if the system itself failed, as by a crash or a timeout. That is its result on this item."""
    provenance_sha256: str

    @property
    def message(self) -> Message:
        return Message(role="assistant", content=self.reply, tool_calls=self.tool_calls)

    @property
    def targets(self) -> tuple[str, ...]:
        return (self.expected, *self.accepted)

    @property
    def has_output(self) -> bool:
        """False if the system failed, or a malformed tool call ended the item."""
        has_failed = self.error is not None and not self.error_in_scorer
        return not has_failed and not any(call.ends_the_item for call in self.calls[-1:])

    @property
    def has_cut_prompt(self) -> bool:
        return any(call.prompt_cut for call in (*self.calls, *self.scorer_calls))

    @property
    def is_miss_at_limit(self) -> bool:
        """True for a miss with a reply that ended at the token limit, whatever it had said by then."""
        return not self.correct and any(call.stop is Stop.LENGTH for call in self.calls)

    @property
    def can_be_retried(self) -> bool:
        """True for a failure that is not the system's own, such as a provider's."""
        return self.error is not None and not self.error_in_system

    @property
    def is_unknown(self) -> bool:
        """True for a miss that might have been a right answer, but for a failed call, a limit or a lost verdict."""
        return self.can_be_retried or self.no_verdict is not None or (self.error is None and self.is_miss_at_limit)

    def is_cut_off(self, prompt: Prompt) -> bool:
        """True for a miss that a higher token limit might have turned into a right answer."""
        return not self.correct and self.error is None and any(call.is_cut_off(prompt) for call in self.calls)


def is_refused(calls: Sequence[Call]) -> bool:
    """True if the model refused the cell's prompt. A refusal of a system's own request is for that system to handle."""
    return any(call.stop is Stop.REFUSAL and not call.written_by_system for call in calls[-1:])


def provenance(protocol_sha256: str, row: Mapping[str, Any]) -> str:
    """Returns the hash that binds everything else in a row to its protocol."""
    return sha256_json([protocol_sha256, {key: row[key] for key in row if key != "provenance_sha256"}])
