"""Records that hold lists of questions, and the other columns that a study keeps."""

import json
from pathlib import Path

import pandas
import pytest

from recbench.core.item import Phase
from recbench.data.records import ThirdRecords
from tests.data.support import family_of, items_from, read, refusal
from tests.support import REPOSITORY, own_items, recbench, run

CASES = REPOSITORY / "tests/cases"


def asked(*names):
    return [{"question": f"{name}?", "answer": name.upper()} for name in names]


def items(data, name="t.json", **settings):
    return items_from(family_of(name, data, **settings))


def scored(server, name, *overrides):
    outcome = run(*server.model(), "family=records", f"family.path={CASES / name}", *overrides)
    recbench("verify", outcome.folder).expect(0)
    return outcome.rows


def test_nested_questions_are_asked_on_their_records_table_and_paragraphs(server):
    def from_the_table(prompt):
        context = json.JSONDecoder().raw_decode(prompt, prompt.index('{"table"'))[0]
        assert list(context) == ["table", "paragraphs"]
        _, now, before = context["table"]["table"][1]
        return now if "in 2031" in prompt else str(int(now) - int(before))

    server.reply = from_the_table
    rows = scored(server, "nested_questions.json")
    assert [(row["expected"], row["score"]) for row in rows] == [("50", 1), ("10", 1), ("51", 1), ("11", 1)]
    assert rows[0]["group"] == rows[1]["group"] != rows[2]["group"] == rows[3]["group"]


def test_boolean_answers_are_asked_on_their_passage_and_take_yes_or_no(server):
    server.reply = lambda prompt: "Yes" if "is open" in prompt or "Gate 4" in prompt else "No."
    assert [row["score"] for row in scored(server, "boolean_answers.jsonl")] == [1, 1, 1, 1, 0, 1]


def test_chinese_answers_are_graded_by_their_characters(server):
    replies = {"1号": "蓝河大桥。", "2号": "南门仓库东侧", "3号": "「西山车站」", "4号": "不知道"}
    server.reply = lambda prompt: next(reply for car, reply in replies.items() if car in prompt)
    assert [row["score"] for row in scored(server, "chinese.jsonl", "family.checker=f1")] == [1, 0.8, 1, 0]


def test_earlier_versions_read_these_files_as_they_did():
    assert {each["context"] for each in read(CASES / "boolean_answers.jsonl", family=ThirdRecords)} == {""}
    assert "has no questions" in refusal(CASES / "nested_questions.json", family=ThirdRecords)
    assert read("t.json", {"context": "c", "questions": asked("a")}, family=ThirdRecords)[0]["context"] == ""


@pytest.mark.parametrize("layout", ["list", "wrapped", "by_name", "lines", "parquet", "parallel", "mapped"])
def test_records_are_read_whatever_their_layout_and_names(layout):
    def record(text, *names):
        if layout == "parallel":
            return {
                "report": text,
                "questions": [f"{name}?" for name in names],
                "answers": list("".join(names).upper()),
            }
        own = [{"q": f"{name}?", "a": name.upper()} for name in names] if layout == "mapped" else asked(*names)
        return {"by": f"{len(names)}@example.org", "report": text, "tasks": own}

    records = [record("It rained.", "a", "b"), record("Nobody asked."), record("It snowed.", "c")]
    pandas.DataFrame(records).to_parquet("t.parquet")
    data = {
        "wrapped": {"version": "The first one.", "data": records},
        "by_name": dict(enumerate(records)),
        "lines": "\n".join(map(json.dumps, records)),
        "parquet": Path("t.parquet").read_bytes(),
    }.get(layout, records)
    found = items(data, "t.data", columns={"question": "q", "answer": "a"} if layout == "mapped" else {})
    assert [(each.input.context, each.input.question, each.targets, each.labels) for each in found] == [
        ("It rained.", "a?", ("A",), {}),
        ("It rained.", "b?", ("B",), {}),
        ("It snowed.", "c?", ("C",), {}),
    ]
    assert found[0].group_name == found[1].group_name != found[2].group_name


def test_a_context_has_the_records_documents_and_no_answer_or_address():
    record = {
        "title": "Depot",
        "mail": "ada@example.org",
        "authors": [{"mail": "ada@example.org"}],
        "customer": {"mail": "ada@example.org", "note": "Called twice."},
        "address": "12 Long Street, Flat 4, Springfield, IL",
        "evidence": "There are four.",
        "stock_table": {"rows": [{"label": "pen", "n": 4}], "answer_key": ["A", "B"]},
        "text": "Counted",
        "solutions": ["It is A.", "It is B."],
        "questions": asked("a", "b"),
    }
    for data in (record, [record]):
        [context] = {each.input.context for each in items(data)}
        assert json.loads(context) == {"stock_table": {"rows": [{"label": "pen", "n": 4}]}, "text": "Counted"}
    assert items([record], columns={"context": "title,text"})[0].input.context == "Depot\n\nCounted"
    assert items([record | {"context": "Own"}])[0].input.context == "Own"
    unnamed = {"log": "It rained.", "cc": [{"mail": "ada@example.org"}], "questions": asked("a")}
    assert items([unnamed])[0].input.context == "It rained."
    assert "could be about log or remark" in refusal("t.json", [unnamed | {"remark": "Called twice."}])


def test_a_record_without_one_context_is_still_one_group_on_one_side():
    records = [{"questions": [each | {"id": at} for at, each in enumerate(asked(f"a{k}", f"b{k}"))]} for k in range(20)]
    found = items(records)
    assert (len({each.id for each in found}), len({each.group_name for each in found})) == (40, 20)
    sides = [
        {each.expected for each in items_from(family_of("t.json", order, holdout_share=0.5), Phase.HOLDOUT)}
        for order in (records, records[::-1])
    ]
    assert sides[0] == sides[1] == {letter + each[1:] for each in sides[0] for letter in "AB"}


def test_an_object_around_plain_rows_is_no_record():
    found = items({"description": "Our own questions.", "questions": asked("a", "b")})
    assert [(each.input.context, each.group) for each in found] == [("", None)] * 2


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"easy": asked("a"), "hard": asked("b")}, "could be 'easy' or 'hard'"),
        ({"questions": [{"question": "a?", "gold": "A"}]}, "family.columns.answer=NAME"),
        ({"questions": [*asked("a"), {"question": "b?"}], "answers": ["A"]}, "record 1, question 2, has no column"),
        ({"questions": ["a?", "b?"], "answers": ["A"]}, "not an object"),
    ],
)
def test_a_record_that_cannot_be_read_is_refused(record, message):
    assert message in refusal("t.json", [record])


def kept(rows, **settings):
    return {name for item in items(rows, **settings) for name in item.labels}


def test_a_column_is_kept_if_its_few_values_each_recur_on_several_documents():
    def row(k):
        others = {"Topic": k % 2, "owner": k // 3, "serial": k, "one": "x", "rare": k > 0, "mail": f"{k % 2}@a.org"}
        return {"context": f"Text {k // 3}", "question": f"{k}?", "answer": k, **others}

    rows = [row(k) for k in range(12)]
    assert kept(rows) == {"Topic"}
    assert kept(rows[:3]) == set()
    assert kept([*rows, rows[0] | {"question": "More?", "Topic": " 0."}]) == {"Topic"}
    assert kept([each | {"context": "The only one"} for each in rows]) == {"Topic", "owner"}
    assert kept([each | {"split": "test" if at else "dev"} for at, each in enumerate(rows)]) == {"Topic"}
    assert kept(rows, keep_columns=True) == {"Topic", "owner", "serial", "one", "rare", "mail"}
    assert kept(rows, keep_columns=False) == kept(rows, keep_columns=[]) == set()
    assert kept(rows, keep_columns=["mail", "topic"]) == {"mail", "Topic"}
    assert "'email', which is not among" in refusal("t.json", keep_columns="topic,email")
    assert "'email', which is not among" in refusal("t.json", asked("a"), keep_columns="email")


def test_an_unused_column_is_nowhere_unless_it_is_named(server):
    file = own_items(
        *(f"c{k},q,a,t{k % 2},ada{k}@example.org" for k in range(6)), header="context,question,answer,topic,mail"
    )
    outcome = recbench(*server.model(), *file).expect(0)
    stored = {
        folder: [each.read_bytes() for each in Path(folder).rglob("*") if each.is_file()]
        for folder in ("protocols", "outputs", "mlruns")
    }
    assert all(stored.values())
    assert not any(b"example.org" in each for files in stored.values() for each in files)
    assert "example.org" not in outcome.out + outcome.err
    assert outcome.rows[0]["labels"] == {"topic": "t0"}
    for names in ("mail,topic", "[mail,topic]", "True"):
        named = run(*server.model(), *file, f"family.keep_columns={names}")
        assert named.rows[0]["labels"] == {"topic": "t0", "mail": "ada0@example.org"}
        assert named.study["protocol_sha256"] == outcome.study["protocol_sha256"]


def test_a_file_that_an_earlier_version_divided_does_not_keep_a_nested_one_from_running(server):
    divided = [*server.model(), "family.holdout_share=0.01"]
    run(*divided, *own_items("c,q,a"), "family.items_version=3")
    assert len(run(*divided, "family=records", f"family.path={CASES / 'nested_questions.json'}").rows) == 4


def test_squads_own_f1_runs_and_is_reported(server):
    server.reply = lambda _: "pier K4"
    outcome = recbench(*server.model(), *own_items("c,q,K4"), "family.checker=squad_f1", "tracking.enabled=false")
    assert outcome.expect(0).rows[0]["score"] == pytest.approx(2 / 3)
    assert "squad_f1" in (outcome.folder / "report.html").read_text()
