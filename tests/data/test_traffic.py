import json
from pathlib import Path
from unittest import mock

import pytest

from recbench.core.errors import UsageError
from recbench.core.item import Phase, Split
from recbench.data.traces import conversations
from recbench.data.traffic import Traffic
from recbench.process import restored
from recbench.tokens import count_all
from tests.scripted import Calls
from tests.support import recbench, run, shared

FIND = {"name": "find", "description": "Finds it.", "parameters": {"type": "object", "properties": {"z": {}, "a": {}}}}
TOOLS = [{"type": "function", "function": FIND}]


@pytest.fixture(autouse=True)
def one_command():
    with restored():
        yield


def calling(*calls):
    made = [
        {"id": f"call_{n}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for n, (name, arguments) in enumerate(calls)
    ]
    return {"role": "assistant", "content": "Let me see.", "tool_calls": made}


def chat(name, actions=2):
    messages = [{"role": "system", "content": "Be brief."}]
    for step in range(actions):
        messages += [
            {"role": "user", "content": f"Find {name} {step}."},
            calling(("find", {"z": f"{name} {step}", "a": 1})),
            {"role": "tool", "tool_call_id": "call_0", "content": "It is in the attic."},
            {"role": "assistant", "content": f"Answer {step} for {name}."},
        ]
    return messages


def pairs(messages, tools=TOOLS, **envelope):
    return [
        {
            "request": {"model": "m", "messages": messages[:end], "tools": tools},
            "response": {"object": "chat.completion", "choices": [{"message": message}]},
            **envelope,
        }
        for end, message in enumerate(messages)
        if message["role"] == "assistant"
    ]


def write(records, name="week.jsonl"):
    Path(name).write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return name


def traffic(path, **settings):
    return Traffic.parse({"kind": "traffic", "path": str(path), **settings}, "family")


def all_in_the_holdout(records, name="week.jsonl", **settings):
    family = traffic(write(records, name), holdout_share=0.999999, **settings)
    return family, list(family.source(Phase.HOLDOUT))


def items_of(family, source):
    return list(family.items(Split.HOLDOUT, 0, source))


def test_tau_bench_has_its_turns_actions_and_groups():
    family = traffic(shared("traffic/tau-bench-airline.json"), columns={"group": "task_id"})
    sources = [list(family.source(phase)) for phase in Phase]
    development, holdout = (items_of(family, source) for source in sources)
    assert len({item.sha256 for item in development + holdout}) == len(development + holdout) == 1164
    groups = [{item.group for item in items} for items in (development, holdout)]
    assert len(groups[0]) + len(groups[1]) == len(groups[0] | groups[1]) == 50
    assert sum(each.scored.turns + each.unscored.turns for each in map(family.coverage, sources)) == 2454
    origins = [turn.input.origin for turn in family.recorded_turns()]
    assert (len(origins), len(set(origins)), len(holdout[0].input.tools)) == (2454, 200, 14)


@pytest.mark.parametrize(
    ("name", "turns", "actions", "groups"),
    [
        ("anthropic-*", 1, 1, 1),
        ("chat-completions-*", 1, 1, 1),
        ("responses-*", 1, 1, 1),
        ("langgraph-*", 2, 1, 1),
        ("openai-agents-*", 2, 1, 1),
        ("*_genai_*", 8, 5, 1),
        ("*_openinference_*", 5, 3, 1),
        ("", 20, 13, 7),
    ],
)
def test_each_sample_has_its_turns_actions_and_conversations(name, turns, actions, groups):
    family = traffic(shared("traffic/formats") / name, holdout_share=0.999999)
    items = items_of(family, list(family.source(Phase.HOLDOUT)))
    assert (len(list(family.recorded_turns())), len(items), len({item.group for item in items})) == (
        turns,
        actions,
        groups,
    )


def test_a_turn_that_cannot_be_replayed_is_counted_with_its_recorded_usage():
    records = pairs(chat("x"), conversation_id="c")
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    records[-1]["request"]["messages"] = [{"role": "user", "content": [image]}]
    records[-1]["response"]["usage"] = {"prompt_tokens": 70_000, "completion_tokens": 5}
    family, source = all_in_the_holdout(records)
    unscored = family.coverage(source).unscored
    assert (unscored.turns, unscored.prompt_tokens // 1000, len(list(family.recorded_turns()))) == (2, 70, 3)
    assert any("image" in line and "line 4" in line for line in family.describe_items())


def test_an_item_has_what_was_sent_and_expects_only_the_action():
    messages = [*chat("x", 1), {"role": "user", "content": "More."}]
    reply = calling(("send", {"to": "b", "n": 2.0}), ("find", {"z": 2}), ("find", {"z": 1}))
    records = pairs([*messages, reply])
    records[-1]["request"]["tool_choice"] = "required"
    first, last = items_of(*all_in_the_holdout(records))
    assert (first.id, last.id) == (f"{first.input.origin}/1", f"{first.input.origin}/3")
    assert [each.as_openai() for each in last.input.messages] == messages
    assert json.dumps([tool.as_openai() for tool in last.input.tools]) == json.dumps(TOOLS)
    assert last.input.constraints.as_openai() == {"tool_choice": "required"}
    assert last.expected == 'find({"z":1})\nfind({"z":2})\nsend({"n":2,"to":"b"})'
    assert (last.labels, last.group) == ({"tool": "find, send"}, first.group)


def test_the_source_has_nothing_of_the_envelope_and_nothing_after_the_last_action():
    envelope = {"user": "MARK-user", "conversation_id": "MARK-conversation", "metadata": {"ip": "MARK-ip"}}
    records = pairs(chat("x"), **envelope) + pairs([{"role": "user", "content": "MARK-prose"}, chat("y")[-1]], user="u")
    for number, record in enumerate(records):
        record["response"]["id"] = f"MARK-response-{number}"
    _, source = all_in_the_holdout(records, columns={"group": "user"})
    text = json.dumps(source)
    assert "MARK" not in text and "Answer 1" not in text
    assert (len(source), text.count("Answer 0"), text.count("attic")) == (2, 1, 1)


@pytest.mark.parametrize("changes_its_prompt", [False, True])
def test_stored_bytes_grow_with_the_turns_and_no_faster(changes_its_prompt):
    def stored(actions):
        records = pairs(chat("x", actions))
        for number, record in enumerate(records if changes_its_prompt else ()):
            record["request"]["messages"][0] = {"role": "system", "content": f"This is call {number}."}
        family, source = all_in_the_holdout(records, f"{actions}.jsonl")
        assert len(items_of(family, source)) == actions
        return len(json.dumps(source))

    assert stored(60) <= 11 * stored(6)


def test_coverage_counts_the_texts_of_the_turns():
    family, source = all_in_the_holdout(pairs(chat("x")) + pairs(chat("y", 3)))
    coverage, turns = family.coverage(source), list(family.recorded_turns())
    for volume, has_calls in ((coverage.scored, True), (coverage.unscored, False)):
        own = [turn for turn in turns if bool(turn.reply.tool_calls) == has_calls]
        assert volume.turns == len(own) == 5
        assert volume.prompt_tokens == sum(
            count_all(turn.input.request_with(turn.input.messages).parts) for turn in own
        )
        assert volume.output_tokens == sum(count_all(turn.reply.parts) for turn in own)


def test_n_stores_only_the_conversations_that_it_needs():
    prose = pairs([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}])
    records = [*(record for name in "abc" for record in pairs(chat(name))), *prose]
    family, source = all_in_the_holdout(records, n=3)
    assert (len(source), family.size(Phase.HOLDOUT, source), family.coverage(source).scored.turns) == (2, 3, 4)
    assert all_in_the_holdout(records, n=6)[1] == all_in_the_holdout(records)[1]
    with pytest.raises(UsageError, match="6 items"):
        traffic("week.jsonl", n=7).size(Phase.HOLDOUT, all_in_the_holdout(records)[1])


def test_schemas_are_inferred_without_values_and_a_call_with_no_tools_keeps_none():
    calls = [
        ("send", {"to": ["SECRET"], "n": 1, "by": {"SECRET": 1, "kind": "x"}}),
        ("send", {"n": 0.5, "by": {"kind": "y"}}),
        ("find", {}),
    ]
    records = [{"messages": [{"role": "user", "content": str(n)}, calling(call)]} for n, call in enumerate(calls)]
    family, source = all_in_the_holdout(records + pairs(chat("x", 1)[:2] + chat("x", 1)[-1:], tools=[]))
    find, send = items_of(family, source)[0].input.tools
    assert json.loads(find.parameters) == {"type": "object", "properties": {}, "required": []}
    by = {"type": "object", "properties": {"kind": {"type": "string"}}, "required": ["kind"]}
    assert json.loads(send.parameters) == {
        "type": "object",
        "properties": {"by": by, "n": {"type": "number"}, "to": {"type": "array", "items": {"type": "string"}}},
        "required": ["by", "n"],
    }
    assert [len(turn.input.tools) for turn in family.recorded_turns()] == [2, 2, 2, 0]
    pinned = Traffic.parse(family.pinned_settings(source))
    assert pinned.limitations() == family.limitations() != Traffic(kind="traffic").limitations()


def test_schemas_come_from_a_file_only_where_it_is_needed_and_has_them_all():
    Path("tools.json").write_text(json.dumps(TOOLS))
    [item] = items_of(*all_in_the_holdout([{"messages": chat("x", 1)}], tools="tools.json"))
    assert [tool.as_openai() for tool in item.input.tools] == TOOLS
    with pytest.raises(UsageError, match=r"family\.schemas"):
        list(traffic("week.jsonl", schemas="file").source(Phase.HOLDOUT))
    with pytest.raises(UsageError, match="would do nothing"):
        all_in_the_holdout(pairs(chat("x")), "recorded.jsonl", tools="tools.json")
    with pytest.raises(UsageError, match="no schema for send"):
        all_in_the_holdout([{"messages": [*chat("x")[:2], calling(("send", {}))]}], "send.jsonl", tools="tools.json")
    for text in ("{", "7", "[1]", '{"a": 1}'):
        Path("tools.json").write_text(text)
        with pytest.raises(UsageError, match="schema"):
            all_in_the_holdout([{"messages": chat("x", 1)}], tools="tools.json")


def test_the_ledger_knows_a_conversation_whose_inferred_schemas_have_changed():
    early = [{"messages": chat("x")}]
    later = [*early, {"messages": [*chat("y")[:2], calling(("send", {}))]}]
    before, after = all_in_the_holdout(early), all_in_the_holdout(later, "later.jsonl")
    assert set(before[0].records_shown(before[1])) < set(after[0].records_shown(after[1]))


def test_nothing_to_score_is_refused_and_its_turns_can_still_be_billed():
    family = traffic(write(pairs([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}])))
    with pytest.raises(UsageError, match="checker=judge"):
        list(family.source(Phase.HOLDOUT))
    assert [turn.reply.text for turn in family.recorded_turns()] == ["Hello"]
    family, _ = all_in_the_holdout(pairs(chat("x")), "one.jsonl")
    with pytest.raises(UsageError, match="development phase"):
        list(family.source(Phase.DEVELOPMENT))


@pytest.mark.parametrize(
    "setting",
    [
        {"independent_questions": True},
        {"prompt": "{question}"},
        {"calibration": 2},
        {"checker": "exact"},
        {"columns": {"answer": "a"}},
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(setting):
    with pytest.raises(UsageError, match=rf"family\.{next(iter(setting))}"):
        traffic("week.jsonl", **setting)


def test_a_study_reads_its_export_once_and_verifies_without_it(server):
    write({"messages": chat(name)} for name in range(12))
    server.reply = lambda text: Calls("find", {"a": 1.0, "z": text.removeprefix("Find ").replace("1.", "0.")[:-1]})
    with mock.patch.object(conversations, "read_calls", wraps=conversations.read_calls) as read:
        outcome = run(
            "family=traffic", "family.path=week.jsonl", "family.holdout_share=0.3", *server.model(), "system=raw"
        )
    assert read.call_count == 1
    assert [row["correct"] for row in outcome.rows] == [True, False] * (len(outcome.rows) // 2) != []
    Path("week.jsonl").unlink()
    recbench("verify", outcome.folder).expect(0)
