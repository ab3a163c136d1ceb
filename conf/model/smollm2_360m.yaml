# SmolLM2 360M Instruct (0.7 GB).
kind: transformers
name: HuggingFaceTB/SmolLM2-360M-Instruct
