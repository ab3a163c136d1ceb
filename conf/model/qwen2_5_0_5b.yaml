# Qwen2.5 0.5B Instruct (1 GB).
kind: transformers
name: Qwen/Qwen2.5-0.5B-Instruct
