# SmolLM2 135M Instruct (0.3 GB).
kind: transformers
name: HuggingFaceTB/SmolLM2-135M-Instruct
