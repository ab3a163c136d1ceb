"""From an export to recorded calls."""

import gzip
import json
import subprocess
import sys
import tracemalloc
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recbench.console import collected_notices
from recbench.core.errors import UsageError
from recbench.core.history import history_error
from recbench.core.messages import UNCONSTRAINED, Tool, Usage
from recbench.core.values import sha256_json
from recbench.data.traces import dialects, envelopes, records
from recbench.data.traces.dialects import read_tools
from recbench.data.traces.envelopes import read_calls
from tests.scripted import Calls
from tests.support import shared

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
FUNCTION = {"name": "weather", "description": "Looks it up.", "parameters": SCHEMA}
TOOL = {"type": "function", "function": FUNCTION}
WEATHER = (Tool(**FUNCTION),)
SYSTEM, ASK = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Oslo and Rome?"}
ANSWER = {"role": "assistant", "content": "Cold and warm."}
CITIES = [("a", "Oslo", "cold"), ("b", "Rome", "warm")]
CALLS = [
    {"id": key, "type": "function", "function": {"name": "weather", "arguments": json.dumps({"city": city})}}
    for key, city, _ in CITIES
]
ACT = {"role": "assistant", "content": "Looking.", "tool_calls": CALLS}
RESULTS = [{"role": "tool", "content": result, "tool_call_id": key} for key, _, result in CITIES]
HISTORY = [SYSTEM, ASK, ACT, *RESULTS]
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}


def write(*lines, name="week.jsonl"):
    Path(name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return Path(name)


def read(*lines, group=None):
    return list(read_calls(write(*lines), group))


def refusal(path, group=None):
    with pytest.raises(UsageError) as caught:
        list(read_calls(path, group))
    return str(caught.value)


def pair(messages=(ASK,), reply=ANSWER, usage=None, **request):
    response = {"id": "r1", "choices": [{"message": reply}], "usage": usage}
    return {"request": {"model": "m", "messages": list(messages), **request}, "response": response}


def span(attributes, name="s1", parent=None, **fields):
    return {"trace_id": "t1", "span_id": name, "parent_span_id": parent, "attributes": attributes, **fields}


def generation(**fields):
    return {"id": "s1", "traceId": "t1", "type": "GENERATION", "input": [ASK], "output": ANSWER} | fields


def litellm(**fields):
    payload = {"call_type": "acompletion", "startTime": 1.8e9, "session_id": "", "trace_id": "t1", "model": "m"}
    payload |= {"metadata": {"user_api_key_user_email": "ann@example.com"}, "requester_ip_address": "192.0.2.1"}
    return payload | {"messages": [ASK], "response": pair()["response"], "model_parameters": {}} | fields


def spread(value, prefix):
    """Writes a value as attributes with dotted names."""
    if not isinstance(value, dict | list):
        return {prefix: value}
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, each in members for name, leaf in spread(each, f"{prefix}.{key}").items()}


def otlp(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": [{"key": key, "value": otlp(each)} for key, each in value.items()]}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(otlp, value))}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def shape(call):
    return "".join(message.role[0] for message in call.messages)


def action(message):
    return [(call.name, *json.loads(call.arguments).values()) for call in message.tool_calls]


def chat(call):
    return [message.as_openai() for message in call.messages]


COORDINATOR, RESEARCH = "ask_math_specialist ask_research_specialist", "get_weather lookup_stock_price"
MATH = "add_numbers multiply_numbers divide_numbers"
SAN_FRANCISCO = [("get_weather", "San Francisco, CA")]
SAMPLES = {
    "langgraph-python-2025-08-22.trace.json": [
        ("uua", "Web-Search", [("Web-Search", "example")], 60),
        ("uuata", "Web-Search", [], 108),
    ],
    "openai-agents-2025-09-30.trace.json": [
        ("sua", "get_weather", [("get_weather", "Tokyo")], 55),
        ("suata", "get_weather", [], 85),
    ],
    "openai_agents_genai_live_spans.json": [
        ("sua", COORDINATOR, [("ask_research_specialist", "current stock price of AMZN")], 225),
        ("sua", RESEARCH, [("lookup_stock_price", "AMZN")], 141),
        ("suata", RESEARCH, [], 174),
        ("suata", COORDINATOR, [("ask_math_specialist", "240.98 multiplied by 1000")], 275),
        ("sua", MATH, [("multiply_numbers", 240, 1000)], 187),
        ("suata", MATH, [("multiply_numbers", 0, 1000)], 217),
        ("suatata", MATH, [], 246),
        ("suatata", COORDINATOR, [], 405),
    ],
    "openai_agents_openinference_live_spans.json": [
        ("sua", COORDINATOR, [("ask_math_specialist", "42 multiplied by 17, then divided by 3")], 212),
        ("sua", MATH, [("multiply_numbers", 42, 17), ("divide_numbers", 0, 3)], 190),
        ("suatta", MATH, [("divide_numbers", 714, 3)], 242),
        ("suattata", MATH, [], 272),
        ("suata", COORDINATOR, [], 312),
    ],
}


@pytest.mark.parametrize("name", SAMPLES)
def test_each_traced_sample_gives_its_turns_tools_and_actions(name):
    calls = sorted(read_calls(shared(f"traffic/formats/{name}")), key=lambda call: call.time)
    assert [
        (shape(call), " ".join(tool.name for tool in call.tools), action(call.messages[-1]), call.usage.prompt_tokens)
        for call in calls
    ] == SAMPLES[name]
    assert len({call.trace_id for call in calls}) == 1
    earlier = {message for call in calls for message in call.messages[:-1] if message.role == "assistant"}
    assert earlier == {call.messages[-1] for call in calls if call.messages[-1].tool_calls}


@pytest.mark.parametrize(
    ("name", "usage"),
    [
        ("anthropic", Usage(prompt_tokens=748, output_tokens=41)),
        ("chat-completions", Usage(prompt_tokens=181, output_tokens=423, reasoning_tokens=384)),
        ("responses", Usage(prompt_tokens=317, output_tokens=360, reasoning_tokens=256)),
    ],
)
def test_a_request_and_its_response_read_together_and_alone(name, usage):
    folder = shared("traffic/formats")
    [both], [request], [response] = (read_calls(folder / f"{name}-{end}.json") for end in ("*", "request", "response"))
    assert (shape(both), action(both.messages[-1]), both.usage) == ("uata", SAN_FRANCISCO, usage)
    assert (both.messages[2].text, both.constraints.as_openai()) == ("71 degrees", {"tool_choice": "required"})
    assert [(tool.name, json.loads(tool.parameters)["required"]) for tool in both.tools] == [
        ("get_weather", ["location"])
    ]
    assert not any(message.opaque for message in both.messages)
    assert request.is_transcript
    assert (request.messages, request.tools, request.constraints) == (both.messages[:2], both.tools, UNCONSTRAINED)
    assert (response.messages, response.problem, response.lost_turns) == ((), dialects.NO_REQUEST, 1)


def test_the_folder_of_samples_loses_no_call():
    assert [call.problem for call in read_calls(shared("traffic/formats"))] == [None] * 20


def test_tau_bench_has_all_its_turns():
    calls = list(read_calls(shared("traffic/tau-bench-airline.json"), "task_id"))
    turns = [message for call in calls for message in call.messages if message.role == "assistant"]
    assert (len(calls), len(turns), sum(bool(turn.tool_calls) for turn in turns)) == (200, 2454, 1164)
    assert len({call.group for call in calls}) == 50
    assert {(call.problem, call.tools, call.conversation_id) for call in calls} == {(None, None, None)}


ITEMS = [
    ASK,
    {"type": "reasoning", "id": "rs_1", "summary": []},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
    *({"type": "function_call", "id": "fc_1", "call_id": call["id"], **call["function"]} for call in CALLS),
    *({"type": "function_call_output", "call_id": key, "output": result} for key, _, result in CITIES),
]
USES = [{"type": "tool_use", "id": key, "name": "weather", "input": {"city": city}} for key, city, _ in CITIES]
BLOCKS = [
    {"role": "user", "content": [{"type": "text", "text": ASK["content"], "cache_control": {"type": "ephemeral"}}]},
    {
        "role": "assistant",
        "content": [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Looking."}, *USES],
    },
    {
        "role": "user",
        "content": [
            {"type": "tool_result", "tool_use_id": key, "content": [{"type": "text", "text": result}]}
            for key, _, result in CITIES
        ],
    },
]
GENAI = {
    "gen_ai.operation.name": "chat",
    "gen_ai.system_instructions": [{"type": "text", "content": "Be brief."}],
    "gen_ai.tool.definitions": [{"type": "function", **FUNCTION}],
    "gen_ai.input.messages": [
        {"role": "user", "parts": [{"type": "text", "content": ASK["content"]}]},
        {"role": "assistant", "parts": [{"type": "text", "content": "Looking."}]},
        {"role": "assistant", "parts": [{"type": "tool_call", "id": call["id"], **call["function"]} for call in CALLS]},
        {
            "role": "user",
            "parts": [{"type": "tool_call_response", "id": key, "result": text} for key, _, text in CITIES],
        },
    ],
    "gen_ai.output.messages": [{"role": "assistant", "parts": [{"type": "text", "content": ANSWER["content"]}]}],
}
LANGCHAIN = [
    {"type": "system", "data": {"content": "Be brief."}},
    {"lc": 1, "id": ["langchain", "HumanMessage"], "kwargs": {"content": ASK["content"], "id": "m1"}},
    {
        "type": "ai",
        "content": BLOCKS[1]["content"],
        "tool_calls": [{"id": key, "name": "weather", "args": {"city": city}} for key, city, _ in CITIES],
    },
    *({"type": "tool", "id": "m2", "tool_call_id": key, "content": result} for key, _, result in CITIES),
]
OPENINFERENCE = {"openinference.span.kind": "LLM", "llm.tools.0.tool.json_schema": json.dumps(TOOL)}
OPENINFERENCE |= spread([{"message": ANSWER}], "llm.output_messages")
OLDER = ACT | {"tool_calls": [{"id": call["id"], **call["function"]} for call in CALLS]}
WRITTEN = {
    "chat": pair([SYSTEM, ASK, ACT | {"refusal": None, "annotations": []}, *RESULTS], tools=[TOOL]),
    "one object": {"messages": HISTORY, "tools": [TOOL], "response": ANSWER},
    "texts": {key: json.dumps(value) for key, value in pair(HISTORY, tools=[TOOL]).items()},
    "responses": {
        "request": {"instructions": "Be brief.", "input": ITEMS, "tools": [{"type": "function", **FUNCTION}]},
        "response": {"object": "response", "output": [{"type": "reasoning"}, {"type": "message", **ANSWER}]},
    },
    "anthropic": {
        "request": {
            "system": [{"type": "text", "text": "Be brief."}],
            "messages": BLOCKS,
            "tools": [{"name": "weather", "description": "Looks it up.", "input_schema": SCHEMA}],
        },
        "response": {"type": "message", "role": "assistant", "content": [{"type": "text", "text": ANSWER["content"]}]},
    },
    "genai": span({key: value if isinstance(value, str) else json.dumps(value) for key, value in GENAI.items()}),
    "otlp": {"resourceSpans": [{"scopeSpans": [{"spans": [span(otlp(GENAI)["kvlistValue"]["values"])]}]}]},
    "older genai": span(
        spread([SYSTEM, ASK, OLDER, *RESULTS], "gen_ai.prompt")
        | spread([ANSWER], "gen_ai.completion")
        | spread([FUNCTION | {"parameters": json.dumps(SCHEMA)}], "llm.request.functions")
    ),
    "openinference": span(OPENINFERENCE | spread([{"message": each} for each in HISTORY], "llm.input_messages")),
    "openinference on an SDK": span(
        OPENINFERENCE | {"input.value": json.dumps(pair(BLOCKS, system="Be brief.", tools=[TOOL])["request"])}
    ),
    "langchain": generation(input=json.dumps([*LANGCHAIN, {"role": "tool", "content": TOOL}])),
    "langfuse": {"data": [generation(input={"messages": HISTORY, "tools": [TOOL]})], "meta": {"page": 1}},
    "litellm": litellm(messages=HISTORY, model_parameters={"tools": [TOOL]}),
    "spend log": litellm(messages={}, proxy_server_request=pair(HISTORY, tools=[TOOL])["request"]),
    "transcript": {"tools": [TOOL], "conversation": [*HISTORY, ANSWER, ASK]},
}


@pytest.mark.parametrize("name", WRITTEN)
def test_every_dialect_and_envelope_gives_the_same_call(name):
    [call] = read(WRITTEN[name])
    assert (chat(call), call.tools, call.problem) == ([*HISTORY, ANSWER], WEATHER, None)
    assert "example.com" not in repr(call)


@pytest.mark.parametrize("reply", [ACT, BLOCKS[1], {"output": ITEMS[1:5]}, GENAI["gen_ai.input.messages"][1:3]])
def test_a_reply_reads_as_it_does_in_the_next_history(reply):
    [call] = read({"request": {"messages": [ASK]}, "response": reply})
    assert chat(call) == [ASK, ACT]


def test_only_the_first_of_several_choices_is_the_reply():
    [call] = read(generation(output=[ACT, ACT], modelParameters={"n": 2}))
    assert chat(call) == [ASK, ACT]


def test_numbered_messages_are_in_the_order_of_their_numbers():
    sent = [{"role": "user", "content": str(number)} for number in range(12)]
    attributes = OPENINFERENCE | spread([{"message": each} for each in sent], "llm.input_messages")
    assert chat(*read(span(dict(sorted(attributes.items()))))) == [*sent, ANSWER]


def test_calls_without_ids_are_paired_with_their_results_by_name():
    act = {"role": "assistant", "tool_calls": [{"function": {"name": name, "arguments": {}}} for name in "fg"]}
    results = [{"role": "tool", "name": name, "content": name} for name in "gf"]
    first, second = read(pair(reply=act), pair([ASK, act, *results]))
    assert first.messages[1] == second.messages[1]
    ids = {call.id: call.name for call in second.messages[1].tool_calls}
    assert [ids[result.tool_call_id] for result in second.messages[2:4]] == ["g", "f"]


def test_a_message_keeps_only_what_a_provider_demands_back():
    signed = CALLS[0] | {"extra_content": {"google": {"thought_signature": "x"}}}
    kept = ACT | {"tool_calls": [signed], "reasoning_content": "Hm.", "name": "scout"}
    [call] = read(pair(reply=kept | {"id": "msg_1", "user": "ann", "tool_calls": [signed | {"index": 0}]}))
    assert chat(call)[-1] == kept


NAMED = {"tool_choice": {"type": "function", "function": {"name": "weather"}}}
FORMAT = {"name": "response", "schema": SCHEMA}
FORMATTED = {"response_format": {"type": "json_schema", "json_schema": FORMAT}}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (NAMED | FORMATTED, NAMED | FORMATTED),
        ({"tool_choice": {"type": "function", "name": "weather"}}, NAMED),
        ({"tool_choice": {"type": "tool", "name": "weather"}}, NAMED),
        ({"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}, {"parallel_tool_calls": False}),
        ({"tool_choice": {"type": "none"}, "text": {"format": {"type": "text"}}}, {"tool_choice": "none"}),
        ({"text": {"format": {"type": "json_schema", **FORMAT}}}, FORMATTED),
        ({"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}}, FORMATTED),
        ({"tool_choice": "NOT_GIVEN", "response_format": "<openai.Omit object at 0x7f>"}, {}),
        ({"tools": [], "tool_choice": "required", "parallel_tool_calls": False}, {}),
    ],
)
def test_constraints_come_out_in_chat_form(written, meant):
    [call] = read(pair(**{"tools": [TOOL]} | written))
    assert (call.constraints.as_openai(), call.problem) == (meant, None)


def test_tools_are_unknown_unless_the_export_says_which_there_were():
    named = span(GENAI | {"gen_ai.tool.definitions": [{"type": "function", "name": "weather"}]})
    assert [call.tools for call in read(pair(), pair(reply=ACT), generation(), named)] == [(), None, None, None]


def test_a_list_of_tools_may_mix_dialects():
    from_mcp = {"name": "weather", "description": "Looks it up.", "inputSchema": SCHEMA}
    assert read_tools([TOOL, FUNCTION, from_mcp]) == read_tools({"tools": [TOOL] * 3}) == WEATHER * 3
    for wrong in ([{"type": "web_search"}], ["weather"], [{"name": "f", "parameters": 3}]):
        with pytest.raises(UsageError):
            read_tools(wrong)


DETAILS = {"cached_tokens": 60, "cache_write_tokens": 30}
ANTHROPIC = {"output_tokens": 9, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}
OTEL = {"input_tokens": 200, "output_tokens": 9, "cache_read.input_tokens": 60, "cache_creation.input_tokens": 30}
CACHED = {"input_cache_read": 60, "input_cache_creation": 30}


@pytest.mark.parametrize(
    "record",
    [
        pair(usage={"prompt_tokens": 200, "completion_tokens": 9, "prompt_tokens_details": DETAILS}),
        pair(usage={"input_tokens": 200, "output_tokens": 9, "total_tokens": 209, "input_tokens_details": DETAILS}),
        pair(usage={"input_tokens": 110} | ANTHROPIC),
        litellm(response=pair(usage={"prompt_tokens": 200} | ANTHROPIC)["response"]),
        span(GENAI | spread(OTEL, "gen_ai.usage")),
        generation(usageDetails={"input": 110, "output": 9, "total": 209} | CACHED),
        generation(usageDetails={"input": 200, "output": 9, "total": 209} | CACHED),
    ],
)
def test_prompt_tokens_include_the_cache_whatever_the_writer(record):
    assert read(record)[0].usage == Usage(prompt_tokens=200, output_tokens=9, cached_tokens=60, cache_write_tokens=30)


def test_output_tokens_include_the_reasoning_that_langfuse_counts_apart():
    [call] = read(generation(usageDetails={"input": 5, "output": 2, "output_reasoning_tokens": 7, "total": 14}))
    assert call.usage == Usage(prompt_tokens=5, output_tokens=9, reasoning_tokens=7)


LITELLM_CUT = "...truncated by litellm, this logger does not support large content"


@pytest.mark.parametrize(
    ("record", "word"),
    [
        (pair([{"role": "user", "content": [IMAGE]}]), "image"),
        (pair([ASK, ACT, RESULTS[0], RESULTS[1] | {"content": [IMAGE]}]), "image"),
        (pair([{"role": "user", "content": [{"type": "input_audio"}]}]), "audio"),
        (pair([{"role": "user", "content": [{"type": "document"}]}]), "file"),
        (pair([ASK | {"content": "__REDACTED__"}]), "redacted"),
        (pair([ASK | {"role": "narrator"}]), "unknown"),
        (pair([ASK, *RESULTS]), "history"),
        (pair([ASK, ACT, RESULTS[0], RESULTS[1] | {"tool_call_id": "c"}]), "history"),
        (pair(reply={"role": "assistant", "function_call": {"name": "f", "arguments": '{"a": '}}), "arguments"),
        (pair(tools=[TOOL, {"type": "web_search"}]), "not a function"),
        (pair(response_format="<class 'Plan'>"), "format"),
        (pair(conversation="conv_1"), "provider has"),
        (pair() | {"response": {"output": [{"type": "web_search_call"}, ANSWER]}}, "not a function"),
        (pair() | {"response": {"error": {"message": "Overloaded"}}}, "no recorded reply"),
        (pair() | {"response": None}, "no recorded reply"),
        (pair() | {"response": 'data: {"choices": []}'}, "unknown"),
        ({"model": "m", "messages": [ASK]}, "no recorded reply"),
        (litellm(messages=str([ASK])[:20] + LITELLM_CUT), "cut"),
        (litellm(response=str(pair()["response"])[:20] + LITELLM_CUT), "cut"),
        (litellm(cache_hit=True), "cache"),
        (span(GENAI | {"gen_ai.input.messages": json.dumps([ASK])[:-9]}), "cut"),
        (span(OPENINFERENCE | spread(ASK, "llm.input_messages.1.message")), "cut"),
        (WRITTEN["openinference"] | {"droppedAttributesCount": 2}, "cut"),
    ],
)
def test_what_cannot_be_replayed_is_counted_with_its_reason(record, word):
    _, call = read(pair(), record | {"session_id": "s"})
    assert word in call.problem
    assert (call.messages, call.lost_turns, call.conversation_id) == ((), 1, "s")


@pytest.mark.parametrize("flaw", [{"role": "user", "content": [IMAGE]}, RESULTS[0]])
def test_a_transcript_keeps_its_turns_before_a_problem(flaw):
    broken, ending = read([*HISTORY, ANSWER, flaw, ANSWER, ASK, ANSWER], [*HISTORY, ANSWER, flaw])
    assert (chat(broken), broken.lost_turns, bool(broken.problem)) == ([*HISTORY, ANSWER], 2, True)
    assert (chat(ending), ending.lost_turns, ending.problem) == ([*HISTORY, ANSWER], 0, None)


def test_a_continued_response_may_start_with_results():
    request = {"instructions": "Be brief.", "input": ITEMS[-2:], "previous_response_id": "r0"}
    [call] = read({"request": request, "response": {"id": "r1", "output": [ANSWER]}})
    assert (chat(call), call.previous_response_id, call.response_id) == ([SYSTEM, *RESULTS, ANSWER], "r0", "r1")


@pytest.mark.parametrize(
    ("record", "setting"),
    [
        (span({"gen_ai.operation.name": "chat"}), "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
        (span({"openinference.span.kind": "LLM", "input.value": "__REDACTED__"}), "OPENINFERENCE_HIDE_INPUTS"),
        (span({"mlflow.spanType": '"CHAT_MODEL"'}), "autolog"),
        (generation(input=None, output=None), "LANGFUSE_OBSERVE_DECORATOR_IO_CAPTURE_ENABLED"),
        (litellm(messages=[ASK | {"content": "redacted-by-litellm"}]), "turn_off_message_logging"),
    ],
)
def test_an_export_without_messages_is_refused_with_the_setting_that_records_them(record, setting):
    assert setting in refusal(write(record))


def test_other_spans_are_no_calls_and_other_records_get_a_notice():
    others = [span(GENAI | {"gen_ai.operation.name": kind}) for kind in ("embeddings", "invoke_agent", "execute_tool")]
    others += [generation(type="CHAIN"), generation(model="text-embedding-3-small"), litellm(call_type="aembedding")]
    assert "no LLM calls" in refusal(write(*others))
    with collected_notices() as notices:
        assert len(read(*others, {"level": "info"}, pair())) == 1
    assert ["line 7" in notice for notice in notices] == [True]


def test_a_call_takes_its_conversation_group_and_parent_from_spans_that_come_later():
    write(span(GENAI, "inner", "http"), span({}, "http", "outer"), span(GENAI, "outer", "root"), name="a.jsonl")
    write(span({"gen_ai.conversation.id": "c1", "app.task": 0}, "root"), name="b.jsonl")
    found = [(call.parent_span_id, call.conversation_id, call.group) for call in read_calls(Path(), "app.task")]
    assert found == [("outer", "c1", "0"), ("root", "c1", "0")]


def test_each_writer_names_the_conversation():
    trace = {"id": "t1", "sessionId": "c", "bookmarked": False, "input": [ASK], "output": ANSWER}
    for written in (
        [pair() | {"thread_id": "c"}],
        [{"id": "c", "messages": [ASK, ANSWER]}],
        [litellm(session_id="c")],
        [trace | {"observations": [generation()]}],
        [generation(), trace | {"observations": ["s1"]}],
    ):
        assert [call.conversation_id for call in read(*written)] == ["c"]
    assert [call.conversation_id for call in read(pair() | {"id": "c"}, litellm())] == [None, None]


def test_a_group_is_a_name_or_a_jmespath_that_some_call_has():
    written = [pair() | {"task id": 7, "info": {"task": "x"}}, pair(metadata={"task id": 8})]
    assert [call.group for call in read(*written, group="task id")] == ["7", "8"]
    assert [call.group for call in read(*written, group="info.task")] == ["x", None]
    assert "family.columns.group=tusk" in refusal(write(*written), "tusk")


def test_times_come_out_in_utc():
    times = [1_800_000_000, 1.8e12, "1800000000000000000", "2027-01-15T09:00:00+01:00", "2027-01-15 08:00"]
    calls = read(*(pair() | {"timestamp": time} for time in [*times, "soon"]))
    assert [call.time for call in calls] == [datetime(2027, 1, 15, 8, tzinfo=UTC)] * 5 + [None]


def test_the_layout_of_a_file_changes_nothing(monkeypatch):
    written = [*WRITTEN.values(), [ASK | {"content": "Tromsø \u2028 \U0001f327"}, ANSWER]]
    clean = [call.messages for call in read(*written)]
    lines = [json.dumps(each, ensure_ascii=False) for each in written]
    layouts = {
        "windows.jsonl": "\r\n\r\n".join(lines).encode("utf-8-sig"),
        "wide.jsonl": "\n".join(lines).encode("utf-16"),
        "packed.jsonl.gz": gzip.compress("\n".join(lines).encode()),
        "list.json": json.dumps(written, indent=2).encode(),
        "page.json": json.dumps({"data": written, "total": 1234567.5, "next": None}).encode(),
        "printed.json": "".join(json.dumps(each, indent=1) for each in written).encode(),
    }
    monkeypatch.setattr(records, "_WINDOW", 7)
    for name, data in layouts.items():
        Path(name).write_bytes(data)
        assert [call.messages for call in read_calls(Path(name))] == clean, name


def test_a_copy_of_a_file_counts_once_but_a_repeated_request_counts_again():
    for name in "ab":
        write(pair()["request"], name=f"{name}-request.json")
        write(pair()["response"] | {"id": name}, name=f"{name}-response.json")
        write(pair(), name=f"{name}.jsonl")
    assert [call.response_id for call in read_calls(Path())] == ["a", "b", "r1"]


def test_nan_and_lone_surrogates_can_be_stored():
    parts = [{"type": "text", "text": "a\ud800"}] * 2
    record = pair([ASK | {"content": parts}], ANSWER | {"reasoning_content": "\udc00"}, {"prompt_tokens": float("nan")})
    [call] = read(record | {"session_id": "\ud800", "timestamp": float("inf")})
    assert (call.messages[0].text, call.usage, call.conversation_id) == ("a\ufffd\na\ufffd", None, "\ufffd")
    assert call.messages[1].opaque == {"reasoning_content": "\ufffd"}


@pytest.mark.parametrize("bad", ['{"messages": [{"role": "user"}', '{"messages": "cu', "{'messages': []}", "Done."])
def test_invalid_json_names_its_file_and_line(bad):
    good = json.dumps(pair())
    Path("week.jsonl").write_text("\n".join([*[good] * 1000, bad, good]))
    assert "week.jsonl, line 1001, is not valid JSON" in refusal(Path("week.jsonl"))


def test_each_limit_is_refused(monkeypatch):
    Path("deep.json").write_text('{"a":' * 100_000)
    assert "nested too deeply" in refusal(Path("deep.json"))
    monkeypatch.setattr(records, "MAX_RECORD_MB", 1)
    assert "limit of 1 MB" in refusal(write(pair([ASK] * 30_000)))
    assert "limit of 1 MB" in refusal(write([ASK] * 30_000))
    monkeypatch.setattr(envelopes, "MAX_FILES", 1)
    assert "limit of 1 files" in refusal(Path())
    with Path("big.jsonl").open("wb") as file:
        file.truncate(envelopes.MAX_EXPORT_MB * 2**20 + 1)
    assert "limit of 2048 MB" in refusal(Path("big.jsonl"))


@pytest.mark.parametrize("layout", [lambda values: "\n".join(map(json.dumps, values)), json.dumps])
def test_ten_times_the_conversations_take_no_more_memory(layout):
    def peak(count):
        Path("week.json").write_text(layout([[ASK | {"content": "x" * 5000}, ANSWER]] * count))
        tracemalloc.start()
        assert sum(1 for _ in read_calls(Path("week.json"))) == count
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)
    assert peak(1000) < 1.3 * peak(100)


def damaged(value, random):
    if random.random() < 0.04:
        return random.choice([None, "", "x", "[", "\ud800", 0, -1, float("nan"), True, [], [[]], [3], {}, {"a": {}}])
    if isinstance(value, dict):
        return {key: damaged(each, random) for key, each in value.items() if random.random() > 0.02}
    return [damaged(each, random) for each in value] if isinstance(value, list) else value


@settings(max_examples=15)
@given(st.randoms(use_true_random=True))
def test_a_damaged_record_is_replayable_or_counted(random):
    for call in read(pair(), *(damaged(each, random) for each in [*WRITTEN.values()] * 5)):
        assert bool(call.problem) == bool(call.lost_turns)
        assert call.messages or call.problem
        assert len(call.messages) < 2 or not history_error(call.messages[:-1])
        sha256_json([each.plain() for each in (*call.messages, *(call.tools or ()), call.constraints)])


AGENT = """
import json, sys, httpx2, mlflow, openai
from click.testing import CliRunner
from mlflow.cli.traces import commands

host, model, tool, item = sys.argv[1], sys.argv[2], json.loads(sys.argv[3]), json.loads(sys.argv[4])
mlflow.set_tracking_uri("sqlite:///mlflow.db")
experiment = mlflow.set_experiment("agent").experiment_id
mlflow.openai.autolog()
client = openai.OpenAI(base_url=f"{host}/v1", api_key="none")
reply = httpx2.Response(200, json={"id": "r1", "object": "response", "output": [item]})
responses = client.with_options(http_client=httpx2.Client(transport=httpx2.MockTransport(lambda _: reply))).responses

@mlflow.trace(span_type="AGENT")
def agent(messages):
    mlflow.update_current_trace(metadata={"mlflow.trace.session": "s1"}, tags={"task": "t1"})
    act = client.chat.completions.create(model=model, messages=messages, tools=[tool], tool_choice="required")
    act = act.choices[0].message
    messages = [*messages, act, {"role": "tool", "tool_call_id": act.tool_calls[0].id, "content": "cold"}]
    client.chat.completions.create(model=model, messages=messages, tools=[tool], tool_choice=openai.omit)
    tools = [{"type": "function", **tool["function"]}]
    responses.create(model=model, instructions="Be brief.", input="Oslo?", tools=tools)

agent([{"role": "user", "content": "Oslo?"}])
mlflow.flush_trace_async_logging()
[trace] = mlflow.search_traces(return_type="list")
open("lines.json", "w").write(trace.to_json() + "\\n")
mlflow.search_traces().to_json("columns.json")
mlflow.search_traces().to_json("records.json", orient="records", lines=True)
search = ["search", "--experiment-id", experiment, "--output", "json"]
for arguments in (search, ["get", "--trace-id", trace.info.trace_id]):
    open(f"{arguments[0]}.json", "w").write(CliRunner().invoke(commands, arguments).stdout)
"""


@pytest.mark.real
def test_the_traces_of_mlflows_own_autologging_read_in_each_export(server, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_MODEL_CATALOG_URI", "")
    server.reply = lambda last: "It is cold." if last == "cold" else Calls("weather", {"city": "Oslo"})
    server.usage = lambda body: (10 * len(body["messages"]), 3)
    subprocess.run(
        [sys.executable, "-c", AGENT, server.host, server.name, *map(json.dumps, (TOOL, ITEMS[3]))], check=True
    )
    exports = [Path(f"{name}.json") for name in ("lines", "columns", "records", "search", "get")]
    for path in [*exports, Path("mlruns/**/traces.json")]:
        first, second, third = calls = list(read_calls(path, "task" if path in exports else None))
        assert [(shape(call), action(call.messages[-1]), call.tools) for call in calls] == [
            ("ua", [("weather", "Oslo")], WEATHER),
            ("uata", [], WEATHER),
            ("sua", [("weather", "Oslo")], WEATHER),
        ]
        assert (second.messages[:2], second.messages[-1].text) == (first.messages, "It is cold.")
        assert [call.constraints.as_openai() for call in calls] == [{"tool_choice": "required"}, {}, {}]
        assert (first.usage.prompt_tokens, second.usage.prompt_tokens, third.response_id) == (10, 30, "r1")
        assert {call.conversation_id for call in calls} == {"s1"} or path not in exports
        assert len({call.trace_id for call in calls} - {None}) == 1
