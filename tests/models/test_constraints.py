"""A backend honours a request's tool_choice, response_format and parallel_tool_calls, or refuses the request."""

import json
from dataclasses import replace

import pytest

from recbench.core.messages import Message, Reply, Request, Tool, ToolCall, with_checked_calls
from recbench.models.servers.calls import ChatModel, Served
from recbench.models.servers.cuts import CutDetector
from recbench.models.vllm import Vllm
from recbench.tokens import count_all
from tests.models.clients import NAMED, SCHEMA, SKY, TOOLS, client, constrained, reply_of
from tests.scripted import Calls, Raw, completion

OSLO = {"city": "Oslo"}
WRITTEN = json.dumps({"name": "weather", "arguments": OSLO})


def backend(server, name, **settings):
    """A client of a server that says it is this software."""
    if name in ("llamacpp", "library"):
        server.pages["/v1/models"] = Raw(200, json.dumps({"data": [{"id": server.name, "owned_by": name}]}))
    return client(server, name if name in ("ollama", "vllm") else "openai", **settings)


def last_body(server):
    return server.requests[-1][0]


def test_a_provider_gets_the_constraints_with_the_tools_name_on_the_wire(server):
    server.reply = lambda _: Calls("docs_find", {})
    forced = {"type": "function", "function": {"name": "docs.find"}}
    request = constrained(
        tools=(Tool(name="docs.find"),), tool_choice=forced, response_format=SCHEMA, parallel_tool_calls=False
    )
    assert [call.name for call in reply_of(client(server), request).tool_calls] == ["docs.find"]
    body = last_body(server)
    assert body["tool_choice"]["function"]["name"] == body["tools"][0]["function"]["name"] == "docs_find"
    assert (body["response_format"], body["parallel_tool_calls"]) == (SCHEMA, False)


@pytest.mark.parametrize(
    ("asked", "refusers"),
    [
        (constrained(tool_choice="none", response_format=SCHEMA), []),
        (constrained(tool_choice="required"), ["ollama", "library"]),
        (constrained(tool_choice=NAMED), ["ollama", "library", "llamacpp"]),
        (constrained(tools=(), response_format={"type": "structural_tag"}), ["ollama", "library", "llamacpp"]),
        (constrained(response_format=SCHEMA), ["ollama", "library", "llamacpp", "vllm"]),
    ],
)
@pytest.mark.parametrize("name", ["ollama", "library", "llamacpp", "vllm", "provider"])
def test_what_a_server_would_ignore_is_never_sent(server, name, asked, refusers):
    server.reply = lambda _: Calls("book", OSLO) if asked.callable_tools else '{"sky": "clear"}'
    model, is_refused = backend(server, name), name in refusers
    assert [model.cannot_take(asked) is not None, reply_of(model, asked).error is not None] == [is_refused] * 2
    assert len(server.requests) == (0 if is_refused else 2)


@pytest.mark.parametrize(
    ("asked", "reply"),
    [
        (constrained(tool_choice="none"), Calls("book", OSLO)),
        (constrained(tool_choice="required"), "It rains."),
        (constrained(tool_choice=NAMED), Calls("weather", OSLO)),
        (constrained(tools=(), response_format=SCHEMA), "It rains."),
    ],
)
def test_a_reply_that_breaks_a_constraint_fails_and_keeps_its_usage(server, asked, reply):
    server.reply = lambda _: reply
    [field] = asked.constraints.as_openai()
    failed = reply_of(client(server), asked)
    assert (field in failed.error, failed.usage.output_tokens) == (True, 3)
    assert field in client(server).cannot_take(asked)


def test_a_reply_that_ends_at_the_limit_breaks_no_constraint(server):
    server.reply = lambda _: completion('{"sky": "cl', "length")
    assert reply_of(client(server), constrained(tool_choice="required", response_format=SCHEMA)).error is None


@pytest.mark.parametrize("name", ["ollama", "library", "llamacpp"])
def test_no_call_is_read_where_none_is_allowed(server, name):
    server.reply = lambda _: f"<tool_call>{WRITTEN}</tool_call>"
    request = constrained(tool_choice="none")
    reply = with_checked_calls(request, reply_of(backend(server, name), request))
    assert (reply.tool_calls, reply.tool_error, reply.error) == ((), None, None)
    assert ("tools" in last_body(server)) == (name == "llamacpp")


def test_only_the_first_call_counts_without_parallel_calls(server):
    server.reply = lambda _: f"{WRITTEN}\n{WRITTEN.replace('Oslo', 'Rome')}"
    request = constrained(parallel_tool_calls=False)
    [call] = with_checked_calls(request, reply_of(backend(server, "ollama"), request)).tool_calls
    assert json.loads(call.arguments) == OSLO


@pytest.mark.parametrize(("form", "schema"), [(SCHEMA, SKY), ({"type": "json_object"}, {"type": "object"})])
def test_ollama_and_llama_cpp_get_a_format_as_a_schema(server, form, schema):
    reply_of(backend(server, "ollama"), constrained(tools=(), response_format=form))
    assert last_body(server)["format"] == schema
    reply_of(backend(server, "llamacpp"), constrained(tools=(), response_format=form))
    assert last_body(server)["response_format"]["json_schema"]["schema"] == schema


@pytest.mark.parametrize(("name", "field"), [("provider", "response_format"), ("ollama", "format")])
def test_extra_body_does_not_replace_a_constraint(server, name, field):
    model, request = backend(server, name, extra_body={field: "json"}), constrained(tools=(), response_format=SCHEMA)
    assert f"extra_body.{field}" in model.cannot_take(request)
    assert (reply_of(model, request).error is not None, server.requests) == (True, [])


def test_vllm_in_process_refuses_what_its_server_takes():
    model, request = Vllm(kind="vllm", name="any"), constrained(tool_choice="required")
    assert model.prompt_tokens(request).error == model.cannot_take(request) is not None


def test_a_plugin_gets_only_the_constraints_that_it_declares():
    class Chat(ChatModel):
        def chat(self, request):
            return Reply(text="{}")

    class Formats(Chat):
        CONSTRAINTS = ("response_format",)

    class Text(Served):
        def complete(self, prompt):
            return Reply(text="{}")

    request = constrained(tools=(), response_format=SCHEMA)
    models = [plugin(kind="plugin", name="own") for plugin in (Chat, Text, Formats)]
    assert [model.cannot_take(request) is None for model in models] == [False, False, True]
    assert [reply_of(model, request).text for model in models] == ["", "", "{}"]


def test_tools_that_were_not_shown_do_not_hide_a_cut_prompt():
    def count(request):
        return min(count_all(request.parts), 1500)

    tools = (Tool(name="long", description="word " * 1000),)
    shown = Request(Request.of("text " * 1000).messages, tools)
    hidden = replace(shown, constraints=constrained(tool_choice="none").constraints)
    detector = CutDetector(count, lambda: 1500)
    assert [detector.is_cut(hidden, count(Request(shown.messages))), detector.is_cut(shown, 1500)] == [False, True]


@pytest.mark.parametrize(("name", "key"), [("ollama", "tool_name"), ("library", "name")])
def test_ollama_learns_each_results_tool_though_call_ids_repeat(server, name, key):
    messages = [Message(role="user", content="Go.")]
    for names in (["weather"], ["book", "weather"], ["book"]):
        messages.append(Message(role="assistant", tool_calls=tuple(ToolCall(id="a", name=each) for each in names)))
        messages += [Message(role="tool", content="Done.", tool_call_id="a")] * len(names)
    reply_of(backend(server, name), Request(tuple(messages), TOOLS))
    named = [each[key] for each in last_body(server)["messages"] if each["role"] == "tool"]
    assert named == ["weather", "book", "weather", "book"]
