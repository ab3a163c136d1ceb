"""From recorded calls to conversations, whatever file they came from."""

import random
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from recbench.core.messages import Message, Tool, ToolCall, Usage
from recbench.data.traces.bodies import RecordedCall
from recbench.data.traces.conversations import Export

GREETING = (Message(role="user", content="Hi"), Message(role="assistant", content="How can I help?"))
TOOLS = (Tool(name="find"),)


def system(text="Be brief."):
    return Message(role="system", content=text)


def exchange(topic, call_id="call_1"):
    """Two turns: a tool call, and prose."""
    call = ToolCall(id=call_id, name="find", arguments={"topic": topic, "limit": 1})
    return (
        Message(role="user", content=f"Find {topic}."),
        Message(role="assistant", tool_calls=(call,)),
        Message(role="tool", content=f"All about {topic}", tool_call_id=call_id),
        Message(role="assistant", content=f"Here is {topic}."),
    )


def random_id(seed):
    return f"call_{random.Random(seed).getrandbits(128):032x}"


def calls_of(messages, **fields):
    ends = [end for end, message in enumerate(messages, 1) if message.role == "assistant"]
    return [RecordedCall("week.jsonl, line 1", (system(), *messages[:end]), **fields) for end in ends]


def transcript(messages, **fields):
    return RecordedCall("week.jsonl, line 1", (system(), *messages), is_transcript=True, **fields)


def turns_of(export):
    return [list(export.turns(dialogue, ())) for dialogue in export.dialogues]


def sizes(calls):
    return sorted(dialogue.turns for dialogue in Export(calls).dialogues)


def histories(turns):
    return [tuple(each for each in (*turn.input.messages, turn.reply) if not each.is_instruction) for turn in turns]


def random_conversation(rng, name):
    messages = GREETING * rng.randint(0, 2)
    for step in range(rng.randint(1, 4)):
        messages += exchange(rng.choice("ab"), random_id(f"{name} {step}"))
    return messages


@pytest.mark.parametrize("seed", range(25))
def test_shuffled_and_repeated_calls_without_ids_come_back_as_their_conversations(seed):
    rng = random.Random(seed)
    conversations = [calls_of(random_conversation(rng, name)) for name in range(12)]
    calls = [call for own in conversations for call in own]
    calls = [replace(call, messages=(system(f"It is {rng.random()}."), *call.messages[1:])) for call in calls]
    # Nothing could tell a copy of a greeting from a conversation that ended there.
    repeated = rng.choices([call for call in calls if any(each.tool_calls for each in call.messages)], k=15)
    export = Export(rng.sample(calls + repeated, k=len(calls) + 15))
    found = [histories(turns) for turns in turns_of(export)]
    expected = [[call.messages[1:] for call in own] for own in conversations]
    assert sorted(found, key=repr) == sorted(expected, key=repr)
    assert export.repeated_turns == 15


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("named_by", [None, "conversation_id", "trace_id", "group"])
def test_a_conversation_keeps_its_phase_and_its_items_in_a_longer_export(seed, named_by):
    rng = random.Random(seed)

    def recorded(name):
        return calls_of(random_conversation(rng, name), **({named_by: f"n{name}"} if named_by else {}))

    def items(conversations):
        export = Export(rng.sample(calls := [call for own in conversations for call in own], k=len(calls)))
        return {
            (dialogue.phase_hash, dialogue.group, dialogue.origin, number, turn.input.sha256)
            for dialogue in export.dialogues
            for number, turn in enumerate(export.turns(dialogue, ()))
            if turn.reply.tool_calls
        }

    whole = [recorded(name) for name in range(20)]
    early = items(own[: rng.randint(1, len(own))] for own in whole[5:15])
    assert early and early < items(whole)
    assert len({phase_hash for phase_hash, *_ in items(whole)}) == 20


def test_equal_conversations_all_count_under_their_own_origins_in_one_phase():
    messages = GREETING + exchange("a")
    for calls in (calls_of(messages) * 3, [transcript(messages)] * 3):
        dialogues = Export(calls).dialogues
        assert [dialogue.turns for dialogue in dialogues] == [3, 3, 3]
        assert (len({each.origin for each in dialogues}), len({each.phase_hash for each in dialogues})) == (3, 1)


def test_a_branch_after_one_shared_call_is_the_same_conversation():
    first, second = calls_of(GREETING + exchange("a")), calls_of(GREETING + exchange("b"))
    assert sizes(first + second) == [3, 3]
    assert sizes(first + second[1:]) == [5]
    again = replace(first[1], messages=(*first[1].messages[:-1], second[1].messages[-1]))
    assert sizes([*first, again]) == [4]


def test_a_regenerated_turn_stays_with_its_own_conversation_after_a_stock_greeting():
    calls = [call for topic in "abc" for call in calls_of(GREETING + exchange(topic))]
    again = replace(calls[4], messages=(*calls[4].messages[:-1], Message(role="assistant", content="No.")))
    turns = turns_of(Export([*calls[:5], again, *calls[5:]]))
    assert [[turn.input.messages[-1].text for turn in own].count("Find b.") for own in turns] == [0, 2, 0]


def test_a_history_is_compared_by_value():
    first, second = calls_of(exchange("a"))
    call = ToolCall(id="other", name="find", arguments='{"limit":1.0, "topic":"a"}')
    echoed = Message(role="assistant", content="", tool_calls=(call,))
    assert sizes([replace(second, messages=(*second.messages[:2], echoed, *second.messages[3:])), first]) == [2]


def test_a_sliding_window_is_followed_by_its_call_ids():
    def windows(name):
        calls = calls_of([each for step in range(5) for each in exchange(step, random_id(f"{name} {step}"))])
        return [replace(call, messages=(system(), *call.messages[1:][-6:])) for call in calls]

    calls = windows("first") + windows("second")
    assert [len(turns) for turns in turns_of(Export(calls[::-1]))] == [10, 10]


def test_an_example_in_every_prompt_joins_nothing_even_if_a_reply_repeats_it():
    example = exchange("example", random_id(0))
    calls = [calls_of(example + exchange(topic))[2] for topic in "abc"]
    calls.append(calls_of(example + example)[2])
    assert sizes(calls) == [1, 1, 1, 1]


def test_ids_join_calls_and_history_never_joins_two_ids():
    one, other = calls_of(exchange("a")), calls_of(exchange("b"))
    assert sizes(replace(call, trace_id="t") for call in one + other) == [4]
    assert sizes(replace(call, trace_id=f"t{n}", conversation_id="c") for n, call in enumerate(one + other)) == [4]
    assert sizes(replace(call, trace_id=f"t{n}") for n, call in enumerate(one)) == [2]
    assert sizes(replace(call, trace_id="t", conversation_id=name) for name in "cd" for call in one) == [2, 2]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"response_id": "r1"}, {"response_id": "r1", "trace_id": "t"}),
        ({"span_id": "s"}, {"span_id": "s"}),
        ({"span_id": "outer"}, {"span_id": "inner", "parent_span_id": "outer"}),
        ({"span_id": "inner", "parent_span_id": "outer"}, {"span_id": "outer"}),
        ({"trace_id": "t", "span_id": "a"}, {"trace_id": "t", "span_id": "b"}),
        ({"conversation_id": "c"}, {"conversation_id": "c"}),
    ],
)
def test_a_call_that_was_logged_twice_counts_once_with_its_tools_and_usage(first, second):
    [call] = calls_of(GREETING)
    usage = Usage(prompt_tokens=9)
    [[turn]] = turns_of(Export([replace(call, **first), replace(call, **second, tools=TOOLS, usage=usage)]))
    assert (turn.input.tools, turn.usage) == (TOOLS, usage)


def test_a_copy_without_messages_is_no_lost_turn():
    [call] = calls_of(GREETING, trace_id="t", span_id="inner", parent_span_id="outer")
    empty = RecordedCall("here", problem="no messages", lost_turns=1, trace_id="t")
    export = Export([replace(empty, span_id="outer"), call, replace(empty, span_id="x"), replace(empty, span_id="y")])
    assert [(dialogue.turns, dialogue.lost.turns) for dialogue in export.dialogues] == [(1, 2)]


def test_a_server_that_gives_every_reply_one_id_loses_no_call():
    same = "chatcmpl-0123456789abcdef"
    assert sizes(call for t in "abc" for call in calls_of(GREETING + exchange(t), response_id=same)) == [3, 3, 3]


@pytest.mark.parametrize("conversation_id", ["c", None])
def test_snapshots_of_a_transcript_count_once(conversation_id):
    messages = GREETING + exchange("a") + exchange("b")
    export = Export(transcript(messages[:end], conversation_id=conversation_id) for end in (10, 2, 5, 6))
    assert [histories(turns) for turns in turns_of(export)] == [[messages[:end] for end in (2, 4, 6, 8, 10)]]


def test_a_short_transcript_does_not_join_those_that_open_like_it():
    assert sizes([transcript(GREETING), *(transcript(GREETING + exchange(topic)) for topic in "abc")]) == [3, 3, 3]


def test_overlapping_files_count_once_and_other_files_with_the_same_greeting_do_not():
    def file(name, calls):
        return [replace(call, file=hash(name)) for call in calls]

    a, b, c = (calls_of(GREETING + exchange(topic)) for topic in "abc")
    assert sizes(file("monday", a + b[:2]) + file("week", a + b + c)) == [3, 3, 3]
    assert sizes(file("monday", a + b) + file("tuesday", c)) == [3, 3, 3]


def responses(messages):
    """Each call sends only what is new, under instructions of its own."""
    return [
        RecordedCall(
            f"line {n}",
            (system(f"Call {n}"), *messages[2 * n : 2 * n + 2]),
            response_id=f"r{n}",
            previous_response_id=f"r{n - 1}" if n else None,
        )
        for n in range(len(messages) // 2)
    ]


def test_a_call_gets_the_history_of_the_response_that_it_names():
    messages = exchange("a") + exchange("b")
    [turns] = turns_of(Export(responses(messages)[::-1]))
    assert [turn.input.messages for turn in turns] == [(system(f"Call {n}"), *messages[: 2 * n + 1]) for n in range(4)]


def test_a_missing_or_unfit_earlier_call_costs_the_turns_after_it():
    calls = responses(exchange("a") + exchange("b"))
    export = Export([calls[0], *calls[2:]])
    assert (sum(dialogue.turns for dialogue in export.dialogues), export.lost) == (1, {"a missing earlier call": 2})
    unanswered = Export([calls[0], replace(calls[2], previous_response_id="r0")])
    assert [(dialogue.turns, dialogue.lost.turns) for dialogue in unanswered.dialogues] == [(1, 1)]
    circle = Export([replace(calls[0], previous_response_id="r1"), calls[1]])
    assert circle.lost == {"a missing earlier call": 2}


def test_groups_are_joined_only_by_a_conversation_that_spans_them():
    calls = [call for topic in "abcd" for call in calls_of(GREETING + exchange(topic), group=topic)]
    random.Random(0).shuffle(calls)
    assert len({dialogue.group for dialogue in Export(calls).dialogues}) == 4
    first, second = calls_of(exchange("e"))
    dialogues = Export([*calls, replace(first, group="a"), replace(second, group="b")]).dialogues
    assert len({(dialogue.group, dialogue.phase_hash) for dialogue in dialogues}) == 3
    ungrouped = Export(replace(call, group=None) for call in (*calls, first, second)).dialogues
    assert {dialogue.origin for dialogue in ungrouped} == {dialogue.origin for dialogue in dialogues}


def test_turns_come_in_the_order_of_their_times():
    calls = calls_of(exchange("a")) + calls_of(exchange("b"))
    timed = [replace(c, trace_id="t", time=datetime(2026, 1, 1 + n, tzinfo=UTC)) for n, c in enumerate(calls)]
    [turns] = turns_of(Export(timed[::-1]))
    assert [turn.time.day for turn in turns] == [1, 2, 3, 4]


@pytest.mark.parametrize("call_id", [random_id, lambda _: "call_1"], ids=["random", "numbered"])
@pytest.mark.parametrize("as_snapshots", [False, True])
def test_an_id_that_changes_with_each_call_does_not_split_a_conversation(call_id, as_snapshots):
    calls = [
        call for n in range(5) for call in calls_of(exchange(f"a{n}", call_id(n)) + exchange("b", call_id(-n - 1)))
    ]
    calls = [replace(call, conversation_id=f"row {n}", is_transcript=as_snapshots) for n, call in enumerate(calls)]
    assert sizes(calls) == [4] * 5


def test_the_ids_of_whole_conversations_hold_though_some_begin_like_others():
    whole = [GREETING, *(GREETING + exchange(topic) for topic in "abc"), GREETING + exchange("a")]
    export = Export(transcript(messages, conversation_id=f"c{n}") for n, messages in enumerate(whole))
    assert len({each.phase_hash for each in export.dialogues}) == 5


def test_a_call_that_cannot_be_replayed_does_not_cost_the_others_their_ids():
    whole = [transcript(GREETING + exchange("a") + exchange(n), conversation_id=f"c{n}") for n in range(5)]
    lost = RecordedCall("week.jsonl, line 6", problem="an image", lost_turns=1)
    before, after = ([each.phase_hash for each in Export(calls).dialogues] for calls in (whole, [*whole, lost]))
    assert after[:5] == before and len(set(before)) == 5


def test_a_whole_conversation_with_random_ids_that_is_logged_twice_counts_once():
    assert sizes([transcript(exchange(topic, random_id(topic))) for topic in "abab"]) == [2, 2]
