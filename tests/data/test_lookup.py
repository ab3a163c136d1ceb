import csv
import hashlib
import io
import json
import re
import shlex
from collections import Counter
from pathlib import Path

import pytest

from recbench.core.item import Phase
from recbench.data.articles import Articles
from recbench.data.lookup import FirstLookup, Lookup
from recbench.data.readers.log_values import access_fields, text_fields
from recbench.scorers import checkers
from recbench.tokens import count_tokens
from tests import logs
from tests.data.support import family_of, items_from, refusal
from tests.support import recbench, run, shared


def flat(record):
    found = {}
    for name, value in record.items():
        found |= flat(value) if isinstance(value, dict) else {name: value}
    return found


def parse_json(text):
    return [flat(each) for each in json.loads(text, parse_float=str, parse_int=str)]


def parse_access(text):
    records = []
    for client, _, _, time, _, request, _, size, *_ in map(shlex.split, text.splitlines()):
        path = request.split()[1]
        records.append({"client address": client, "timestamp": time[1:], "requested path": path, "response size": size})
    return records


def parse_syslog(text):
    lines = [(line, line.split()) for line in text.splitlines() if not line.startswith(" ")]
    return [
        {"timestamp": line[:15], "process id": words[4][5:-2], "IP address": words[-4], "port": words[-2]}
        for line, words in lines
    ]


# The parsers share nothing with the product's.
FORMATS = {
    "api.json": (logs.nested_json, parse_json),
    "orders.jsonl": (logs.json_lines, lambda text: list(map(json.loads, text.splitlines()))),
    "orders.csv": (logs.table, lambda text: list(csv.DictReader(io.StringIO(text)))),
    "orders.log": (
        logs.logfmt,
        lambda text: [dict(pair.split("=") for pair in shlex.split(line)) for line in text.splitlines()],
    ),
    "access.log": (lambda: logs.access_log(400), parse_access),
    "syslog": (logs.syslog, parse_syslog),
}


def written(name, text=None):
    Path(name).write_text(FORMATS[name][0]() if text is None else text, "utf-8", newline="")
    return name


def items_of(path, phase=Phase.HOLDOUT, **settings):
    return items_from(family_of(str(path), family=Lookup, **settings), phase)


def parts(question):
    return re.fullmatch(r"What is the (.+) of the record whose (.+?) is (.+)\?", question).groups()


def check_truths(items, parse):
    for item in items:
        field, key, value = parts(item.input.question)
        records = parse(item.input.context)
        answers = [record[field] for record in records if record[key] == value]
        assert answers == ([] if item.labels["kind"] == "absent" else [item.expected])
        assert (item.expected == "NOT_FOUND") == (item.labels["kind"] == "absent")
        assert (parts(item.input.first_question)[2] == value) == (item.labels["kind"] == "first")
        counts = Counter(record[field] for record in records if record[field] is not None)
        assert counts[item.expected] < max(counts.values(), default=1) or max(counts.values()) == 1
        [kept] = [record for record in records if record[key] == parts(item.input.first_question)[2]]
        assert (kept.get(field) == item.expected) == (item.labels["kind"] == "first")
    assert {item.labels["kind"] for item in items} == {"later", "first", "absent"}
    assert len({item.sha256 for item in items}) == len(items) > 60


@pytest.mark.parametrize("name", FORMATS)
def test_an_independent_parse_finds_each_truth_again(name):
    items = items_of(written(name), tokens=500)
    check_truths(items, FORMATS[name][1])
    source = Path(name).read_text("utf-8")
    for context in {item.input.context for item in items}:
        assert 250 < count_tokens(context) < 600
        assert all(line in source for line in context.splitlines())
    assert "state" not in {item.labels["field"] for item in items}


RELEASED = {
    "api.json": "576400954137",
    "orders.jsonl": "85666f653483",
    "orders.csv": "56467f536efb",
    "orders.log": "6745da009a0d",
    "access.log": "9b30f147567e",
    "syslog": "e578e3c6ccf4",
}


@pytest.mark.parametrize("family", [FirstLookup, Lookup])
@pytest.mark.parametrize("name", FORMATS)
def test_a_file_that_release_3ddb1c2_read_rightly_gives_the_documents_that_it_gave(name, family):
    read = family(kind="lookup", path=written(name))
    documents = json.dumps([list(read.source(phase)) for phase in Phase], sort_keys=True)
    assert hashlib.sha256(documents.encode()).hexdigest()[:12] == RELEASED[name]


@pytest.mark.parametrize("name", ["kev", "earthquakes"])
def test_the_truths_of_real_responses_are_found_again(name):
    check_truths(items_of(shared(f"data/{name}.json")), parse_json)


def test_no_record_is_in_both_phases_whatever_the_size_and_however_the_log_grows():
    def lines(phase, count, tokens):
        path = written("access.log", logs.access_log(count))
        return {line for item in items_of(path, phase, tokens=tokens) for line in item.input.context.splitlines()}

    development, holdout = lines(Phase.DEVELOPMENT, 300, 400), lines(Phase.HOLDOUT, 500, 900)
    assert len(development) > 50 and len(holdout) > 300
    assert development.isdisjoint(holdout)


def test_a_holdout_that_cuts_the_same_records_anew_makes_no_claim(server):
    arguments = [*server.model(), "family=lookup", f"family.path={written('access.log')}", "family.n=6"]
    run(*arguments, "family.tokens=300")
    assert "can make no claim" not in run(*arguments, "phase=holdout", "family.tokens=9000").err
    assert "can make no claim" in run(*arguments, "phase=holdout", "family.tokens=7000").err


@pytest.mark.parametrize(
    "resave",
    [
        lambda: "\ufeff" + logs.table().replace("\n", "\r\n"),
        lambda: "Orders of October,,,,\n\n" + logs.table(),
        lambda: logs.table() + "\n\n",
    ],
)
def test_a_table_saved_another_way_gives_the_same_items(resave):
    assert items_of(written("other.csv", resave())) == items_of(written("orders.csv"))


@pytest.mark.parametrize(("name", "delimiter"), [("orders.csv", ";"), ("orders.txt", "\t")])
def test_other_separators(name, delimiter):
    items = items_of(written(name, logs.table(delimiter)), tokens=400)
    check_truths(items, lambda text: list(csv.DictReader(io.StringIO(text), delimiter=delimiter)))


def test_a_nul_after_a_value_does_not_stop_a_table_from_being_read():
    assert len(items_of(written("orders.csv", logs.table().replace("regular", "regular\0", 1)))) > 20


def test_plan_shows_the_fields_and_three_questions_that_are_not_the_holdouts():
    out = recbench("plan", "family=lookup", f"family.path={written('api.json')}", "phase=holdout").expect(0).out
    assert "Identified by: order_id" in out and "Asked for: details.city, details.total" in out
    asked = re.findall(r"order_id is (\S+)\?  Answer: ", out)
    assert len(asked) == 3
    assert not any(key in item.input.context for key in asked for item in items_of("api.json"))


def test_keys_override_the_choice():
    items = items_of(written("access.log"), id_field="Response_Size", fields="client address", tokens=400)
    assert {parts(item.input.question)[:2] for item in items} == {("client address", "response size")}
    check_truths(items, parse_access)


def test_a_pattern_names_the_fields_of_any_line():
    path = written("jobs.txt", "".join(f"job j{n} took {n * 37 % 101} s\n" for n in range(200)))
    items = items_of(path, line_pattern=r"job (?P<job>\S+) took (?P<seconds>\d+)", tokens=100)
    pairs = [(parts(item.input.question)[2], item.expected) for item in items if item.expected != "NOT_FOUND"]
    assert pairs and all(int(job[1:]) * 37 % 101 == int(seconds) for job, seconds in pairs)


@pytest.mark.parametrize(
    ("name", "text", "settings", "message"),
    [
        ("a.txt", "It was a dark night.\nNothing happened\n" * 50, {}, "fewer than two fields"),
        ("a.csv", "id,state\n" + "".join(f"r{n},{'ab'[n % 2]}\n" for n in range(99)), {}, "can be guessed"),
        ("a.csv", "".join(f"{n},{n * 7}.5\n" for n in range(99)), {}, "holds values, not names"),
        ("a.json", '{"a": [1, 2]}', {}, "no list of objects"),
        ("a.json", '[{"a": 1},\n{"a": }]', {}, "line 2, is not valid JSON"),
        ("a.json", "[" * 100_000, {}, "nested too deeply"),
        ("a.log", "", {}, "is empty"),
        ("orders.csv", None, {"fields": "cty"}, "Did you mean city?"),
        ("orders.csv", None, {"fields": "order_id"}, "identifies the records"),
        ("orders.csv", None, {"id_field": "state"}, "nothing to ask"),
        ("orders.csv", None, {"records": "data"}, "does not apply"),
        ("orders.csv", None, {"n": 9999}, "Lower family.n"),
        ("syslog", None, {"line_pattern": "(?P<a>xx) (?P<b>yy)"}, "matches no line"),
        ("api.json", None, {"records": "data.item"}, "family.records=data.items"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_or_key_that_gives_nothing_is_refused_with_the_reason(name, text, settings, message):
    assert message in refusal(written(name, text), family=Lookup, **settings)


def test_a_pattern_reaches_the_family_from_the_command_line():
    arguments = ["family=lookup", f"family.path={written('syslog')}", "family.line_pattern='(?P<a>xx) (?P<b>yy)'"]
    assert "matches no line" in recbench("plan", *arguments).expect(2).err


def test_a_sentence_counts_and_a_list_of_all_values_does_not():
    family = Lookup(kind="lookup", path=written("orders.csv"), fields="total")
    items = items_of("orders.csv", fields="total")
    for item in items:
        assert family.judge(item, f"The total is {item.expected}.").correct
        assert not family.judge(item, ", ".join([item.expected, *item.rivals])).correct
        assert family.judge(item, "It was not found.").correct == (item.expected == "NOT_FOUND")


@pytest.mark.parametrize(
    ("reply", "expected", "is_right"),
    [
        ("It is **/api**.", "/api", True),
        ("It is /api/users", "/api", False),
        ("It is /v2/api", "/api", False),
        ("web1-backup", "web1", False),
        ("From 10.0.0.5:51234", "10.0.0.5", True),
        ("At Oct 10 13:00:00 it was 5", "5", True),
        ("5 or 10", "5", False),
        ("It is Windows Server", "Windows Server", True),
        ("It is Windows Server", "Windows", False),
    ],
)
def test_the_value_must_stand_alone(reply, expected, is_right):
    key, rivals = "Oct 10 13:00:00", ["10", "Windows", "Windows Server"]
    check = checkers.make_checker("value", rivals=rivals, question=f"What of {key}?", key=key)
    assert check(reply, expected).correct == is_right


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        ("saved Order(id=170, city=Los Angeles, total=3.5)", {"id": "170", "total": "3.5"}),
        ("done id=242,user=carol,ms=350.", {"id": "242", "user": "carol", "ms": "350"}),
        ("failed msg=Out of memory", {}),
        ("from city=Lima, Peru", {}),
        ("src=10.0.2.29 dest 10.1.33.98", {}),
        ("from 10.0.1.19 to /10.1.19.39:80", {}),
        ("upgraded to version 1.0.10.10", {}),
        ("up ver=1.8.0.3", {"ver": "1.8.0.3"}),
        ("01/31/2026 02:00:02 AM started", {"timestamp": "01/31/2026 02:00:02 AM"}),
        ("day 7 02:00:02 INFO app: from 10.0.0.1 to 10.0.0.2", {"time": "02:00:02", "level": "INFO"}),
    ],
)
def test_a_text_line_has_only_the_fields_that_are_certain(line, fields):
    assert text_fields(line) == fields


def test_a_proxy_is_not_taken_for_the_client():
    assert access_fields('192.0.2.1, 192.0.2.9 - - [10/Oct/2026:10:00:00 +0000] "GET / HTTP/1.1" 200 5') == {}


def test_a_question_names_a_field_in_full_where_its_last_part_is_unclear():
    rows = [{"No.": f"A{n}x", "author": {"name": f"n{n * 7}q"}, "labels": [{"name": "bug"}]} for n in range(99)]
    items = items_of(written("issues.json", json.dumps(rows)), tokens=300)
    assert {parts(item.input.question)[:2] for item in items} == {("author.name", "No.")}


def test_without_retrieval_mask_shows_nothing_so_the_best_guess_is_the_floor(server):
    server.reply = lambda _: "NOT_FOUND"
    path = written("orders.csv", logs.table())
    items = ["family=lookup", f"family.path={path}", "family.tokens=200", "phase=holdout"]
    outcome = run(*server.model(), "system=mask", "system.trigger=never", *items)
    answers = Counter(row["expected"] for row in outcome.rows)
    assert answers.most_common(1)[0][0] == "NOT_FOUND"
    assert outcome.summary["mask(trigger=never)"]["accuracy"] == pytest.approx(1 / 6, abs=0.02)
    assert not any(row["expected"] in row["calls"][0]["prompt"] for row in outcome.rows if not row["correct"])


def test_a_lookup_study_reruns_from_its_protocol(server):
    first = run(*server.model(), "family=lookup", f"family.path={written('orders.jsonl')}")
    [protocol] = Path("protocols").glob("*.yaml")
    assert run("rerun", protocol).study["protocol_sha256"] == first.study["protocol_sha256"]


def test_articles_are_compressed_for_one_question_and_asked_others(server):
    data = json.loads(shared("data/xquad.en.json").read_bytes())["data"]
    truths = {qa["id"]: qa["answers"][0]["text"] for each in data for part in each["paragraphs"] for qa in part["qas"]}
    family = family_of(shared("data/xquad.en.json"), family=Articles, questions=2)
    items = [item for phase in Phase for item in items_from(family, phase)]
    assert all(truths[item.id] == item.expected in item.input.context for item in items)
    assert all(item.input.first_question not in (None, item.input.question) for item in items)
    assert Counter(item.labels["title"] for item in items) == {each["title"]: 2 for each in data}
    rows = run(*server.model(), "family=xquad", f"family.path={shared('data')}", "family.n=3").rows
    assert [row["expected"] for row in rows] == [truths[row["item_id"]] for row in rows] != []
