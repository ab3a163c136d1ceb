phase: holdout
budget: 100
seed: 7

family:
  n: 7
  records: 8

hydra:
  sweeper:
    params:
      system: raw,truncate

comparisons:
  - {a: raw, b: truncate}
