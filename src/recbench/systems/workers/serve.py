"""Serves a file's functions over the JSON Lines protocol: `python serve.py FILE compress|answer`."""

from __future__ import annotations

import ast
import contextlib
import hashlib
import inspect
import json
import os
import runpy
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from recbench_llm import Reply, Running, failure

_SIGNATURES = {
    "compress": "rewrite(messages) and no compress(text, question, budget)",
    "answer": "answer(context, question, llm)",
}


class Server:
    def __init__(self, file: str, main_function: str) -> None:
        self._file, self._names = file, runpy.run_path(file)
        self._served = ["answer"] if main_function == "answer" else ["compress", "retrieve", "rewrite"]
        self._waiting: dict[int, Running] = {}
        self._usage: Any = Counter()
        function = self._names.get(main_function)
        if main_function == "compress" and not callable(function):
            function = self._names.get("rewrite")
        if not callable(function) or (main_function == "answer" and not _fits_answer(function)):
            sys.exit(f"{file} defines no {_SIGNATURES[main_function]}, with its parameters in that order")

    def handle(self, request: dict[str, Any]) -> dict[str, Any]:
        operation = request["op"]
        if operation == "hello":
            return self._hello()
        if operation == "list_tools":
            return dict(self._names[operation](**request["options"]))
        if operation == "resume":
            running = self._waiting.pop(request["waiting"])
            running.resume(request["reply"])
        elif operation == "answer" or (
            _asks_for("llm", self._parameters(operation)) and "llm" not in request["options"]
        ):
            running = Running(request["id"], lambda llm: self._call(request, llm))
        else:
            return self._call(request, None)
        message: dict[str, Any] = running.next_message()
        if "waiting" in message:
            self._waiting[running.number] = running
        return message

    def take_usage(self) -> dict[str, Any]:
        """What the function that has just run has reported."""
        usage, self._usage = self._usage, Counter()
        return {"reported_usage": dict(usage)} if usage else {}

    def abandon(self, number: int) -> None:
        self._waiting.pop(number).abandon()

    def _hello(self) -> dict[str, Any]:
        parameters = {name: each for function in self._served for name, each in self._parameters(function).items()}
        return {
            "version": self._names["version"]() if callable(self._names.get("version")) else None,
            "compresses": callable(self._names.get("compress")),
            "rewrites": callable(self._names.get("rewrite")),
            "retrieves": "retrieve" in self._names,
            "workers": json.loads(json.dumps(self._names.get("RECBENCH_WORKERS"), default=repr)),
            "imports": _imports_sha256(),
            "parameters": list(parameters),
            "takes_llm": any(_asks_for("llm", self._parameters(function)) for function in self._served),
            "takes_any_keyword": _takes_any_keyword(parameters),
            "offers_tools_to": _models_offered_tools(self._file, self._names),
        }

    def _parameters(self, name: str) -> dict[str, inspect.Parameter]:
        """Those after the ones that are passed by position."""
        function = self._names.get(name)
        found = list(inspect.signature(function).parameters.values()) if callable(function) else []
        positional = [each for each in found if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
        return {each.name: each for each in found if each not in positional[: 1 if name == "rewrite" else 3]}

    def _call(self, request: dict[str, Any], llm: Any) -> dict[str, Any]:
        operation = request["op"]
        parameters = self._parameters(operation)
        arguments: tuple[Any, ...]
        if operation == "rewrite":
            arguments, offered = (request["messages"],), {"ratio": request["ratio"], **request["options"]}
        elif operation == "answer":
            arguments, offered = (request["text"], request["question"], llm), request["options"]
        else:
            arguments = (_source_text(request), request["question"], request["budget"])
            offered = {"ratio": request.get("ratio"), "store": Path(request["store"]), **request["options"]}
        keywords = {
            name: each
            for name, each in (("llm", llm), ("report_usage", self._report_usage))
            if _asks_for(name, parameters)
        }
        keywords.update(
            {name: offered[name] for name in offered if name in parameters or _takes_any_keyword(parameters)}
        )
        result = self._names[operation](*arguments, **keywords)
        if inspect.iscoroutine(result):
            import asyncio

            result = asyncio.run(result)
        if isinstance(result, dict) and "reported_usage" in result:
            self._report_usage(**result["reported_usage"])
        return _as_message(operation, result)

    def _report_usage(self, prompt_tokens: int = 0, output_tokens: int = 0, cost: float = 0.0) -> None:
        self._usage.update(prompt_tokens=prompt_tokens, output_tokens=output_tokens, cost=cost)


def _imports_sha256() -> str:
    """Changes when a module that is loaded by now is edited or upgraded."""
    digest = hashlib.sha256()
    files = (inspect.getattr_static(module, "__file__", None) for module in list(sys.modules.values()))
    for file in sorted({file for file in files if isinstance(file, str)}):
        with contextlib.suppress(OSError):
            status = Path(file).stat()
            digest.update(ascii((file, status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()


def _asks_for(name: str, parameters: dict[str, inspect.Parameter]) -> bool:
    """Not through **keywords, which may be handed on as settings, and not where `llm="gpt-4o"` is one."""
    return name in parameters and any(parameters[name].default is each for each in (inspect.Parameter.empty, None))


def _source_text(request: dict[str, Any]) -> str:
    source = Path(request["store"]) / "source.txt"
    if request["op"] == "compress":
        source.write_bytes(request["text"].encode())
    return source.read_bytes().decode()


def _as_message(operation: str, result: Any) -> dict[str, Any]:
    if operation == "call_tool":
        return dict(result)
    if operation == "rewrite":
        if isinstance(result, Iterable) and not isinstance(result, (str, dict, bytes)):
            return {"messages": list(result)}
        return {"error": f"it returned {_described(result)} instead of a list of messages"}
    if operation == "retrieve":
        if isinstance(result, str):
            return {"excerpts": [result]}
        if isinstance(result, Iterable) and not isinstance(result, (dict, bytes)):
            return {"excerpts": list(result)}
        return {"error": f"it returned {_described(result)} instead of a list of texts"} if result else {"excerpts": []}
    if isinstance(result, str):
        return {"text": result}
    if operation == "compress" and isinstance(result, dict) and isinstance(result.get("text"), str):
        return {key: result[key] for key in ("text", "stored_sha256") if key in result}
    return {"error": f"it returned {_described(result)} instead of text"}


def _described(value: Any) -> str:
    if isinstance(value, Reply):
        return "the reply of llm, not its .text,"
    if isinstance(value, dict):
        return f"a dict with the keys {list(value)[:8]}"
    shown = repr(value) if len(repr(value)) <= 60 else "value"  # a credential that was cut could not be redacted
    return "None" if value is None else f"the {type(value).__name__} {shown}"


def _takes_any_keyword(parameters: dict[str, inspect.Parameter]) -> bool:
    return any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def _fits_answer(function: Any) -> bool:
    signature = inspect.signature(function)
    try:
        signature.bind_partial(1, 2, 3)
    except TypeError:
        return False
    return list(signature.parameters)[:2] != ["question", "context"]


def _models_offered_tools(file: str, names: dict[str, Any]) -> list[str | None]:
    """For each call in the file that passes tools, the model that it names, or None."""
    found: list[str | None] = []
    for node in ast.walk(ast.parse(Path(file).read_bytes())):
        if isinstance(node, ast.Call):
            keywords = {each.arg: each.value for each in node.keywords}
            by_position = isinstance(node.func, ast.Name) and node.func.id == "llm" and len(node.args) > 1
            if "tools" in keywords or by_position:
                model = keywords.get("model")
                if model is None:
                    found.append(None)
                elif isinstance(model, ast.Constant) and isinstance(model.value, str):
                    found.append(model.value)
                elif isinstance(model, ast.Name) and isinstance(names.get(model.id), str):
                    found.append(names[model.id])
    return found


def main() -> None:
    # Whatever the user's code prints, from Python or from C, goes to standard error.
    replies = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    sys.path[0] = str(Path(sys.argv[1]).parent)
    server = Server(sys.argv[1], sys.argv.pop(2))
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if request["op"] == "abandon":
            server.abandon(request["waiting"])
            continue
        try:
            reply = json.dumps({"id": request["id"], **server.handle(request), **server.take_usage()})
        except Exception as error:
            reply = json.dumps({"id": request["id"], **failure(error), **server.take_usage()}, default=str)
        print(reply, file=replies, flush=True)
    os._exit(0)  # the engine is gone, and a thread pool of the user's may still be waiting for it


if __name__ == "__main__":
    main()
