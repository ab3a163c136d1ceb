# Frozen by recbench; never edit. SHA-256 of the content: 3c48ef730e16f0b6ed5a0bd65dd32bb585207f5f6347f9e29080f37fd05ce2f7
format: recbench.protocol.v1
name: holdout_v7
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
      max_new_tokens: 24
      context_tokens: 8192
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
  entroly:
    settings:
      kind: entroly
      trigger: model
      timeout_s: 60.0
      version: 1.0.60
      hits: 3
      strategy: object
    code_sha256: null
    name: entroly
    version: 1.0.60
    behaviour:
      mode: compress
      trigger: model
      takes: tokens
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
  recovery:
    settings:
      kind: recovery
      n: 1
      calibration: 4
      prompt: |-
        Audit log:
        {context}

        Question: {question}

        Answer RETRIEVE if the code is missing from the log. Otherwise answer with the code only. Do not write a sentence.
      records: 10
    code_sha256: null
    version: '1'
    n: 1
    source_sha256: null
    checker_sha256: null
    limitations:
    - This is a synthetic workload, run on one machine.
    - Compressors and their stores are called as libraries, so MCP transport is left out.
    - It shows nothing about agents in general, a provider's cost or production latency.
budgets:
  '250':
    active_tokens: 250
    evidence_tokens: 250
    ratio: null
cells:
- name: raw
  model: granite_4_350m
  system: raw
  family: recovery
  budget: '250'
  seed: 424242
  candidates:
  - granite_4_350m
- name: entroly
  model: granite_4_350m
  system: entroly
  family: recovery
  budget: '250'
  seed: 424242
  candidates:
  - granite_4_350m
- name: headroom
  model: granite_4_350m
  system: headroom
  family: recovery
  budget: '250'
  seed: 424242
  candidates:
  - granite_4_350m
comparisons:
- a: entroly
  b: headroom
  a_cells:
  - entroly
  b_cells:
  - headroom
gates:
  complete_matrix: true
  no_errors: true
  exact_evidence: true
  no_oracle: true
  raw_accuracy: 1.0
policy:
  phase: holdout
  gates: all
  threshold: 0.05
