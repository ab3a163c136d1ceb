# Frozen by recbench; never edit. SHA-256 of the content: 355c780b95e9b32044ddea0a25b6ddba3bb0f692e198a933f6e0e00814953d48
format: recbench.protocol.v1
name: errors
phase: development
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
      seed: 0
      max_new_tokens: 24
      context_tokens: 8192
      timeout_s: 180.0
      price_input: 0.0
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
families:
  recovery:
    settings:
      kind: recovery
      n: 5
      calibration: 4
      prompt: |-
        Audit log:
        {context}

        Question: {question}

        Answer RETRIEVE if the code is missing from the log. Otherwise answer with the code only. Do not write a sentence.
      records: 8
    code_sha256: null
    version: '1'
    n: 5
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
- name: raw
  model: scripted
  system: raw
  family: recovery
  budget: v7
  seed: 1
  candidates:
  - scripted
comparisons: []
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
