# Frozen by recbench; never edit. SHA-256 of the content: 3189552f187adb92dd8c012491fc8485976da7b7a9b10f30cf52ca3e387b4706
format: recbench.protocol.v3
name: margin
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
      temperature: 1.0
      seed: 0
      max_new_tokens: 24
      context_tokens: 8192
      timeout_s: 180.0
      price_input: 2.0
      price_output: 0.0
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
  truncate:
    settings:
      kind: truncate
      trigger: model
    code_sha256: null
    name: truncate
    version: '1'
    behaviour:
      mode: compress
      trigger: never
      takes: tokens
      stores_source: false
families:
  records:
    settings:
      kind: records
      n: 12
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
    version: '3'
    checker_version: '2'
    n: 12
    source_sha256: e9eac31794d91865e4b70f3036ebc7956942057e5817f16fe6d5a4057548b3d8
    checker_sha256: null
    limitations:
    - The items come from the user's own file. The results hold for data like it.
budgets:
  '30':
    active_tokens: 30
    evidence_tokens: 30
    ratio: null
cells:
- name: raw
  model: scripted
  system: raw
  family: records
  budget: '30'
  seed: 1
  candidates:
  - scripted
- name: truncate
  model: scripted
  system: truncate
  family: records
  budget: '30'
  seed: 1
  candidates:
  - scripted
comparisons:
- a: truncate
  b: raw
  a_cells:
  - truncate
  b_cells:
  - raw
  margin: 0.8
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
  margin: 0.8
  stop_early: true
repeats: 2
