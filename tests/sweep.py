"""A user's file of questions, and a scripted model that finds an answer wherever a compressor has kept it."""

import csv
import random
import re
from pathlib import Path

from tests.support import own_system

SWEEP = ["system=raw,head,truncate,bm25", "budget=150,300,600", "family=records", "family.path=tickets.csv"]
_FIRST_HELD_OUT = 1000
_HEAD = "compress = lambda text, question, budget: text[: 4 * budget]"


def write_tickets(development=62, holdout=120, *, with_split=True):
    """Each answer is near the start of its log, near the end or anywhere, so the systems keep different ones."""
    own_system("head", _HEAD)
    rng = random.Random(0)
    with Path("tickets.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "context", "question", "answer", "first_question", *(["split"] if with_split else [])])
        for number in [*range(development), *range(_FIRST_HELD_OUT, _FIRST_HELD_OUT + holdout)]:
            lines = [f"job {number}-{line} ended with code C{rng.randrange(10**4, 10**5)}" for line in range(60)]
            asked = rng.choice([2, 58, rng.randrange(60)])
            question = f"What is the code of job {number}-{asked}?"
            split = ["development" if number < development else "holdout"] if with_split else []
            writer.writerow([f"t{number}", "\n".join(lines), question, lines[asked].split()[-1], question, *split])


def reader(prompt):
    """In development it words some answers as sentences: every tenth in a long text, or thirteenth in a short one."""
    job = re.search(r"code of job ((\d+)-\d+)\?", prompt)
    found = job and re.search(rf"job {job[1]} ended with code (C\d{{5}})", prompt)
    if not found:
        return "unknown"
    is_wordy = int(job[2]) % (10 if prompt.count("ended with") > 30 else 13) == 0
    return f"The code is {found[1]}." if is_wordy and int(job[2]) < _FIRST_HELD_OUT else found[1]
