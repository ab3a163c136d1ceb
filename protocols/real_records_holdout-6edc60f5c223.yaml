# Frozen by recbench; never edit. SHA-256 of the content: 6edc60f5c223a0e740a560feb22342a89e3de0db90a8f3b79c9cbac94eed7b8a
format: recbench.protocol.v4
name: real_records_holdout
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
      max_new_tokens: 96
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
  mask:
    settings:
      kind: mask
      trigger: tool
      chunk_tokens: 400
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
  entroly(trigger=tool):
    settings:
      kind: entroly
      trigger: tool
      timeout_s: 60.0
      version: 1.0.87
      hits: 3
      strategy: object
    code_sha256: null
    name: entroly
    version: 1.0.87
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
  headroom(trigger=tool):
    settings:
      kind: headroom
      trigger: tool
      timeout_s: 60.0
      version: 0.42.0
      profile: null
    code_sha256: null
    name: headroom
    version: 0.42.0
    behaviour:
      mode: compress
      trigger: tool
      takes: ratio
      stores_source: true
      tools:
      - name: search_omitted
        description: Searches the parts of the document that were left out. Call it if the answer is not in sight.
        parameters: '{"type": "object", "properties": {"query": {"type": "string", "description": "An id or the
          words to look for."}}, "required": ["query"]}'
        strict: false
      rounds: 2
families:
  kev:
    settings:
      kind: lookup
      n: 60
      calibration: 4
      prompt: |-
        Each question is about one record. Answer with the value, or with NOT_FOUND if no record fits.

        {context}

        {question}
      sha256: 901b1f227941a3879a3e39fcb857bb6f7252bf9d71b63ef08d50a836d5ab1bd2
      questions: 2
      holdout_share: 0.75
      tokens: 1000
      id_field: null
      fields: null
      records: null
      line_pattern: null
      checker: value
    code_sha256: null
    version: '1'
    n: 60
    source_sha256: 8a816adfe3e32aed6e2fe19be9b45fbffb16eeaaf41a3435c55a3c20a1e15599
    checker_sha256: null
    limitations:
    - Each question asks for one field of one record, and was made from a parse of the file. The results show nothing
      about questions that count, compare or explain.
  usgs:
    settings:
      kind: lookup
      n: 60
      calibration: 4
      prompt: |-
        Each question is about one record. Answer with the value, or with NOT_FOUND if no record fits.

        {context}

        {question}
      sha256: a42702a83ffbae679f95d1fa53e2cae0bae13b21e599a68cdd50a44fc52129f7
      questions: 2
      holdout_share: 0.75
      tokens: 1000
      id_field: code
      fields: mag,place,sig,gap,rms,nst
      records: null
      line_pattern: null
      checker: value
    code_sha256: null
    version: '1'
    n: 60
    source_sha256: 11524f4bdd1bc11cce80912c16efd294e89b1b51e56963923923b4b51acee416
    checker_sha256: null
    limitations:
    - Each question asks for one field of one record, and was made from a parse of the file. The results show nothing
      about questions that count, compare or explain.
budgets:
  '400':
    active_tokens: 400
    evidence_tokens: 400
    ratio: null
cells:
- name: raw family=kev
  model: granite_4_350m
  system: raw
  family: kev
  budget: '400'
  seed: 1
  candidates:
  - granite_4_350m
- name: raw family=usgs
  model: granite_4_350m
  system: raw
  family: usgs
  budget: '400'
  seed: 1
  candidates:
  - granite_4_350m
- name: mask family=kev
  model: granite_4_350m
  system: mask
  family: kev
  budget: '400'
  seed: 1
  candidates:
  - granite_4_350m
- name: mask family=usgs
  model: granite_4_350m
  system: mask
  family: usgs
  budget: '400'
  seed: 1
  candidates:
  - granite_4_350m
- name: entroly(trigger=tool) family=kev
  model: granite_4_350m
  system: entroly(trigger=tool)
  family: kev
  budget: '400'
  seed: 1
  candidates:
  - granite_4_350m
- name: entroly(trigger=tool) family=usgs
  model: granite_4_350m
  system: entroly(trigger=tool)
  family: usgs
  budget: '400'
  seed: 1
  candidates:
  - granite_4_350m
- name: headroom(trigger=tool) family=kev
  model: granite_4_350m
  system: headroom(trigger=tool)
  family: kev
  budget: '400'
  seed: 1
  candidates:
  - granite_4_350m
- name: headroom(trigger=tool) family=usgs
  model: granite_4_350m
  system: headroom(trigger=tool)
  family: usgs
  budget: '400'
  seed: 1
  candidates:
  - granite_4_350m
comparisons:
- a: mask
  b: raw
  a_cells:
  - mask family=kev
  - mask family=usgs
  b_cells:
  - raw family=kev
  - raw family=usgs
  margin: 0.2
- a: entroly(trigger=tool)
  b: raw
  a_cells:
  - entroly(trigger=tool) family=kev
  - entroly(trigger=tool) family=usgs
  b_cells:
  - raw family=kev
  - raw family=usgs
  margin: 0.2
- a: headroom(trigger=tool)
  b: raw
  a_cells:
  - headroom(trigger=tool) family=kev
  - headroom(trigger=tool) family=usgs
  b_cells:
  - raw family=kev
  - raw family=usgs
  margin: 0.2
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
  stop_early: true
