"""An outside check of the whole path: GSM8K through recbench and through lm-evaluation-harness."""

import argparse
import json
from pathlib import Path

import yaml

import recbench
from benchmarks.commands import RECBENCH
from benchmarks.measure import Timings
from benchmarks.peers import FOLDER, peer

MODEL = "ibm-granite/granite-4.0-350m"
ITEMS = 100
MAX_NEW_TOKENS = 256
FILTERS = ("strict-match", "flexible-extract")


def against_lm_eval(folder: Path, options: argparse.Namespace) -> bool:
    """Both get lm-eval's own task `gsm8k_cot`, with its eight examples as chat turns."""
    if options.gsm8k is None:
        print("\nGSM8K was left out: pass its test.jsonl as --gsm8k FILE.")
        return True
    data = options.gsm8k.absolute()
    run_recbench(folder, data)
    run_lm_eval(folder, data)
    return compare(folder)


def _task() -> dict:
    peer("lm_eval")
    [file] = FOLDER.glob("lib/*/site-packages/lm_eval/tasks/gsm8k/gsm8k-cot.yaml")
    return yaml.safe_load(file.read_text())


def run_lm_eval(folder: Path, data: Path) -> None:
    local = {"data_files": {"test": str(data)}, "cache_dir": "datasets"}
    task = _task() | {"task": "local_gsm8k", "dataset_path": "json", "dataset_name": None, "dataset_kwargs": local}
    (folder / "task.yaml").write_text(yaml.safe_dump(task))
    command = [
        *(peer("lm_eval"), "run", "--model", "hf", "--model_args", f"pretrained={MODEL},dtype=float32"),
        *("--tasks", "task.yaml", "--limit", ITEMS, "--gen_kwargs", f"max_gen_toks={MAX_NEW_TOKENS}"),
        *("--apply_chat_template", "--fewshot_as_multiturn", "--device", "cpu", "--batch_size", 4),
        *("--log_samples", "--output_path", "lm-eval"),
    ]
    Timings().run(command, folder)


def run_recbench(folder: Path, data: Path) -> None:
    task = _task()
    examples = [{"question": each["question"], "answer": each["target"]} for each in task["fewshot_config"]["samples"]]
    prompt = {"template": task["doc_to_text"].replace("{{question}}", "{question}"), "examples": examples}
    (folder / "conf/prompt").mkdir(parents=True, exist_ok=True)
    (folder / "conf/prompt/eight_shot.yaml").write_text(yaml.safe_dump(prompt))
    command = [
        *(RECBENCH, "family=records", f"family.path={data}", "family.checker=number", f"family.n={ITEMS}"),
        *("prompt=eight_shot", "model=granite_4_350m", "model.dtype=float32", "tracking.enabled=false"),
        *(f"model.max_new_tokens={MAX_NEW_TOKENS}", f"model.stop={json.dumps(task['generation_kwargs']['until'])}"),
    ]
    Timings().run(command, folder)


def compare(folder: Path) -> bool:
    study = recbench.load(max(folder.glob("outputs/*/study.json"), key=lambda file: file.stat().st_mtime))
    [summary], rows = study.summary().to_dict("records"), study.rows().to_dict("records")
    [log] = folder.glob("lm-eval/*/samples_*.jsonl")
    samples = {(each["filter"], each["doc_id"]): each for each in map(json.loads, log.read_text().splitlines())}
    theirs = [samples[FILTERS[0], index]["resps"][0][0] for index in range(ITEMS)]
    differing = [index for index, row in enumerate(rows) if row["reply"].strip() != theirs[index].strip()]
    print(f"\nGSM8K, the first {ITEMS} items, 8-shot, {MODEL} in float32:")
    print(f"  equal replies: {ITEMS - len(differing)} of {ITEMS}")
    for index in differing:
        print(f"    {rows[index]['item_id']}: {rows[index]['reply']!r} against {theirs[index]!r}")
    print(f"  recbench: {summary['correct']} right ({summary['wilson_low']:.3f} to {summary['wilson_high']:.3f})")
    for name in FILTERS:
        verdicts = [samples[name, index] for index in range(ITEMS)]
        print(f"  lm-eval, {name}: {sum(each['exact_match'] for each in verdicts):.0f} right")
        for row, sample in zip(rows, verdicts, strict=True):
            if row["correct"] != bool(sample["exact_match"]):
                print(
                    f"    {row['item_id']}: expected {row['expected']}, recbench says {row['correct']}, "
                    f"lm-eval read {sample['filtered_resps'][0]!r} in {row['reply'][-120:]!r}"
                )
    return not differing
