# @package _global_
# A search tool and the two vendors against raw on held-out records, at a margin of five points.
defaults:
  - real_records

phase: holdout

model: {max_new_tokens: 96}

# More documents, with fewer questions each, since a document is one piece of evidence.
family:
  questions: 2
  n: 400

hydra:
  sweeper:
    params:
      system: raw,mask,entroly,headroom

policy:
  stop_early: true
