# Frozen by recbench; never edit. SHA-256 of the content: 0de94cd903bf5d5fa771aeaba1eae2e8fbf23b8b2dd62e23749f91a45cd672ce
format: recbench.protocol.v1
name: always
phase: development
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
      n: 3
      calibration: 4
      prompt: |-
        Audit log:
        {context}

        If the case is missing from a shortened log, answer RETRIEVE. If it is missing from a whole log or after retrieval, answer NOT_FOUND.

        Question: {question}

        Answer with the recovery code only (RCV-...). Do not write a sentence.
      records: 8
      format: mixed
    code_sha256: null
    version: '1'
    n: 3
    source_sha256: null
    checker_sha256: null
    limitations:
    - This is a synthetic workload, run on one machine.
    - Compressors and their stores are called as libraries, so MCP transport is left out.
    - It shows nothing about agents in general, a provider's cost or production latency.
budgets:
  '120':
    active_tokens: 120
    evidence_tokens: 120
    ratio: null
cells:
- name: bm25
  model: scripted
  system: bm25
  family: recovery_hard
  budget: '120'
  seed: 1
  candidates:
  - scripted
- name: bm25(trigger=always)
  model: scripted
  system: bm25(trigger=always)
  family: recovery_hard
  budget: '120'
  seed: 1
  candidates:
  - scripted
comparisons:
- a: bm25
  b: bm25(trigger=always)
  a_cells:
  - bm25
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
