"""Calls a backend directly, without a study around it."""

from contextlib import closing
from dataclasses import replace

from recbench.components import component_class
from recbench.core.messages import Constraints, Request, Tool
from recbench.models.base import Model

QUESTION = Request.of("The sign says K4. Which pier?")
TRIAL = Request.of("What is in room 7?")
_CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = (Tool(name="weather", parameters=_CITY), Tool(name="book", parameters=_CITY))
NAMED = {"type": "function", "function": {"name": "book"}}
SKY = {"type": "object", "properties": {"sky": {"enum": ["clear"]}}, "required": ["sky"], "additionalProperties": False}
SCHEMA = {"type": "json_schema", "json_schema": {"name": "sky", "schema": SKY}}


def constrained(text="Weather in Oslo?", tools=TOOLS, **fields):
    return replace(Request.of(text), tools=tools, constraints=Constraints.from_openai(fields))


def client(server, kind="openai", **settings):
    values = {"kind": kind, "name": server.name, "host": server.host, "backoff_s": 0.001, **settings}
    return component_class(Model, values).parse(values, "model")


def replies_of(model, requests, in_flight=8):
    """Yields each reply as it arrives."""
    waiting, under_way = list(enumerate(requests)), 0
    with closing(model.open(model.weights())) as backend:
        while waiting or under_way:
            while waiting and under_way < in_flight:
                number, request = waiting.pop(0)
                backend.submit(str(number), request)
                under_way += 1
            for _, reply in backend.collect():
                under_way -= 1
                yield reply


def reply_of(model, request=QUESTION):
    [reply] = replies_of(model, [request])
    return reply
