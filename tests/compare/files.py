"""Writes small result files, and compares them."""

import json
from pathlib import Path

from tests.support import recbench

LOGS = Path(__file__).with_name("logs")


def compared(*arguments):
    return json.loads(recbench("compare", *arguments, "--json").expect(0).out)


def refused(*arguments):
    return recbench("compare", *arguments).expect(2).err


def counts(result):
    return result["n"], result["a_only"], result["b_only"]


def notes(result):
    return "\n".join(result["notes"])


def table(name, text):
    Path(name).write_text(text)
    return name


def csv(name, header, rows):
    return table(name, "\n".join([header, *(",".join(map(str, row)) for row in rows)]))


def sample(key, value, *, asks=None, **changes):
    """Of an Inspect log. `asks` is the number in its question, which by default is its id."""
    number = key if asks is None else asks
    scores = None if value is None else {"match": {"value": value}}
    return {"id": key, "epoch": 1, "input": f"Add {number}+1.", "target": str(number + 1), "scores": scores} | changes


def inspect_log(name, samples, **header):
    return table(name, json.dumps({"version": 2, "status": "success", "eval": {}, **header, "samples": samples}))


def doc(number, score, **changes):
    """Of an lm-eval file, with the question that `sample` has for that number."""
    return {"doc_id": number, "doc": {"question": f"{number}+1"}, "target": str(number + 1), "acc": score} | changes


def lm_eval_log(name, docs):
    return table(name, "\n".join(map(json.dumps, docs)))
