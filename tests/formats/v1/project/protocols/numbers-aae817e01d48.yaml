# Frozen by recbench; never edit. SHA-256 of the content: aae817e01d48970d320e3d44c391fc10906addc1f0c71be16f6b85b630ac9e45
format: recbench.protocol.v1
name: numbers
phase: development
supersedes: null
tokenizer:
  name: o200k_base
  sha256: 446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d
models:
  reader:
    settings:
      kind: plugin
      name: reader
      temperature: 0.0
      seed: 0
      max_new_tokens: 24
      context_tokens: 8192
      timeout_s: 180.0
      price_input: 0.0
      price_output: 0.0
      polite: false
    code_sha256: e53e56424a5a48b277816ac9b425dd6b9756349e1ae6d0e72856b5bc41da16f4
    digest: '5555555555555555555555555555555555555555555555555555555555555555'
    details:
      parameters: 0M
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
  keep_errors:
    settings:
      kind: function
      trigger: model
      timeout_s: 60.0
      options:
        level: ERROR
    code_sha256: 5715f5986118fde6d3f9c24dee2f91e9218f892444f2c5209d51584b32de3069
    name: keep_errors
    version: 5715f5986118
    behaviour:
      mode: compress
      trigger: model
      takes: tokens
      stores_source: false
  first_line:
    settings:
      kind: command
      trigger: model
      timeout_s: 60.0
      options: {}
    code_sha256: 3b991f948bd0d3519bd1511bb35a8a7445663bf211b8e7e78f3560088e7c6482
    name: first_line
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
      n: 10
      calibration: 4
      prompt: |-
        Text:
        {context}

        Question: {question}

        Find the answer in the text and reply with that answer only. If there is none, answer RETRIEVE.
      checker: number
      columns:
        context: log
      sheet: null
      separator: null
      holdout_share: null
      query_aware: false
    code_sha256: null
    version: '1'
    n: 10
    source_sha256: dee59224e21299ac8006b009d1801619cc62bacd02c3fcb536c8b8e124030a5b
    checker_sha256: null
    limitations:
    - The items come from the user's own file. The results hold for data like it.
budgets:
  '20':
    active_tokens: 20
    evidence_tokens: 20
    ratio: null
cells:
- name: raw
  model: reader
  system: raw
  family: records
  budget: '20'
  seed: 1
  candidates:
  - reader
- name: keep_errors
  model: reader
  system: keep_errors
  family: records
  budget: '20'
  seed: 1
  candidates:
  - reader
- name: first_line
  model: reader
  system: first_line
  family: records
  budget: '20'
  seed: 1
  candidates:
  - reader
comparisons:
- a: raw
  b: keep_errors
  a_cells:
  - raw
  b_cells:
  - keep_errors
- a: raw
  b: first_line
  a_cells:
  - raw
  b_cells:
  - first_line
- a: keep_errors
  b: first_line
  a_cells:
  - keep_errors
  b_cells:
  - first_line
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
