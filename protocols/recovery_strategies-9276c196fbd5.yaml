# Frozen by recbench; never edit. SHA-256 of the content: 9276c196fbd55786096a001d49360c480804894be3d64c4bc1b6cc1f060af82b
format: recbench.protocol.v2
name: recovery_strategies
phase: development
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
  entroly(strategy=object):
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
  entroly(strategy=span):
    settings:
      kind: entroly
      trigger: model
      timeout_s: 60.0
      version: 1.0.60
      hits: 3
      strategy: span
    code_sha256: null
    name: entroly
    version: 1.0.60
    behaviour:
      mode: compress
      trigger: model
      takes: tokens
      stores_source: false
  entroly(strategy=windows):
    settings:
      kind: entroly
      trigger: model
      timeout_s: 60.0
      version: 1.0.60
      hits: 3
      strategy: windows
    code_sha256: null
    name: entroly
    version: 1.0.60
    behaviour:
      mode: compress
      trigger: model
      takes: tokens
      stores_source: false
  entroly(strategy=fields):
    settings:
      kind: entroly
      trigger: model
      timeout_s: 60.0
      version: 1.0.60
      hits: 3
      strategy: fields
    code_sha256: null
    name: entroly
    version: 1.0.60
    behaviour:
      mode: compress
      trigger: model
      takes: tokens
      stores_source: false
families:
  recovery:
    settings:
      kind: recovery
      n: 4
      calibration: 4
      prompt: |-
        Audit log:
        {context}

        Question: {question}

        Answer RETRIEVE if the code is missing from the log. Otherwise answer with the code only. Do not write a sentence.
      records: 48
    code_sha256: null
    version: '1'
    checker_version: '3'
    n: 4
    source_sha256: null
    checker_sha256: null
    limitations:
    - This is a synthetic workload, run on one machine.
    - Compressors and their stores are called as libraries, so MCP transport is left out.
    - It shows nothing about agents in general, a provider's cost or production latency.
budgets:
  v7:
    active_tokens: 600
    evidence_tokens: 600
    ratio: 0.25
cells:
- name: entroly(strategy=object)
  model: granite_4_350m
  system: entroly(strategy=object)
  family: recovery
  budget: v7
  seed: 1
  candidates:
  - granite_4_350m
- name: entroly(strategy=span)
  model: granite_4_350m
  system: entroly(strategy=span)
  family: recovery
  budget: v7
  seed: 1
  candidates:
  - granite_4_350m
- name: entroly(strategy=windows)
  model: granite_4_350m
  system: entroly(strategy=windows)
  family: recovery
  budget: v7
  seed: 1
  candidates:
  - granite_4_350m
- name: entroly(strategy=fields)
  model: granite_4_350m
  system: entroly(strategy=fields)
  family: recovery
  budget: v7
  seed: 1
  candidates:
  - granite_4_350m
comparisons:
- a: entroly(strategy=object)
  b: entroly(strategy=span)
  a_cells:
  - entroly(strategy=object)
  b_cells:
  - entroly(strategy=span)
- a: entroly(strategy=object)
  b: entroly(strategy=windows)
  a_cells:
  - entroly(strategy=object)
  b_cells:
  - entroly(strategy=windows)
- a: entroly(strategy=object)
  b: entroly(strategy=fields)
  a_cells:
  - entroly(strategy=object)
  b_cells:
  - entroly(strategy=fields)
- a: entroly(strategy=span)
  b: entroly(strategy=windows)
  a_cells:
  - entroly(strategy=span)
  b_cells:
  - entroly(strategy=windows)
- a: entroly(strategy=span)
  b: entroly(strategy=fields)
  a_cells:
  - entroly(strategy=span)
  b_cells:
  - entroly(strategy=fields)
- a: entroly(strategy=windows)
  b: entroly(strategy=fields)
  a_cells:
  - entroly(strategy=windows)
  b_cells:
  - entroly(strategy=fields)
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
