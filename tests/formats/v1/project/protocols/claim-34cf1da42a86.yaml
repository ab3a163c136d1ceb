# Frozen by recbench; never edit. SHA-256 of the content: 34cf1da42a86718fefa887aa48408ad6942390ddc8bc6711a40792868364128e
format: recbench.protocol.v1
name: claim
phase: holdout
supersedes: null
tokenizer:
  name: o200k_base
  sha256: 446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d
models:
  scripted:
    settings:
      kind: ollama
      name: scripted
      temperature: 0.0
      seed: 0
      max_new_tokens: 24
      context_tokens: 8192
      timeout_s: 180.0
      price_input: 0.0
      price_output: 0.0
      quantization: null
    code_sha256: null
    digest: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    details:
      quantization: Q4_K_M
      parameters: 1B
      size: 7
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
  recovery:
    settings:
      kind: recovery
      n: 7
      calibration: 4
      prompt: |-
        Audit log:
        {context}

        Question: {question}

        Answer RETRIEVE if the code is missing from the log. Otherwise answer with the code only. Do not write a sentence.
      records: 8
    code_sha256: null
    version: '1'
    n: 7
    source_sha256: null
    checker_sha256: null
    limitations:
    - This is a synthetic workload, run on one machine.
    - Compressors and their stores are called as libraries, so MCP transport is left out.
    - It shows nothing about agents in general, a provider's cost or production latency.
budgets:
  '100':
    active_tokens: 100
    evidence_tokens: 100
    ratio: null
cells:
- name: raw
  model: scripted
  system: raw
  family: recovery
  budget: '100'
  seed: 7
  candidates:
  - scripted
- name: truncate
  model: scripted
  system: truncate
  family: recovery
  budget: '100'
  seed: 7
  candidates:
  - scripted
comparisons:
- a: raw
  b: truncate
  a_cells:
  - raw
  b_cells:
  - truncate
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
