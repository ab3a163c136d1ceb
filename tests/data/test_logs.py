"""Logs as they come: without names, coloured, wrapped, damaged, rotated and large."""

import bz2
import gzip
import io
import json
import lzma
import random
import re
import tarfile
import tracemalloc
import unicodedata
from pathlib import Path

import pytest
from backports import zstd

from recbench.core.item import Phase
from recbench.data.lookup import FirstLookup, Lookup
from recbench.data.readers import logs as reader
from recbench.data.readers.logs import read_log
from tests import logs
from tests.data.support import answers, family_of, items_from, refusal
from tests.support import REPOSITORY, recbench, run

CASES = REPOSITORY / "tests/cases"
PAIRS = [f"order_id=A{n:05d} city=Zürich{n % 9} total={n * 7919 % 9001}" for n in range(120)]
PYTHON_TRACE = """\
Traceback (most recent call last):
  File "app.py", line 5, in pay
    connect(port=5432)
OSError: no route to 10.0.0.7

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "app.py", line 9, in pay
shop.CardError: declined, total=1"""
JAVA_TRACE = """\
java.lang.IllegalStateException: closed
\tat shop.Pay.run(Pay.java:12) ~[pay 1.2.3.4]
Caused by: java.io.IOException: port 80
\t... 5 more"""
GO_TRACE = """\
panic: runtime error: index out of range
goroutine 1 [running]:
main.pay(0x1)
\t/src/main.go:12 +0x1d
main.main()
\t/src/main.go:7 +0x25"""


def items_of(path, data=None, **settings):
    family = family_of(str(path), data, family=Lookup, **{"tokens": 400, **settings})
    return [item for phase in Phase for item in items_from(family, phase)]


def entries_of(lines):
    Path("t.log").write_text("\n".join(lines) + "\n", "utf-8")
    return read_log(Path("t.log"), None, None, None, 10**7).entries


def fillings(question, text):
    """Returns what each line of `text` that reads like the quoted one has in its blank."""
    before, after = question.partition("\n")[2].split("___")
    return re.findall(rf"(?m)^\s*{re.escape(before)}(.+){re.escape(after)}\s*$", text)


def check_blanks(items, text):
    for item in items:
        question, is_absent = item.input.question, item.labels["kind"] == "absent"
        [in_the_file] = fillings(question, text)
        assert fillings(question, item.input.context) == ([] if is_absent else [in_the_file])
        assert item.expected == ("NOT_FOUND" if is_absent else in_the_file)
        assert in_the_file not in question.split()
    assert {item.labels["kind"] for item in items} == {"later", "first", "absent"}


def check_fields(items, records):
    by_id = {record["order_id"]: record for record in records}
    for item in items:
        field, key = re.fullmatch(
            r"What is the (\w+) of the record whose order_id is (\w+)\?", item.input.question
        ).groups()
        assert item.expected == (str(by_id[key][field]) if key in item.input.context else "NOT_FOUND")
    assert len(items) > 15


def pairs_in(text):
    return [
        dict(re.findall(r"(\w+)=(\S+)", line)) | {"timestamp": line[:24]} for line in text.splitlines() if "=" in line
    ]


@pytest.mark.parametrize("name", ["blocks.log", "not_syslog.log"])
def test_a_log_without_names_is_asked_for_the_parts_that_vary(name):
    check_blanks(items_of(CASES / name), (CASES / name).read_text())


@pytest.mark.parametrize(
    ("name", "parse"),
    [
        ("coloured.log", lambda text: pairs_in(re.sub(r"\x1b\[\d+m", "", text))),
        ("docker.log", lambda text: [json.loads(json.loads(line)["log"]) for line in text.splitlines()]),
        ("kubernetes.log", lambda text: [json.loads(line.split(" ", 3)[3]) for line in text.splitlines()]),
        ("stray_byte.log", pairs_in),
        ("tracebacks.log", pairs_in),
    ],
)
def test_the_fields_are_what_the_program_wrote_and_the_document_is_the_files_text(name, parse):
    text, items = (CASES / name).read_text("utf-8", errors="replace"), items_of(CASES / name)
    check_fields(items, parse(text))
    assert {line for item in items for line in item.input.context.split("\n")} <= set(text.split("\n"))


@pytest.mark.parametrize("seed", range(5))
def test_a_question_fits_one_line_where_no_value_is_unique_and_lines_repeat(seed):
    rng = random.Random(seed)
    users, forms = (
        ["ana", "bo", "cy", "dag", "eli", "fay"],
        ["{} moved {} files to disk {}", "{} waited {} s on lock {}"],
    )
    lines = [
        f"note: user {rng.choice(forms)}".format(rng.choice(users), *rng.choices(range(25), k=2)) for _ in range(200)
    ]
    text = "\n".join([*lines, *lines[:20], *["note: all is well"] * 30])
    check_blanks(items_of("t.log", text, tokens=200), text)


def test_a_blank_that_several_words_of_another_line_would_fill_is_not_asked():
    lines = [f"Unpacking p{n} ({n * 37}.1) ..." for n in range(150)]
    text = "\n".join([*lines, *(f"Unpacking p{n} ({n * 37}.2) over ({n * 37}.1) ..." for n in range(0, 150, 2))])
    check_blanks(items_of("t.log", text, tokens=200), text)


def test_lines_without_spaces_and_messages_in_json_have_templates_too():
    chinese = "\n".join(f"用户u{n * 37}登录成功，耗时{n * 7919 % 9001}毫秒" for n in range(200))
    check_blanks(items_of("t.log", chinese), chinese)
    messages = "\n".join(json.dumps({"msg": f"sent m{n * 37} in {n * 7919 % 9001} ms"}) for n in range(200))
    check_blanks(items_of("u.log", messages), messages)


def test_quoting_the_line_is_right_and_repeating_the_question_or_listing_values_is_not():
    family = family_of(str(CASES / "blocks.log"), family=Lookup, tokens=400)
    for item in items_from(family, Phase.HOLDOUT):
        assert not family.judge(item, item.input.question).correct
        assert not family.judge(item, " or ".join([item.expected, *item.rivals])).correct
        assert family.judge(item, item.input.question.replace("___", item.expected)).correct


def test_a_log_with_nothing_to_ask_is_refused_with_what_was_tried():
    error = refusal("t.log", "".join(f"heartbeat {n}\n" for n in range(300)), family=Lookup)
    assert "fewer than two fields" in error and "1 templates" in error and "family.line_pattern" in error


def test_a_header_is_syslogs_only_in_a_log_that_shows_it():
    def names(lines):
        return {name for entry in entries_of(lines) for name in entry.fields}

    assert names((CASES / "not_syslog.log").read_text().splitlines()) == {"timestamp"}
    assert names(["Oct  3 10:00:00 Import started: took 5 ms"] * 9) == {"timestamp"}
    real = ["2031-04-02T10:00:00Z gate cron[7]: started", "2031-04-02T10:00:01Z gate sudo: opened"]
    assert [entry.fields["program"] for entry in entries_of(real)] == ["cron", "sudo"]


def docker(line, stream="stdout", end="\n"):
    return json.dumps({"log": line + end, "stream": stream, "time": "2031-04-02T10:00:00.317Z"})


WRAPPERS = {
    "none": lambda line: line,
    "docker": docker,
    "kubernetes": lambda line: f"2031-04-02T10:00:00.004+02:00 stderr F {line}",
    "kubectl": lambda line: f"[pod/shop-5d4/web] {line}",
    "compose": lambda line: f"web-1  | {line}",
    "coloured compose": lambda line: f"\x1b[36mshop_web  |\x1b[0m {line}",
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize(
    ("head", "trace"),
    [("10:00:00 failed ", PYTHON_TRACE), ("failed ", PYTHON_TRACE), ("ERROR ", JAVA_TRACE), ("", GO_TRACE)],
    ids=["python", "no time", "java", "go"],
)
def test_a_stack_trace_belongs_to_the_record_above_it_in_any_container(wrap, head, trace):
    records = [[head + line, *(trace.splitlines() if at % 2 else [])] for at, line in enumerate(PAIRS[:20])]
    wrapped = [[text for text in map(wrap, record) if text] for record in records]
    entries = entries_of(line for record in wrapped for line in record)
    assert [entry.text.split("\n") for entry in entries] == wrapped
    assert [entry.fields["total"] for entry in entries] == [line.rpartition("=")[2] for line in PAIRS[:20]]


def test_other_lines_under_a_time_stay_records_of_their_own():
    assert len(entries_of(["Log started: 2031-04-02 10:00:00", *(f"Unpacking p{n}" for n in range(50)), " more"])) == 51
    assert len(entries_of(f"{n:4d} sent" for n in range(1000, 0, -1))) == 1000
    assert len(entries_of(f"  sent m{n}" for n in range(50))) == 50


def test_a_padded_level_opens_a_record():
    lines = [f"{('DEBUG', 'INFO', 'WARN')[n % 3]:>5} 10:00:{n // 2:02d} req=r{n}" for n in range(90)]
    assert [entry.fields.get("req") for entry in entries_of(["Welcome", *lines])[1:]] == [f"r{n}" for n in range(90)]


def test_a_record_that_the_trace_of_another_names_is_not_asked_about():
    lines = [
        f"10:00:00 {line}\n  retry of order_id=A{at ^ 1 if at < 60 else at:05d} total=1"
        for at, line in enumerate(PAIRS)
    ]
    asked = [item for item in items_of("t.log", "\n".join(lines)) if item.labels["kind"] != "absent"]
    for item in asked:
        records = re.split(r"\n(?=10)", item.input.context)
        assert sum(item.labels["record"] in record for record in records) == 1
    assert len(asked) > 30


def test_a_question_says_which_of_a_containers_two_times_it_means():
    lines = [docker(json.dumps({"time": f"09:{n // 60:02d}:{n % 60:02d}", "id": f"r{n}"})) for n in range(120)]
    assert {item.labels["field"] for item in items_of("t.log", "\n".join(lines))} == {"time in the message"}


def test_quoting_the_right_line_counts_whatever_else_it_holds_and_quoting_the_document_does_not():
    text = "\n".join(f"web-1  | id=r{n} tries={n * 7 % 9} left={n * 5 % 8}" for n in range(120))
    family = family_of("t.log", text, family=Lookup, tokens=400)
    for item in items_from(family, Phase.HOLDOUT):
        if item.labels["kind"] != "absent":
            [line] = re.findall(rf".*id={item.labels['record']} .*", item.input.context)
            assert family.judge(item, f"The line is {line}") == (1, False)
        assert not family.judge(item, item.input.context).correct


def test_a_burst_of_junk_or_nuls_harms_only_its_own_lines():
    junk = bytes(random.Random(0).choices(range(32, 256), k=400))
    Path("t.log").write_bytes(b"\n".join([PAIRS[0].encode(), junk, b"\0" * 4096, *map(str.encode, PAIRS[1:30])]))
    entries = read_log(Path("t.log"), None, None, None, 10**7).entries
    assert [entry.text for entry in entries if "order_id" in entry.fields] == PAIRS[:30]


def test_a_value_that_a_container_cut_in_two_is_not_asked_for():
    start = "2031-04-02T10:00:00Z stdout"
    cut = f"note={'x' * 16_384} order_id=B1 total=12"
    for lines in (
        [*(f"{start} F {line}" for line in PAIRS), f"{start} P {cut}", f"{start} F 34 city=Oslo a=b"],
        [*map(docker, PAIRS), docker(cut, end=""), docker("34 city=Oslo a=b")],
    ):
        assert [entry.fields["order_id"] for entry in entries_of(lines) if entry.fields] == [
            each[9:15] for each in PAIRS
        ]


def test_a_table_with_bars_is_not_taken_for_compose():
    rows = [f"{('paid', 'open')[n % 2]} | A{n} | {n * 7}" for n in range(50)]
    assert entries_of(["state | order_id | total", *rows])[1].fields == {
        "state": "open",
        "order_id": "A1",
        "total": "7",
    }


@pytest.mark.parametrize("seed", range(10))
def test_a_stray_or_cut_off_byte_changes_only_its_own_record(seed):
    rng = random.Random(seed)
    word = rng.choice(["Zürich", "Москва", "東京駅"])
    lines = [line.replace("Zürich", word) for line in PAIRS]
    data, at = [line.encode() for line in lines], rng.randrange(len(lines))
    data[at] = rng.choice([data[at] + b"\xff", b"\x81" + data[at], data[at][:22] + "東".encode()[:2]])
    Path("t.log").write_bytes(rng.choice([b"", b"\xef\xbb\xbf"]) + b"\n".join(data))
    read = [entry.text for entry in read_log(Path("t.log"), None, None, None, 10**7).entries]
    assert "\ufffd" in read.pop(at) and read == lines[:at] + lines[at + 1 :]
    assert not any("\ufffd" in item.input.question + item.expected for item in items_of("t.log"))


def test_a_stray_byte_in_a_question_set_garbles_no_other_row(capsys):
    assert answers("t.csv", "question,answer\nq,Köln\nr,Genève\n".encode() + b"s\xff,a\n") == [
        ["Köln"],
        ["Genève"],
        ["a"],
    ]
    assert "first in line 4" in capsys.readouterr().err


def test_a_record_keeps_its_phase_and_its_words_however_its_accents_are_composed():
    text = "\n".join(
        f"sent m{n * 37} to {('Lomé', 'Bogotá', 'जयपुर', 'ढाका', 'Malmö', 'Nîmes')[n * n % 11 % 6]}" for n in range(200)
    )
    decomposed = unicodedata.normalize("NFD", text)
    families = [family_of(name, own, family=Lookup, tokens=10_000) for name, own in (("a", text), ("b", decomposed))]
    assert len({frozenset(each.records_shown(each.source(Phase.HOLDOUT))) for each in families}) == 1
    assert {item.expected for item in items_of("b", tokens=100)} <= {"NOT_FOUND", *decomposed.split()}


def test_a_code_page_is_found_however_late_it_shows():
    Path("t.log").write_bytes(b"a=1 b=2\n" * 100_000 + "a=2 b=Zürich\n".encode("cp1252"))
    assert read_log(Path("t.log"), None, None, None, 10**7).entries[-1].fields["b"] == "Zürich"


@pytest.mark.parametrize("family", ["lookup", "records"])
@pytest.mark.parametrize(("first_read_as", "is_used"), [("cp1252", True), ("null", False)])
def test_records_that_were_used_when_the_file_was_misread_stay_used(server, family, first_read_as, is_used):
    """Release 3ddb1c2 read these files as Windows-1252."""
    rows = [f"{line},Total of {line[9:15]}?,{line[-4:].strip('=l')}" for line in PAIRS[:40]]
    Path("t.csv").write_bytes("\n".join(["context,question,answer", *rows]).encode() + b"\n\xff,q,a\n")
    path = CASES / "stray_byte.log" if family == "lookup" else "t.csv"
    arguments = [*server.model(), f"family={family}", f"family.path={path}", "family.holdout_share=0.5"]
    arguments += ["tracking.enabled=false", *(["family.independent_questions=true"] if family == "records" else [])]
    run(*arguments, f"family.encoding={first_read_as}")
    assert ("can make no claim" in run(*arguments, "phase=holdout").err) == is_used


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [
        (".gz", gzip.compress),
        (".bz2", bz2.compress),
        (".xz", lzma.compress),
        (".zst", zstd.compress),
        (".1", gzip.compress),
    ],
)
def test_a_compressed_file_reads_like_the_plain_one(suffix, pack):
    for name, text in {"t.log": logs.logfmt(), "t.csv": logs.table(), "t.json": logs.nested_json()}.items():
        assert items_of(name + suffix, pack(text.encode()), n=12) == items_of(name, text, n=12)
    assert answers(f"q.csv{suffix}", pack(b"question;answer\nq;a\n")) == [["a"]]
    assert "could not be read" in refusal(f"cut.log{suffix}", pack(logs.logfmt().encode())[:-30], family=Lookup)


@pytest.mark.parametrize("path", ["logs", "logs/app.log*", "**/app.*"])
@pytest.mark.parametrize("header", ["", "order_id,city,total\n"])
def test_rotated_files_read_like_the_whole_log(path, header):
    lines = [re.sub(r"\w+=", "", line).replace(" ", ",") if header else line for line in PAIRS]
    oldest, older, old, newest = (header + "\n".join(lines[a:b]) for a, b in [(0, 50), (50, 90), (90, 119), (119, 120)])
    Path("logs").mkdir()
    Path("logs/app.log.10.gz").write_bytes(gzip.compress(oldest.encode()))
    Path("logs/app.log.2.gz").write_bytes(gzip.compress(older.encode()))
    Path("logs/app.log.2").write_text(older, "utf-8")
    Path("logs/app.log.1").write_text(old, "utf-16")
    Path("logs/app.log").write_text(newest, "utf-8")
    Path("logs/app.log.0").touch()
    assert items_of(path) == items_of("whole", header + "\n".join(lines))


def test_a_study_on_a_glob_runs_and_reruns(server):
    for number, at in enumerate((0, 60)):
        Path(f"app.log.{number}").write_text("\n".join(PAIRS[at : at + 60]), "utf-8")
    first = run(*server.model(), "family=lookup", "family.path=app.log.[01]", "tracking.enabled=false")
    assert "(2 files) is logfmt, with 120 records" in first.err
    [protocol] = Path("protocols").glob("*.yaml")
    assert run("rerun", protocol, "tracking.enabled=false").study["protocol_sha256"] == first.study["protocol_sha256"]


def test_files_that_are_no_log_are_refused_by_name():
    Path("logs").mkdir()
    assert "has no files" in refusal("logs", family=Lookup)
    assert "has no files" in refusal("logs/*.log", family=Lookup)
    Path("logs/a.csv").write_text(logs.table(), "utf-8")
    Path("logs/b.csv").write_text("name,age\nAna,5\n")
    assert "have different headers" in refusal("logs", family=Lookup)
    assert "does not exist" in refusal("logs/a.*", family=Lookup, sha256="0" * 64)
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        archive.add("logs/a.csv")
    Path("logs/c.tar.gz").write_bytes(packed.getvalue())
    assert "c.tar.gz is an archive" in refusal("logs", family=Lookup)


def test_each_limit_is_refused(monkeypatch):
    with Path("big.log").open("wb") as file:
        file.truncate(reader.MAX_LOG_MB * 2**20 + 1)
    assert "limit of 2048 MB" in recbench("plan", "family=lookup", "family.path=big.log").expect(2).err
    assert "line 2, is over the limit" in refusal("t.log", "a=1 b=2\n" + "x" * 4_000_000, family=Lookup)
    monkeypatch.setattr(reader, "MAX_WHOLE_MB", 0)
    assert "JSON Lines" in refusal("t.json", logs.nested_json(), family=Lookup)
    assert "limit of 0 MB" in refusal("t.log", family=FirstLookup)
    monkeypatch.setattr(reader, "MAX_LOG_MB", 1)
    assert "unpacks to more than" in refusal("t.gz", gzip.compress(b"a=1 b=2\n" * 2**18), family=Lookup)
    monkeypatch.setattr(reader, "MAX_FILES", 2)
    assert "limit of 2 files" in refusal("t.*", family=Lookup)


@pytest.mark.parametrize(
    ("header", "form"), [("", "id=r{} size={}\n  at pay\n"), ("id,size,note\n", 'r{},{},"two\nlines"\n')]
)
def test_a_large_log_keeps_whole_records_from_all_over_in_bounded_memory(header, form):
    def read(count):
        Path("t.log").write_text(header + "".join(form.format(n, n * 7) for n in range(count)))
        tracemalloc.start()
        log = read_log(Path("t.log"), "ascii", None, None, 64_000)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return log, peak

    log, peak = read(40_000)
    numbers = [int(entry.fields["id"][1:]) for entry in log.entries]
    assert log.count == 40_000 and 1000 <= len(numbers) < 1100 and numbers == sorted(numbers)
    assert {number // 10_000 for number in numbers} == {0, 1, 2, 3}
    assert [entry.text + "\n" for entry in log.entries] == [form.format(n, n * 7) for n in numbers]
    assert peak < 10 * 2**20
