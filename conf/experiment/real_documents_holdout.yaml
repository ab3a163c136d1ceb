# @package _global_
# A search tool and the two vendors against raw on held-out articles, which are too few to test a useful margin.
defaults:
  - real_documents

phase: holdout

model: {max_new_tokens: 96}

hydra:
  sweeper:
    params:
      system: raw,mask,entroly_compress,headroom

comparisons:
  - {a: {}, b: raw}

policy:
  margin: null
  stop_early: true
