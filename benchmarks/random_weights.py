"""Saves random weights in a model's shape: `python -m benchmarks.random_weights MODEL FOLDER`.

MODEL is a hub name or a folder. Only its config and tokenizer are read.
"""

import sys

import transformers

if __name__ == "__main__":
    source, folder = sys.argv[1:]
    transformers.set_seed(0)
    config = transformers.AutoConfig.from_pretrained(source)
    transformers.AutoModelForCausalLM.from_config(config, dtype="bfloat16").save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(source).save_pretrained(folder)
