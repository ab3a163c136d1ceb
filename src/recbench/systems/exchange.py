"""One item's exchange with a worker, during which the user's code may ask a model through `llm`."""

import errno
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import Field, ValidationError

from recbench.core.errors import FULL_DISK, ItemError, OutsideFailure, Stopped
from recbench.core.messages import Message, Reply, Request, Step, Tool, json_object
from recbench.core.record import Record, first_problem
from recbench.core.row import ReportedUsage
from recbench.systems.base import Trace
from recbench.systems.steps import Result
from recbench.systems.worker import ReportedFailure, Worker, WorkerEnvironment

_LEAST_FREE_BYTES = 2**20


class _LlmArguments(Record):
    messages: tuple[Message, ...] = Field(min_length=1)
    tools: tuple[Tool, ...]
    model: str | None


class Exchange:
    """One item's messages to a worker. They all go to the same process, and are waited for in the background."""

    def __init__(self, environment: WorkerEnvironment, processes: int, timeout_s: float, trace: Trace) -> None:
        self._processes, self._timeout_s, self._trace = processes, timeout_s, trace
        self._has_llm = trace.setup.pin.behaviour.writes_requests
        self._first = environment.loaded()
        # Code that sees replies could keep them and answer another cell for free.
        self._pool = environment.pool(trace.setup.cell.name if self._has_llm else None)
        self._worker: Worker | None = None
        self.process_number = 0
        self.answered: list[tuple[Request, Reply]] = []
        self.has_first_imports = True
        """False once it has met a process that imported other code than the run's first one did."""

    @property
    def worker(self) -> Worker:
        assert self._worker is not None
        return self._worker

    def ask(self, message: Result) -> Step[Result]:
        """Runs one function of the worker to its end.

        While this item waits for a model, another one may hang or crash and take the process with it. The function
        then starts again, and is given the replies that it has had.
        """
        usage_before = self._trace.reported_usage
        to_give_again: list[tuple[Request, Reply]] = []

        def go_on(resume: Result, process_number: int, worker: Worker) -> Result:
            if worker.process_number == process_number:
                return self.ask_now(resume, message["op"])
            to_give_again[:], self._trace.reported_usage = self.answered, usage_before
            return self.ask_now(message)

        result = yield from self.in_the_background(lambda _: self.ask_now(message))
        while self._has_llm and "waiting" in result:
            try:
                request = _with_providers_fields(_request(result["llm"]), self.answered)
                reply = _take(to_give_again, request)
                if reply is None:
                    reply = yield request
                    self.answered.append((request, reply))
            except BaseException:  # also when the engine ends the item
                self.worker.tell({"op": "abandon", "waiting": result["waiting"]}, self.process_number)
                raise
            resume = {"op": "resume", "waiting": result["waiting"], "reply": reply.plain()}
            result = yield from self.in_the_background(partial(go_on, resume, self.process_number), is_urgent=True)
        return result

    def in_the_background(self, job: Callable[[Worker], Result], *, is_urgent: bool = False) -> Step[Result]:
        """The job has the worker to itself, and talks to it through `ask_now`."""

        def run(worker: Worker) -> Result:
            self._worker = worker
            return job(worker)

        future = self._pool.submit(run, self._processes, only=self._worker, is_urgent=is_urgent)
        yield future
        return future.result()

    def ask_now(self, message: Result, operation: str | None = None) -> Result:
        """What the code reported of its usage counts, however the item ends."""
        loaded = self.worker.start()  # a process that starts late, or after a crash, loads what is on disk by then
        if loaded.files != self._first.files:
            raise code_changed(self._trace.setup.cell.system)
        self.has_first_imports &= loaded.hello.get("imports") == self._first.hello.get("imports")
        self.process_number = self.worker.process_number
        try:
            result = self.worker.ask(message, self._timeout_s, operation or message["op"])
        except ItemError as failure:
            reply = failure.reply if isinstance(failure, ReportedFailure) else {}
            self._add_usage(reply.get("reported_usage"))
            if reply.get("errno") in (*FULL_DISK, errno.EINTR) or _has_no_space(message.get("store")):
                raise OutsideFailure(str(failure)) from None
            raise
        self._add_usage(result.get("reported_usage"))
        return result

    def _add_usage(self, reported: object) -> None:
        if reported is None:
            return
        try:
            usage = ReportedUsage.model_validate(reported)
        except ValidationError as error:
            raise ItemError("the reported usage has a bad {}: {}".format(*first_problem(error))) from None
        self._trace.reported_usage = usage.added_to(self._trace.reported_usage)


def _has_no_space(store: str | None) -> bool:
    """A command or an MCP server does not say why it failed in a form that can be relied on."""
    folders = [folder for folder in (store, tempfile.gettempdir()) if folder and Path(folder).is_dir()]
    return any(usage.free < _LEAST_FREE_BYTES < usage.total for usage in map(shutil.disk_usage, folders))


def code_changed(system: str) -> Stopped:
    return Stopped(f"The code of {system} changed during the run.", "Restore it, and the same command resumes.")


def _request(arguments: object) -> Request:
    try:
        given = _LlmArguments.model_validate(arguments)
    except ValidationError as error:
        raise ItemError("llm(...) cannot take this {}: {}".format(*first_problem(error))) from None
    objects = [tool.parameters for tool in given.tools]
    objects += [call.arguments for message in given.messages for call in message.tool_calls]
    for text in objects:
        if json_object(text) is None:
            raise ItemError(f"llm(...) needs a JSON object for parameters and arguments, not {text[:60]}")
    return Request(given.messages, given.tools, given.model)


def _with_providers_fields(request: Request, answered: list[tuple[Request, Reply]]) -> Request:
    """Gives the model's earlier tool calls back the fields that they came with, which the user's code never sees."""
    own = [(asked.messages, reply) for asked, reply in answered if asked.model == request.model]
    messages: tuple[Message, ...] = ()
    for message in request.messages:
        ids = {call.id for call in message.tool_calls}
        sources = [(before, reply) for before, reply in own if any(call.id in ids for call in reply.tool_calls)]
        # Some servers use the same ids in every reply, so the reply to these very messages is preferred.
        sources.sort(key=lambda source: source[0] != messages)
        messages += (_with_fields_of(sources[0][1], message) if sources else message,)
    return replace(request, messages=messages)


def _with_fields_of(reply: Reply, message: Message) -> Message:
    """If the user's code has changed the text, its own text is sent."""
    by_id = {call.id: call.opaque for call in reply.tool_calls}
    calls = tuple(
        call.model_copy(update={"opaque": by_id.get(call.id, {}) | call.opaque}) for call in message.tool_calls
    )
    fields = {key: value for key, value in reply.opaque.items() if key != "content" or message.text == reply.text}
    return message.model_copy(update={"tool_calls": calls, "opaque": fields | message.opaque})


def _take(answered: list[tuple[Request, Reply]], wanted: Request) -> Reply | None:
    for index, (request, _) in enumerate(answered):
        if request == wanted:
            return answered.pop(index)[1]
    return None
