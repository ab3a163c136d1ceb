"""Whole commands: against an instant server, at growing sizes, and at start-up."""

import argparse
import json
import os
import random
import subprocess
import sys
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks.measure import Timings, print_timings, verdict
from benchmarks.peers import peer

RECBENCH = Path(sys.executable).with_name("recbench")
_COMPOSING_LIMIT_S = 15
_SWEEP_LIMIT_S = 120
_MEMORY_CAP_MB = 4096
_FLAT = 1.1
_LM_EVAL_TASK = """\
task: sums
dataset_path: json
dataset_kwargs: {data_files: {test: items.jsonl}, cache_dir: datasets}
test_split: test
output_type: generate_until
doc_to_text: "{{context}} {{question}}"
doc_to_target: "{{answer}}"
generation_kwargs: {until: [], max_gen_toks: 24, temperature: 0}
metric_list: [{metric: exact_match}]
"""
_INSPECT_TASK = """\
from inspect_ai import Task, task
from inspect_ai.dataset import Sample, json_dataset
from inspect_ai.scorer import exact

@task
def sums():
    sample = lambda row: Sample(f"{row['context']} {row['question']}", target=row["answer"], id=row["id"])
    return Task(json_dataset("items.jsonl", sample), scorer=exact())
"""


@contextmanager
def instant_server() -> Iterator[str]:
    script = Path(__file__).with_name("children") / "instant_server.py"
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/v1"
        finally:
            process.kill()


def _completions(host: str) -> int:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(host) as response:
        return int(response.headers["Completions"])


def _write_sums(path: Path, items: int) -> None:
    rows = (
        {
            "id": f"s{n}",
            "context": f"Box {n} has {40 + n % 3} pens and gets 1 more.",
            "question": "How many now?",
            "answer": str(41 + n % 3),
        }
        for n in range(items)
    )
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def whole_commands(folder: Path, host: str, items: int) -> dict[str, list[object]]:
    """Each harness on the same file, with eight connections and its per-item log on."""
    folder.mkdir()
    _write_sums(folder / "items.jsonl", items)
    (folder / "sums.yaml").write_text(_LM_EVAL_TASK)
    (folder / "sums.py").write_text(_INSPECT_TASK)
    os.environ.update(INSTANT_API_KEY="none", OPENAI_API_KEY="none")
    prompt = "family.prompt={context} {question}"
    served = f"model=instant,base_url={host}/chat/completions,num_concurrent=8"
    records = ["family=records", "family.path=items.jsonl", prompt]
    return {
        "recbench": [*through_openai(host), *records],
        "recbench through Ollama": [*through_ollama(host), "run.cache=false", *records],
        "lm-eval": [
            *(peer("lm_eval"), "run", "--model", "local-chat-completions", "--model_args", served),
            *("--tasks", "sums.yaml", "--apply_chat_template", "--log_samples", "--output_path", "lm-eval"),
        ],
        "Inspect": [
            *(peer("inspect"), "eval", "sums.py", "--model", "openai-api/instant/instant", "--model-base-url", host),
            *("--max-connections", 8, "--max-tokens", 24, "--temperature", 0, "--display", "none"),
        ],
    }


def against_a_server(folder: Path, options: argparse.Namespace) -> bool:
    met = []
    with instant_server() as host:
        for items in (200, 4000):
            commands = whole_commands(folder / str(items), host, items)
            timings = {name: Timings() for name in commands}
            ours = [name for name in commands if name.startswith("recbench")]
            for run in range(options.runs):
                for number, name in enumerate(ours):
                    commands[name].append(f"paths.root=run{run}-{number}")  # a new MLflow store each time
                for name, timing in timings.items():
                    before = _completions(host)
                    timing.run(commands[name], folder / str(items))
                    trial_calls = 1 if name in ours else 0
                    if (asked := _completions(host) - before) != items + trial_calls:
                        raise SystemExit(f"{name} asked the server {asked} times for {items} items.")
            print_timings(f"The whole command on {items} items, with MLflow, the report and verification", timings)
            fastest = min(timing.median for name, timing in timings.items() if name not in ours)
            met += [verdict(f"{name} against the faster peer", fastest / timings[name].median, 1, 2) for name in ours]
    return all(met)


def scale(folder: Path, options: argparse.Namespace) -> bool:
    """Without MLflow, whose fixed cost would flatter both ratios."""
    met, sizes = [], (3000, 30_000)
    for size in sizes:
        _write_sums(folder / f"{size}.jsonl", size)
    systems = ["system=raw,truncate,bm25", "system.trigger=always", "model.context_tokens=1000000"]
    series = {
        "generated items": {n: ["family=arithmetic", f"family.n={n}"] for n in sizes},
        "questions in a file": {n: ["family=records", f"family.path={n}.jsonl"] for n in sizes},
        "records in a log": {n: [*systems, f"family.records={n}"] for n in (480, 4800)},
    }
    with instant_server() as host:
        for unit, studies in series.items():
            timings = {f"{size} {unit}": Timings() for size in studies}
            for _ in range(options.runs):
                for timing, overrides in zip(timings.values(), studies.values(), strict=True):
                    timing.run([*through_openai(host), "tracking.enabled=false", *overrides], folder, _MEMORY_CAP_MB)
            print_timings(f"Ten times the {unit}", timings)
            few, many = timings.values()
            met.append(verdict("time", many.median / few.median, 12, at_most=True))
            met.append(verdict("memory", many.peak_mb / few.peak_mb, 2, _FLAT, at_most=True))
    return all(met)


def large_log(folder: Path, options: argparse.Namespace) -> bool:
    """The text has no names and needs templates. The other two have fields."""
    forms = {
        "text": "{time} {pid} INFO store.Writer: {verb} chunk_{chunk} of size {size} on /data/disk{disk}\n",
        "JSON Lines": '{{"time": "{time}", "chunk_id": {chunk}, "event": "{verb}", "size": {size}, "disk": {disk}}}\n',
        "CSV": "{time},c{chunk},{verb},{size},/data/disk{disk},{pid}\n",
    }
    met = []
    for name, form in forms.items():
        timings = {megabytes: Timings() for megabytes in (50, 500)}
        for megabytes in timings:
            header = "time,chunk_id,event,size,disk,worker\n" if name == "CSV" else ""
            _write_log(folder / f"{megabytes}.log", header, form, megabytes * 2**20)
        for _ in range(options.runs):
            for megabytes, timing in timings.items():
                timing.run([RECBENCH, "plan", "family=lookup", f"family.path={megabytes}.log", "phase=holdout"], folder)
        print_timings(f"Planning on a log of {name}", {f"{size} MB": each for size, each in timings.items()})
        met.append(verdict("time", timings[500].median / timings[50].median, 12, at_most=True))
        met.append(verdict("memory against 1 GB", timings[500].peak_mb / 1024, 1, at_most=True))
    return all(met)


def _write_log(path: Path, header: str, form: str, size: int) -> None:
    rng, now = random.Random(0), datetime(2031, 4, 2)
    with path.open("w") as file:
        size -= file.write(header)
        while size > 0:
            now += timedelta(seconds=rng.randrange(2))
            numbers = {"pid": rng.randrange(999), "chunk": rng.randrange(10**9), "size": rng.randrange(10**6)}
            verb = rng.choice(["Wrote", "Read", "Moved", "Checked"])
            size -= file.write(form.format(time=now.isoformat(), verb=verb, disk=rng.randrange(12), **numbers))


def sweep(folder: Path, options: argparse.Namespace) -> bool:
    """374 budgets of one system are the most whose 69,751 default comparisons a protocol can hold."""
    timings = {budgets: Timings() for budgets in (100, 200, 374)}
    with instant_server() as host:
        for run in range(options.runs):
            for count, timing in timings.items():
                budgets = f"budget=range(100,{100 + count})"
                timing.run(
                    [*through_openai(host), "system=truncate", budgets, "family.n=3", f"paths.root=run{run}"], folder
                )
    print_timings("Budgets of one system on three items", {f"{n} budgets": each for n, each in timings.items()})
    return verdict(f"374 budgets against {_SWEEP_LIMIT_S} s", timings[374].median / _SWEEP_LIMIT_S, 1, at_most=True)


def startup(folder: Path, options: argparse.Namespace) -> bool:
    light = {f"recbench {argument}": [RECBENCH, argument] for argument in ("--help", "list")}
    peers = {f"{name} --help": [peer(name), "--help"] for name in ("lm_eval", "inspect")}
    commands = {**light, **peers, "routing_granite composed": [RECBENCH, "+experiment=routing_granite", "--cfg", "job"]}
    timings = {name: Timings() for name in commands}
    for _ in range(max(options.runs, 5)):
        for name, command in commands.items():
            timings[name].run(command, folder)
    print_timings("Start-up", timings)
    fastest = min(timings[name].median for name in peers)
    met = [verdict(f"{name} against the faster peer", fastest / timings[name].median, 1) for name in light]
    share = timings["routing_granite composed"].median / _COMPOSING_LIMIT_S
    met.append(verdict(f"composing routing_granite against {_COMPOSING_LIMIT_S} s", share, 1, at_most=True))
    return all(met)


def through_openai(host: str) -> list[object]:
    return [RECBENCH, "model=openai", "model.name=instant", f"model.host={host}", "run.cache=false"]


def through_ollama(host: str) -> list[object]:
    return [RECBENCH, "model=ollama", "model.name=instant", f"model.host={host.removesuffix('/v1')}"]
