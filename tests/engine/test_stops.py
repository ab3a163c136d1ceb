"""What a stopped run leaves behind."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support import finish, journaled, own_items, own_system, run, start, wait_until

pytestmark = pytest.mark.slow

QUIET = "tracking.enabled=false"
HANGING = """
import subprocess, time

def compress(text, question, budget):
    subprocess.Popen(["sleep", "600"])
    open("started", "w")
    time.sleep(600)
"""


def living():
    """The parent of each process that has not ended."""
    lines = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,stat="], capture_output=True, text=True, check=True).stdout
    return {int(pid): int(parent) for pid, parent, state in map(str.split, lines.splitlines()) if state[0] != "Z"}


def descendants(pid, parents):
    children = {child for child, parent in parents.items() if parent == pid}
    return children.union(*(descendants(child, parents) for child in children))


@pytest.mark.parametrize("stop", [signal.SIGHUP, signal.SIGTERM])
def test_a_hang_up_stops_like_sigterm(server, stop):
    server.delay_s = 0.05
    command = [*server.model(), "family=arithmetic", "family.n=100"]
    process = start(*command, QUIET, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    wait_until(lambda: len(server.requests) > 30)
    process.send_signal(stop)
    assert "same command resumes" in finish(process).expect(130).err
    assert journaled()


def test_under_nohup_a_hang_up_is_ignored(server):
    server.delay_s = 0.05
    process = start(
        *server.model(), "family.n=40", QUIET, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)
    )
    wait_until(lambda: server.requests)
    process.send_signal(signal.SIGHUP)
    finish(process).expect(0)


@pytest.mark.parametrize("launcher", ["basic", "joblib", "submitit_local"])
def test_no_process_outlives_kill_9(server, launcher):
    process = start(*server.model(), f"system={own_system('hangs', HANGING)}", "seed=1,2", f"hydra/launcher={launcher}")
    wait_until(Path("started").exists)
    started = descendants(process.pid, living())
    assert len(started) >= 3  # the worker, its child and MLflow's process
    process.kill()
    process.wait()
    wait_until(lambda: started.isdisjoint(living()), 30)


def test_the_next_run_removes_the_rows_that_a_killed_one_left_but_not_those_of_a_living_one(server, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    (temporary / "recbench-results").mkdir()
    environment = {**os.environ, "TMPDIR": str(temporary)}
    system = own_system("slow", "import time\nopen('started', 'w')\ntime.sleep(600)")
    command = [*server.model(), *own_items("my private row,q,a"), QUIET]

    def copies():
        return [file for file in temporary.rglob("*.jsonl") if "my private row" in file.read_text()]

    process = start(*command, f"system={system}", env=environment)
    wait_until(Path("started").exists)
    finish(start(*command, env=environment)).expect(0)
    process.kill()
    process.communicate()
    assert len(copies()) == 1
    finish(start(*command, env=environment)).expect(0)
    assert [path.name for path in temporary.iterdir()] == ["recbench-results"]


@pytest.mark.parametrize(
    ("kind", "code"),
    [
        ("function", "compress = lambda *_: '\\x01' * 2**23"),
        ("function", "compress = lambda *_: 'short'\nretrieve = lambda *_: '\\x01' * 2**23"),
        ("pipeline", "def answer(context, question, llm):\n    return llm('\\x01' * 2**23).text"),
        ("pipeline", "def answer(context, question, llm):\n    return '\\x01' * 2**25"),
    ],
    ids=["compressed", "retrieved", "asked", "answered"],
)
def test_a_row_that_would_be_too_long_is_an_error_in_a_study_that_verifies(server, kind, code):
    """JSON takes six bytes for each of these characters."""
    outcome = run(*server.model(), f"system={own_system('huge', code, kind=kind)}", "family.n=1", code=1)
    assert "than the limit" in outcome.rows[0]["error"]
    assert "Verified: intact" in outcome.out


def test_an_item_too_long_for_any_row_is_refused_before_a_call(server):
    Path("items.jsonl").write_text(json.dumps({"context": "c", "answer": "a", "question": "?\x01" * 2**22}))
    assert "over the limit of 16 MB" in run(*server.model(), "family=records", "family.path=items.jsonl", code=2).err
    assert server.requests == []
