"""`python -m benchmarks [PART ...]`: recbench beside its peers, as ratios measured in one run."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import commands, gsm8k, judge, labels, model_calls, real_studies, shared_work, traffic
from recbench.engine.assembly import processor_name

PARTS = {
    "conversations": model_calls.conversations,
    "holdout": model_calls.holdout,
    "families": model_calls.families,
    "architectures": model_calls.architectures,
    "documents": real_studies.documents,
    "memory": real_studies.memory,
    "compression": shared_work.compression,
    "cache": shared_work.cache,
    "server": commands.against_a_server,
    "scale": commands.scale,
    "log": commands.large_log,
    "traffic": traffic.growth,
    "labels": labels.false_passes,
    "sweep": commands.sweep,
    "startup": commands.startup,
    "bfloat16": model_calls.bfloat16,
    "gpu": model_calls.gpu,
    "gsm8k": gsm8k.against_lm_eval,
    "judge": judge.agreement,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    parser.add_argument("--runs", type=int, default=3, help="interleaved runs of each contender (3)")
    parser.add_argument("--items", type=int, default=2, help="recovery items in the holdout part (2)")
    parser.add_argument("--studies", type=int, default=2000, help="simulated for each row of the part labels (2000)")
    parser.add_argument(
        "--dtype", default="auto", help="of the parts that run a model (auto, which is float32 in conversations)"
    )
    parser.add_argument("--weights", type=Path, help="a model's folder, for the parts architectures and gpu")
    parser.add_argument("--feed", type=Path, help="a saved arXiv feed for the research family (default: fetch one)")
    parser.add_argument("--gsm8k", type=Path, help="GSM8K's test.jsonl, for the part of that name")
    parser.add_argument("--judged", type=Path, help="the folder of OpenQA-eval's files, for the part judge")
    parser.add_argument("--judge", default="smollm2_1_7b", help="the model preset for that part (smollm2_1_7b)")
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    sys.stdout.reconfigure(line_buffering=True)
    print(f"{processor_name()}, {os.cpu_count()} cores; median (range) of {options.runs} runs.")
    met = []
    for name in options.parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            met.append(PARTS[name](Path(folder), options))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
