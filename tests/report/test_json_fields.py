"""Studies under the checker `json`: the result of each field, and the causes of misses."""

import json
from pathlib import Path

import pytest

from recbench import load
from recbench.report.answer import Answer
from recbench.report.slices import Slices
from tests.scripted import Calls, completion
from tests.support import REPOSITORY, forge, recbench, run
from tests.test_docs import follow_the_section

TWO_PROMPTS = "family.prompt='{question} full','{question} short'"


def study_of(server, answers, reply, *overrides):
    """`reply` is given an item's answer and the last word of the prompt."""
    rows = [{"question": f"{at} is the order.", "answer": each} for at, each in enumerate(answers)]
    Path("orders.jsonl").write_text("\n".join(map(json.dumps, rows)))
    server.reply = lambda prompt: reply(answers[int(prompt.split()[0])], prompt.split()[-1])
    return run(*server.model(), "family=records", "family.path=orders.jsonl", "family.checker=json", *overrides)


def totals_of(outcome):
    """Gives each slice's right answers and items, for each cell."""
    slices = Slices(load(outcome.folder)._stored, outcome.folder)
    return [{each.value: own for each, own in slices.totals([cell]).items()} for cell in outcome.summary]


def test_a_rare_field_that_a_shorter_prompt_loses_is_named_beside_the_pick(server):
    answers = [{"n": at % 20, "to": {"city": "Oslo"} | ({} if at % 20 else {"floor": 2})} for at in range(80)]

    def reply(answer, prompt):
        return json.dumps(answer if prompt != "short" else answer | {"to": {"city": "Oslo"}}, indent=1)

    prompts = "family.prompt='{question} Give each field of the order in full','{question} short'"
    outcome = study_of(server, answers, reply, prompts, "policy.margin=0.2")
    full, short = totals_of(outcome)
    assert full == dict.fromkeys(["n", "to", "to.city", "no extra field"], (80, 80)) | {"to.floor": (4, 4)}
    assert short == full | {"to": (76, 80), "to.floor": (0, 4)}
    [verdict] = Answer(load(outcome.folder)._stored, outcome.folder).verdicts
    assert "“to.floor” (0% against 100% on 4 items)" in verdict.lines[0]
    assert "“n”" not in verdict.lines[0]


def test_fields_are_read_after_the_marker_and_an_extra_one_spoils_no_other(server):
    def reply(answer, _):
        texts = [json.dumps(answer), json.dumps(answer | {"why": "so"}), "I cannot tell."]
        return f'It may be {{"n": 9}}.\nAnswer:\n```json\n{texts[answer["n"] % 3]}\n```'

    outcome = study_of(server, [{"n": at} for at in range(6)], reply, "prompt=step_by_step")
    assert [row["correct"] for row in outcome.rows] == [True, False, False] * 2
    assert totals_of(outcome) == [{"n": (4, 6), "no extra field": (2, 6)}]


def test_a_reply_that_is_not_json_has_that_cause_unless_the_limit_cut_it(server):
    replies = ['{"n": 0}', '{"n": 7}', 'It is {"n":2}', "", "{n: 4}", completion('{"n": ', "length")]
    outcome = study_of(server, [{"n": at} for at in range(6)], lambda answer, _: replies[answer["n"]])
    causes = [None, "other_value", "not_json", "not_json", "not_json", "token_limit"]
    assert [row["cause"] for row in outcome.rows] == causes
    assert "not JSON, on 3 of 6" in outcome.out + outcome.err
    assert "model.max_new_tokens" in outcome.out + outcome.err
    assert load(outcome.folder).verify()


def test_on_traffic_only_the_turns_in_json_have_fields(server):
    def conversation(n):
        call = {"id": "c", "type": "function", "function": {"name": "look", "arguments": json.dumps({"row": n})}}
        return [
            {"role": "user", "content": f"case {n}"},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": f"found {n}"},
            {"role": "assistant", "content": json.dumps({"n": n, "paid": True})},
        ]

    def reply(prompt):
        kind, _, n = prompt.partition(" ")
        return f'{{"paid": 1, "n": {n}}}' if kind == "found" else "No." if kind == "case" else Calls("look", {})

    Path("t.jsonl").write_text("\n".join(json.dumps({"messages": conversation(n)}) for n in range(30)))
    server.reply = reply
    outcome = run(*server.model(), "family=traffic", "family.path=t.jsonl", "family.checker=json")
    [totals], n = totals_of(outcome), len(outcome.rows) // 2
    assert totals == {"n": (n, n), "no extra field": (n, n)} | dict.fromkeys(["paid", "look", "no tool"], (0, n))
    assert {row["cause"] for row in outcome.rows} == {"no_call", "other_value"}


def test_keys_that_are_data_give_no_slices(server):
    answers = [{"stock": {f"part{at // 3}-{key}": 1 for key in range(30)}} for at in range(12)]
    [totals] = totals_of(study_of(server, answers, lambda answer, _: json.dumps(answer)))
    assert totals.keys() == {"stock", "no extra field"}


def test_spellings_of_one_answer_are_one_constant_reply(server):
    answers = [{"a": 1, "b": 2}, {"b": 2, "a": 1.0}, '{ "a":1e0, "b":2 }', {"a": 3}]
    [entry] = study_of(server, answers, lambda *_: "{}").summary.values()
    assert entry["chance_level"] == 0.75


def test_the_study_is_compared_and_verified_and_a_forged_score_is_refused(server):
    def reply(answer, prompt):
        return json.dumps(answer if prompt == "full" else {"n": str(answer["n"])})

    outcome = study_of(server, [{"n": at} for at in range(4)], reply, TWO_PROMPTS)
    assert [entry["correct"] for entry in outcome.summary.values()] == [4, 0]
    recbench("compare", *(f"{outcome.folder}#{cell}" for cell in outcome.summary)).expect(0)
    assert load(outcome.folder).verify()
    *rows, last = outcome.rows
    forge(outcome.folder, outcome.study, [*rows, last | {"score": 1.0, "correct": True}])
    assert any("row 8" in each and "score" in each for each in load(outcome.folder).verify().failures)


@pytest.mark.real
def test_the_manuals_short_prompt_loses_the_date_and_no_other_field():
    Path("examples").symlink_to(REPOSITORY / "examples")
    full, short = totals_of(follow_the_section("questions", "A shorter prompt", "family.n=3"))
    assert set(full.values()) == {(3, 3)}
    assert {name for name in short if short[name] != full[name]} == {"due"}
