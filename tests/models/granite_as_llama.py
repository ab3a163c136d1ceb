"""Granite 4.0 350M in Llama's layout, which Ollama can import. Its four multipliers are folded into the weights."""

import contextlib
import json
import os
import shutil
import subprocess

from recbench.models.transformers import Transformers
from tests.support import free_port, program, serving

# Granite's chat template, as far as the tests need it, in Ollama's template language.
OLLAMA_TEMPLATE = """<|start_of_role|>system<|end_of_role|>{{ .System }}{{ if .Tools }}{{ if .System }}

{{ end }}You are a helpful assistant with access to the following tools. \
You may call one or more tools to assist with the user query.

You are provided with function signatures within <tools></tools> XML tags:
<tools>{{ range .Tools }}
{{ json . }}{{ end }}
</tools>

For each tool call, return a json object with function name and arguments within <tool_call></tool_call> XML tags:
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call>. If a tool does not exist in the provided list of tools, \
notify the user that you do not have the ability to fulfill the request.{{ end }}<|end_of_text|>
{{ range .Messages }}{{ if eq .Role "user" }}<|start_of_role|>user<|end_of_role|>{{ .Content }}<|end_of_text|>
{{ else if eq .Role "assistant" }}<|start_of_role|>assistant<|end_of_role|>{{ .Content }}
{{- if .ToolCalls }}{{ range .ToolCalls }}<tool_call>
{"name": "{{ .Function.Name }}", "arguments": {{ json .Function.Arguments }}}
</tool_call>{{ end }}{{ end }}<|end_of_text|>
{{ else if eq .Role "tool" }}<|start_of_role|>user<|end_of_role|>
<tool_response>
{{ .Content }}
</tool_response><|end_of_text|>
{{ end }}{{ end }}<|start_of_role|>assistant<|end_of_role|>"""
_KEPT = (
    *("hidden_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads", "vocab_size"),
    *("max_position_embeddings", "rms_norm_eps", "rope_theta", "bos_token_id", "eos_token_id"),
)


def granite_folder():
    return Transformers(kind="transformers", name="ibm-granite/granite-4.0-350m").folder()


def write_granite_as_llama(target):
    from safetensors.torch import load_file, save_file

    source = granite_folder()
    config = json.loads((source / "config.json").read_text())
    head_size = config["hidden_size"] // config["num_attention_heads"]
    factors = {
        "embed_tokens": config["embedding_multiplier"],
        "q_proj": config["attention_multiplier"] * head_size**0.5,
        "o_proj": config["residual_multiplier"],
        "output_linear": config["residual_multiplier"],
    }
    original, weights = load_file(source / "model.safetensors"), {}
    for name, weight in original.items():
        layer = name.split(".")[-2]
        scaled = (weight.float() * factors.get(layer, 1)).half()
        if layer == "input_linear":
            for part, half in zip(("gate_proj", "up_proj"), scaled.chunk(2), strict=True):
                weights[name.replace("shared_mlp.input_linear", f"mlp.{part}")] = half.clone()
        else:
            weights[name.replace("shared_mlp.output_linear", "mlp.down_proj")] = scaled
    weights["lm_head.weight"] = (original["model.embed_tokens.weight"].float() / config["logits_scaling"]).half()
    target.mkdir()
    save_file(weights, target / "model.safetensors")
    llama = {"architectures": ["LlamaForCausalLM"], "intermediate_size": config["shared_intermediate_size"]}
    (target / "config.json").write_text(json.dumps(llama | {key: config[key] for key in _KEPT}))
    for file in source.glob("tokenizer*"):
        shutil.copyfile(file, target / file.name)


@contextlib.contextmanager
def granite_on_ollama(home):
    """Gives a server's address and the GGUF file that it made. It has `granite` and `toolless`."""
    port = free_port()
    environment = {**os.environ, "HOME": str(home), "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    environment["OLLAMA_FLASH_ATTENTION"] = "0"  # it is slower on a CPU
    write_granite_as_llama(home / "weights")
    models = {"granite": ("./weights", OLLAMA_TEMPLATE), "toolless": ("granite", "{{ .Prompt }}")}
    with serving([program("ollama"), "serve"], port, env=environment) as host:
        for name, (base, template) in models.items():
            (home / "Modelfile").write_text(f'FROM {base}\nPARAMETER num_thread 1\nTEMPLATE """{template}"""\n')
            subprocess.run(
                [program("ollama"), "create", name], cwd=home, env=environment, capture_output=True, check=True
            )
        yield host, max(home.glob(".ollama/models/blobs/*"), key=lambda path: path.stat().st_size)
