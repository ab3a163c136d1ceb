"""The same model calls through recbench, lm-evaluation-harness and a plain loop. Loading is not timed."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.measure import ENVIRONMENT, NEARLY, Timings, verdict
from benchmarks.peers import peer
from recbench.core.row import Call
from recbench.formats.reading import read_rows, read_study
from recbench.models.base import template_messages
from recbench.models.transformers import Transformers

CHILD = Path(__file__).with_name("children") / "reader.py"
NINE = "family=arithmetic,unit_conversion,logic,planning,memory,extraction,code_symbol,data_statistics,research"
_SHORT = (NINE.removesuffix(",research"), "model.max_new_tokens=48")
KEPT = Path(__file__).parents[1] / ".tools" / "workloads"
_EXPORT = Path(__file__).parents[1] / "examples" / "warehouse_week.jsonl.gz"
_TURNS = 16


class _Race(NamedTuple):
    leads: dict[str, float]
    """How many times as fast as each contender recbench is."""
    replies_agree: bool

    def against_lm_eval(self, target: float, goal: float) -> bool:
        lead = min(lead for name, lead in self.leads.items() if name.startswith("lm-eval"))
        return verdict("against lm-eval at its best", lead, target, goal)


def conversations(folder: Path, options: argparse.Namespace) -> bool:
    """recbench runs a whole study, so the order and the batches are the engine's own. lm-eval only generates."""
    dtype = "float32" if options.dtype == "auto" else options.dtype  # in bfloat16, replies differ by rounding
    study = ["family=traffic", f"family.path={_EXPORT}", "model.max_new_tokens=96", f"model.dtype={dtype}"]
    path = _workload(folder, *study, f"family.n={_TURNS}")
    work = json.loads(path.read_text())
    if len({json.dumps(episode) for episode in work["episodes"]}) < _TURNS:
        raise SystemExit("Two turns have the same prompt, which recbench would answer only once.")
    path.write_text(json.dumps(work | {"study": study, "root": str(folder)}))
    race = _race("Turns of recorded conversations", path, (1, 4, 8, 16), options.runs, {"recbench": "study"})
    if not race.replies_agree:
        print("  => The replies must agree: MISSED")
    return race.against_lm_eval(4, 6) and race.replies_agree


def holdout(folder: Path, options: argparse.Namespace) -> bool:
    overrides = ("system=raw,entroly,headroom", "model.max_new_tokens=24", f"family.n={options.items}")
    work = _workload(folder, *overrides, f"model.dtype={options.dtype}")
    others = {"generate loop": "plain"}
    race = _race("The calls of holdout_v7 on development items", work, (1, 2), options.runs, others)
    return all([race.against_lm_eval(NEARLY * 1.35, 1.5), verdict("against the loop", race.leads["generate loop"], 1)])


def families(folder: Path, options: argparse.Namespace) -> bool:
    work = _nine(folder, options, "family.n=8", f"model.dtype={options.dtype}")
    race = _race("The nine families on development items", work, (1, 8, 16, 32), options.runs)
    return race.against_lm_eval(NEARLY * 2.5, 3)


def architectures(folder: Path, options: argparse.Namespace) -> bool:
    weights = options.weights or _smollm2_as_mistral(folder / "mistral")
    work = _workload(folder, *_SHORT, "family.n=6", f"model.dtype={options.dtype}", weights=weights)
    others = {"transformers' continuous batching": "continuous"}
    return _race(f"Short prompts on {weights.name}", work, (8, 16, 32), options.runs, others).against_lm_eval(1, 1.5)


def _smollm2_as_mistral(folder: Path) -> Path:
    """Real weights, for replies of real lengths. Without a window, Mistral's code computes what Llama's does."""
    shutil.copytree(Transformers(kind="transformers", name="HuggingFaceTB/SmolLM2-360M-Instruct").folder(), folder)
    config = json.loads((folder / "config.json").read_text())
    config |= {"model_type": "mistral", "architectures": ["MistralForCausalLM"], "sliding_window": None}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def gpu(folder: Path, options: argparse.Namespace) -> bool:
    """Default settings, on short and on long prompts. A miss comes with a profile."""
    code = "import torch; print(torch.cuda.get_device_name() if torch.cuda.is_available() else '')"
    card = subprocess.check_output([sys.executable, "-c", code], text=True).strip()
    if not card:
        print("\nThe part gpu needs a CUDA device, and is skipped.")
        return True
    workloads = {
        "Short prompts": ([*_SHORT, "family.n=32"], (64, 128, 256)),
        "Long prompts": (["family=recovery", "family.n=32", "model.max_new_tokens=24"], (8, 32)),
    }
    met = []
    for title, (overrides, batch_sizes) in workloads.items():
        work = _workload(folder, *overrides, f"model.dtype={options.dtype}", weights=options.weights)
        met.append(_race(f"{title} on {card}", work, batch_sizes, options.runs).against_lm_eval(1, 2))
        if not met[-1]:
            subprocess.run([sys.executable, CHILD.with_name("gpu_profile.py"), work], check=True)
    return all(met)


def bfloat16(folder: Path, options: argparse.Namespace) -> bool:
    """There is no target: rounding differs with the order of sums, and this says how often that shows."""
    print("\nReplies in bfloat16 that differ, on the nine families:")
    for model in ("granite_4_350m", "smollm2_135m"):
        path = _nine(folder, options, "family.n=3", f"model={model}")
        tuned, plain = (_replies(path, kind, "bfloat16") for kind in ("recbench", "plain"))
        exact = _replies(path, "recbench", "float32")
        print(
            f"  {model}, of {len(plain)}: tuned from generate {_differing(tuned, plain)}, "
            f"tuned from float32 {_differing(tuned, exact)}, generate from float32 {_differing(plain, exact)}"
        )
    return True


def _replies(path: Path, kind: str, dtype: str) -> list[str]:
    path.write_text(json.dumps(json.loads(path.read_text()) | {"dtype": dtype}))
    with ExitStack() as stack:
        child = _start(stack, Path(sys.executable), kind, path)
        _wait_until_loaded(child, path)
        return list(_ask(child)["replies"])


def _differing(ours: list[str], theirs: list[str]) -> int:
    return sum(a.strip() != b.strip() for a, b in zip(ours, theirs, strict=True))


def _nine(folder: Path, options: argparse.Namespace, *more: str) -> Path:
    feed = [f"family.research.path={options.feed.absolute()}"] if options.feed else []
    return _workload(folder, NINE, "model.max_new_tokens=48", *feed, *more)


def _workload(folder: Path, *overrides: str, weights: Path | None = None) -> Path:
    """Runs a real development study, to learn which calls it makes. Only this step may use the reply cache."""
    command = [sys.executable, "-m", "recbench", *overrides, f"paths.root={KEPT}", "tracking.enabled=false"]
    if weights:
        command.append(f"model.name={weights.absolute()}")
    path = Path(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()[-1])
    study, rows = read_study(path), list(read_rows(path))
    if not any(pin.has_conversations for pin in study.protocol.families.values()):
        rows.sort(key=lambda row: row.item_id[-3:])  # the cells take turns, as in the engine
    [pin], [runtime] = study.protocol.models.values(), study.environment.runtimes
    work = {
        "folder": str(weights or Transformers.parse(pin.settings).folder()),
        "dtype": runtime.dtype,
        "device": runtime.device,
        "max_new_tokens": pin.settings["max_new_tokens"],
        "episodes": [[_prompt(call) for call in row.calls] for row in rows],
        "tokens": [[call.usage.prompt_tokens, call.usage.output_tokens] for row in rows for call in row.calls],
    }
    (folder / "work.json").write_text(json.dumps(work))
    return folder / "work.json"


def _prompt(call: Call) -> str | dict[str, Any]:
    """A conversation comes with its number of tokens, to show that each contender renders it alike."""
    if call.messages is None:
        return call.prompt
    tools = [tool.as_openai() for tool in call.tools] or None
    return {"messages": template_messages(call.as_request()), "tools": tools, "tokens": call.usage.prompt_tokens}


def _race(
    title: str, path: Path, batch_sizes: tuple[int, ...], runs: int, others: dict[str, str] | None = None
) -> _Race:
    """`others` names further kinds of `reader.py`, or another one for recbench."""
    work, own = json.loads(path.read_text()), Path(sys.executable)
    contenders = {"recbench": (own, "recbench")}
    for size in batch_sizes:
        name = "lm-eval, batch 1 (default)" if size == 1 else f"lm-eval, batch {size}"
        contenders[name] = (peer("python"), str(size))
    contenders |= {name: (own, kind) for name, kind in (others or {}).items()}
    timings, replies = {name: Timings() for name in contenders}, {}
    # Not in this process: a child's peak memory starts at its parent's, and torch would raise that floor.
    rate = float(subprocess.check_output([own, CHILD.with_name("product_rate.py"), work["dtype"], work["device"]]))
    with ExitStack() as stack:
        children = {name: _start(stack, *contender, path) for name, contender in contenders.items()}
        for child in children.values():
            _wait_until_loaded(child, path)
        for run in range(runs):
            for name, child in children.items():
                if run == 0 or _could_matter(name, timings, work["device"] != "cpu"):
                    result = _ask(child)
                    timings[name].seconds.append(result["seconds"])
                    timings[name].peak_mb, replies[name] = result["peak_mb"], result["replies"]
                    print(f"Run {run + 1}, {name}: {result['seconds']:.1f} s", file=sys.stderr)
    count, needed = len(work["tokens"]), _operations(work)
    print(f"\n{title}: {count} calls, {sum(each[0] for each in work['tokens'])} prompt tokens, {work['dtype']}.")
    print(f"  Matrix products reach {rate / 1e9:.0f} GFLOPS; the calls, unshared, need {needed / rate:.1f} s.")
    differing = {name: _differing(replies[name], replies["recbench"]) for name in timings}
    for name, timing in timings.items():
        same = count - differing[name]
        print(f"  {name}: {timing}, {needed / rate / timing.median:.0%} of the rate, {same}/{count} replies agree")
    leads = {name: timing.median / timings["recbench"].median for name, timing in timings.items()}
    return _Race(leads, not any(differing.values()))


def _could_matter(name: str, timings: dict[str, Timings], on_gpu: bool) -> bool:
    """A batch size that is far behind is not lm-eval's best, so it runs only once."""
    if on_gpu:  # a first run also prepares kernels, so it cannot rank the batch sizes
        return True
    best = min(timing.median for other, timing in timings.items() if other.startswith("lm-eval"))
    return not name.startswith("lm-eval") or "default" in name or timings[name].median < 1.15 * best


def _start(stack: ExitStack, python: Path, kind: str, work: Path) -> "subprocess.Popen[str]":
    pipe = subprocess.PIPE
    log = stack.enter_context(work.with_suffix(".log").open("a"))
    child = subprocess.Popen(
        [python, CHILD, kind, work], stdin=pipe, stdout=pipe, stderr=log, text=True, env=os.environ | ENVIRONMENT
    )
    return stack.enter_context(child)


def _wait_until_loaded(child: "subprocess.Popen[str]", work: Path) -> None:
    if not (child.stdout and child.stdout.readline()):
        raise SystemExit(work.with_suffix(".log").read_text()[-3000:])


def _ask(child: "subprocess.Popen[str]") -> Any:
    assert child.stdin and child.stdout
    print(file=child.stdin, flush=True)
    return json.loads(child.stdout.readline())


def _operations(work: dict[str, Any]) -> float:
    """Of the layers' products, causal attention and one row of logits for each new token."""
    config = json.loads(Path(work["folder"], "config.json").read_text())
    width, layers = config["hidden_size"], config["num_hidden_layers"]
    shared = config["num_key_value_heads"] / config["num_attention_heads"]
    weights = layers * width * (2 * width * (1 + shared) + 3 * config["intermediate_size"])
    lengths = [(prompt + new - 1, new) for prompt, new in work["tokens"]]
    return float(
        sum(2 * (n * weights + layers * n * n * width + new * width * config["vocab_size"]) for n, new in lengths)
    )
