"""Serves a file's `compress` and `retrieve` over the JSON Lines protocol: `python serve.py FILE`."""

from __future__ import annotations

import inspect
import json
import os
import runpy
import sys
from pathlib import Path
from typing import Any, Callable  # noqa: UP035 (a user's interpreter may be as old as 3.8)


def _call(function: Callable[..., Any], text: str, request: dict[str, Any]) -> Any:
    """Passes the text, question and budget in that order, then whatever else the function asks for by name."""
    parameters = inspect.signature(function).parameters
    extras = {"ratio": request.get("ratio"), "store": Path(request["store"]), **request["options"]}
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    asked = {name: value for name, value in extras.items() if takes_any or name in parameters}
    return function(text, request["question"], request["budget"], **asked)


def _answer(names: dict[str, Any], request: dict[str, Any]) -> dict[str, Any]:
    if request["op"] == "hello":
        version = names["version"]() if callable(names.get("version")) else None
        return {"version": version, "retrieves": "retrieve" in names}
    source = Path(request["store"]) / "source.txt"
    if request["op"] == "compress":
        source.write_bytes(request["text"].encode())
        result = _call(names["compress"], request["text"], request)
        return result if isinstance(result, dict) else {"text": result}
    found = _call(names["retrieve"], source.read_bytes().decode(), request)
    return {"excerpts": [found] if isinstance(found, str) else list(found or [])}


def main() -> None:
    # Whatever the compressor prints, from Python or from C, goes to standard error.
    replies = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    sys.path[0] = str(Path(sys.argv[1]).parent)
    names = runpy.run_path(sys.argv[1])
    if not callable(names.get("compress")):
        sys.exit(f"{sys.argv[1]} defines no compress(text, question, budget)")
    for line in sys.stdin.buffer:
        request = json.loads(line)
        try:
            reply = json.dumps({"id": request["id"], **_answer(names, request)})
        except Exception as error:
            reply = json.dumps({"id": request["id"], "error": f"{type(error).__name__}: {error}"})
        print(reply, file=replies, flush=True)


if __name__ == "__main__":
    main()
