"""The one loop that every compressor runs in: with retrieval on a question, and without on a conversation."""

import json
import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import Field, model_validator

from recbench.core.errors import UsageError
from recbench.core.item import Conversation, Input, Task
from recbench.core.messages import Message, Request, Step, Tool, ToolCall
from recbench.core.record import added_later
from recbench.core.values import sha256_json, sha256_text, well_formed
from recbench.formats.config import Budget
from recbench.formats.protocol import MAX_ROUNDS, Behaviour, SystemPin
from recbench.systems.base import Forecast, Identity, System, Trace
from recbench.systems.details import Details, Setup
from recbench.systems.recovery import Compression, RecoveryDetails, Retrieval
from recbench.systems.retrieval import (
    FIELD_GAP,
    SEARCH,
    WINDOW_GAP,
    Excerpt,
    ToolResult,
    asks_for_retrieval,
    evidence_text,
    first_request,
    next_request,
    readings,
    search_result,
    with_evidence,
)
from recbench.tokens import count_all, count_tokens

Trigger = Literal["model", "tool", "always", "never"]
_NEWEST_CONVERSATION = 2
_TOKENS_FOR_A_TOOL_CALL = 96
_SEAM_TOKENS = 4  # a text can have a few more tokens inside a prompt than on its own
_GAPS = re.compile(f"{re.escape(WINDOW_GAP)}|{re.escape(FIELD_GAP)}")


@dataclass(frozen=True)
class Compressed:
    active: str
    retrieve: Callable[[str], Step[list[Excerpt]]] | None = None
    stored_sha256: str | None = None
    run_own_tool: Callable[[ToolCall], Step[ToolResult]] | None = None
    """For a compressor that offers tools of its own, in place of `retrieve`."""

    def run_tool(self, call: ToolCall) -> Step[ToolResult]:
        if self.run_own_tool:
            return (yield from self.run_own_tool(call))
        assert self.retrieve is not None
        query = json.loads(call.arguments)["query"]
        excerpts = yield from self.retrieve(well_formed(query) if isinstance(query, str) else json.dumps(query))
        return ToolResult(call=call, text=search_result(excerpts), excerpts=tuple(excerpts))


class Compressor(System):
    DETAILS: ClassVar[type[Details]] = RecoveryDetails
    RETRIEVES: ClassVar[bool] = True
    """False for a kind that can never retrieve."""
    KEEPS_BUDGET: ClassVar[bool] = False
    """True if its context and its evidence are never over the budget, so that a plan can rely on that."""

    trigger: Trigger = "model"
    """When to retrieve: on the reply `RETRIEVE` (`model`), on a native call (`tool`), `always` or `never`."""
    rounds: Annotated[int, Field(ge=1, le=MAX_ROUNDS)] = added_later(2)
    """With `trigger=tool`, how often the model may call tools before it must answer."""
    # The protocol has this version in the system's behaviour, not among its settings.
    conversation_version: int | None = Field(default=None, ge=1, le=_NEWEST_CONVERSATION, exclude=True)
    """With `trigger=tool`, the version of the messages that show the model its context. Unset, the newest."""

    @classmethod
    def lacks_retrieval(cls, values: dict[str, Any]) -> bool:
        """True if these settings alone show that it cannot retrieve."""
        return not cls.RETRIEVES

    @model_validator(mode="before")
    @classmethod
    def _drop_an_unused_trigger(cls, values: dict[str, Any]) -> dict[str, Any]:
        """A sweep over the trigger then gives one cell, and not several that are alike."""
        if cls.lacks_retrieval(values) and values.get("trigger", "model") in get_args(Trigger):
            unused = ("trigger", "rounds", "conversation_version")
            return {key: value for key, value in values.items() if key not in unused}
        return values

    @abstractmethod
    def compress(self, text: str, question: str | None, trace: Trace) -> Step[Compressed]:
        """`question` is never the one that is asked later."""

    def rewrite(self, messages: Sequence[Message], trace: Trace) -> Step[Sequence[Message]]:
        """Compresses each tool result once, in the first turn that has it, so that later prompts begin alike.

        A result's question is the user's last message before it.
        """
        rewritten, question = list(messages), None
        for at, message in enumerate(messages):
            question = message.text if message.role == "user" else question
            if message.role == "tool" and message.text:
                if (key := (message.text, question)) not in trace.memory:
                    trace.memory[key] = yield from self._compress_result(message.text, question, trace)
                if trace.memory[key] != message.text:
                    rewritten[at] = message.model_copy(update={"content": trace.memory[key]})
        return rewritten

    def _compress_result(self, text: str, question: str | None, trace: Trace) -> Step[str]:
        """Each result has its own recorded steps, and the turn pays for them all."""
        key = f"{trace.key}/{sha256_json([text, question])[:16]}"
        own = replace(trace, key=key, reported_usage=None, borrowed_usage=None)
        try:
            return (yield from self.compress(text, question, own)).active
        finally:
            if own.reported_usage:
                trace.reported_usage = own.reported_usage.added_to(trace.reported_usage)
            if own.borrowed_usage:
                trace.borrowed_usage = own.borrowed_usage.added_to(trace.borrowed_usage)

    def call_limit(self, input: Input) -> int:
        results = sum(each.role == "tool" for each in input.messages) if isinstance(input, Conversation) else 1
        return self.most_own_calls() * results

    def check_input(self, kind: type, setup: Setup) -> None:
        super().check_input(kind, setup)
        system, family = setup.cell.system, setup.cell.family
        if kind is Conversation and not setup.has_conversations:
            raise UsageError(
                f"The items of {family} are conversations, which {system} cannot take unless the family says so.",
                "Set HAS_CONVERSATIONS = True in its class.",
            )
        if kind is Conversation and setup.pin.behaviour.trigger in ("tool", "always"):
            raise UsageError(
                f"{system} needs retrieval, and a recorded turn is replayed with its own tools alone.",
                "Leave out system.trigger and system.transport, or use system=mask_history or a proxy.",
            )

    def offered_tools(self) -> tuple[Tool, ...]:
        """Returns what `trigger=tool` offers the model."""
        return (SEARCH,)

    def identify(self) -> Identity:
        return Identity("1", self.behaviour(retrieves=self.RETRIEVES))

    def behaviour(self, *, retrieves: bool, **declared: object) -> Behaviour:
        if self.trigger in ("always", "tool") and not retrieves:
            raise UsageError(f"This {self.kind} system has no retrieval to trigger.", "Leave system.trigger out.")
        usual = {"mode": "compress", "takes": "tokens", "stores_source": False}
        by_tool = {}
        if self.trigger == "tool":
            version = self.conversation_version or _NEWEST_CONVERSATION
            by_tool = {"tools": self.offered_tools(), "rounds": self.rounds, "conversation": version}
        return Behaviour.model_validate(
            {**usual, "trigger": self.trigger if retrieves else "never", **by_tool, **declared}
        )

    def as_pinned(self, pin: SystemPin) -> Self:
        """A version that the command names stays."""
        is_older = pin.behaviour.tools and pin.behaviour.conversation != _NEWEST_CONVERSATION
        if is_older and self.conversation_version is None:
            return self.model_copy(update={"conversation_version": pin.behaviour.conversation})
        return self

    def label_settings(self) -> dict[str, str | None]:
        is_usual = self.trigger == type(self).model_fields["trigger"].default
        return {} if is_usual else {"trigger": self.trigger}

    def reply_tokens_needed(self, budget: Budget) -> int:
        return _TOKENS_FOR_A_TOOL_CALL if self.trigger == "tool" else 0

    def forecast(self, input: Input, setup: Setup, reply_tokens: int) -> Forecast:
        behaviour, prompt = setup.pin.behaviour, setup.prompt
        if isinstance(input, Conversation):
            return Forecast([0], [count_all(input.request(prompt).parts)])
        if behaviour.tools:
            frame = count_all(first_request(prompt, "", input.question, behaviour).parts)
        else:
            frame = count_all(prompt.request("", input.question).parts)
        active = evidence = count_tokens(input.context)
        if self.KEEPS_BUDGET:
            active, evidence = min(active, setup.budget.active_tokens), setup.budget.evidence_tokens
        first = frame + active + _SEAM_TOKENS
        with_retrieval = first + count_tokens(with_evidence("", "")) + evidence + _SEAM_TOKENS
        a_round = reply_tokens + evidence + _SEAM_TOKENS  # with one search
        prompts = {
            "never": [first],
            "always": [with_retrieval],
            "model": [first, with_retrieval],
            "tool": [first + done * a_round for done in range(behaviour.rounds + 1)],
        }
        return Forecast([frame], prompts[behaviour.trigger])

    def run(self, input: Input, trace: Trace) -> Step[Message | str]:
        if isinstance(input, Task):
            return (yield from self._answer(input, trace))
        messages = yield from self.rewrite(input.request(trace.prompt).messages, trace)
        reply = yield input.request_with(messages)
        return reply.message

    def _answer(self, input: Task, trace: Trace) -> Step[str]:
        compressed = yield from self.compress(input.context, input.first_question, trace)
        active, prompt, reply = compressed.active, trace.prompt, None
        compression = _compression(input.context, compressed, trace.setup)
        trace.details = RecoveryDetails(compression=compression)

        def record(excerpts: Sequence[Excerpt], results: Sequence[ToolResult] = ()) -> None:
            trace.details = RecoveryDetails(
                compression=compression, retrieval=_retrieval(input.context, excerpts, results)
            )

        if self.trigger == "tool":
            request = first_request(prompt, active, input.question, trace.setup.pin.behaviour)
            return (yield from self._answer_with_tools(request, compressed, record))
        if self.trigger == "model":
            reply = yield prompt.request(active, input.question)
        is_asked = reply is not None and asks_for_retrieval(prompt.final_answer(reply.text))
        if compressed.retrieve and (is_asked or self.trigger == "always"):
            excerpts = yield from compressed.retrieve(input.question)
            record(excerpts)
            if excerpts:
                reply = yield prompt.request(with_evidence(active, evidence_text(excerpts)), input.question)
        if reply is None:
            reply = yield prompt.request(active, input.question)
        return reply.text

    def _answer_with_tools(self, request: Request, compressed: Compressed, record: Callable[..., None]) -> Step[str]:
        """A model that still calls a tool after the last round has given no answer."""
        results: list[ToolResult] = []
        reply = yield request
        for _ in range(self.rounds):
            if not reply.tool_calls:
                break
            for call in reply.tool_calls:
                results.append((yield from compressed.run_tool(call)))
            record([excerpt for result in results for excerpt in result.excerpts], results)
            request = next_request(request, reply, results[-len(reply.tool_calls) :])
            reply = yield request
        return "" if reply.tool_calls else reply.text


def _compression(source: str, compressed: Compressed, setup: Setup) -> Compression:
    active, budget, behaviour = compressed.active, setup.budget, setup.pin.behaviour
    by_ratio = behaviour.takes == "ratio" and budget.ratio
    allowance = by_ratio * count_tokens(source) if by_ratio else budget.active_tokens
    return Compression(
        active=active,
        active_sha256=sha256_text(active),
        stored_sha256=compressed.stored_sha256,
        unchanged=active == source or (behaviour.over_mcp and source in readings(active)),
        over_budget=setup.pin.gets_budget and count_tokens(active) > allowance,
    )


def _retrieval(source: str, excerpts: Sequence[Excerpt], results: Sequence[ToolResult]) -> Retrieval:
    return Retrieval(
        excerpts=tuple(excerpts),
        evidence_sha256=sha256_text(evidence_text(excerpts)),
        source_exact=all(part in source for each in excerpts for part in _GAPS.split(each.text)),
        tool_results=tuple(results),
    )
