"""How often checkers and a judge agree with people, on the answers to NQ301 that the project OpenQA-eval published."""

import argparse
import csv
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import recbench
from benchmarks.commands import RECBENCH
from benchmarks.measure import Timings

SYSTEMS = ("NQ301_text-davinci-003_zeroshot", "NQ301_text-davinci-003_fewshot-n64", "NQ_EMDR2")
_HELD_BACK = 5
"""The judge's request was tuned on the questions whose id this divides, so those are left out."""
_REPLAY = "def answer(context, question, llm):\n    return context\n"


class Labelled(NamedTuple):
    question: str
    answers: tuple[str, ...]
    reply: str
    by_people: bool
    by_gpt_4: bool | None


def agreement(folder: Path, options: argparse.Namespace) -> bool:
    """There is no target. A verdict that cannot be read counts as a disagreement."""
    if options.judged is None:
        print("\nThe judge's agreement was left out: pass the folder of OpenQA-eval's files as --judged FOLDER.")
        return True
    by_system = {name: labelled_replies(options.judged, name) for name in SYSTEMS}
    distinct = list(dict.fromkeys(each for own in by_system.values() for each in own))
    judged = _judged(folder, distinct, options.judge)
    scorers: dict[str, Callable[[Labelled], bool | None]] = {
        "exact": lambda each: _best("exact", each) == 1,
        "f1 of 0.5 or more": lambda each: _best("f1", each) >= 0.5,
        f"judge={options.judge}": judged.__getitem__,
        "GPT-4, as recorded": lambda each: each.by_gpt_4,
        "always right": lambda each: True,
    }
    right, wrong = ([each for each in distinct if each.by_people is kind] for kind in (True, False))
    print(f"\n{len(distinct)} distinct replies, of which people called {len(right)} right.")
    print(f"The bias is in points, for {', '.join(f'{name} ({len(own)})' for name, own in by_system.items())}.")
    for name, scorer in scorers.items():
        agrees, passes, misses = (
            sum(scorer(each) is each.by_people for each in distinct) / len(distinct),
            *(sum(scorer(each) is True for each in own) / len(own) for own in (right, wrong)),
        )
        biases = [sum(bool(scorer(each)) - each.by_people for each in own) / len(own) for own in by_system.values()]
        print(
            f"{name}: agrees on {agrees:.1%}; passes {passes:.1%} of the right replies and {misses:.1%} of the wrong; "
            f"{sum(scorer(each) is None for each in distinct)} without a verdict; "
            f"bias {', '.join(f'{100 * bias:+.0f}' for bias in biases)}"
        )
    return True


def labelled_replies(data: Path, system: str) -> list[Labelled]:
    """Returns the system's replies that people have labelled, apart from the questions that were held back."""
    people, gpt_4 = (_table(data / f"NQ301_{name}.tsv") for name in ("human", "gpt-4"))
    found = []
    for line in (data / f"{system}.jsonl").read_text("utf-8").splitlines():
        record = json.loads(line)
        reply = record["prediction"] if isinstance(record["prediction"], str) else record["prediction"][0]
        row = people.get(key := _key(record["question"], reply))
        if row and int(row["id"]) % _HELD_BACK:
            said = re.match(r"(yes|no)\b", gpt_4[key]["gpt-4"].strip().lower()) if key in gpt_4 else None
            verdicts = row["Acceptable?"] == "Yes", said and said[1] == "yes"
            found.append(Labelled(row["Question"], tuple(record["answer"]), row["Model answer"], *verdicts))
    return found


def _table(path: Path) -> dict[tuple[str, str], dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return {_key(row["Question"], row["Model answer"]): row for row in csv.DictReader(file, delimiter="\t")}


def _key(question: str, reply: str) -> tuple[str, str]:
    """The labels are for one spelling of each reply."""
    return question, " ".join(re.findall(r"\w+", reply.lower()))


def _best(checker: str, each: Labelled) -> float:
    return max(recbench.score(checker, each.reply, answer) for answer in each.answers)


def _judged(folder: Path, replies: list[Labelled], judge: str) -> dict[Labelled, bool | None]:
    """Each reply is an item's context, which a pipeline gives back and the default rubric does not show the judge."""
    items = [{"context": each.reply, "question": each.question, "answers": each.answers} for each in replies]
    (folder / "items.jsonl").write_text("".join(json.dumps(item) + "\n" for item in items))
    (folder / "recorded.py").write_text(_REPLAY)
    (folder / "conf/system").mkdir(parents=True, exist_ok=True)
    (folder / "conf/system/recorded.yaml").write_text("kind: pipeline\nfile: recorded.py\n")
    family = ["family=records", "family.path=items.jsonl", "family.checker=judge", "family.independent_questions=true"]
    Timings().run([RECBENCH, *family, "system=recorded", f"judge={judge}", "tracking.enabled=false"], folder)
    study = recbench.load(max(folder.glob("outputs/*/study.json")))
    print(f"\nOn its probes: {json.loads((study.path / 'study.json').read_text())['judge_tests']}")
    rows = [json.loads(line) for line in (study.path / "rows.jsonl").read_text("utf-8").splitlines()]
    return {
        each: None if "no_verdict" in row or row["error"] else row["correct"]
        for each, row in zip(replies, rows, strict=True)
    }
