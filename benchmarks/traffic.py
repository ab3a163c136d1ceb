"""Replaying recorded traffic at growing sizes, as whole commands against an instant server."""

import argparse
import json
import random
from pathlib import Path

from benchmarks.commands import instant_server, through_openai
from benchmarks.measure import Timings, print_timings, verdict

_SYSTEMS = "system=raw,mask_history,truncate"
_TOOL = {"name": "read", "parameters": {"type": "object", "properties": {"page": {"type": "integer"}}}}


def growth(folder: Path, options: argparse.Namespace) -> bool:
    """Without MLflow, whose fixed cost would flatter the ratios."""
    with instant_server() as host:
        study = [*through_openai(host), "tracking.enabled=false", "family=traffic", _SYSTEMS, "budget.active_tokens=50"]
        return all([_more_conversations(folder, study, options.runs), _more_turns(folder, study)])


def _more_conversations(folder: Path, study: list[object], runs: int) -> bool:
    met, sizes = [], (400, 4000)
    for size in sizes:
        _write_calls(folder / f"{size}.jsonl", size, turns=5)
    for title, command in {"A study": study, "Its plan": [study[0], "plan", *study[1:]]}.items():
        few, many = timings = [Timings() for _ in sizes]
        for _ in range(runs):
            for size, timing in zip(sizes, timings, strict=True):
                timing.run([*command, f"family.path={size}.jsonl"], folder)
        print_timings(f"{title}, on conversations of five calls", dict(zip(map(str, sizes), timings, strict=True)))
        met.append(verdict("time", many.median / few.median, 12, at_most=True))
        met.append(verdict("memory", many.peak_mb / few.peak_mb, 2, at_most=True))
    return all(met)


def _more_turns(folder: Path, study: list[object]) -> bool:
    """It counts all that a holdout leaves behind: the study with its report, the journal and the ledger."""
    stored = {}
    for turns in (20, 200):
        root, export = folder / f"{turns} turns", folder / f"{turns}-turns.jsonl"
        root.mkdir()
        _write_calls(export, 8, turns)
        Timings().run([*study, f"family.path={export}", "phase=holdout", "family.holdout_share=0.999"], root)
        stored[turns] = sum(path.stat().st_size for path in root.rglob("*") if path.is_file())
        print(f"  {turns} turns in each of 8 conversations: {stored[turns] / 2**20:.1f} MB stored")
    return verdict("stored bytes", stored[200] / stored[20], 12, at_most=True)


def _write_calls(path: Path, conversations: int, turns: int) -> None:
    """Each line is a call with its whole history and no id, so the conversations have to be found."""
    rng = random.Random(0)
    with path.open("w") as file:
        for number in range(conversations):
            messages: list[dict[str, object]] = [
                {"role": "system", "content": "Read the pages that the user asks for. " * 30},
                {"role": "user", "content": f"Read book {number}."},
            ]
            for _ in range(turns):
                function = {"name": "read", "arguments": json.dumps({"page": rng.randrange(1000)})}
                call = {"id": f"call_{rng.getrandbits(64):x}", "type": "function", "function": function}
                reply: dict[str, object] = {"role": "assistant", "content": None, "tool_calls": [call]}
                request = {"messages": messages, "tools": [{"type": "function", "function": _TOOL}]}
                file.write(json.dumps({"request": request, "response": {"choices": [{"message": reply}]}}) + "\n")
                page = " ".join(f"word{rng.randrange(1000)}" for _ in range(50))
                messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": page}]
