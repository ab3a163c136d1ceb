"""One item's exchange with a worker, during which the user's code may ask a model through `llm`."""

from collections import Counter
from collections.abc import Collection, Generator
from dataclasses import replace
from typing import Any

from pydantic import Field, ValidationError

from recbench.core.errors import ItemError
from recbench.core.messages import Message, Reply, Request, Tool
from recbench.core.record import Record, first_problem
from recbench.core.tool_calls import json_object
from recbench.formats.rows import ReportedUsage
from recbench.systems.base import Trace
from recbench.systems.worker import Worker

_Key = tuple[str | None, str]
"""A request's model and hash."""


class _LlmArguments(Record):
    messages: tuple[Message, ...] = Field(min_length=1)
    tools: tuple[Tool, ...]
    model: str | None


class Conversation:
    def __init__(
        self, worker: Worker, timeout_s: float, trace: Trace, max_calls: int = 0, models: Collection[str] = ()
    ) -> None:
        self._worker, self._timeout_s, self._trace = worker, timeout_s, trace
        self._max_calls, self._models = max_calls, models
        self._asked: Counter[_Key] = Counter()

    def ask(self, message: dict[str, Any]) -> Generator[Request, Reply, dict[str, Any]]:
        """Runs one function of the worker to its end.

        While this item waits for a model, another one may hang or crash and take the worker with it. The function then
        starts again, and is given the replies that it has had.
        """
        operation, worker = message["op"], self._worker
        answered: list[tuple[_Key, Reply]] = []
        to_give_again: list[tuple[_Key, Reply]] = []
        result = worker.ask(message, self._timeout_s)
        while self._max_calls and "waiting" in result:
            waiting, stops = result["waiting"], worker.stops
            try:
                request = self._request(result["llm"])
                key = (request.model, request.sha256)
                reply = _take(to_give_again, key)
                if reply is None:
                    reply = yield self._counted(request, key)
                    answered.append((key, reply))
            except BaseException:  # also when the engine ends the item
                worker.tell({"op": "abandon", "waiting": waiting}, stops)
                raise
            if worker.stops == stops:
                resume = {"op": "resume", "waiting": waiting, "reply": reply.plain()}
                result = worker.ask(resume, self._timeout_s, operation)
            else:
                to_give_again = list(answered)
                result = worker.ask(message, self._timeout_s)
        if result.get("reported_usage") is not None:
            self._add_usage(result["reported_usage"])
        return result

    def _request(self, arguments: object) -> Request:
        try:
            given = _LlmArguments.model_validate(arguments)
        except ValidationError as error:
            raise ItemError("llm(...) cannot take this {}: {}".format(*first_problem(error))) from None
        if given.model is not None and given.model not in self._models:
            raise ItemError(f"llm(...) names the model {given.model!r}; add it to system.models")
        objects = [tool.parameters for tool in given.tools]
        objects += [call.arguments for message in given.messages for call in message.tool_calls]
        for text in objects:
            if json_object(text) is None:
                raise ItemError(f"llm(...) needs a JSON object for parameters and arguments, not {text[:60]}")
        return Request(given.messages, given.tools, given.model)

    def _counted(self, request: Request, key: _Key) -> Request:
        if self._asked.total() == self._max_calls:
            raise ItemError(f"it called llm more than {self._max_calls} times for one item; see system.max_calls")
        self._asked[key] += 1
        return replace(request, repeat=self._asked[key] - 1)

    def _add_usage(self, reported: object) -> None:
        try:
            usage = ReportedUsage.model_validate(reported)
        except ValidationError as error:
            raise ItemError("the reported usage has a bad {}: {}".format(*first_problem(error))) from None
        earlier = self._trace.reported_usage or ReportedUsage()
        self._trace.reported_usage = ReportedUsage(**{name: value + getattr(earlier, name) for name, value in usage})


def _take(replies: list[tuple[_Key, Reply]], wanted: _Key) -> Reply | None:
    for index, (key, _) in enumerate(replies):
        if key == wanted:
            return replies.pop(index)[1]
    return None
