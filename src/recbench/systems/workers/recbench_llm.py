"""The `llm` that a user's function is given. Each call goes to the engine, and waits there with other items' calls."""

from __future__ import annotations

import json
import queue
import sys
import threading
import traceback
from dataclasses import dataclass
from typing import Any, Callable  # noqa: UP035 (a user's interpreter may be as old as 3.8)

SERVED_FILE = sys.argv[1]
_own = threading.local()


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]

    def result(self, content: Any) -> dict[str, Any]:
        """The message that answers this call. Anything but text is sent as JSON."""
        return {"role": "tool", "tool_call_id": self.id, "content": content}


@dataclass(frozen=True)
class Reply:
    text: str
    tool_calls: list[ToolCall]
    reasoning: str
    stop: str


class _Abandoned(BaseException):
    """The engine has ended the item. No `except Exception` in the user's code holds this up."""


class Running:
    """One call of a user's function, in a thread of its own. The worker lets one of them run at a time."""

    def __init__(self, number: int, function: Callable[[Callable[..., Reply]], dict[str, Any]]) -> None:
        self.number = number
        self._outgoing: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._incoming: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._one_call = threading.Lock()  # the function may have threads of its own
        self._is_over = False
        threading.Thread(target=self._run, args=(function,), daemon=True).start()

    def next_message(self) -> dict[str, Any]:
        """Blocks until the function asks a model or ends."""
        return self._outgoing.get()

    def resume(self, reply: dict[str, Any]) -> None:
        self._incoming.put(reply)

    def abandon(self) -> None:
        self._is_over = True
        self._incoming.put(None)

    def _run(self, function: Callable[[Callable[..., Reply]], dict[str, Any]]) -> None:
        _own.running = self
        try:
            result = function(self._llm)
        except BaseException as error:  # sys.exit() too, which would end this thread in silence
            result = failure(error)
        self._is_over = True
        self._outgoing.put(result)

    def _llm(self, messages: Any, tools: Any = None, model: str | None = None, **others: Any) -> Reply:
        if others:
            raise TypeError(
                f"llm takes no {next(iter(others))}; the model's settings are config keys, as in model.temperature"
            )
        # In an item's own thread, even an `llm` that was kept from another item serves this one.
        running: Running = getattr(_own, "running", self)
        listed = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        if not isinstance(listed, (list, tuple)):
            raise TypeError(f"llm takes a text or a list of messages, not {type(messages).__name__}")
        arguments = {"messages": list(map(_message, listed)), "tools": list(map(_tool, tools or ())), "model": model}
        reply = running._ask(json.loads(json.dumps(arguments)))  # so that a value without JSON fails at its caller
        calls = [ToolCall(call["id"], call["name"], json.loads(call["arguments"])) for call in reply["tool_calls"]]
        return Reply(reply["text"], calls, reply["reasoning"], reply["stop"])

    def _ask(self, arguments: dict[str, Any]) -> dict[str, Any]:
        with self._one_call:
            if self._is_over:
                raise _Abandoned("this llm belongs to an item that has ended")
            self._outgoing.put({"waiting": self.number, "llm": arguments})
            reply = self._incoming.get()
        if reply is None:
            raise _Abandoned
        return reply


def failure(error: BaseException) -> dict[str, Any]:
    """Names the last line of the served file that the error passed through."""
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == SERVED_FILE]
    place = f" (line {own[-1].lineno})" if own else ""
    number = error.errno if isinstance(error, OSError) and isinstance(error.errno, int) else None
    return {"error": f"{type(error).__name__}: {error}{place}", "errno": number}


def _message(message: Any) -> dict[str, Any]:
    if isinstance(message, Reply):
        message = {"role": "assistant", "content": message.text, "tool_calls": message.tool_calls}
    if not isinstance(message, dict):
        raise TypeError(f"a message is a dict with role and content, or a reply, not {type(message).__name__}")
    content = message.get("content")
    if message.get("role") == "tool":
        # A chat template or server finds the tool's name by the id.
        message = {key: value for key, value in message.items() if key != "name"}
        content = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False, default=str)
    calls = [_tool_call(call) for call in message.get("tool_calls") or ()]
    return {**message, "content": "" if content is None and calls else content, "tool_calls": calls}


def _tool_call(call: Any) -> Any:
    if isinstance(call, ToolCall):
        return vars(call)
    return {"id": call.get("id", ""), **call["function"]} if "function" in call else call


def _tool(tool: Any) -> Any:
    """OpenAI's form, or only its inner part."""
    if not isinstance(tool, dict):
        raise TypeError(f"a tool is a dict with name, description and parameters, not {type(tool).__name__}")
    return tool.get("function") or {key: value for key, value in tool.items() if key != "type"}


def as_a_tool_result(question: str | None, text: str) -> list[dict[str, Any]]:
    """Returns the conversation in which Entroly and Headroom expect to find a log."""
    call = {"id": "call_1", "type": "function", "function": {"name": "read_log", "arguments": "{}"}}
    return [
        {"role": "user", "content": question or ""},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": text},
    ]
