# Every key and its default is in docs/reference.md, and docs/running.md says how files combine.
defaults:
  - _self_
  - model: granite_4_350m
  - system: raw
  - family: recovery
  - prompt: default
  - budget: v7
  - seed: default
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

hydra:
  output_subdir: null
  job:
    name: recbench
    chdir: false
