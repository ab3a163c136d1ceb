"""Recorded traffic from the export to the claim, against a scripted agent."""

import json
from pathlib import Path

import pytest

import recbench
from recbench.core.messages import Message, Request
from recbench.core.row import Row
from recbench.core.values import sha256_text
from recbench.formats.messages import StoredMessages
from recbench.tokens import count_all
from tests.agent import SYSTEM, agent, conversation, record
from tests.scripted import Calls
from tests.support import forge, is_sealed, load, own_system, run, run_with_next_step
from tests.support import recbench as command

TIDY = """
import json

def rewrite(messages):
    for message in messages:
        if message["role"] == "tool":
            message["content"] = json.dumps(json.loads(message["content"]), separators=(",", ":"))
    return messages
"""
FORGETFUL = """
def rewrite(messages):
    results = [message for message in messages if message["role"] == "tool"]
    for message in results[:-1]:
        message["content"] = "(gone)"
    return messages
"""
PRICES = ["model.price_input=2", "model.price_output=8"]


@pytest.fixture
def model(server):
    server.agent = agent
    return server.model()


def sent(rows, cell):
    return [calls[-1]["messages"] for calls in rows[rows.cell == cell].calls]


def results(messages):
    return [message["content"] for message in messages if message["role"] == "tool"]


def test_a_harmless_rewrite_is_picked_and_earns_a_claim(model):
    systems = f"system=raw,{own_system('tidy', TIDY)},{own_system('forgetful', FORGETFUL)}"
    explored = run_with_next_step(*record(140), *model, *PRICES, systems, "policy.margin=0.1")
    assert "system=raw,tidy" in explored.study["next_step"]["arguments"]
    confirmed = command(*explored.study["next_step"]["arguments"]).expect(0)
    [claim] = confirmed.study["claims"]
    assert claim.startswith("tidy takes the recorded action as often as raw, in turns that call a tool")
    [result] = confirmed.study["comparisons"]
    assert result["a_cost"] < 0.9 * result["b_cost"]
    assert result["n"] == 3 * result["groups"]
    assert not result["documents_only"]
    # Three of four turns call a tool, and the fourth has the longest prompt.
    costs = []
    for at in range(2, 9, 2):
        turn = list(map(Message.from_openai, conversation(100)[: at + 1]))
        costs.append(2 * sum(count_all(each.parts) for each in turn[:-1]) + 8 * count_all(turn[-1].parts))
    share = float(claim.partition("75.0% of the turns and ")[2].partition("%")[0])
    assert share == pytest.approx(100 * sum(costs[:3]) / sum(costs), abs=1)
    assert command("verify", confirmed.folder).code == 0


def test_a_rewrite_that_drops_a_needed_result_earns_none(model):
    system = f"system=raw,{own_system('forgetful', FORGETFUL)}"
    outcome = run(*record(140), *model, system, "policy.margin=0.1", "phase=holdout")
    assert outcome.study["claims"] == []
    lost = [row for row in outcome.rows if not row["correct"]]
    assert {(row["cell"], row["labels"]["tool"], row["cause"]) for row in lost} == {
        ("forgetful", "ship", "other_arguments")
    }
    assert len(lost) == outcome.summary["raw"]["n"] / 3


def test_each_kind_of_miss_is_counted_by_the_recorded_tool(model, server):
    by_turn = [Calls("find", {"parcel": -1}), Calls("find", {"parcel": 1}), "Shall I?"]
    server.agent = lambda messages: by_turn[len(results(messages))]
    outcome = run(*record(12), *model, "family.n=6", "--verbose")
    assert [row["cause"] for row in outcome.rows] == ["other_arguments", "wrong_tool", "no_call"] * 2
    [table] = [each for each in recbench.load(outcome.folder)._answer.diagnosis.tables() if "tool" in each.title]
    assert [" ".join(row) for row in table.rows] == [
        "find raw 2 0 2 0 0 0",
        "ship raw 2 0 0 0 2 0",
        "weather raw 2 0 0 2 0 0",
    ]


@pytest.mark.parametrize(("keep", "masked"), [(0, 2), (1, 1), (2, 0), (9, 0)])
def test_mask_history_keeps_the_last_results(model, keep, masked):
    rows = recbench.load(run(*record(12), *model, "system=raw,mask_history", f"system.keep={keep}").folder).rows()
    whole, own = (results(sent(rows, cell)[2]) for cell in ("raw", "mask_history"))
    assert own[masked:] == whole[masked:]
    assert all(len(text) < 50 for text in own[:masked])


def test_a_text_compressor_shortens_each_result_and_nothing_else(model):
    outcome = run(*record(12), *model, "system=raw,truncate,bm25", "budget.active_tokens=40")
    rows = recbench.load(outcome.folder).rows()
    for cell in ("truncate", "bm25"):
        _, second, third = sent(rows, cell)[:3]
        assert third[: len(second)] == second  # so a prompt cache still serves it
        assert all(0 < count_all([text]) <= 40 for text in results(third))
        others = [[each for each in own if each["role"] != "tool"] for own in (third, sent(rows, "raw")[2])]
        assert others[0] == others[1]


def test_a_result_is_summarised_and_paid_for_once(model, server):
    outcome = run(*record(12), *model, "system=summary", "budget.active_tokens=40", "repeats=2")
    assert [len(row["calls"]) for row in outcome.rows[:12]] == [1, 1, 2, 2, 2, 2] * 2
    assert all(row["correct"] for row in outcome.rows)
    assert recbench.load(outcome.folder).verify(replay=1, overrides=[f"model.host={server.host}"])


def test_reported_usage_adds_up_over_parallel_results(model):
    code = (
        "def compress(text, question, budget, report_usage):\n    report_usage(prompt_tokens=7)\n    return text[:30]"
    )
    messages = conversation(1)
    messages[2]["tool_calls"] += messages.pop(4)["tool_calls"]
    Path("week.jsonl").write_text("".join(json.dumps({"id": n, "messages": messages}) + "\n" for n in range(12)))
    rows = run("family=traffic", "family.path=week.jsonl", *model, f"system={own_system('mine', code)}").rows
    assert [(row["reported_usage"] or {}).get("prompt_tokens") for row in rows[:2]] == [None, 14]


def test_a_rewrite_sees_the_turns_of_a_conversation_in_order(model, server):
    code = """
seen = {}

def rewrite(messages):
    assert len(messages) == seen.get(messages[1]["content"], 0) + 2
    seen[messages[1]["content"]] = len(messages)
    return messages
"""
    server.delay_s = 0.01
    outcome = run(*record(40), *model, f"system={own_system('mine', code)}", "family.holdout_share=0.1")
    assert outcome.summary["mine"]["accuracy"] == 1


@pytest.mark.parametrize(
    ("returned", "reason"),
    [
        ("[m for m in messages if not m.get('tool_calls')]", "message 3 is a tool result without its call"),
        ("[m for m in messages if m['role'] != 'tool']", "'call_0' has no result"),
        ("eval(repr(messages).replace('{\"parcel', '{parcel'))", "arguments of find are not a JSON object"),
        ("messages if len(messages) == 2 else []", "no messages"),
        ("messages if len(messages) == 2 else None", "None instead of a list"),
        ("messages + [{'role': 'robot', 'content': ''}] * (len(messages) > 2)", "has a bad role"),
        ("messages + ['text'] * (len(messages) > 2)", "not in OpenAI's form"),
    ],
)
def test_a_history_that_no_provider_takes_is_the_systems_failure(model, server, returned, reason):
    system = own_system("mine", f"def rewrite(messages):\n    return {returned}")
    first, second = run(*record(12), *model, f"system={system}", "family.n=2", code=1).rows
    assert first["correct"]
    assert reason in second["error"]
    assert (second["error_in_system"], second["calls"]) == (True, [])


def test_a_shorter_system_prompt_is_a_side(model):
    outcome = run(*record(12), *model, "prompt.system=null,'Ship parcels.'")
    rows = recbench.load(outcome.folder).rows()
    whole, short = (sent(rows, cell)[0] for cell in rows.cell.unique())
    assert (whole[0]["content"], short[0]["content"], short[1:]) == (SYSTEM, "Ship parcels.", whole[1:])
    assert len(outcome.study["comparisons"]) == 1


def test_the_recorded_constraints_are_sent_again(model, server):
    demands = {"tool_choice": "required", "response_format": {"type": "json_object"}, "parallel_tool_calls": False}
    study = record(12, **demands)
    server.agent = lambda messages: Calls("list_room", {"room": 7}) if len(messages) == 1 else agent(messages)
    run(*study, *model, "system=truncate", "family.n=2")
    assert {key: server.requests[-1][0].get(key) for key in demands} == demands


@pytest.mark.parametrize(
    "overrides", [["system=mask"], ["system=bm25", "system.trigger=always"], ["prompt=step_by_step"]], ids=" ".join
)
@pytest.mark.parametrize("first", ["plan", "run"])
def test_what_cannot_work_on_traffic_is_refused(model, overrides, first):
    assert command(first, *record(12), *model, *overrides, "phase=holdout").code == 2
    assert is_sealed()


def test_a_rewrite_needs_conversations(model):
    for system in ("mask_history", own_system("tidy", TIDY)):
        assert "The items of recovery" in run(*model, f"system={system}", code=2).err.replace("the items", "The items")


def test_the_rows_give_back_what_was_sent_and_hold_each_message_once(model, server):
    outcome = run(*record(12), *model, "system=raw,mask_history", "system.keep=1", "family.n=3")
    calls = [call for own in recbench.load(outcome.folder).rows().calls for call in own]
    assert {json.dumps(results(call["messages"])) for call in calls} == {
        json.dumps(results(body["messages"])) for body, _ in server.requests
    }
    assert all(SYSTEM in call["prompt"] and len(call["tools"]) == 3 for call in calls)
    stored = {path.name: path.read_text() for path in outcome.folder.glob("*.json*")}
    assert {name: text.count(SYSTEM) for name, text in stored.items() if SYSTEM in text} == {"messages.jsonl": 1}


def _handicapped(study, rows):
    """Takes the user's message out of the reference's request."""
    request = Row.model_validate(rows[2]).calls[0].as_request()
    shorter = Request((request.messages[0], *request.messages[2:]), request.tools)
    texts = dict.fromkeys(("prompt", "context"), shorter.text)
    rows[2]["calls"][0] |= texts | {"messages": [each.plain() for each in shorter.messages]}
    rows[2]["calls"][0]["prompt_sha256"] = shorter.sha256
    return "row 3 (raw", "calls.0.prompt_sha256"


def _masked_less(study, rows):
    rows[5]["calls"] = rows[2]["calls"]
    return "row 6 (mask_history", "calls.0.prompt_sha256"


def _with_a_better_action(study, rows):
    rows[5] |= {"tool_calls": rows[2]["tool_calls"], "score": 1.0, "correct": True}
    return "row 6 (mask_history", "tool_calls"


def _with_another_recorded_action(study, rows):
    rows[5]["expected_calls"] = rows[0]["expected_calls"]
    return "row 6 (mask_history", "expected_calls"


def _covering_more(study, rows):
    study["protocol"]["families"]["traffic"]["coverage"]["unscored"]["turns"] = 0
    return "family traffic", "coverage"


@pytest.mark.parametrize(
    "change", [_handicapped, _masked_less, _with_a_better_action, _with_another_recorded_action, _covering_more]
)
def test_a_forgery_is_refused(model, change):
    folder = run(*record(12), *model, "system=raw,mask_history", "system.keep=1", "family.n=3").folder
    study, rows = load(folder)
    rows = json.loads(json.dumps(list(map(StoredMessages(folder / "messages.jsonl").unpacked, rows))))
    forge(folder, study, rows)
    assert recbench.load(folder).verify()
    where, key = change(study, rows)
    forge(folder, study, rows)
    assert any(where in line and key in line for line in recbench.load(folder).verify().failures)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data.replace(b"Follow the rules", b"Ignore the rules"),
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"[null,0]", b"[%6d]" % 0),
        lambda data: data.replace(b"[null,0]", b"[%4d,0]" % data.index(b"[null,0]")),
        lambda data: None,
    ],
    ids=["edited", "cut", "no link", "circle", "missing"],
)
def test_damaged_messages_do_not_verify(model, damage):
    folder = run(*record(12), *model, "family.n=3").folder
    data = damage((file := folder / "messages.jsonl").read_bytes())
    file.write_bytes(data) if data else file.unlink()
    outcome = command("verify", folder)
    assert outcome.code in (1, 2)
    assert "Traceback" not in outcome.err


def test_a_gate_knows_how_much_a_system_removes(model):
    gate = [*record(12), *model, "system=raw,mask_history", "regression.against_raw=true", "regression.margin=0.5"]
    assert run(*gate, "system.keep=1").study["regressions"] == []
    assert "removes only 0.0%" in run(*gate, "system.keep=5", code=3).study["regressions"][0]


def test_a_turn_that_was_regenerated_counts_in_the_comparison_too(model):
    record(1)
    first = json.loads(Path("week.jsonl").read_text().splitlines()[0]) | {"conversation_id": "c"}
    again = json.loads(json.dumps(first).replace('"name": "find", "arguments"', '"name": "weather", "arguments"'))
    Path("week.jsonl").write_text(f"{json.dumps(first)}\n{json.dumps(again)}")
    study = ["family=traffic", "family.path=week.jsonl", "family.holdout_share=0.001", "system=raw,mask_history"]
    [result] = run(*study, *model).study["comparisons"]
    assert (result["n"], result["groups"], result["a_score"]) == (2, 1, 0.5)


def rewritten(change):
    """Changes each line of the export."""
    lines = [change(json.loads(line)) for line in Path("week.jsonl").read_text().splitlines()]
    Path("week.jsonl").write_text("\n".join(map(json.dumps, lines)))


def number_of(line):
    return int(line["request"]["messages"][1]["content"].split()[-1].rstrip("."))


def test_used_conversations_stay_used_under_other_ids(model):
    study = [*record(80), *model, "system=raw,mask_history", "policy.margin=0.2", "phase=holdout"]
    rewritten(
        lambda line: json.loads(json.dumps(line).replace("call_", f"call_{sha256_text(str(number_of(line)))[:20]}"))
    )
    assert run(*study).study["claims"]
    rewritten(lambda line: line | {"session_id": f"s{number_of(line)}"})
    [result] = run(*study).study["comparisons"]
    assert any("already used" in reason for reason in result["withheld"])


def test_the_share_of_the_bill_goes_by_the_recorded_usage_and_is_a_bound_without_it(model):
    def with_usage(line):
        is_prose = not line["response"]["choices"][0]["message"].get("tool_calls")
        line["response"]["usage"] = {"prompt_tokens": 1000, "completion_tokens": 6000 if is_prose else 0}
        return line

    study = [*record(80), *model, "system=raw,mask_history", "policy.margin=0.2", "phase=holdout"]
    rewritten(with_usage)
    share = run(*study).study["claims"][0].partition("75.0% of the turns and ")[2].partition("%")[0]
    assert 30 < float(share) < 30.5
    with Path("week.jsonl").open("a") as file:
        for number in range(20):
            image = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": f"{number}.png"}}]}
            file.write(
                "\n" + json.dumps({"id": number, "messages": [image, {"role": "assistant", "content": "A cat."}]})
            )
    assert f"of the turns and at most {share}%" in run(*study, "paths.root=other").study["claims"][0]


def test_an_export_of_several_models_says_so(model):
    study = record(12)
    assert "models" not in command("plan", *study, *model).out.partition("The bill")[0]
    rewritten(lambda line: line | {"request": line["request"] | {"model": f"size-{number_of(line) % 2}"}})
    assert "size-0 for 24, size-1 for 24" in command("plan", *study, *model).out


def test_without_the_users_checker_the_verifier_leaves_the_scores_out_and_finds_no_fault(model):
    Path("mine.py").write_text("check = lambda reply, expected: reply == expected")
    study = recbench.load(run(*record(12), *model, "family.n=3", "family.checker=mine.py").folder)
    without = study.verify()
    assert without.missing_code and not without.failures
    assert study.verify(code="mine.py")
