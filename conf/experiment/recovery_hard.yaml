# @package _global_
# The harder recovery holdout: five systems, with the model's trigger and with retrieval always on.
defaults:
  - override /family: recovery_hard
  - override /budget: "300"

phase: holdout

# The gate, limits and versions of its frozen protocol.
gates: {no_errors: true}
model: {max_new_tokens: 24, context_tokens: 8192}
family:
  recovery_hard: {items_version: "1", checker_version: "1"}

hydra:
  sweeper:
    params:
      system: raw,entroly,headroom,truncate,bm25
      system.trigger: model,always

comparisons:
  - {a: entroly(trigger=always), b: bm25(trigger=always)}
