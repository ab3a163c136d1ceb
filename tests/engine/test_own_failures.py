"""A system's own failure is its result on a holdout. Only the provider's and the machine's failures are retried."""

import errno
import shutil
import signal
import time
from pathlib import Path
from unittest import mock

import pytest

from recbench.core.errors import NOT_ITS_OWN
from recbench.verify.study import verify_study
from tests.scripted import error
from tests.support import (
    finish,
    forge,
    load,
    own_items,
    own_pipeline,
    own_system,
    recbench,
    run,
    start,
    wait_until,
)

pytestmark = pytest.mark.slow

# It goes wrong once, so a second try would pass.
ONCE = """
import errno, os, signal, sys, time

def is_first_try(text):
    if text == "bad" and not os.path.exists("tried"):
        return bool(open("tried", "w"))
"""
COMPRESSOR = """
def compress(text, question, budget, report_usage):
    report_usage(prompt_tokens=5)
    if is_first_try(text):
        {}
    return text
"""
RETRIEVER = """
def compress(text, question, budget, store):
    return text

def retrieve(text, question, budget):
    return 1 / 0 if is_first_try(text) else text
"""
PIPELINE = """
def answer(context, question, llm):
    for _ in range(3 if is_first_try(context) else 1):
        reply = llm(context)
    return reply.text
"""
PLUGIN = """
from recbench.plugins import Details, System

class Notes(Details):
    first: str = ""

class Mine(System):
    DETAILS = Notes

    def run(self, task, trace):
        trace.details = Notes(first=(yield task.request(trace.prompt)).text)
        if is_first_try(task.context):
            {}
        return trace.details.first
"""


def compressor(misdeed, settings=""):
    own_system("mine", ONCE + COMPRESSOR.format(misdeed), settings)


def plugin(misdeed):
    own_system("mine", ONCE + PLUGIN.format(misdeed))
    Path("conf/system/mine.yaml").write_text("kind: plugin\nplugin: mine.py")


def holdout(server, *more):
    """The provider refuses the last item, which keeps the holdout unfinished."""
    server.reply = lambda prompt: error(400, "no") if "refused" in prompt else "a"
    return [*server.model(), "system=mine", *own_items("bad,q,a", *more, "refused,q,a"), "phase=holdout"]


def blame(outcome):
    return [row["error"] and ("own" if row.get("error_in_system") else "other") for row in outcome.rows]


def result(row):
    calls = [{key: call[key] for key in call if key != "settings_sha256"} for call in row["calls"]]
    return row | {"calls": calls, "provenance_sha256": None}


@pytest.mark.parametrize(
    ("make", "change", "calls"),
    [
        (lambda: compressor("os._exit(3)"), [], 0),
        (lambda: compressor("return 7"), [], 0),
        (lambda: compressor("time.sleep(600)", "timeout_s: 1"), ["system.timeout_s=60"], 0),
        (lambda: own_system("mine", ONCE + RETRIEVER, "trigger: always"), [], 0),
        (lambda: own_pipeline(ONCE + PIPELINE, "max_calls: 2"), ["model.context_tokens=9000"], 2),
        (lambda: plugin("1 / 0"), [], 1),
        (lambda: plugin("sys.exit()"), [], 1),
    ],
    ids=["crash", "garbage", "timeout", "retrieval", "pipeline's limit", "plugin's exception", "plugin's exit"],
)
def test_a_holdout_keeps_a_systems_failure_and_retries_the_providers(server, make, change, calls):
    make()
    command = holdout(server)
    first = run(*command, code=1)
    server.reply = lambda _: "a"
    second = run(*command, *change, code=1)
    assert (blame(first), blame(second)) == (["own", "other"], ["own", None])
    assert result(second.rows[0]) == result(first.rows[0])
    assert (second.rows[0]["score"], len(second.rows[0]["calls"])) == (0, calls)
    assert verify_study(second.folder, [Path("mine.py")]).intact


def test_development_retries_a_systems_failure(server):
    compressor("1 / 0")
    command = [*holdout(server), "phase=development"]
    assert [blame(run(*command, code=1)) for _ in range(2)] == [["own", "other"], [None, "other"]]


def test_a_failure_is_on_disk_before_the_run_is_killed(server):
    compressor("1 / 0")
    command = holdout(server)
    server.reply = lambda prompt: time.sleep(30 * ("refused" in prompt)) or "a"
    process = start(*command, "tracking.enabled=false")
    steps = "outputs/.unfinished/*/journal/steps/*.jsonl"  # `**` would enter folders that the run is removing
    wait_until(lambda: any(b"failure/" in path.read_bytes() for path in Path().glob(steps)))
    process.kill()
    process.communicate()
    server.reply = lambda _: "a"
    assert blame(run(*command, code=1)) == ["own", None]


@pytest.mark.parametrize(
    "misfortune",
    ["os.kill(os.getpid(), signal.SIGTERM)", "raise OSError(errno.ENOSPC, 'full')"],
    ids=["SIGTERM", "full disk"],
)
def test_a_holdout_retries_the_machines_failure(server, misfortune):
    compressor(misfortune)
    command = holdout(server)
    first = run(*command, code=1)
    assert (blame(first), blame(run(*command, code=1))) == (["other", "other"], [None, "other"])
    assert verify_study(first.folder).intact


def test_a_crash_on_a_full_disk_is_the_machines(server):
    compressor("os._exit(3)")
    with mock.patch("shutil.disk_usage", return_value=shutil.disk_usage(".")._replace(free=0)):
        assert blame(run(*holdout(server), code=1)) == ["other", "other"]


def test_an_item_that_no_process_could_be_started_for_is_retried(server):
    own_system("mine", ONCE + "assert not os.path.exists('tried')" + COMPRESSOR.format("os._exit(3)"))
    assert blame(run(*holdout(server, "good,q,a"), code=1)) == ["own", "other", "other"]


def test_a_plugin_that_runs_out_of_descriptors_stops_the_run(server):
    plugin(f"raise OSError({errno.EMFILE}, 'too many')")
    command = holdout(server)
    run(*command, code=1)
    assert not list(Path().glob("outputs/*/study.json"))
    assert blame(run(*command, code=1)) == [None, "other"]


def test_the_time_in_which_the_run_is_suspended_is_no_timeout(server):
    compressor("while not os.path.exists('go'): time.sleep(0.01)", "timeout_s: 2")
    process = start(*holdout(server), "tracking.enabled=false")
    wait_until(Path("tried").exists)
    process.send_signal(signal.SIGSTOP)
    time.sleep(2.1)
    process.send_signal(signal.SIGCONT)
    time.sleep(0.1)
    Path("go").touch()
    assert blame(finish(process).expect(1)) == [None, "other"]


def test_on_a_holdout_all_that_share_a_compression_share_its_failure(server):
    compressor("1 / 0")
    command = [*holdout(server, "bad,another question,a"), "model.seed=1,2"]
    first = run(*command, code=1)
    assert blame(first) == ["own", "own", "other"] * 2
    assert [row["reported_usage"]["prompt_tokens"] for row in first.rows] == [5] * 6
    for path in Path().glob("outputs/**/steps/*.jsonl"):  # as if it was killed before any item had its own record
        path.write_text("".join(line for line in path.read_text().splitlines(True) if '"failure/' not in line))
    assert blame(run(*command, code=1)) == blame(first)


def test_replay_takes_a_plugins_exception_as_its_failure(server):
    plugin("1 / 0")
    folder = run(*holdout(server), code=1).folder
    Path("tried").unlink()
    recbench("verify", folder, "--replay", "all", "--code", "mine.py").expect(0)


def test_the_verifier_refuses_a_forged_blame(server):
    compressor("os._exit(3)")
    folder = run(*holdout(server, "good,q,a"), "system=raw,mine", code=1).folder
    assert verify_study(folder).intact
    study, rows = load(folder)
    own = {"error_in_system": True}
    forgeries = [
        (1, own),  # no error
        (2, own),  # the reference's failed call
        (2, own | {"calls": [], "error": "it crashed"}),  # the same, with the call left out
        (3, {"error_in_system": False}),
        (3, {"error": NOT_ITS_OWN + "a signal"}),
        (5, own),
    ]
    for number, change in forgeries:
        forge(folder, study, [row | change if at == number else row for at, row in enumerate(rows)])
        assert any("error_in_system" in each for each in verify_study(folder).failures), change


@pytest.mark.parametrize(("system", "expected"), [("raw", "other"), ("mine", "own")])
def test_a_row_that_is_too_long_is_no_failure_of_raw(server, system, expected):
    compressor("pass")
    with mock.patch("recbench.engine.work._ROOM", 0):
        outcome = run(*holdout(server), f"system={system}", code=1)
    assert blame(outcome) == [expected] * 2
    assert verify_study(outcome.folder).intact
