"""Translates the messages and tools of each dialect into OpenAI's chat form."""

from typing import Any

from recbench.core.messages import Tool


def read_tools(value: Any) -> tuple[Tool, ...]:
    return tuple(map(Tool.from_openai, value))
