"""Whole commands on real granite. Loading is timed too."""

import argparse
import json
import random
from pathlib import Path

from benchmarks.commands import RECBENCH
from benchmarks.measure import NEARLY, Timings, print_timings, verdict
from benchmarks.peers import peer
from recbench.formats.reading import read_rows, read_study
from recbench.models.transformers import Transformers

GRANITE = "ibm-granite/granite-4.0-350m"
_MEMORY_LIMIT_MB, _MEMORY_GOAL_MB = 3200, 2500
_PROMPT = "{context}\n\n{question}\nReply with the answer only."
_TASK = """\
task: depots
dataset_path: json
dataset_kwargs: {data_files: {test: items.jsonl}, cache_dir: datasets}
test_split: test
output_type: generate_until
doc_to_text: "{{context}}\\n\\n{{question}}\\nReply with the answer only."
doc_to_target: "{{answer}}"
generation_kwargs: {until: [], max_gen_toks: 24, do_sample: false}
metric_list: [{metric: exact_match}]
"""


def documents(folder: Path, options: argparse.Namespace) -> bool:
    weights = Transformers(kind="transformers", name=GRANITE).folder()
    (folder / "items.jsonl").write_text("".join(json.dumps(row) + "\n" for row in _shuffled_questions()))
    (folder / "depots.yaml").write_text(_TASK)
    ours = [RECBENCH, f"model.name={weights}", "model.device=cpu", f"model.dtype={options.dtype}", "run.cache=false"]
    ours += ["family=records", "family.path=items.jsonl", f"family.prompt={_PROMPT}", "model.max_new_tokens=24"]
    timings = {"recbench": Timings(), **{f"lm-eval, batch {size}": Timings() for size in (1, 8)}}
    for run in range(options.runs):
        timings["recbench"].run(ours, folder)
        study = next(folder.glob("outputs/*/study.json"))
        [runtime] = read_study(study).environment.runtimes
        sizes = [1, 8] if run == 0 else [min((1, 8), key=lambda size: timings[f"lm-eval, batch {size}"].median)]
        for size in sizes:
            timings[f"lm-eval, batch {size}"].run(_lm_eval(weights, runtime.dtype, size), folder)
    rows, log = list(read_rows(study)), next(folder.glob("lm-eval/*/samples_*.jsonl"))
    theirs = {each["doc"]["id"]: each for each in map(json.loads, log.read_text().splitlines())}
    for row in rows:
        if row.calls[0].prompt not in theirs[row.item_id]["arguments"]["gen_args_0"]["arg_0"]:
            raise SystemExit(f"recbench and lm-eval had different prompts for {row.item_id}.")
    same = sum(row.reply.strip() == theirs[row.item_id]["resps"][0][0].strip() for row in rows)
    tokens = sum(row.calls[0].usage.prompt_tokens for row in rows)
    print_timings(f"8 documents with 8 questions each, shuffled: {tokens} prompt tokens, {runtime.dtype}", timings)
    print(f"  {same}/{len(rows)} replies agree")
    own = timings.pop("recbench").median
    return verdict("against lm-eval at its best", min(each.median for each in timings.values()) / own, NEARLY * 4.56, 6)


def memory(folder: Path, options: argparse.Namespace) -> bool:
    Transformers(kind="transformers", name=GRANITE).folder()
    timing = Timings()
    timing.run([RECBENCH, "+experiment=holdout_v7", "model.device=cpu", f"model.dtype={options.dtype}"], folder)
    study = read_study(next(folder.glob("outputs/*/study.json")))
    scores = ", ".join(f"{each.cell} {each.correct}/{each.n}" for each in study.summary)
    print(f"\nholdout_v7 in {study.environment.runtimes[0].dtype}, one run: {timing}; {scores}.")
    share, goal = timing.peak_mb / _MEMORY_LIMIT_MB, _MEMORY_GOAL_MB / _MEMORY_LIMIT_MB
    return verdict(f"its peak against {_MEMORY_LIMIT_MB} MB", share, 1, goal, at_most=True)


def _shuffled_questions() -> list[dict[str, str]]:
    draw, rows = random.Random(0), []
    for depot in range(8):
        weights = {crate: draw.randrange(10, 900) for crate in draw.sample(range(100, 1000), 32)}
        lines = [
            f"Crate {crate} weighs {weight} kg and stands in aisle {draw.randrange(1, 40)}."
            for crate, weight in weights.items()
        ]
        context = "\n".join([f"Stock of depot {depot + 1}", *lines])
        for crate in draw.sample(list(weights), 8):
            question = f"How many kg does crate {crate} weigh?"
            rows.append(
                {"id": f"d{depot}-{crate}", "context": context, "question": question, "answer": str(weights[crate])}
            )
    draw.shuffle(rows)
    return rows


def _lm_eval(weights: Path, dtype: str, batch_size: int) -> list[object]:
    return [
        *(peer("lm_eval"), "run", "--model", "hf", "--model_args", f"pretrained={weights},dtype={dtype}"),
        *("--tasks", "depots.yaml", "--apply_chat_template", "--device", "cpu", "--batch_size", batch_size),
        *("--log_samples", "--output_path", "lm-eval"),
    ]
