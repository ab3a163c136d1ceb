"""A scripted agent, and three items for it."""

import re

from tests.scripted import Calls
from tests.support import own_items

GREP = """
def compress(text, question, budget):
    return text.splitlines()[0]

def retrieve(text, question, budget):
    return [line for line in text.splitlines() if question in line]
"""


def rooms():
    """The first item's answer is in its first line."""
    lines = [f'"{first} has K{n}1\nlab has K{n}2\nattic has K{n}3"' for n, first in enumerate(["hall", "den", "gym"])]
    asked = ["hall,K01", "lab,K12", "attic,K23"]
    return [*own_items(*map(",".join, zip(lines, asked, strict=True))), "prompt=answer_only"]


def asked_room(last):
    """Returns the question in the last message, or None if that is a tool's result."""
    found = re.search(r"(\S+)\nReply with", last)
    return found and found[1]


def searching(tool="search_omitted", argument="query", **extra):
    """Searches for the room in the question, and then gives the code that it finds."""

    def reply(last):
        if room := asked_room(last):
            return Calls(tool, {argument: room, **extra})
        return next(iter(re.findall(r"K\d\d", last)), "nothing")

    return reply
