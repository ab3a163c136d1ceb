"""A pipeline with a tool, and a scripted model that uses it."""

import re

from tests.scripted import Calls

PIPELINE = """
SHELF = {
    "name": "find_shelf",
    "description": "Returns the shelf that a part is on.",
    "parameters": {"type": "object", "properties": {"part": {"type": "string"}}, "required": ["part"]},
}

def answer(context, question, llm):
    messages = [{"role": "system", "content": "Use the tool to answer."}, {"role": "user", "content": question}]
    while (reply := llm(messages, tools=[SHELF])).tool_calls:
        messages.append(reply)
        for call in reply.tool_calls:
            messages.append(call.result([line for line in context.split(";") if call.arguments["part"] in line]))
    return reply.text
"""
ITEMS = [
    "P-17 is on shelf 482;P-20 is on shelf 3,Which shelf is part P-17 on?,482",
    "P-31 is on shelf 5;P-44 is on shelf 917,Which shelf is part P-44 on?,917",
]


def tool_user(text):
    if shelf := re.fullmatch(r'\[".* (\d+)"\]', text):
        return shelf[1]
    part = re.fullmatch(r"Which shelf is part (\S+) on\?", text)
    return Calls("find_shelf", {"part": part[1]}) if part else "3"


def assert_round_trip(rows):
    """The model asked for the right part, was given the tool's result, and answered from it."""
    for row in rows:
        first, second = row["calls"]
        [call] = first["tool_calls"]
        assert (first["stop"], call["name"], second["stop"]) == ("tool_calls", "find_shelf", "end")
        assert [message["role"] for message in second["messages"]] == ["system", "user", "assistant", "tool"]
        assert second["messages"][-1]["tool_call_id"] == call["id"] != ""
        assert row["expected"] in second["messages"][-1]["content"]
        assert row["expected"] in row["reply"]
