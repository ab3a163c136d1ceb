"""A scripted agent that ships parcels, and the traffic that it would have recorded."""

import json
import re
from pathlib import Path

from tests.scripted import Calls

SYSTEM = "You ship parcels. Follow the rules of the depot. " * 20
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": {"type": "object", "properties": {key: {}}}}}
    for name, key in (("find", "parcel"), ("weather", "parcel"), ("ship", "code"))
]


def agent(messages):
    """Finds the parcel, looks at the weather, and ships with the code that the first result gave."""
    if len(messages) == 1:  # it is asked for a summary
        return "Short: " + "".join(re.findall(r"K\d+", messages[0]["content"]))
    asked = re.search(r"parcel (\d+)", messages[1]["content"])
    results = [each["content"] for each in messages if each["role"] == "tool"]
    if len(results) < 2:
        return Calls(("find", "weather")[len(results)], {"parcel": int(asked[1])})
    code = re.search(r"K\d+", results[0])
    return Calls("ship", {"code": code[0] if code else "unknown"}) if len(results) == 2 else "It is on its way."


def conversation(number):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": f"Ship parcel {number}."}]
    notes = [{"note": f"line {at} of record {number}", "state": "ok"} for at in range(12)]
    for at, result in enumerate([{"code": f"K{number}", "notes": notes}, {"sky": "clear", "notes": notes}, {}]):
        reply = agent(messages).message(for_ollama=False)
        reply["tool_calls"][0]["id"] = f"call_{at}"
        messages += [reply, {"role": "tool", "tool_call_id": f"call_{at}", "content": json.dumps(result, indent=4)}]
    return [*messages, {"role": "assistant", "content": agent(messages)}]


def record(count, usage=None, **more):
    """Writes a call for each turn of that many conversations, and returns the overrides that replay them."""
    with Path("week.jsonl").open("w") as file:
        for number in range(count):
            messages = conversation(number)
            for at in range(2, len(messages), 2):
                request = {"messages": messages[:at], "tools": TOOLS, **more}
                response = {
                    "choices": [{"message": messages[at]}],
                    "usage": usage,
                    "created": 1_790_000_000 + number * 3600,
                }
                file.write(json.dumps({"request": request, "response": response}) + "\n")
    return ["family=traffic", "family.path=week.jsonl"]
