"""Work that is done once, or side by side."""

import re
import shutil
import signal
import sys
import time
from itertools import groupby
from pathlib import Path
from unittest import mock

import pytest

from recbench.engine import progress
from recbench.formats.store import Store
from recbench.models.ollama import Ollama
from tests.support import finish, heed_ctrl_c, journaled, own_items, own_system, run, start, wait_until

pytestmark = pytest.mark.slow

VERSIONED = "\nversion = lambda: '1'\n"
COUNTING = """
import uuid

def version():
    return "1"

def compress(text, question, budget, store):
    print(1, file=open("compressions", "a"), flush=True)
    (store / "first").write_text(text[:3])
    return uuid.uuid4().hex

def retrieve(text, question, budget, store):
    first = (store / "first").read_text()
    (store / "first").unlink()
    return first
"""
# Each call waits until `together` calls are under way, and notes how many there were.
MEETING = """
import os, pathlib, time

def compress(text, question, budget, together):
    pathlib.Path(f"{text}.started").touch()
    while len(list(pathlib.Path().glob("*.started"))) < together:
        time.sleep(0.01)
    print(os.getpid(), file=open("processes", "a"), flush=True)
    return text
"""


def compressions():
    return len(Path("compressions").read_text().split())


def document(name, length=200):
    return f"{name} " * (length // (len(name) + 1))


def shuffled(documents=3, questions=4, length=200):
    return own_items(*(f"{document(f'doc{d}', length)},q{q},a" for q in range(questions) for d in range(documents)))


def retrieving(server):
    server.reply = lambda prompt: "a" if "Retrieved" in prompt else "RETRIEVE"
    return [*server.model(), f"system={own_system('counting', COUNTING)}"]


def test_500_questions_on_one_document_cost_one_compression_and_a_small_study(server):
    outcome = run(*retrieving(server), *shuffled(1, 500, 100_000), "phase=holdout")
    assert compressions() == 1
    assert outcome.summary["counting"]["correct"] == 500  # each retrieval found the store as compress left it
    assert sum(file.stat().st_size for file in outcome.folder.rglob("*")) < 10_000_000


@pytest.mark.parametrize(
    ("sweep", "expected"),
    [
        ("model.max_new_tokens=5,6", 3),
        ("system.trigger=model,always", 3),
        ("budget=20,30", 6),
        ("system.options.level=1,2", 6),
        ("family.query_aware=true", 12),
    ],
)
def test_each_distinct_input_is_compressed_once_across_cells(server, sweep, expected):
    run(*retrieving(server), *shuffled(), sweep)
    assert compressions() == expected


@pytest.mark.parametrize(
    ("change", "anew"),
    [
        ("model.max_new_tokens=9", 0),
        ("system.workers=2", 0),
        ("run.cache=false", 3),
        ("phase=holdout", 3),
        ("budget=9", 3),
        ("regression.min_accuracy=0.5", 3),
    ],
)
def test_a_development_study_reuses_compressions_with_their_stores(server, change, anew):
    command = [*retrieving(server), *shuffled()]
    run(*command)
    outcome = run(*command, change)
    assert (compressions(), outcome.summary["counting"]["correct"]) == (3 + anew, 12)
    assert ("Reusing compressions of counting" in outcome.err) == (anew == 0)


@pytest.mark.parametrize("edited", ["mine.py", "helper.py"])
def test_edited_code_compresses_anew(server, edited):
    Path("helper.py").write_text("SIZE = 10\n")
    own_system("mine", "from helper import SIZE\ncompress = lambda text, question, budget: text[:SIZE]" + VERSIONED)
    command = [*server.model(), "system=mine", *shuffled(1, 1)]
    run(*command)
    Path(edited).write_text(Path(edited).read_text() + "SIZE = 5\n")
    assert run(*command).rows[0]["compression"]["active"] == "doc0 "


@pytest.mark.parametrize("more", ["phase=holdout", "run.cache=false", "run.cache=true"])
def test_equal_files_that_import_other_code_share_nothing(server, more):
    own_system("mine", "")
    code = "from helper import SHORT\ncompress = lambda text, question, budget: SHORT" + VERSIONED
    for version in ("v1", "v2"):
        Path(version).mkdir()
        Path(version, "helper.py").write_text(f"SHORT = '{version}'")
        Path(version, "c.py").write_text(code)
    outcome = run(*server.model(), "system=mine", "system.file=v1/c.py,v2/c.py", *shuffled(1, 1), more)
    assert [row["compression"]["active"] for row in outcome.rows] == ["v1", "v2"]


def test_a_shorter_timeout_is_not_served_by_a_longer_one(server):
    code = "import time\ndef compress(text, question, budget):\n    time.sleep(1)\n    return 'c'"
    command = [*server.model(), f"system={own_system('slow', code)}", "system.timeout_s=30,0.1", *shuffled(1, 1)]
    assert [row["error"] is None for row in run(*command, code=1).rows] == [True, False]


IN_MEMORY = """
import uuid
version = lambda: "1"
kept = {{}}

def compress(text, question, budget):
    kept[text] = text[:3]
    return {short}

def retrieve(text, question, budget):
    return {found}
"""


@pytest.mark.parametrize("found", ["kept[text]", "kept.get(text)"])
def test_a_compressor_that_keeps_its_state_in_memory_scores_the_same_in_any_process(server, found):
    server.reply = lambda prompt: "a" if "Retrieved" in prompt else "RETRIEVE"
    system = own_system("mine", IN_MEMORY.format(short="'short'", found=found))
    command = [*server.model(), f"system={system}", *shuffled()]
    for more in ([], [], ["system.workers=3", "run.cache=false"]):
        assert run(*command, *more).summary["mine"]["correct"] == 12


def test_memory_that_cannot_be_made_again_is_an_error_and_not_a_miss(server):
    system = own_system("mine", IN_MEMORY.format(short="uuid.uuid4().hex", found="kept.get(text)"))
    command = [*server.model(), f"system={system}", "system.trigger=always", *shuffled(1, 2)]
    run(*command)
    assert all("keep it in store" in row["error"] for row in run(*command, code=1).rows)


PROGRAM = """#!{python}
import json, sys
kept = {{}}
for request in map(json.loads, sys.stdin):
    if request["op"] == "compress":
        kept[request["store"]] = request["text"][:3]
    found = [kept.get(request.get("store"), "")]
    print(json.dumps(dict(id=request["id"], version="1", retrieves=True, text="{short}", excerpts=found)), flush=True)
"""


def test_a_rebuilt_program_compresses_anew_and_may_keep_its_state_in_memory(server):
    Path("conf/system").mkdir(parents=True)
    Path("conf/system/built.yaml").write_text("kind: command\ncommand: [./built, --fast]\ntrigger: always\n")
    for short in ("first", "another"):
        Path("built").write_text(PROGRAM.format(python=sys.executable, short=short))
        Path("built").chmod(0o755)
        [row] = run(*server.model(), "system=built", *shuffled(1, 1)).rows
        assert row["compression"]["active"] == short
        assert "doc" in server.prompts[-1]


def test_a_file_that_is_edited_before_a_worker_starts_again_stops_the_run(server):
    code = """
import os
def compress(text, question, budget):
    if not os.path.exists("crashed"):
        open("crashed", "w")
        print("compress = lambda text, question, budget: 'edited'", file=open("mine.py", "a"), flush=True)
        os._exit(1)
    return "pinned"
"""
    command = [*server.model(), f"system={own_system('mine', code)}", *shuffled(2, 1)]
    assert "code of mine changed during the run" in run(*command, code=1).err
    own_system("mine", code)
    assert [row["compression"]["active"] for row in run(*command).rows] == ["pinned"] * 2


@pytest.mark.parametrize("lost", ["*.jsonl", "files/*"])
def test_a_damaged_compression_in_the_cache_is_made_anew(server, lost):
    command = [*retrieving(server), *shuffled(1, 2)]
    run(*command)
    [path] = Path("outputs/.cache/steps").glob(lost)
    shutil.rmtree(path) if path.is_dir() else path.write_text("{")
    assert (run(*command).summary["counting"]["correct"], compressions()) == (2, 2)


def test_a_resumed_study_has_its_compressions_without_the_cache(server):
    command = [*retrieving(server), *shuffled(2, 1)]
    run(*command, "run.max_tokens=1", code=1)
    made = compressions()
    assert made > 0
    shutil.rmtree("outputs/.cache")
    assert run(*command).summary["counting"]["correct"] == 2
    assert compressions() <= made + 1


def test_a_pipe_in_a_store_does_no_harm(server):
    code = COUNTING.replace("    return uuid", "    __import__('os').mkfifo(store / 'pipe')\n    return uuid")
    command = [*retrieving(server), *shuffled(1, 1)]
    own_system("counting", code)
    assert run(*command).summary["counting"]["correct"] == 1


def test_a_failed_compression_costs_one_item_of_its_document(server):
    code = "import os\ndef compress(text, question, budget):\n    if not os.path.exists('tried'):\n"
    code += "        open('tried', 'w'); os._exit(1)\n    return 'short'" + VERSIONED
    outcome = run(*server.model(), f"system={own_system('once', code)}", *shuffled(1, 4), code=1)
    assert [row["error"] is None for row in outcome.rows] == [False, True, True, True]
    assert len(list(Store(Path("outputs/.cache/steps")))) == 1


def test_a_shared_compression_is_billed_to_each_row_and_counts_once_against_a_cap(server):
    code = "def compress(text, question, budget, report_usage):\n    report_usage(prompt_tokens=5000)\n    return 'c'"
    command = [*server.model(), f"system={own_system('paid', code + VERSIONED)}", *shuffled(2, 4), "run.cache=false"]
    assert "run.max_tokens=9000" in run(*command, "run.max_tokens=9000", code=1).err
    outcome = run(*command, "run.max_tokens=12000")
    assert [row["reported_usage"]["prompt_tokens"] for row in outcome.rows] == [5000] * 8
    run(*command[:-1])
    run(*command[:-1], "run.max_tokens=3000")  # from the cache, so nothing is spent


def test_jobs_of_a_launcher_agree_on_one_compression(server):
    outcome = run(
        *retrieving(server), *shuffled(), "model.seed=1,2", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"
    )
    assert len({row["compression"]["active"] for row in outcome.rows}) == 3


@pytest.mark.parametrize(
    ("declared", "override", "processes"),
    [("", None, 1), ("", 4, 4), ("RECBENCH_WORKERS = 3", None, 3), ("RECBENCH_WORKERS = 3", 1, 1)],
)
def test_a_compressor_runs_beside_itself_only_where_that_is_allowed(server, declared, override, processes):
    system = own_system("meeting", MEETING + declared, f"options: {{together: {processes}}}")
    items = own_items(*(f"doc{number},q,a" for number in range(8)))
    run(*server.model(), f"system={system}", *items, *[f"system.workers={override}"] * bool(override))
    assert len(set(Path("processes").read_text().split())) == processes


@pytest.mark.parametrize(
    ("code", "override", "message"),
    [
        ("compress = lambda text, question, budget: text", "system.workers=0", "greater than or equal to 1"),
        ("compress = lambda text, question, budget: text\nRECBENCH_WORKERS = {8}", "budget=9", "whole number"),
        ("compress = lambda text, question, budget, llm: text", "system.workers=2", "takes llm"),
    ],
)
def test_workers_that_cannot_be_had_are_refused(server, code, override, message):
    assert message in run(*server.model(), f"system={own_system('mine', code)}", override, code=2).err


SLOW_SECOND = """
import os, time

def compress(text, question, budget):
    while text == "doc1" and not os.path.exists("go"):
        print(os.getpid(), file=open("waiting", "w"), flush=True)
        time.sleep(0.01)
    return text
"""


def test_a_reply_is_journaled_while_a_compressor_is_busy_and_ctrl_c_ends_both(server):
    command = [*server.model(), f"system={own_system('slow', SLOW_SECOND)}", *own_items("doc0,q,a", "doc1,q,a")]
    process = start(*command, "tracking.enabled=false", preexec_fn=heed_ctrl_c)
    wait_until(lambda: journaled() and Path("waiting").exists())
    process.send_signal(signal.SIGINT)
    finish(process).expect(130)
    Path("go").touch()
    run(*command)
    assert len(server.requests) == 2


def test_a_finished_compression_is_sent_while_another_call_is_under_way(server):
    def reply(prompt):
        Path("go").touch()
        wait_until(lambda: len(server.requests) == 2, 20)
        return "a"

    server.reply = reply
    items = own_items("doc0,q,a", "doc1,q,a")
    run(*server.model(), f"system={own_system('slow', SLOW_SECOND)}", *items, "model.retries=0")


@pytest.mark.parametrize("more", [[], ["policy.margin=0.1", "policy.stop_early=true"]])
def test_a_documents_questions_are_asked_together_and_rows_keep_the_order_of_the_file(server, more):
    lines = (f"{document(f'doc{d}')},q{q},a,all" for q in range(4) for d in range(3))
    items = own_items(*lines, header="context,question,answer,group")
    outcome = run(*server.model(), *items, "system=raw,truncate", "budget=20", "run.in_flight=1", "repeats=2", *more)
    asked = [(re.search(r"doc\d", prompt)[0], "[...]" in prompt) for prompt in server.prompts]
    assert len(list(groupby(asked))) == len(set(asked)) == 6
    assert [row["question"] for row in outcome.rows[:24:2]] == [f"q{q}" for q in range(4) for _ in range(3)]


def test_the_reply_cache_is_indexed_again_and_a_changed_record_is_not_used(server):
    command = [*server.model("ollama"), *own_items("one,q,a", "two,q,a")]
    server.reply = lambda _: "first"
    run(*command, "run.in_flight=1")
    [index] = Path("outputs/.cache").glob("*/*.index")
    index.unlink()  # as a killed run leaves it
    assert run(*command).summary["raw"]["reused_calls"] == 2
    journal = index.with_suffix(".jsonl")
    journal.write_bytes(journal.read_bytes().replace(b"first", b"wrong", 1))
    server.reply = lambda _: "again"
    assert [row["reply"] for row in run(*command).rows] == ["again", "first"]


def test_replies_that_arrive_together_share_a_check_of_the_digest(server):
    checks, ask = [], Ollama.weights

    def ask_slowly(model):
        checks.append(len(server.requests))
        time.sleep(0.1)
        return ask(model)

    with mock.patch.object(Ollama, "weights", ask_slowly):
        run(*server.model("ollama"), "family=arithmetic", "family.n=40")
    assert len(checks) <= 20
    assert checks[-1] == 40


def test_the_time_left_follows_tokens_and_leaves_out_the_first_wait(server):
    """Ten long rows, then thirty short ones. The clock is the server's: a second for 1,000 characters."""
    clock = mock.Mock(return_value=0.0)

    def reply(prompt):
        clock.return_value += 2000 if len(server.requests) == 1 else len(prompt) / 1000
        return "a"

    server.reply = reply
    items = own_items(*(f"{document(f'doc{number}', 20_100 if number < 10 else 300)},q,a" for number in range(40)))
    with mock.patch.object(progress, "time", mock.Mock(monotonic=clock)):
        lines = run(*server.model(), *items, "run.in_flight=1").err.splitlines()
    assert "Rows 1/40" in lines
    [estimate] = [line for line in lines if line.startswith("Rows 10/40")]
    assert 8 <= int(estimate.removeprefix("Rows 10/40, about 0:00:").removesuffix(" left")) <= 18  # it takes 10 s
