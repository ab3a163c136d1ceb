# LLMLingua-2 drops words with a small encoder (0.7 GB), in an environment of its own.
kind: llmlingua
