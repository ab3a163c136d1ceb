# @package _global_
# Accuracy against total tokens, on development items of the harder benchmark.
defaults:
  - override /family: recovery_hard

system:
  trigger: always

hydra:
  sweeper:
    params:
      system: raw,entroly,truncate,bm25
      budget: 100,200,400
