"""Crashes, disks, compressors and MLflow, as docs/running.md describes their failures."""

import json
import random
import resource
import signal
import sqlite3
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from recbench.config.catalog import Catalog
from recbench.config.composer import Composer
from recbench.config.plan import plan_study
from recbench.config.sweep import Sweep
from recbench.engine.run import run_study
from tests.scripted import Raw, careful_reader
from tests.support import (
    finish,
    free_port,
    heed_ctrl_c,
    journaled,
    own_system,
    recbench,
    replies,
    run,
    start,
    wait_until,
)

pytestmark = pytest.mark.slow

QUIET = "tracking.enabled=false"
BACKENDS = pytest.mark.parametrize("kind", ["openai", "ollama"])


def failing_first(response, times):
    tries = Counter()

    def reply(prompt):
        tries[prompt] += 1
        return response if tries[prompt] <= times else careful_reader(prompt)

    return reply


def test_kill_9_at_12_random_moments_loses_no_recorded_call(server):
    rng = random.Random(50)
    server.reply = lambda prompt: str(len(prompt))
    command = [*server.model(), "family=arithmetic", "family.n=600", "phase=holdout"]
    server.delay_s, never_again = 0.01, {}
    for _ in range(12):
        process, before = start(*command, QUIET), len(server.requests)
        if rng.random() < 0.2:  # while it starts, freezes the protocol or writes the ledger
            time.sleep(rng.uniform(0.1, 1.2))
        else:
            calls = before + rng.randrange(1, 30)
            wait_until(lambda calls=calls: len(server.requests) >= calls)
            time.sleep(rng.uniform(0, 0.02))
        process.kill()
        process.communicate()
        for record in journaled():
            never_again.setdefault(record["key"].partition("/")[2], len(server.requests))
    server.delay_s = 0
    resumed = run(*command)
    hashes = {row["calls"][0]["prompt"]: row["calls"][0]["prompt_sha256"] for row in resumed.rows}
    assert len(never_again) > 25
    assert all(at < never_again.get(hashes[prompt], at + 1) for at, prompt in enumerate(server.prompts))
    assert len(server.requests) <= 600 + 12 * 8
    assert replies(resumed) == replies(run(*command, "paths.root=unbroken"))
    assert journaled() == []


def test_ctrl_c_exits_130_with_at_most_eight_calls_unrecorded(server):
    server.delay_s = 0.05
    command = [*server.model(), "family=arithmetic", "family.n=100"]
    process = start(*command, QUIET, preexec_fn=heed_ctrl_c)
    wait_until(lambda: len(server.requests) > 30)
    process.send_signal(signal.SIGINT)
    assert "same command resumes" in finish(process).expect(130).err
    assert len(server.requests) - len(journaled()) <= 8
    assert len(run(*command).rows) == 100
    assert len(server.requests) <= 108


def test_a_full_disk_stops_the_run_and_the_same_command_resumes(server):
    command = [*server.model(), "family=arithmetic", "family.n=200"]
    process = start(*command, QUIET, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000)))
    assert "Recorded calls are kept" in finish(process).expect(1).err
    assert len(journaled()) > 10
    assert len(run(*command).rows) == 200
    assert len(server.requests) <= 208


def test_a_torn_or_changed_record_is_dropped_and_asked_again(server):
    server.reply = lambda prompt: Raw(400) if len(server.requests) == 1 else "1"
    command = [*server.model(), "family=arithmetic", "family.n=6", "run.in_flight=1"]
    run(*command, code=1)
    [path] = Path().glob("outputs/.unfinished/*/journal/*/*.jsonl")
    lines = path.read_bytes().splitlines(keepends=True)
    lines[2] = lines[2].replace(b'"text":"1"', b'"text":"2"')
    path.write_bytes(b"".join(lines)[:-40])
    assert [row["reply"] for row in run(*command).rows] == ["1"] * 6
    assert len(server.requests) == 6 + 3


@pytest.mark.parametrize(
    ("misdeed", "error"),
    [
        ("time.sleep(600)", "no answer to compress within 3 s"),
        ("os._exit(3)", "exited during compress"),
        ("1 / 0", "ZeroDivisionError"),
        ("print('{\"id\": 2}', end=''); os.write(1, b'noise\\n' * 20000)", None),
    ],
    ids=["hangs", "crashes", "raises", "prints"],
)
def test_a_misbehaving_compressor_costs_one_item_at_most(server, misdeed, error):
    Path("t.csv").write_text("context,question,answer\ngood,q,a\nbad,q,a\nfine,q,a\n")
    code = f"import os, time\ndef compress(text, *_):\n    if text == 'bad':\n        {misdeed}\n    return text"
    system = own_system("moody", code, "timeout_s: 3")
    outcome = run(*server.model(), f"system={system}", "family=records", "family.path=t.csv", code=int(bool(error)))
    first, second, third = (row["error"] for row in outcome.rows)
    assert first is third is None
    assert error in second if error else second is None
    assert "Verified: intact" in outcome.out


@BACKENDS
def test_a_timeout_is_a_zero_row_and_is_not_tried_again_in_that_run(server, kind):
    server.delay_s = 0.6
    [row] = run(*server.model(kind), "model.timeout_s=0.2", "family.n=1", code=1).rows
    assert (row["error"], row["correct"], row["calls"][0]["attempts"]) == ("no reply within 0.2 s", False, [])


@BACKENDS
def test_429_is_retried_after_the_time_that_the_server_names(server, kind):
    times, reply = [], failing_first(Raw(429, headers={"Retry-After": "1"}), 1)
    server.reply = lambda prompt: times.append(time.monotonic()) or reply(prompt) if "CASE" in prompt else "hello"
    [row] = run(*server.model(kind), "family.n=1").rows
    assert row["correct"]
    assert [each["error"] for each in row["calls"][0]["attempts"]] == ["HTTP 429: scripted failure"]
    assert times[1] - times[0] >= 1


def test_500_ends_as_a_zero_row_and_the_next_run_retries_only_that_call(server):
    broken = failing_first(Raw(500), 5)
    server.reply = lambda prompt: broken(prompt) if prompt == server.prompts[0] else "wrong"
    command = [*server.model(), "family.n=3", "run.in_flight=1"]
    first = run(*command, code=1)
    assert [row["cause"] == "execution_error" for row in first.rows] == [True, False, False]
    recbench("verify", first.folder).expect(0)
    second = run(*command)
    assert [len(row["calls"][0]["attempts"]) for row in second.rows] == [5, 0, 0]
    assert len(server.requests) == 6 + 2


@BACKENDS
@pytest.mark.parametrize("body", ["<html>", "{}", "[]", '{"choices": [{"message": {"content": 5}}]}'])
def test_a_malformed_body_is_a_zero_row(server, kind, body):
    server.reply = lambda _: Raw(200, body)
    [row] = run(*server.model(kind), "family.n=1", code=1).rows
    assert "the server's body is not" in row["error"]


def test_a_prompt_over_the_context_is_a_zero_row(server):
    outcome = run(*server.model(), "model.context_tokens=100", "family.n=1", code=1)
    assert "over the context of 100" in outcome.rows[0]["error"]
    assert "Prompts that do not fit: 1" in outcome.err
    assert server.requests == []


@BACKENDS
def test_a_server_that_dies_stops_the_run_without_zeros(server, kind):
    def dying(prompt):
        server.alive = len(server.requests) < 30
        return "1"

    server.reply = dying
    command = [*server.model(kind), "family=arithmetic", "family.n=60"]
    assert server.host in run(*command, code=1).err
    assert not list(Path().glob("outputs/*/study.json"))
    assert {record["reply"]["error"] for record in journaled()} == {None}
    server.reply, server.alive = (lambda _: "1"), True
    assert [row["error"] for row in run(*command).rows] == [None] * 60


def test_with_mlflow_down_the_run_ends_well_and_is_logged_later(server):
    outcome = recbench(*server.model(), "family.n=1", f"tracking.uri=http://127.0.0.1:{free_port()}").expect(0)
    assert f"recbench log {outcome.folder}" in outcome.err
    for _ in range(2):
        recbench("log", outcome.folder).expect(0)
    assert mlflow_runs() == (1, 1)


def test_four_different_commands_together_give_four_parents_and_four_children(server):
    processes = [start(*server.model(), "family.n=2", f"seed={seed}") for seed in range(1, 5)]
    assert len({finish(process).expect(0).folder for process in processes}) == 4
    assert mlflow_runs() == (4, 4)


def test_two_identical_commands_do_not_corrupt_each_other(server):
    server.delay_s = 0.05
    processes = [start(*server.model(), "family.n=20", "phase=holdout", QUIET) for _ in range(2)]
    one, two = (finish(process).expect(0) for process in processes)
    assert one.folder != two.folder
    assert replies(one) == replies(two)
    events = [json.loads(line)["event"] for line in Path("protocols/ledger.jsonl").read_text().splitlines()]
    assert events == ["opened", "completed"]


def mlflow_runs():
    with sqlite3.connect("mlruns/mlflow.db") as store:
        [(runs,)] = store.execute("select count(*) from runs where status = 'FINISHED'")
        [(children,)] = store.execute("select count(*) from tags where key = 'mlflow.parentRunId'")
    return runs - children, children


def test_a_job_that_starts_after_its_study_is_finished_pays_for_nothing(server):
    jobs = []

    def launch(job, count, logs):
        jobs.append(job)
        return [job(index) for index in range(count)]

    plan = plan_study(Sweep([*server.model(), "family=arithmetic", "family.n=2"], Composer(Catalog())))
    run_study(replace(plan, launch=launch))
    assert jobs[0](0) == []
    assert len(server.requests) == 2
    assert list(Path("outputs/.unfinished").iterdir()) == []
