# Frozen by recbench; never edit. SHA-256 of the content: baf6b592de1a8fdba60b6ac500dce7d64513874c3c7fb6b9271b12fc18379216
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
  mask:
    settings:
      kind: mask
      trigger: tool
      chunk_tokens: 100
      hits: 3
    code_sha256: null
    name: mask
    version: '1'
    behaviour:
      mode: compress
      trigger: tool
      takes: tokens
      stores_source: false
      tools:
      - name: search_omitted
        description: Searches the parts of the document that were left out. Call it if the answer is not in sight.
        parameters: '{"type": "object", "properties": {"query": {"type": "string", "description": "An id or the
          words to look for."}}, "required": ["query"]}'
        strict: false
      rounds: 2
      conversation: 2
families:
  lookup:
    settings:
      kind: lookup
      n: 762
      calibration: 4
      prompt: |-
        Each question is about one record. Answer with the value, or with NOT_FOUND if no record fits.

        {context}

        {question}
      questions: 6
      holdout_share: 0.75
      tokens: 1000
      id_field: null
      fields: city,tracking_code
      records: null
      line_pattern: null
      checker: value
    code_sha256: null
    version: '2'
    checker_version: '2'
    n: 762
    source_sha256: 85608e46daf666477887558e017f65aa08cd186a6a2f90f9cf2b7ead48cbdcf8
    checker_sha256: null
    limitations:
    - Each question asks for one value of one record, and was made from a parse of the file. The results show nothing
      about questions that count, compare or explain.
budgets:
  '50':
    active_tokens: 50
    evidence_tokens: 50
    ratio: null
cells:
- name: raw
  model: granite_4_350m
  system: raw
  family: lookup
  budget: '50'
  seed: 1
  candidates:
  - granite_4_350m
- name: mask
  model: granite_4_350m
  system: mask
  family: lookup
  budget: '50'
  seed: 1
  candidates:
  - granite_4_350m
comparisons:
- a: mask
  b: raw
  a_cells:
  - mask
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
