"""A person's check: the blind sheet, reading it back, and the study's test on the marks."""

import csv
import json
import re
import shutil
from pathlib import Path

import openpyxl
import pytest

from benchmarks.labels import AT_THE_MARGIN, OTHERS, simulate
from recbench.analysis.labels import labelling_of
from recbench.formats.labels import StoredLabels
from recbench.formats.reading import read_study
from recbench.report.answer import Answer
from tests.agent import agent, record
from tests.engine.test_judge import fair, write_probes
from tests.scripted import Calls, Raw, completion
from tests.support import REPOSITORY, own_items, recbench, run, shared

MARKS = ("reply 1 is right", "reply 2 is right")


def study(server, replies, *overrides, answers=None, code=0):
    """`replies` has a function from an item's number to its reply for each model. The first is the reference."""
    answers = answers or [[f"A{number}"] for number in range(60)]
    items = [{"question": f"What is item {number}?", "answer": each} for number, each in enumerate(answers)]
    Path("items.jsonl").write_text("\n".join(map(json.dumps, items)))
    for name, reply in replies.items():
        server.by_model[name] = lambda prompt, reply=reply: reply(int(re.search(r"item (\d+)\?", prompt)[1]))
    model = [each for each in server.model() if not each.startswith("model.name")]
    data = ["family=records", "family.path=items.jsonl", "family.checker=contains", "system=raw"]
    usual = [f"model.name={','.join(replies)}", "phase=holdout", "policy.margin=0.2"]
    return run(*model, *data, *usual, *overrides, code=code).folder


def large(number):
    return f"It is A{number}."


def small(wrong=lambda number: False):
    """The checker passes its wrong replies too, since they name the answer."""
    return lambda number: f"It is not A{number}." if wrong(number) else f"Surely A{number}."


def sheet_of(folder):
    recbench("label", folder).expect(0)
    _, header, *rows = openpyxl.load_workbook(folder / "sheet.xlsx").active.values
    return [dict(zip(header, row, strict=True)) for row in rows]


def marked(rows, is_right=lambda row, reply: "not" not in reply):
    def marks(row):
        replies = zip(MARKS, (row["reply 1"], row["reply 2"]), strict=True)
        return {column: "yes" if is_right(row, reply) else "no" for column, reply in replies if reply}

    return [row | marks(row) for row in rows]


def read_back(folder, rows, code=0):
    with Path("filled.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return recbench("label", folder, "filled.csv").expect(code)


def results(folder):
    stored = read_study(folder)
    labelling = labelling_of(stored, folder)
    return [labelling.result(test, StoredLabels.beside(stored, folder).marks) for test in labelling.tests]


def findings(folder):
    return [each.finding for each in Answer(read_study(folder), folder).verdicts]


def number_of(row):
    return int(re.search(r"\d+", row["question"])[0])


def test_the_sheet_is_blind_repeatable_and_in_the_frozen_order(server):
    folder = study(server, {"large": large, "small": lambda n: large(n) if n % 3 == 0 else small()(n)})
    rows = sheet_of(folder)
    assert sorted(map(number_of, rows)) == [number for number in range(60) if number % 3]
    assert 10 <= sum(row["reply 1"].startswith("Surely") for row in rows) <= 30
    assert not re.search("large|small|raw", str(rows))
    stored = [json.loads(line) for line in (folder / "rows.jsonl").read_text().splitlines()]
    ranks = {row["question"]: read_study(folder).protocol.group_rank(row["group"]) for row in stored}
    assert rows == sorted(rows, key=lambda row: ranks[row["question"]])
    (folder / "sheet.xlsx").unlink()
    assert sheet_of(folder) == rows
    (folder / "sheet.xlsx").write_text("someone's work")
    recbench("label", folder).expect(0)
    assert (folder / "sheet.xlsx").read_text() == "someone's work"


def test_marks_that_agree_with_the_checker_repeat_the_studys_own_test(server):
    replies = {"large": large, "small": lambda n: "I do not know." if n % 20 == 0 else small()(n)}
    folder = study(server, replies, "policy.stop_early=true", "repeats=2")
    before = {path: path.read_bytes() for path in folder.rglob("*.json*")}
    needed = int(re.search(r"a verdict takes (\d+)", recbench("label", folder).out)[1])
    rows = marked(sheet_of(folder))
    read_back(folder, rows[: needed - 1])
    assert not results(folder)[0].holds
    read_back(folder, rows)
    [own], [result] = read_study(folder).comparisons, results(folder)
    assert own.stopped_early
    assert (result.p, result.low, result.high, result.least) == pytest.approx(
        (own.p_adjusted, own.low, own.high, own.difference)
    )
    claim, labels = findings(folder)
    assert claim.startswith("Claim:")
    assert "labels confirm the claim" in labels
    assert all(path.read_bytes() == data for path, data in before.items())
    recbench("verify", folder).expect(0)


def test_labels_that_contradict_the_claim_come_first_in_every_view(server):
    folder = study(server, {"large": large, "small": small(lambda n: n % 4)})
    recbench("report", folder, "--format", "markdown").expect(0)
    rows = marked(sheet_of(folder))
    read_back(folder, rows[:3])
    assert "neither confirm nor contradict" in findings(folder)[1]
    out = read_back(folder, rows).out
    assert "75 of 120 marks" in out
    assert (results(folder)[0].least, results(folder)[0].checkers_difference) == (-0.75, 0)
    assert len(Answer(read_study(folder), folder).labels.differences().rows) == 45
    views = [(folder / name).read_text("utf-8") for name in ("report.html", "report.md")]
    for view in (*views, recbench("report", folder, "--format", "text").out, recbench("history").out):
        assert view.index("labels contradict the claim") < view.index("Claim:")
    assert "labels contradict the claim" in recbench("verify", folder).expect(0).out


@pytest.mark.parametrize("how", ["blank", "half", "deleted"])
def test_skipping_the_rows_that_hurt_buys_no_pass(server, how):
    folder = study(server, {"large": large, "small": small(lambda n: n % 4 == 0)})
    rows = marked(sheet_of(folder))
    hurting = [row for row in rows if "no" in row.values()]
    for row in hurting:
        row.update({column: "" for column in MARKS if how == "blank" or row[column] == "no"})
    read_back(folder, [row for row in rows if how != "deleted" or row not in hurting])
    [result] = results(folder)
    skipped = sum(row in hurting for row in rows[: result.items])
    assert skipped >= 12
    assert result.least == pytest.approx(-skipped / result.items)
    assert not result.holds
    assert not result.fails


def test_a_group_counts_only_once_the_marks_reach_its_end(server):
    Path("grouped.csv").write_text("question,answer,group\n" + "".join(f"item {n}?,A{n},{n // 3}\n" for n in range(60)))
    folder = study(server, {"large": large, "small": small()}, "family.path=grouped.csv")
    rows = marked(sheet_of(folder))
    read_back(folder, rows[:2])
    assert results(folder) == [None]
    read_back(folder, rows[:8])
    assert results(folder)[0][:3] == (2, 6, 0)


def test_failed_calls_and_cut_replies_stay_unknown(server):
    faults = {0: Raw(400), 1: completion("It is not", "length"), 2: completion("A2, and also", "length")}
    replies = {"large": lambda n: faults.get(n) or large(n), "small": small()}
    folder = study(server, replies, code=1)
    rows = marked(sheet_of(folder))
    assert [number_of(row) for row in rows if not row["reply 2"]] == [0]
    read_back(folder, rows)
    [result] = results(folder)
    assert (result.unknown, result.least, result.most) == (2, 0, pytest.approx(2 / 60))


def test_several_comparisons_and_seeds_share_a_sheet_that_has_each_reply_once(server):
    replies = {"large": large, "small": small(), "tiny": lambda n: f"Maybe not A{n}."}
    folder = study(server, replies, "seed=1,2")
    rows = marked(sheet_of(folder))
    shown = [row[column] for row in rows for column in ("reply 1", "reply 2") if row[column]]
    assert len(shown) == len(set(shown)) == 180
    assert {row["reply 1"][:5] for row in rows if not row["reply 2"]} == {"It is", "Surel", "Maybe"}
    read_back(folder, rows)
    assert [(each.items, each.holds, each.fails) for each in results(folder)] == [(60, True, False), (60, False, True)]


def test_a_claim_that_the_second_side_is_better_is_checked_in_its_own_direction(server):
    replies = {"small": lambda n: "The first letter and its number.", "large": lambda n: f"It is not A{n}."}
    folder = study(server, replies, "policy.margin=null")
    assert read_study(folder).claim_data[0].subject == read_study(folder).comparisons[0].b
    read_back(folder, marked(sheet_of(folder)))
    assert (results(folder)[0].least, results(folder)[0].fails) == (-1, True)


def test_a_later_file_adds_to_the_marks_and_a_change_is_reported(server):
    folder = study(server, {"large": large, "small": small()})
    rows = marked(sheet_of(folder))
    read_back(folder, rows[:30])
    assert "60 earlier marks" in read_back(folder, rows[30:]).err
    assert results(folder)[0][:3] == (60, 60, 0)
    stored = (folder / "labels.json").read_bytes()
    read_back(folder, rows)
    assert (folder / "labels.json").read_bytes() == stored
    assert "Changed: 1 mark" in read_back(folder, [rows[0] | {MARKS[0]: "no"}]).out
    assert abs(results(folder)[0].least) == pytest.approx(1 / 60)


def test_the_sheet_is_read_as_people_save_it(server):
    folder = study(server, {"large": large, "small": small(lambda n: n % 5 == 0)})
    rows = marked(sheet_of(folder))
    book = openpyxl.load_workbook(folder / "sheet.xlsx")
    for number, row in enumerate(rows, 3):
        book.active.cell(number, 5, row[MARKS[0]] == "yes")
        book.active.cell(number, 7, int(row[MARKS[1]] == "yes"))
    book.save("filled.xlsx")
    words = [{"yes": " Y", "no": "n"}, {"yes": "RIGHT", "no": "Wrong"}]
    lines = [f"{words[0][row[MARKS[1]]]};{row['row id'].upper()};hm;{words[1][row[MARKS[0]]]}" for row in rows[::-1]]
    text = "\r\n".join(["My labels", "Reply 2 Is Right;ROW ID;notes;Reply 1 is right", *lines])
    Path("filled.csv").write_bytes(text.encode("utf-8-sig"))
    for name in ("filled.xlsx", "filled.csv"):
        recbench("label", folder, name).expect(0)
        assert (results(folder)[0].least, results(folder)[0].unknown) == (-0.2, 0)
        (folder / "labels.json").unlink()


def test_a_file_that_cannot_be_trusted_is_refused_whole(server):
    folder = study(server, {"large": large, "small": small()})
    other = study(server, {"large": large, "small": small(lambda n: n == 0)}, "phase=development")
    empty = sheet_of(folder)
    rows = marked(empty)
    assert rows[5]["row id"] in read_back(folder, [*rows[:5], rows[5] | {MARKS[1]: "maybe"}], code=2).err
    for bad in (empty, marked(sheet_of(other)), [*rows, rows[0] | {MARKS[0]: "no"}], [{"row id": "1", "mark": "yes"}]):
        read_back(folder, bad, code=2)
    recbench("label", folder, "missing.csv").expect(2)
    assert not (folder / "labels.json").exists()
    read_back(other, marked(sheet_of(other)))
    assert "That is no claim" in findings(other)[-1]
    shutil.copy(other / "labels.json", folder)
    recbench("report", folder).expect(2)
    recbench("verify", folder).expect(0)
    (folder / "labels.json").write_text("{")
    assert "labels.json" in recbench("verify", folder).expect(0).out


def test_text_stays_text_and_a_long_reply_is_whole(server):
    long = "word " * 8000
    texts = {0: '=HYPERLINK("x")', 1: "#N/A", 2: "<script>\x1b[2J\uffff", 3: long + "small", 4: ""}
    folder = study(
        server, {"large": lambda n: long + "large" if n == 3 else large(n), "small": lambda n: texts.get(n, "1")}
    )
    rows = {number_of(row): row for row in sheet_of(folder)}
    cells = [cell for row in openpyxl.load_workbook(folder / "sheet.xlsx").active for cell in row if cell.value]
    assert {cell.data_type for cell in cells} == {"s"}
    assert all(texts[number] in rows[number].values() for number in (0, 1))
    parts = [[rows[3][f"reply {at}{part}"] for part in ("", ", part 2", ", part 3")] for at in (1, 2)]
    assert {"".join(each.split("\n")[-1] for each in own) for own in parts} == {long + "small", long + "large"}
    assert "\x1b" not in read_back(folder, marked(rows.values(), lambda row, reply: True)).out
    assert "<td>&lt;script&gt;" in (folder / "report.html").read_text("utf-8")


def test_a_conversation_shows_its_turns_whole_and_its_calls_as_text(server):
    def careless(messages):
        has_lost_the_code = len(messages) == 6 and "notes" not in messages[3]["content"]
        return Calls("ship", '{ "code":"none" }') if has_lost_the_code else agent(messages)

    server.agent = careless
    folder = run(*record(20), *server.model(), "system=raw,mask_history", "system.keep=1", "policy.margin=0.1").folder
    rows = sheet_of(folder)
    assert rows
    for row in rows:
        code = re.search(r"K\d+", row["question"])[0]
        assert {row["reply 1"], row["reply 2"]} == {'ship({"code":"none"})', f'ship({{"code":"{code}"}})'}
        assert code not in row["reference"]  # raw repeats the recorded call
        assert "Ship parcel" in row["context"]


def test_a_rubric_comes_with_its_context_and_a_mark_settles_a_lost_verdict(server):
    items = own_items(*(f"Order {n} is late.,Where is order {n}?" for n in range(40)), header="context,question")
    server.by_model = {
        "large": lambda prompt: "Sorry, it is late.",
        "small": lambda prompt: "<think>I am the small one.</think>Sorry!",
        "judge": lambda prompt: "Hm." if "Order 7 " in prompt and "Sorry!" in prompt else fair(prompt),
    }
    judge = ["family.checker=judge", "judge=openai", f"judge.host={server.host}", "judge.name=judge", write_probes()]
    models = [*server.model(), "model.name=large,small", "policy.margin=0.3"]
    folder = run(*items, *models, *judge, "family.rubric=The reply apologises.").folder
    rows = sheet_of(folder)
    for row in rows:
        assert (row["rubric"], row["context"]) == ("The reply apologises.", f"Order {number_of(row)} is late.")
        assert {row["reply 1"], row["reply 2"]} == {"Sorry, it is late.", "Sorry!"}
    assert read_study(folder).comparisons[0].a_unknown == 1
    assert "79 of 79 marks" in read_back(folder, marked(rows, lambda row, reply: "Sorry" in reply)).out
    assert (results(folder)[0].unknown, results(folder)[0].scores) == (0, (1, 1))
    (folder / "labels.json").unlink()
    read_back(folder, marked(rows, lambda row, reply: reply != "Sorry!"))
    assert (results(folder)[0].unknown, results(folder)[0].most) == (0, -1)


def test_marks_that_call_every_reply_wrong_confirm_nothing(server):
    folder = study(server, {"large": large, "small": small()})
    read_back(folder, marked(sheet_of(folder), lambda row, reply: False))
    [result] = results(folder)
    assert (result.low > -0.2, result.scores, result.holds) == (True, (0, 0), False)


def test_a_released_study_is_refused():
    for name in ("v1/recovery", "v5/study"):
        folder = shutil.copytree(REPOSITORY / "tests/formats" / name, Path(name))
        assert "earlier release" in recbench("label", folder).expect(2).err


def test_human_labels_of_two_systems_give_the_difference_that_is_computed_apart(server):
    judged = shared("judged")
    with (judged / "NQ301_human.tsv").open(encoding="utf-8", newline="") as file:
        human = {
            (row["Question"], row["Model answer"].strip().lower()): row["Acceptable?"] == "Yes"
            for row in csv.DictReader(file, delimiter="\t")
        }
    zero_shot, emdr = (
        {row["question"]: row for row in map(json.loads, (judged / name).read_text("utf-8").splitlines())}
        for name in ("NQ301_text-davinci-003_zeroshot.jsonl", "NQ_EMDR2.jsonl")
    )

    def label(question, reply):
        return human.get((question, reply.strip().lower()))

    def of(system, question):
        return label(question, system[question]["prediction"])

    questions = [each for each in zero_shot if None not in (of(zero_shot, each), of(emdr, each))]
    difference = sum(of(zero_shot, each) - of(emdr, each) for each in questions) / len(questions)
    assert len(questions) > 250

    replies = {"emdr": emdr, "davinci": zero_shot}
    replies = {name: lambda n, own=own: own[questions[n]]["prediction"] for name, own in replies.items()}
    answers = [zero_shot[each]["answer"] for each in questions]
    folder = study(server, replies, "family.checker=exact", answers=answers)
    read_back(folder, marked(sheet_of(folder), lambda row, reply: label(questions[number_of(row)], reply)))
    [result] = results(folder)
    assert (result.items, result.unknown) == (len(questions), 0)
    assert result.least == result.most == pytest.approx(difference)
    assert result.checkers_difference < difference - 0.2


def test_a_judge_that_favours_the_worse_side_does_not_carry_the_labels():
    worse, equal = simulate(AT_THE_MARGIN[0], 60), simulate(OTHERS[0], 60)
    assert worse.claimed > 0.9
    assert max(*worse.confirmed.values(), worse.contradicted) <= 0.06
    assert equal.confirmed["Full"] > 0.8
