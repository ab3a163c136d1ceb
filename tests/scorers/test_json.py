"""The checker `json`, and the answers that a file gives it."""

import json
import random

import pandas
import pytest

import recbench
from recbench.core.messages import ToolCall
from recbench.data.base import meaning_of
from recbench.data.records import FirstRecords, Records
from recbench.scorers.json_values import by_value, field_results, is_object_or_array
from tests.data.support import answers, read, refusal

DEEP = "[" * 100_000 + "]" * 100_000


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (' {"b" : [1.0, 1e0, 10E-1],\n"a": "\\u00e9"} ', '{"a": "é", "b": [1, 1, 1]}'),
        ('```json\n{"a": 1}\n```', '{"a": 1}'),
        ('```JSON {"a": 1}```\n', '{"a": 1}'),
        ('```javascript\r\n{"a": 1}\r\n```', '{"a": 1}'),
        ('````\n{"a": "```"}\n````', '{"a": "```"}'),
        ("~~~\n[]\n~~~", "```json\n[]\n```"),
        ("[-0.0, 1200, 0.10]", "[0, 1.2e3, 0.1]"),
        ("10e999999999", "1e1000000000"),
        ("1" + "0" * 5000, "1e5000"),
        ("null", "null"),
    ],
)
def test_spellings_of_one_value_are_right(reply, expected):
    assert recbench.check("json", reply, expected)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('{"a": 1}', '{"a": 1, "b": null}'),
        ('{"a": 1, "b": null}', '{"a": 1}'),
        ("[2, 1]", "[1, 2]"),
        ("[true]", "[1]"),
        ("[false]", "[0]"),
        ('["1"]', "[1]"),
        ('["oslo"]', '["Oslo"]'),
        ("[]", "{}"),
        ("[9007199254740993]", "[9007199254740992.0]"),
        ("[0.1000000000000000000000000000000000000001]", "[0.1]"),
        ("[1e400]", "[1e401]"),
        ("[1e-99999999999999999999999]", "[0]"),
        ("[1e99999999999999999999999]", "[1]"),
        ("[NaN]", "[null]"),
        ('{"a": 2, "a": 1}', '{"a": 1}'),
        ("{'a': 1}", '{"a": 1}'),
        ('{"a": 1,}', '{"a": 1}'),
        ('{"a": 1} {"a": 2}', '{"a": 1}'),
        ('It is not this:\n```json\n{"a": 1}\n```', '{"a": 1}'),
        ('```json\n{"a": 1}\n```\n```json\n{"a": 1}\n```', '{"a": 1}'),
        ("", "null"),
        pytest.param(DEEP, "[]", id="deep"),
        pytest.param("`" * 1_000_000, "[]", id="backticks"),
    ],
)
def test_another_value_is_wrong_and_so_is_what_is_not_json(reply, expected):
    assert not recbench.check("json", reply, expected)


def test_the_expected_answer_may_be_a_python_value():
    assert recbench.check("json", '{"b": [1.0, null], "a": 0.1}', {"a": 0.1, "b": [1, None]})
    assert recbench.score("json", "[1]", [True]) == 0
    for checker, reply, expected in [
        ("json", "{}", "Oslo"),
        ("json", "[]", [float("nan")]),
        ("json", "[]", {1, 2}),
        ("json", {}, {}),
        ("exact", "{}", {}),
    ]:
        with pytest.raises(recbench.UsageError):
            recbench.check(checker, reply, expected)


@pytest.mark.parametrize(
    ("change", "wrong"),
    [
        ({}, set()),
        ({"paid": 1}, {"paid"}),
        ({"note": "Hello"}, {None}),
        ({"to": {"city": "Oslo"}}, {"to", "to.zip"}),
        ({"to": None}, {"to", "to.city", "to.zip"}),
        ({"to.city": "Bergen"}, {'"to.city"'}),
        ({"lines": [{"n": 1.0, "sum": "5"}, {"n": 2}]}, {"lines", "lines[].sum"}),
        ({"lines": [{"n": 1}, {"n": 2, "sum": 5}]}, {"lines", "lines[].sum"}),
        ({"lines": [{"n": 1, "sum": 5}]}, {"lines", "lines[].n"}),
    ],
)
def test_each_field_has_its_own_result(change, wrong):
    order = {"paid": True, "to": {"city": "Oslo", "zip": None}, "to.city": "", "lines": [{"n": 1, "sum": 5}, {"n": 2}]}
    results = field_results(json.dumps(order | change), json.dumps(order))
    assert len(results) == 9
    assert {path for path, is_right in results.items() if not is_right} == wrong
    assert not any(field_results("Sorry.", json.dumps(order)).values())


def test_the_spelling_keeps_the_value_of_random_json():
    rng = random.Random(0)

    def value(depth):
        kind = rng.randrange(5 if depth else 3)
        if kind < 3:
            return [rng.choice([True, False, None, "", 'é"\n']), rng.randrange(-(10**9), 10**9), rng.random()][kind]
        parts = [value(depth - 1) for _ in range(rng.randrange(4))]
        return parts if kind == 3 else dict(zip(rng.sample("abcd", 4), parts, strict=False))

    for each in (value(3) for _ in range(500)):
        assert json.loads(by_value(json.dumps(each))) == each
        assert by_value(json.dumps(each)) == by_value(json.dumps(each, indent=2, sort_keys=True, ensure_ascii=False))


def test_only_an_object_or_array_makes_a_recorded_reply_json():
    assert all(map(is_object_or_array, ["{}", " [1]", '```json\n{"a": 1}\n```']))
    assert not any(map(is_object_or_array, ["42", '"Yes"', "[1] is the source", "[NaN]", "", DEEP]))


def test_tool_calls_are_compared_by_the_same_rule():
    first, second, third = (
        meaning_of(ToolCall(name="pay", arguments=text))
        for text in ('{"to": "A", "sum": 100.0, "fee": 0.50}', '{"fee":0.5,"sum":1e2,"to":"A"}', "{broken")
    )
    assert first == second == ("pay", '{"fee":0.5,"sum":100,"to":"A"}')
    assert third == ("pay", "{broken")


VALUES = [
    {"text": "K4"},
    {"text": [], "answer_start": []},
    ["a", "b"],
    [],
    {"answers": [1, "1", 1.5, True, None], "note": "so\n#### 12"},
    [{"question": "Why?", "answer": "So."}],
]


@pytest.mark.parametrize("form", ["jsonl", "json", "csv", "xlsx", "parquet"])
def test_each_answer_of_a_file_is_one_value(form, capsys):
    cells = VALUES if "json" in form else list(map(json.dumps, VALUES))
    frame = pandas.DataFrame({"question": [f"q{at}" for at in range(len(cells))], "answers": cells, "title": "T"})
    if "json" in form:
        frame.to_json(f"t.{form}", orient="records", lines=form == "jsonl")
    else:
        getattr(frame, "to_excel" if form == "xlsx" else f"to_{form}")(f"t.{form}", index=False)
    records = read(f"t.{form}", checker="json")
    assert [[json.loads(text) for text in each["answers"]] for each in records] == [[each] for each in VALUES]
    assert not any("group" in each for each in records)
    assert "Warning" not in capsys.readouterr().err


def test_numbers_keep_their_type_and_digits_also_under_a_path():
    text = '{"question": "q", "gold": {"value": {"a": 1.10, "b": "7", "c": 7, "d": 12345678901234567890.5}}}'
    found = answers("t.jsonl", text, checker="json", columns={"answer": "gold.value"})
    assert found == [['{"a":1.1,"b":"7","c":7,"d":12345678901234567890.5}']]


def test_parquet_structs_are_read_with_a_warning_about_absent_fields(capsys):
    pandas.DataFrame({"question": ["a", "b"], "answer": [{"n": 1, "tags": ["x"]}, {"n": 2}]}).to_parquet("t.parquet")
    assert answers("t.parquet", checker="json") == [['{"n":1,"tags":["x"]}'], ['{"n":2,"tags":null}']]
    assert "1 rows with a null field" in capsys.readouterr().err


@pytest.mark.parametrize("answer", ['"Oslo"', '{"a": NaN}', "\"{'a': 1}\""])
def test_an_answer_that_is_not_json_is_refused_with_its_row(answer):
    text = f'{{"question": "a", "answer": {{}}}}\n{{"question": "b", "answer": {answer}}}'
    assert "line 2" in refusal("t.jsonl", text, checker="json")


def test_settings_that_would_split_a_value_are_refused():
    for family, settings in [(FirstRecords, {}), (Records, {"separator": ","})]:
        with pytest.raises(ValueError, match="one value"):
            family(kind="records", checker="json", **settings)
