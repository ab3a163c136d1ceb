"""Loads one contender, then answers the whole workload for each line on standard input: `reader.py KIND WORK`."""

import json
import resource
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any
from unittest import mock

Answerer = Callable[[list[list[str]]], list[str]]


def with_recbench(work: dict[str, Any]) -> Answerer:
    from recbench.core.messages import Request
    from recbench.models.transformers import Transformers

    settings = {key: work[key] for key in ("dtype", "device", "max_new_tokens")}
    model = Transformers(kind="transformers", name=work["folder"], **settings)
    backend, in_flight = model.open(model.weights()), model.compute().in_flight

    def answer(episodes: list[list[str]]) -> list[str]:
        """As the engine does it: the default number in flight, and a retry only after its first call."""
        backend.close()  # no prefix survives from the run before
        following = {first: retry for prompts in episodes for first, retry in pairwise(prompts)}
        waiting, replies, under_way = [prompts[0] for prompts in episodes], {}, 0
        while waiting or under_way:
            while waiting and under_way < in_flight:
                prompt = waiting.pop(0)
                backend.submit(prompt, Request.of(prompt))
                under_way += 1
            for prompt, result in backend.collect():
                replies[prompt] = result.text
                under_way -= 1
                if prompt in following:
                    waiting.insert(0, following[prompt])
        return [replies[prompt] for prompts in episodes for prompt in prompts]

    return answer


def with_a_study(work: dict[str, Any]) -> Answerer:
    """Runs all of the command but its imports, MLflow and the loading of the model."""
    import transformers

    import recbench
    from recbench.formats.reading import read_rows
    from recbench.models.transformers import Transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(work["folder"])
    load, loaded = Transformers.open, []

    def load_once(model: Transformers, weights: Any) -> Any:
        if not loaded:
            loaded.append(load(model, weights))
        return loaded[0]  # each study closes it, so no prefix survives from the run before

    def answer(episodes: list[list[str]]) -> list[str]:
        own = [f"family.n={len(episodes)}", f"paths.root={work['root']}", "run.cache=false", "tracking.enabled=false"]
        with mock.patch.object(Transformers, "open", load_once):
            rows = read_rows(recbench.run(*work["study"], *own).path)
        return [str(tokenizer.decode(row.calls[0].token_ids, skip_special_tokens=True)) for row in rows]

    return answer


def with_generate(work: dict[str, Any]) -> Answerer:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(work["folder"])
    model = transformers.AutoModelForCausalLM.from_pretrained(work["folder"], dtype=work["dtype"]).to(work["device"])

    def one(prompt: str) -> str:
        chat = [{"role": "user", "content": prompt}]
        inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt", return_dict=True)
        output = model.generate(**inputs.to(work["device"]), do_sample=False, max_new_tokens=work["max_new_tokens"])
        return str(tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True))

    return lambda episodes: [one(prompt) for prompts in episodes for prompt in prompts]


def with_continuous_batching(work: dict[str, Any]) -> Answerer:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(work["folder"])
    model = transformers.AutoModelForCausalLM.from_pretrained(work["folder"], dtype=work["dtype"]).to(work["device"])
    ends = model.generation_config.eos_token_id
    greedy = transformers.GenerationConfig(do_sample=False, max_new_tokens=work["max_new_tokens"], eos_token_id=ends)
    # Without these, it takes 60% of the memory.
    sizes = {"max_batch_tokens": 512, "num_blocks": 64} if work["device"] == "cpu" else {}

    def answer(episodes: list[list[str]]) -> list[str]:
        chats = [[{"role": "user", "content": prompt}] for prompts in episodes for prompt in prompts]
        inputs = tokenizer.apply_chat_template(chats, add_generation_prompt=True)["input_ids"]
        outputs = model.generate_batch(inputs, greedy, transformers.ContinuousBatchingConfig(**sizes)).values()
        by_prompt = {tuple(output.prompt_ids): output.generated_tokens for output in outputs}
        return [tokenizer.decode(by_prompt[tuple(ids)], skip_special_tokens=True) for ids in inputs]

    return answer


def with_lm_eval(work: dict[str, Any], batch_size: int) -> Answerer:
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    model = HFLM(work["folder"], dtype=work["dtype"], device=work["device"], batch_size=batch_size, max_length=8192)
    settings = {"until": [], "do_sample": False, "max_gen_toks": work["max_new_tokens"]}

    def rendered(prompt: str | dict[str, Any]) -> str:
        if isinstance(prompt, str):
            return str(model.apply_chat_template([{"role": "user", "content": prompt}]))
        options = {"add_generation_prompt": True, "tokenize": False}  # lm-eval's own method takes no tools
        text = str(model.tokenizer.apply_chat_template(prompt["messages"], prompt["tools"], **options))
        if len(model.tok_encode(text)) != prompt["tokens"]:
            raise SystemExit("recbench and lm-eval have different prompts.")
        return text

    def answer(episodes: list[list[str]]) -> list[str]:
        texts = [rendered(prompt) for prompts in episodes for prompt in prompts]
        requests = [Instance("generate_until", {}, (text, dict(settings)), at) for at, text in enumerate(texts)]
        return list(model.generate_until(requests, disable_tqdm=True))

    return answer


def main() -> None:
    kind, work = sys.argv[1], json.loads(Path(sys.argv[2]).read_text())
    results, sys.stdout = sys.stdout, sys.stderr
    others = {
        "recbench": with_recbench,
        "study": with_a_study,
        "plain": with_generate,
        "continuous": with_continuous_batching,
    }
    answer = with_lm_eval(work, int(kind)) if kind.isdigit() else others[kind](work)
    answer([["Say yes."]])
    print("ready", file=results, flush=True)
    for _ in sys.stdin:
        started = time.perf_counter()
        replies = answer(work["episodes"])
        seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps({"seconds": seconds, "peak_mb": peak, "replies": replies}), file=results, flush=True)


if __name__ == "__main__":
    main()
