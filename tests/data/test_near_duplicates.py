import json
import random
import string
import subprocess
import sys
import uuid
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from recbench.core.item import Phase
from recbench.data.records import ThirdRecords
from tests.data.support import family_of, items_from
from tests.engine.doors import door_rows, only_comparison, read_the_code
from tests.support import load, own_items, run

TERMS = " ".join(f"Clause {number} of the terms applies to every order." for number in range(40))
STATES = ("paid", "due", "void")


def moment(rng):
    return datetime(2024, 1, 1) + timedelta(seconds=rng.randrange(30_000_000))


STAMPS = {
    "uuid": lambda rng: f"{uuid.UUID(int=rng.getrandbits(128))} {moment(rng).isoformat()}Z",
    "hex": lambda rng: f"[{rng.getrandbits(32):08x}] {moment(rng):%b %e %H:%M:%S}",
    "number": lambda rng: f"Request {rng.randrange(10_000)} at {moment(rng):%d/%b/%Y:%H:%M:%S +0000}",
    "prefix": lambda rng: f"req-{rng.randrange(10_000)} ({moment(rng):%a, %d %b %Y %I:%M %p})",
    "json": lambda rng: json.dumps({"requestId": "".join(rng.sample("ghijklmn", 6)), "ts": moment(rng).timestamp()}),
    "bare": lambda rng: f"#{rng.randrange(10**6, 10**9)} {moment(rng):%d.%m.%Y} 10.0.{rng.randrange(256)}.1",
}


def row(context, answer, question="What is the code?"):
    return {"context": context, "question": question, "answer": str(answer)}


def copies(documents, each, stamp="uuid", seed=0, lines=1):
    rng = random.Random(seed)
    return [
        row("\n".join(f"{STAMPS[stamp](rng)} The door has code {1000 + number}." for _ in range(lines)), 1000 + number)
        for number in documents
        for _ in range(each)
    ]


def prose(seed):
    rng = random.Random(seed)
    return ["".join(rng.choices("ghijklmnop", k=5)) for _ in range(200)]


def groups(rows, **settings):
    return [item.group_name for item in items_from(family_of("t.json", rows, **settings))]


def in_runs(names, length):
    """True if each run of that length is one group of its own."""
    return names == [name for name in dict.fromkeys(names) for _ in range(length)]


def write(rows, name="t.json"):
    Path(name).write_text(json.dumps(rows))
    return ["family=records", f"family.path={name}"]


@pytest.mark.parametrize("lines", [1, 50])
@pytest.mark.parametrize("stamp", STAMPS)
def test_copies_are_one_group_and_documents_on_one_template_are_not(stamp, lines, capsys):
    assert in_runs(groups(copies(range(20), 1, stamp, lines=lines)), 1)
    assert not capsys.readouterr().err
    assert in_runs(groups(copies(range(20), 5, stamp, lines=lines)), 5)
    assert "100 contexts" in capsys.readouterr().err


def test_copies_are_one_group_whatever_each_is_asked():
    rows = [each | {"question": f"Question {at}?", "answer": f"a{at}"} for at, each in enumerate(copies(range(3), 4))]
    assert in_runs(groups(rows), 4)


def test_copies_that_differ_in_a_few_words_are_one_group():
    rows = [row(" ".join([f"web-{copy}", *prose(number)]), number) for number in range(20) for copy in range(5)]
    assert in_runs(groups(rows), 5)
    assert groups(rows[::-1]) == groups(rows)[::-1]


@pytest.mark.parametrize(
    "document",
    [
        lambda n: row(f"{TERMS} Invoice {n} has the total {100 + n}. {TERMS}", 100 + n),
        lambda n: row(f"{TERMS} Invoice {n} over {100 + n} is {STATES[n % 3]}.", STATES[n % 3]),
        lambda n: row(f"{TERMS} Invoice {n} is paid.", "paid", f"Is invoice {n} paid?"),
        lambda n: row(f"{TERMS} The amount is {500_000 + n}.", "yes" if n > 20 else "no"),
        lambda n: row(f"Opened at 10:00, closed at 10:{n:02}.", "late" if n > 30 else "in time"),
        lambda n: row(f"The commit is {n:07}f.", f"{n:07}f", f"Question {n}?"),
    ],
    ids=["total", "few_answers", "own_question", "long_number", "time", "id_as_answer"],
)
def test_different_facts_on_one_template_stay_apart(document):
    assert in_runs(groups([document(number) for number in range(40)]), 1)


HEADS = {
    "ticket": lambda rng: f"Ticket #{rng.randrange(4000, 9000)}",
    "bare_ticket": lambda rng: f"Ticket {rng.randrange(9000)}",
    "duration": lambda rng: f"request {uuid.UUID(int=rng.getrandbits(128))} took {rng.randrange(999)} ms",
    "uptime": lambda rng: f"[{rng.random() * 9999:.6f}]",
    "date": lambda rng: f"{rng.randrange(4, 21)}th {rng.choice(['March', 'April'])} 2026",
    "nanoid": lambda rng: "".join(rng.choices(string.ascii_letters + string.digits + "_-", k=21)),
    "name": lambda rng: f"From {''.join(rng.sample('qrstuvwxyz', 6))} after {rng.random():.2f} s",
}
PREAMBLE = " ".join(prose("preamble")[:150])


def classified(head, documents=range(20), each=10, preamble="", words=40, seed=0):
    """Returns copies of documents in two classes, which differ in their heads."""
    rng = random.Random(seed)
    return [
        row(f"{preamble} {HEADS[head](rng)} {' '.join(prose(number)[:words])}", ["yes", "no"][number % 2])
        for number in documents
        for _ in range(each)
    ]


@pytest.mark.parametrize("preamble", ["", PREAMBLE], ids=["plain", "preamble"])
@pytest.mark.parametrize("head", HEADS)
def test_a_class_has_several_documents_and_each_has_its_copies(head, preamble):
    rows = classified(head, preamble=preamble)
    assert in_runs(groups(rows), 10)
    assert groups(rows[::-1]) == groups(rows)[::-1]


@pytest.mark.parametrize("step", [1, 2], ids=["two_classes", "one_class"])
@pytest.mark.parametrize("head", HEADS)
def test_short_bodies_under_one_preamble_stay_apart(head, step):
    assert in_runs(groups(classified(head, range(0, 200, step), 1, PREAMBLE, words=4)), 1)


@pytest.mark.parametrize("head", ["ticket", "duration"])
@pytest.mark.parametrize("spoil", [str.title, {"yes": "no", "no": "yes"}.get], ids=["spelling", "mislabelled"])
def test_one_odd_answer_leaves_a_group_whole(head, spoil):
    rows = classified(head)
    rows[::10] = [each | {"answer": spoil(each["answer"])} for each in rows[::10]]
    assert in_runs(groups(rows), 10)


@pytest.mark.parametrize("least", [100, 500_000])
def test_a_rare_class_shows_that_the_numbers_are_facts(least):
    assert in_runs(groups([row(f"{PREAMBLE} The amount is {least + n}.", n < 2) for n in range(40)]), 1)


def test_a_field_on_every_line_is_one_difference_and_four_fields_are_facts():
    rng = random.Random(0)

    def log(number):
        return "\n".join(f"the step {word} took {rng.randrange(999)} ms" for word in prose(number)[:30])

    assert in_runs(groups([row(log(number), number % 2) for number in range(6) for _ in range(5)]), 5)
    invoices = [row(f"{TERMS} Invoice {n} has {n + 2} items for {n + 90} in {n + 7} days.", "due") for n in range(40)]
    assert in_runs(groups(invoices), 1)


@pytest.mark.parametrize("head", ["ticket", "duration"])
def test_a_group_keeps_its_name_as_copies_and_documents_are_added(head):
    assert groups(classified(head, each=2))[::2] == groups(classified(head, range(40), seed=1))[:200:10]


def test_copies_are_found_where_a_time_decides_the_answer():
    rows = [row(f"request_id={n}-{copy} Closed at 10:{n:02}.", n > 5) for n in range(10) for copy in range(3)]
    assert in_runs(groups(rows), 3)


def test_questions_on_different_lines_of_a_log_are_no_conflict():
    rows = [
        row(f"req {copy}1 passed\nreq {copy}2 failed", ["passed", "failed"][copy % 2], f"And req {copy}{copy % 2 + 1}?")
        for copy in range(6)
    ]
    assert in_runs(groups(rows), 6)


def test_doors_and_a_chain_of_small_changes_stay_apart():
    assert in_runs(groups([row(each.split(",")[0], each.split(",")[2]) for each in door_rows(40)]), 1)
    chain = [row(" ".join(prose(1)[:at] + prose(2)[at:]), "same") for at in range(100)]
    assert max(Counter(groups(chain)).values()) <= 7
    assert in_runs(groups(chain[:4]), 4)


def test_a_group_column_and_independent_questions_win():
    rows = copies(range(1), 6)
    assert in_runs(groups([each | {"group": at // 2} for at, each in enumerate(rows)]), 2)
    assert in_runs(groups(rows, independent_questions=True), 1)
    assert in_runs(groups(rows, items_version="3", family=ThirdRecords), 1)


def test_a_share_keeps_copies_on_one_side_as_the_file_grows_and_is_sorted():
    def codes(rows, phase):
        return {item.expected for item in items_from(family_of("t.json", rows, holdout_share=0.5), phase)}

    small, grown = copies(range(30), 1), copies(range(60), 4, seed=1)[::-1]
    assert codes(grown, Phase.DEVELOPMENT).isdisjoint(codes(grown, Phase.HOLDOUT))
    assert all(set() < codes(small, phase) < codes(grown, phase) for phase in Phase)


@pytest.mark.parametrize(("rows", "is_divided"), [(copies(range(1), 2), True), (copies(range(2), 1), False)])
def test_a_split_column_that_divides_copies_is_warned_of(rows, is_divided, capsys):
    groups([each | {"split": split} for each, split in zip(rows, ["dev", "test"], strict=True)])
    assert ("Warning" in capsys.readouterr().err) == is_divided


def test_copies_earn_no_claim_and_as_many_documents_do(server):
    server.reply = read_the_code
    command = [*server.model(), "system=raw,truncate", "budget=5", "phase=holdout"]
    copied = run(*command, *write(copies(range(2), 10)), "paths.root=a")
    assert (len({each["group"] for each in copied.rows}), copied.study["claims"]) == (2, [])
    assert any("near-duplicate" in line for line in copied.study["limitations"])
    assert run(*command, *write(copies(range(20), 1)), "paths.root=b").study["claims"]


def test_the_verifier_needs_no_rapidfuzz(server):
    rows = [row(" ".join([f"web-{copy}", *prose(1)]), 1) for copy in range(2)]
    folder = run(*server.model(), *write(rows)).folder
    assert len({each["group"] for each in load(folder)[1]}) == 1
    code = "import sys; sys.modules['rapidfuzz'] = None; from recbench.cli import main; sys.exit(main())"
    subprocess.run([sys.executable, "-c", code, "verify", folder], check=True, capture_output=True)


def is_used(server, rows, *overrides):
    outcome = run(*server.model(), "system=raw,truncate", "phase=holdout", *write(rows, "new.json"), *overrides)
    return "already used" in " ".join(only_comparison(outcome)["withheld"])


@pytest.mark.parametrize("phase", ["development", "holdout"])
def test_the_ledger_knows_a_copy_of_a_used_item_in_another_file(server, phase):
    run(*server.model(), *write(copies(range(3), 1)), f"phase={phase}")
    assert not is_used(server, copies(range(3, 6), 1, seed=1))
    assert not is_used(server, [each | {"question": "Which code?"} for each in copies(range(3), 1, seed=2)])
    assert not is_used(server, [each | {"group": "own"} for each in copies(range(3), 1, seed=3)])
    assert is_used(server, copies([2, 7], 1, seed=4))


@pytest.mark.parametrize("head", ["ticket", "date"])
def test_the_ledger_tells_a_copy_from_another_document_of_its_class_and_template(server, head):
    run(*server.model(), *write(classified(head, range(4), 2, PREAMBLE, words=4)))
    assert not is_used(server, classified(head, range(4, 8), 2, PREAMBLE, words=4, seed=1))
    copied = classified(head, range(2), 1, PREAMBLE, words=4, seed=2)
    assert is_used(server, [each | {"answer": each["answer"].title()} for each in copied])


def test_the_ledger_does_not_count_what_may_be_a_fact(server):
    invoices = [row(f"{TERMS} The total is {1200 + n}.50.", "due") for n in range(8)]
    assert in_runs(groups(invoices), 8)
    run(*server.model(), *write(invoices[:4]))
    assert not is_used(server, invoices[4:])


def test_the_ledger_keeps_apart_documents_whose_times_decide_the_answer(server):
    tickets = [row(f"Closed at 10:{minute:02}.", minute % 2) for minute in range(8)]
    run(*server.model(), *write(tickets[:4]))
    assert not is_used(server, tickets[4:])


@pytest.mark.parametrize("key", ["n", "sample"])
def test_the_ledger_counts_only_the_rows_that_ran(server, key):
    ran = {
        int(each["expected"]) - 1000
        for each in run(*server.model(), *write(copies(range(6), 1)), f"family.{key}=3").rows
    }
    assert not is_used(server, copies(set(range(6)) - ran, 1, seed=1))
    assert is_used(server, copies(ran, 1, seed=2))


@pytest.mark.parametrize(("has_ids", "version"), [(True, "3"), (False, "4")])
def test_what_version_3_gave_to_development_stays_out_of_the_holdout(server, has_ids, version):
    items = write(copies(range(8), 2)) if has_ids else own_items(*door_rows(16))
    command = [*server.model(), *items, "family.holdout_share=0.5"]
    used = {each["item_id"] for each in run(*command, "family.items_version=3").rows}
    holdout = run(*command, "phase=holdout")
    assert sorted([*used, *(each["item_id"] for each in holdout.rows)]) == sorted(f"row-{n + 1}" for n in range(16))
    assert holdout.study["protocol"]["families"]["records"]["version"] == version


def test_a_holdout_that_version_3_opened_keeps_its_protocol(server):
    command = [*server.model(), *write(copies(range(2), 2)), "phase=holdout"]
    opened = run(*command, "family.items_version=3").study["protocol_sha256"]
    assert run(*command).study["protocol_sha256"] == opened
    assert run(*command, "paths.root=fresh").study["protocol_sha256"] != opened
