"""Plain `generate` on padded batches, as a contender: `batched_generate.py BATCH_SIZE WORK`.

It talks to its parent as `reader.py` does.
"""

import json
import resource
import sys
import time
from pathlib import Path

import transformers


def main() -> None:
    batch_size, work = int(sys.argv[1]), json.loads(Path(sys.argv[2]).read_text())
    tokenizer = transformers.AutoTokenizer.from_pretrained(work["folder"], padding_side="left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model = transformers.AutoModelForCausalLM.from_pretrained(work["folder"], dtype=work["dtype"]).to(work["device"])

    def answer(prompts: list[str]) -> list[str]:
        chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
        inputs = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
        output = model.generate(**inputs.to(work["device"]), do_sample=False, max_new_tokens=work["max_new_tokens"])
        return list(tokenizer.batch_decode(output[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True))

    prompts = [prompt for episode in work["episodes"] for prompt in episode]
    by_length = sorted(prompts, key=len)
    answer(["Say yes."])
    print("ready", flush=True)
    for _ in sys.stdin:
        started, replies = time.perf_counter(), {}
        for start in range(0, len(prompts), batch_size):
            batch = by_length[start : start + batch_size]
            replies.update(zip(batch, answer(batch), strict=True))
        seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps({"seconds": seconds, "peak_mb": peak, "replies": [replies[p] for p in prompts]}), flush=True)


if __name__ == "__main__":
    main()
