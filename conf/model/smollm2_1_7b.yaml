# SmolLM2 1.7B Instruct (3.4 GB).
kind: transformers
name: HuggingFaceTB/SmolLM2-1.7B-Instruct
