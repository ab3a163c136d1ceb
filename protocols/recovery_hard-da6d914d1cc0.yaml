# Frozen by recbench; never edit. SHA-256 of the content: da6d914d1cc05468a75da4038056855f97ab61edab972f657a8d06ddf6ea858d
format: recbench.protocol.v1
name: recovery_hard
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
  entroly(trigger=always):
    settings:
      kind: entroly
      trigger: always
      timeout_s: 60.0
      version: 1.0.60
      hits: 3
      strategy: object
    code_sha256: null
    name: entroly
    version: 1.0.60
    behaviour:
      mode: compress
      trigger: always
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
  headroom(trigger=always):
    settings:
      kind: headroom
      trigger: always
      timeout_s: 60.0
      version: 0.31.0
      profile: agent-90
    code_sha256: null
    name: headroom
    version: 0.31.0
    behaviour:
      mode: compress
      trigger: always
      takes: ratio
      stores_source: true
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
  bm25:
    settings:
      kind: bm25
      trigger: model
      chunk_tokens: 100
      hits: 3
    code_sha256: null
    name: bm25
    version: '1'
    behaviour:
      mode: compress
      trigger: model
      takes: tokens
      stores_source: false
  bm25(trigger=always):
    settings:
      kind: bm25
      trigger: always
      chunk_tokens: 100
      hits: 3
    code_sha256: null
    name: bm25
    version: '1'
    behaviour:
      mode: compress
      trigger: always
      takes: tokens
      stores_source: false
families:
  recovery_hard:
    settings:
      kind: recovery_hard
      n: 48
      calibration: 4
      prompt: |-
        Audit log:
        {context}

        If the case is missing from a shortened log, answer RETRIEVE. If it is missing from a whole log or after retrieval, answer NOT_FOUND.

        Question: {question}

        Answer with the recovery code only (RCV-...). Do not write a sentence.
      records: 24
      format: mixed
    code_sha256: null
    version: '1'
    n: 48
    source_sha256: null
    checker_sha256: null
    limitations:
    - This is a synthetic workload, run on one machine.
    - Compressors and their stores are called as libraries, so MCP transport is left out.
    - It shows nothing about agents in general, a provider's cost or production latency.
budgets:
  '300':
    active_tokens: 300
    evidence_tokens: 300
    ratio: null
cells:
- name: raw
  model: granite_4_350m
  system: raw
  family: recovery_hard
  budget: '300'
  seed: 1
  candidates:
  - granite_4_350m
- name: entroly
  model: granite_4_350m
  system: entroly
  family: recovery_hard
  budget: '300'
  seed: 1
  candidates:
  - granite_4_350m
- name: entroly(trigger=always)
  model: granite_4_350m
  system: entroly(trigger=always)
  family: recovery_hard
  budget: '300'
  seed: 1
  candidates:
  - granite_4_350m
- name: headroom
  model: granite_4_350m
  system: headroom
  family: recovery_hard
  budget: '300'
  seed: 1
  candidates:
  - granite_4_350m
- name: headroom(trigger=always)
  model: granite_4_350m
  system: headroom(trigger=always)
  family: recovery_hard
  budget: '300'
  seed: 1
  candidates:
  - granite_4_350m
- name: truncate
  model: granite_4_350m
  system: truncate
  family: recovery_hard
  budget: '300'
  seed: 1
  candidates:
  - granite_4_350m
- name: bm25
  model: granite_4_350m
  system: bm25
  family: recovery_hard
  budget: '300'
  seed: 1
  candidates:
  - granite_4_350m
- name: bm25(trigger=always)
  model: granite_4_350m
  system: bm25(trigger=always)
  family: recovery_hard
  budget: '300'
  seed: 1
  candidates:
  - granite_4_350m
comparisons:
- a: entroly(trigger=always)
  b: bm25(trigger=always)
  a_cells:
  - entroly(trigger=always)
  b_cells:
  - bm25(trigger=always)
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
