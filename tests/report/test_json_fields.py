"""Studies under the checker `json`: the result of each field, and the causes of misses."""

import json
from pathlib import Path

from recbench import load
from recbench.report.answer import Answer
from recbench.report.slices import Slices
from tests.support import forge, recbench, run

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
