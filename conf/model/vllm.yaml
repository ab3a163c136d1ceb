# vLLM in this process, or its server at model.host. Needs model.name.
kind: vllm
