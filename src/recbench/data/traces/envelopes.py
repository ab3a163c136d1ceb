"""Finds the calls in an export."""

import json
from collections.abc import Iterator
from pathlib import Path

from recbench.core.messages import Constraints, Message, Usage
from recbench.data.traces.calls import RecordedCall
from recbench.data.traces.dialects import read_tools


def read_calls(path: Path, group: str | None = None, encoding: str | None = None) -> Iterator[RecordedCall]:
    text = path.read_text(encoding)
    records = json.loads(text) if path.suffix == ".json" else map(json.loads, text.splitlines())
    for number, record in enumerate(records, 1):
        record = {"messages": record} if isinstance(record, list) else record
        request, response = record.get("request", record), record.get("response") or {}
        replies = [choice["message"] for choice in response.get("choices", [])[:1]]
        sent, usage = request.get("messages") or request["traj"], response.get("usage")
        yield RecordedCall(
            f"{path.name}, line {number}",
            tuple(map(Message.from_openai, [*sent, *replies])),
            is_transcript=not replies,
            tools=read_tools(request["tools"]) if "tools" in request else () if replies else None,
            constraints=Constraints.from_openai(request if replies else {}),
            response_id=response.get("id"),
            conversation_id=record.get("conversation_id") or (None if replies else record.get("id")),
            group=str(record[group]) if group else None,
            usage=usage and Usage(prompt_tokens=usage["prompt_tokens"], output_tokens=usage["completion_tokens"]),
        )
