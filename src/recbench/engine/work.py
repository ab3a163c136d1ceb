"""One cell's work on one item: its system runs, its scorer judges the output, and both become a row."""

import errno
import traceback
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from pydantic_core import to_json

from recbench.analysis.bill import bill, text_tokens
from recbench.core.errors import FULL_DISK, NOT_ITS_OWN, ItemError, NoVerdict, OutsideFailure, RecbenchError, UsageError
from recbench.core.item import Conversation, Input, Item, Output, Score, Scorer, checked_score, scorer_models
from recbench.core.messages import Message, OwnRequests, Request, Step, as_step
from recbench.core.record import Record
from recbench.core.row import Call, ReportedUsage, Row, is_refused, provenance
from recbench.core.secrets import redact_foreign, settings_mark
from recbench.diagnostics import CellDiagnosis
from recbench.files import MAX_DOCUMENT_BYTES, MAX_LINE_BYTES
from recbench.formats.protocol import Protocol
from recbench.models.base import MAX_REPLY_MB
from recbench.systems.base import System, Trace, as_message
from recbench.systems.details import Details, Setup
from recbench.systems.steps import Steps, can_fail
from recbench.tokens import count_all

_MB = 2**20
_ROOM = MAX_LINE_BYTES - (2 * MAX_REPLY_MB + 4) * _MB
"""A row that is smaller than this still has room for two copies of one more reply, and for its numbers and hashes."""
_KEYS_BYTES = 1000
_OF_THE_MACHINE = (*FULL_DISK, errno.EMFILE, errno.ENFILE, errno.ENOMEM)

T = TypeVar("T")
Asking = Generator[tuple[str, Request] | Future[Any], Call, T]
"""It yields a model's label with each request, and is sent the call."""


class _MalformedToolCall(Exception):
    """It ends the item as the model's miss."""


class _OwnFailure(Record):
    """All that a row needs of a system that failed, so that the system does not have to run again."""

    error: str
    calls: tuple[Call, ...]
    details: dict[str, Any] | None
    reported_usage: ReportedUsage | None
    borrowed_usage: ReportedUsage | None


@dataclass(frozen=True)
class Crew:
    """What works on every item of one cell."""

    protocol: Protocol
    setup: Setup
    system: System
    scorer: Scorer
    steps: Steps
    diagnosis: CellDiagnosis
    index: int
    """The place of the cell in the protocol."""

    @cached_property
    def key(self) -> str:
        """Names its items' steps. A setting that is stored only by name may change the items or the system's work."""
        family = self.protocol.families[self.setup.cell.family]
        return f"{self.index}-{self.system.unpinned_sha256}{settings_mark(family.settings)}"


class Work:
    def __init__(self, crew: Crew, item: Item, number: int, repeat: int = 0, group: int = 0) -> None:
        """`number` is that of its row in the cell, and `group` that of the step in which it is scheduled."""
        self.crew, self.cell, self.item = crew, crew.setup.cell, item
        self.number, self.repeat, self.group = number, repeat, group
        self.trace = Trace(crew.setup, crew.steps, f"{crew.key}/{number}")
        self.calls: list[Call] = []
        self.scorer_calls: list[Call] = []
        self.has_waited = False
        """True if this item waited for a live call or a compressor."""
        self.is_done = False
        self._message = Message(role="assistant")
        self._score = Score(0.0)
        self._error: str | None = None
        self._no_verdict: str | None = None
        self._is_own_failure = False
        self._is_scoring = False
        self._bytes_of_calls = 0
        self._details_that_fit: Details | None = None
        self._turn_before: Future[None] | None = None
        self._end: Future[None] | None = None
        self._asking = self._run()

    def follow(self, earlier: "Work") -> None:
        """If that was the turn before this one, its system goes on from there, with what it remembers."""
        own, others = self.item.input, earlier.item.input
        if not (isinstance(own, Conversation) and isinstance(others, Conversation) and self.crew.system.REMEMBERS):
            return
        if own.origin and own.origin == others.origin:
            self.trace.memory = earlier.trace.memory
            if not earlier.is_done:
                self._turn_before = earlier._end = Future()

    @property
    def owner(self) -> str:
        return f"{self.cell.name}/{self.item.id}"

    def advance(self, call: Call | None) -> tuple[str, Request] | Future[Any] | None:
        """Returns what it asks or waits for next, or None once it is done."""
        try:
            return next(self._asking) if call is None else self._asking.send(call)
        except StopIteration:
            self.is_done = True
            if self._end:
                self._end.set_result(None)
            return None

    def close(self) -> None:
        self._asking.close()

    def row(self) -> tuple[Row, dict[str, Any]]:
        """Returns the row, and the value that is stored for it."""
        protocol, cell, item, diagnosis = self.crew.protocol, self.cell, self.item, self.crew.diagnosis
        details = self.trace.details.plain() if self.trace.details else {}
        diagnosis.require_new(details, Row.model_fields)
        row = Row(
            cell=cell.name,
            system=cell.system,
            system_version=self.crew.setup.pin.version,
            family=cell.family,
            prompt=cell.prompt,
            item_id=item.id,
            group=item.group_name,
            repeat=self.repeat,
            labels=dict(item.labels),
            item_sha256=item.sha256,
            source_sha256=item.input.source_sha256,
            input_tokens=count_all(item.input.source_texts),
            question=item.input.question,
            expected=item.expected,
            expected_calls=item.expected_calls,
            accepted=item.accepted,
            reply=self._message.text,
            tool_calls=self._message.tool_calls,
            calls=tuple(self.calls),
            reported_usage=self.trace.reported_usage,
            total_tokens=bill(self.calls, protocol.models, self.trace.reported_usage, None).tokens,
            text_tokens=text_tokens(self.calls, self.trace.reported_usage),
            score=float(self._score.value),
            correct=self._score.correct,
            format_exact=self._score.format_exact,
            scorer_calls=tuple(self.scorer_calls),
            no_verdict=self._no_verdict,
            error=self._error,
            error_in_scorer=self._error is not None and self._is_scoring,
            error_in_system=self._is_own_failure,
            provenance_sha256="",
            **details,
        )
        as_read = diagnosis.details_of(row)
        stored = row.plain() | (details or as_read.plain()) | diagnosis.row_figures(row, as_read)
        return row, stored | {"provenance_sha256": provenance(protocol.sha256, stored)}

    def _run(self) -> Asking[None]:
        if self._turn_before:
            yield self._turn_before
        steps, may_fail = self.crew.steps, can_fail(self.crew.setup.pin)
        key = f"{self.crew.index}/{self.number}"  # no setting that can change within a holdout is part of it
        if may_fail and (recorded := steps.failure(key)):
            self._fail_as_before(_OwnFailure.model_validate(recorded))
            return
        try:
            self._message = yield from self._output()
            if not is_refused(self.calls):
                self._is_scoring = True
                self._score = yield from self._judged(Output(self._message, self.trace.details))
        except _MalformedToolCall:
            self._message = Message(role="assistant", content=self.calls[-1].as_reply().text_with_calls)
        except NoVerdict as reason:
            self._no_verdict = str(reason)
        except OutsideFailure as error:
            self._error = NOT_ITS_OWN + error.text
        except ItemError as error:
            failed = [call.error for call in (*self.calls, *self.scorer_calls) if call.error is not None]
            self._error = failed[0] if failed else error.text  # to the letter, since the verifier compares the two
            self._is_own_failure = may_fail and not failed and not self._is_scoring
            if self._is_own_failure:
                steps.add_failure(key, self._as_failure(self._error).plain())

    def _as_failure(self, error: str) -> _OwnFailure:
        return _OwnFailure(
            error=error,
            calls=tuple(self.calls),
            details=self.trace.details.plain() if self.trace.details else None,
            reported_usage=self.trace.reported_usage,
            borrowed_usage=self.trace.borrowed_usage,
        )

    def _fail_as_before(self, failure: _OwnFailure) -> None:
        """Its calls become this run's, as those from the journal do. A model's limits may have changed since."""
        models, trace = self.crew.protocol.models, self.trace
        self._error, self._is_own_failure = failure.error, True
        self.calls = [
            call.model_copy(update={"settings_sha256": models[call.model].settings_sha256, "reused": False})
            for call in failure.calls
        ]
        trace.details = None if failure.details is None else self.crew.diagnosis.details.model_validate(failure.details)
        trace.reported_usage, trace.borrowed_usage = failure.reported_usage, failure.borrowed_usage

    def _output(self) -> Asking[Message]:
        system, setup, own = self.crew.system, self.crew.setup, OwnRequests()

        def as_sent(request: Request) -> Request:
            if request.context is None or setup.pin.behaviour.writes_all_requests:
                if len(own) == system.call_limit(self.item.input):
                    limit = "system.max_calls" if hasattr(system, "max_calls") else "its most_own_calls()"
                    raise ItemError(f"it called llm more than {len(own)} times for one item; see {limit}")
                request = own.numbered(request)
            return setup.as_sent(request, self.item.group_name, self.repeat)

        models: dict[str | None, str] = {None: setup.model}
        models.update(setup.pin.models.items())
        answer = yield from self._ask(
            run_system(system, self.item.input, self.trace), "system.models", models, as_sent, self.calls
        )
        message = as_message(answer)
        if len(to_json(message)) > MAX_REPLY_MB * _MB:
            raise ItemError(f"the answer is larger than the limit of {MAX_REPLY_MB} MB")
        due = self.crew.diagnosis.details
        if self.trace.details is None and not any(each.is_required() for each in due.model_fields.values()):
            self.trace.details = due()
        if type(self.trace.details) is not due:
            found, self.trace.details = type(self.trace.details).__name__, None
            raise ItemError(f"trace.details is a {found}, but the system's DETAILS is {due.__name__}")
        return message

    def _judged(self, output: Output) -> Asking[Score]:
        """Its requests have no seed of the item's repeat, so equal outputs share one verdict."""
        named = self.crew.protocol.families[self.cell.family].models
        step, own = self.crew.scorer.score(self.item, output), OwnRequests()
        score = yield from self._ask(
            step, "the family's own_models()", scorer_models(named), own.numbered, self.scorer_calls
        )
        return checked_score(score)

    def _ask(
        self,
        step: Step[T],
        where_named: str,
        models: Mapping[str | None, str],
        as_sent: Callable[[Request], Request],
        calls: list[Call],
    ) -> Asking[T]:
        """Passes the step's requests on, and adds each to `calls`. A call that fails ends the item."""
        with closing(step := as_step(step)):
            try:
                asked = next(step)
                while True:
                    if isinstance(asked, Future):
                        yield asked
                        asked = next(step)
                        continue
                    if not isinstance(asked, Request):
                        raise ItemError(f"it yielded a {type(asked).__name__}; yield a Request, as in Request.of(text)")
                    if asked.model not in models:
                        which = "asks a model" if asked.model is None else f"names the model {asked.model!r}"
                        raise ItemError(f"it {which}; add it to {where_named}")
                    request = as_sent(asked)
                    self._require_room(request)
                    call = yield models[asked.model], request
                    calls.append(call)
                    if call.error is not None:
                        raise ItemError(call.error)
                    if self._is_scoring and (problem := call.why_no_verdict(self.crew.setup.prompt)):
                        raise NoVerdict(problem)
                    if call.tool_error is not None:
                        raise _MalformedToolCall
                    self._bytes_of_calls += len(to_json(call))
                    asked = step.send(call.as_reply())
            except StopIteration as end:
                result: T = end.value
                return result

    def _require_room(self, request: Request) -> None:
        """Ends the item before a call that its row could not hold, and drops the details that only that call needed."""
        kept = self._bytes_of_calls + len(to_json([*_stored_parts(self.item), self.trace.details]))
        parts = len(request.messages) + len(request.tools) + sum(len(each.tool_calls) for each in request.messages)
        asked = 3 * len(to_json(request.text)) + parts * _KEYS_BYTES  # as prompt, as context and as messages
        if kept + asked > _ROOM:
            if not self._is_scoring:
                self.trace.details = self._details_that_fit
            raise ItemError(f"its texts would make the row longer than the limit of {MAX_LINE_BYTES // _MB} MB")
        self._details_that_fit = self.trace.details


def run_system(system: System, input: Input, trace: Trace) -> Step[Message | str]:
    """A plugin runs in this process. Its exception costs one item, as that of a system in a worker does."""
    try:
        return (yield from as_step(system.run(input, trace)))
    except (ItemError, RecbenchError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        if system.plugin is None or (isinstance(error, OSError) and error.errno in _OF_THE_MACHINE):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(system.plugin.absolute())]
        cause = f"{type(error).__name__}: {redact_foreign(str(error))[:300]}"
        raise ItemError(f"the system failed: {cause}" + (f" (line {lines[-1]})" if lines else "")) from None


def require_small_item(item: Item) -> None:
    if len(to_json(_stored_parts(item))) > MAX_REPLY_MB * _MB:
        raise UsageError(
            f"The question, answers and labels of item {item.id[:60]} are over the limit of {MAX_REPLY_MB} MB.",
            "Shorten them, or leave that item out.",
        )


def require_small_calibration(size: int, routed_cells: int) -> None:
    """Refuses calibration rows that would make study.json, which holds them, too large to read."""
    if size * routed_cells > MAX_DOCUMENT_BYTES / 4:
        raise UsageError(
            f"The calibration rows would be over the limit of {MAX_DOCUMENT_BYTES // 4 // _MB} MB.",
            "Lower family.calibration.",
        )


def _stored_parts(item: Item) -> list[object]:
    return [item.id, item.input.question, item.expected, item.accepted, dict(item.labels)]
