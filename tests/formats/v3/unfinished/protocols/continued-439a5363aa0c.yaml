# Frozen by recbench; never edit. SHA-256 of the content: 439a5363aa0c5b98503f7a61bf8f83314764cb616f1d1c9b4705c400db05b1d0
format: recbench.protocol.v2
name: continued
phase: holdout
supersedes: null
tokenizer:
  name: o200k_base
  sha256: 446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d
models:
  scripted:
    settings:
      kind: openai
      name: scripted
      temperature: 0.0
      seed: null
      max_new_tokens: 24
      context_tokens: 8192
      timeout_s: 180.0
      price_input: 2.0
      price_output: 0.0
      stop:
      - END
      extra_body:
        top_k: 1
      limit_field: max_tokens
    code_sha256: null
    digest: null
    details: {}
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
  keeping:
    settings:
      kind: function
      trigger: model
      timeout_s: 60.0
      options:
        api_key: $secret:MY_KEY$
    code_sha256: 5e9191b3889d3f8647419eded6961edc5c0bfcb437860c688fb6b5d64a0efd55
    name: keeping
    version: 5e9191b3889d
    behaviour:
      mode: compress
      trigger: model
      takes: tokens
      stores_source: false
families:
  records:
    settings:
      kind: records
      n: 3
      calibration: 4
      prompt: |-
        Text:
        {context}

        Question: {question}

        Find the answer in the text and reply with that answer only. If there is none, answer RETRIEVE.
      checker: exact
      columns: {}
      sheet: null
      separator: null
      holdout_share: null
      query_aware: false
    code_sha256: null
    version: '1'
    n: 3
    source_sha256: e897d7db058a24a211bca2641e6cafc8e7d72320125f0ca8c16f26a7fc63204a
    checker_sha256: null
    limitations:
    - The items come from the user's own file. The results hold for data like it.
budgets:
  v7:
    active_tokens: 600
    evidence_tokens: 600
    ratio: 0.25
cells:
- name: raw
  model: scripted
  system: raw
  family: records
  budget: v7
  seed: 1
  candidates:
  - scripted
- name: keeping
  model: scripted
  system: keeping
  family: records
  budget: v7
  seed: 1
  candidates:
  - scripted
comparisons:
- a: raw
  b: keeping
  a_cells:
  - raw
  b_cells:
  - keeping
gates:
  complete_matrix: true
  no_errors: true
  exact_evidence: true
  no_oracle: true
  raw_accuracy: null
policy:
  phase: holdout
  gates: all
  threshold: 0.05
