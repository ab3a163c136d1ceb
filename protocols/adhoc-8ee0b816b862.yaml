# Frozen by recbench; never edit. SHA-256 of the content: 8ee0b816b86260aed44bfeec106ad14e004663a49472d1d513e423a94ae05bb4
format: recbench.protocol.v5
name: adhoc
phase: holdout
supersedes: null
tokenizer:
  name: o200k_base
  sha256: 446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d
models:
  granite_4_350m:
    settings:
      kind: transformers
      name: ibm-granite/granite-4.0-350m
      temperature: 0.0
      seed: 0
      max_new_tokens: 1024
      context_tokens: 32768
      timeout_s: 180.0
      price_input: 0.0
      price_output: 0.0
      revision: main
    code_sha256: null
    digest: ad9345ecaebe067025581867c465c37afccb870499290d8448bfd8a60bc02b8b
    details:
      parameters: 352M
systems:
  raw:
    settings:
      kind: raw
    code_sha256: null
    name: raw
    version: '1'
    behaviour:
      mode: direct
      trigger: never
      takes: nothing
      stores_source: false
  headroom:
    settings:
      kind: headroom
      trigger: model
      timeout_s: 60.0
      version: 0.31.0
      profile: agent-90
    code_sha256: null
    name: headroom
    version: 0.31.0
    behaviour:
      mode: compress
      trigger: model
      takes: ratio
      stores_source: true
families:
  traffic:
    settings:
      kind: traffic
      n: 376
      calibration: 4
      prompt: |-
        {context}

        {question}
        Reply with the answer only.
      checker: action
      columns: {}
      holdout_share: 0.75
      schemas: recorded
    code_sha256: null
    version: '1'
    n: 376
    source_sha256: 252548bd1f974770e5f7c1ece476f7516b8ecd50c6264c779375f6e288283576
    checker_sha256: null
    limitations:
    - The items are turns of the user's own recorded traffic. The results hold for traffic like it.
    - A reply is compared with the recorded one, which is not known to be right.
    - The same reply is not the same outcome. Each turn is replayed from its recorded history, so the study cannot
      see the extra turns that a system may cause.
    - Turns whose recorded reply is prose are not scored.
    has_conversations: true
    coverage:
      scored:
        turns: 376
        prompt_tokens: 235025
        output_tokens: 8907
        unmeasured_turns: 0
      unscored:
        turns: 380
        prompt_tokens: 297391
        output_tokens: 5232
        unmeasured_turns: 0
budgets:
  v7:
    active_tokens: 600
    evidence_tokens: 600
    ratio: 0.25
cells:
- name: raw
  model: granite_4_350m
  system: raw
  family: traffic
  budget: v7
  seed: 1
  candidates:
  - granite_4_350m
- name: headroom
  model: granite_4_350m
  system: headroom
  family: traffic
  budget: v7
  seed: 1
  candidates:
  - granite_4_350m
comparisons:
- a: headroom
  b: raw
  a_cells:
  - headroom
  b_cells:
  - raw
  margin: 0.05
gates:
  complete_matrix: true
  no_errors: false
  exact_evidence: true
  no_oracle: true
  raw_accuracy: null
policy:
  phase: holdout
  gates: all
  threshold: 0.05
  margin: 0.05
  stop_early: true
