"""Work that is done once, side by side, or not at all. The model is a server that answers at once."""

import argparse
import json
from collections.abc import Iterable
from pathlib import Path

from benchmarks.commands import instant_server, through_ollama
from benchmarks.measure import Timings, print_timings, verdict

_COMPRESSOR = """\
import time

def compress(text, question, budget, seconds):
    with open("compressions.log", "a") as log:
        print(1, file=log)
    time.sleep(seconds)
    return text[:1000]
"""
_STUDY_LIMIT_MB = 10
_CACHED_CALLS = 150_000


def compression(folder: Path, options: argparse.Namespace) -> bool:
    (folder / "conf/system").mkdir(parents=True)
    (folder / "conf/system/head.yaml").write_text("kind: function\nfile: head.py\noptions: {seconds: 0}\n")
    (folder / "head.py").write_text(_COMPRESSOR)
    with instant_server() as host:
        command = [*through_ollama(host), "system=head", "family=records", "run.cache=false", "tracking.enabled=false"]
        return all([_one_document(folder, command), _workers(folder, command, options.runs)])


def _one_document(folder: Path, command: list[object]) -> bool:
    document = "".join(f"Line {number:05} of the manual says nothing new at all.\n" for number in range(2000))
    _write_items(folder / "manual.jsonl", ((document, f"What is in line {number}?") for number in range(500)))
    timing = Timings()
    timing.run([*command, "family.path=manual.jsonl"], folder)
    compressions = len((folder / "compressions.log").read_text().split())
    [study] = folder.glob("outputs/*/study.json")
    megabytes = sum(file.stat().st_size for file in study.parent.rglob("*") if file.is_file()) / 1e6
    print(f"\n500 questions on one document of {len(document) // 1000} kB: {timing}; a study of {megabytes:.1f} MB.")
    return all(
        [
            verdict("compressions for each distinct input", compressions, 1, at_most=True),
            verdict(f"its size against {_STUDY_LIMIT_MB} MB", megabytes / _STUDY_LIMIT_MB, 1, at_most=True),
        ]
    )


def _workers(folder: Path, command: list[object], runs: int) -> bool:
    _write_items(folder / "forty.jsonl", ((f"Document {number}.", "Which is it?") for number in range(40)))
    slow = "system.options.seconds=0.5"
    variants = {"one worker": [slow], "eight workers": [slow, "system.workers=8"], "an instant compressor": []}
    timings = {name: Timings() for name in variants}
    for _ in range(runs):
        for name, overrides in variants.items():
            timings[name].run([*command, "family.path=forty.jsonl", *overrides], folder)
    print_timings("The whole command on 40 documents, with a compressor that waits for 0.5 s", timings)
    one, eight, instant = (timing.median for timing in timings.values())
    print(f"  The whole command is {one / eight:.2f}x as fast.")
    return verdict("the time that compression adds", (one - instant) / (eight - instant), 5)


def cache(folder: Path, options: argparse.Namespace) -> bool:
    with instant_server() as host:
        command = [*through_ollama(host), "family=arithmetic", "tracking.enabled=false"]
        Timings().run([*command, f"family.n={_CACHED_CALLS}", "paths.root=full"], folder)
        calls = sum(len(path.read_bytes().splitlines()) for path in folder.glob("full/outputs/.cache/*/*.jsonl"))
        beside, without = Timings(), Timings()
        for run in range(max(options.runs, 5)):
            small = [*command, "family.n=2", f"seed={run + 1}"]
            beside.run([*small, "paths.root=full"], folder)
            without.run([*small, f"paths.root=empty{run}"], folder)
    print_timings("Two items", {f"beside {calls} cached calls": beside, "with no cache": without})
    return verdict("against no cache", beside.median / without.median, 1.2, at_most=True)


def _write_items(path: Path, tasks: Iterable[tuple[str, str]]) -> None:
    with path.open("w") as file:
        for context, question in tasks:
            print(json.dumps({"context": context, "question": question, "answer": "42"}), file=file)
