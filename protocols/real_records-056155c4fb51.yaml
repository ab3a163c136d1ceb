# Frozen by recbench; never edit. SHA-256 of the content: 056155c4fb51b55bafbc56068ba54e57cf53c4474f5430d6497e3cbcccb11b5d
format: recbench.protocol.v5
name: real_records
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
      max_new_tokens: 400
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
      conversation: 2
  entroly_compress:
    settings:
      kind: entroly
      trigger: model
      timeout_s: 60.0
      version: 1.0.87
      hits: 3
      strategy: object
      entry: compress
    code_sha256: null
    name: entroly_compress
    version: 1.0.87
    behaviour:
      mode: compress
      trigger: never
      takes: tokens
      stores_source: false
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
      conversation: 2
  llmlingua:
    settings:
      kind: llmlingua
      trigger: model
      timeout_s: 300.0
      version: 0.2.2
    code_sha256: null
    name: llmlingua
    version: 0.2.2
    behaviour:
      mode: compress
      trigger: never
      takes: ratio
      stores_source: false
  embeddings(trigger=tool):
    settings:
      kind: embeddings
      trigger: tool
      chunk_tokens: 400
      hits: 3
    code_sha256: null
    name: embeddings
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
  summary:
    settings:
      kind: summary
      trigger: model
    code_sha256: null
    name: summary
    version: '1'
    behaviour:
      mode: compress
      trigger: never
      takes: tokens
      stores_source: false
      writes_requests: true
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
      conversation: 2
  bm25(trigger=tool):
    settings:
      kind: bm25
      trigger: tool
      chunk_tokens: 400
      hits: 3
    code_sha256: null
    name: bm25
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
  kev:
    settings:
      kind: lookup
      n: 18
      calibration: 4
      prompt: |-
        Each question is about one record. Answer with the value, or with NOT_FOUND if no record fits.

        {context}

        {question}
      sha256: 901b1f227941a3879a3e39fcb857bb6f7252bf9d71b63ef08d50a836d5ab1bd2
      questions: 3
      holdout_share: 0.75
      tokens: 1000
      id_field: null
      fields: null
      records: null
      line_pattern: null
      checker: value
    code_sha256: null
    version: '2'
    checker_version: '2'
    n: 18
    source_sha256: 87705b300a535013664fee7110528358cc59c246772a9cc9cfc6c9b09368cc2c
    checker_sha256: null
    limitations:
    - Each question asks for one value of one record, and was made from a parse of the file. The results show nothing
      about questions that count, compare or explain.
  usgs:
    settings:
      kind: lookup
      n: 18
      calibration: 4
      prompt: |-
        Each question is about one record. Answer with the value, or with NOT_FOUND if no record fits.

        {context}

        {question}
      sha256: a42702a83ffbae679f95d1fa53e2cae0bae13b21e599a68cdd50a44fc52129f7
      questions: 3
      holdout_share: 0.75
      tokens: 1000
      id_field: code
      fields: mag,place,sig,gap,rms,nst
      records: null
      line_pattern: null
      checker: value
    code_sha256: null
    version: '2'
    checker_version: '2'
    n: 18
    source_sha256: f8b7dc94807422bacce28ff4bd380d4a7a32cb3fdda2821b8abdaaff0b74765d
    checker_sha256: null
    limitations:
    - Each question asks for one value of one record, and was made from a parse of the file. The results show nothing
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
- name: entroly_compress family=kev
  model: granite_4_350m
  system: entroly_compress
  family: kev
  budget: '400'
  seed: 1
  candidates:
  - granite_4_350m
- name: entroly_compress family=usgs
  model: granite_4_350m
  system: entroly_compress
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
- name: llmlingua family=kev
  model: granite_4_350m
  system: llmlingua
  family: kev
  budget: '400'
  seed: 1
  candidates:
  - granite_4_350m
- name: llmlingua family=usgs
  model: granite_4_350m
  system: llmlingua
  family: usgs
  budget: '400'
  seed: 1
  candidates:
  - granite_4_350m
- name: embeddings(trigger=tool) family=kev
  model: granite_4_350m
  system: embeddings(trigger=tool)
  family: kev
  budget: '400'
  seed: 1
  candidates:
  - granite_4_350m
- name: embeddings(trigger=tool) family=usgs
  model: granite_4_350m
  system: embeddings(trigger=tool)
  family: usgs
  budget: '400'
  seed: 1
  candidates:
  - granite_4_350m
- name: summary family=kev
  model: granite_4_350m
  system: summary
  family: kev
  budget: '400'
  seed: 1
  candidates:
  - granite_4_350m
- name: summary family=usgs
  model: granite_4_350m
  system: summary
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
- name: bm25(trigger=tool) family=kev
  model: granite_4_350m
  system: bm25(trigger=tool)
  family: kev
  budget: '400'
  seed: 1
  candidates:
  - granite_4_350m
- name: bm25(trigger=tool) family=usgs
  model: granite_4_350m
  system: bm25(trigger=tool)
  family: usgs
  budget: '400'
  seed: 1
  candidates:
  - granite_4_350m
- name: truncate family=kev
  model: granite_4_350m
  system: truncate
  family: kev
  budget: '400'
  seed: 1
  candidates:
  - granite_4_350m
- name: truncate family=usgs
  model: granite_4_350m
  system: truncate
  family: usgs
  budget: '400'
  seed: 1
  candidates:
  - granite_4_350m
comparisons:
- a: entroly(trigger=tool)
  b: raw
  a_cells:
  - entroly(trigger=tool) family=kev
  - entroly(trigger=tool) family=usgs
  b_cells:
  - raw family=kev
  - raw family=usgs
  margin: 0.05
- a: entroly_compress
  b: raw
  a_cells:
  - entroly_compress family=kev
  - entroly_compress family=usgs
  b_cells:
  - raw family=kev
  - raw family=usgs
  margin: 0.05
- a: headroom(trigger=tool)
  b: raw
  a_cells:
  - headroom(trigger=tool) family=kev
  - headroom(trigger=tool) family=usgs
  b_cells:
  - raw family=kev
  - raw family=usgs
  margin: 0.05
- a: llmlingua
  b: raw
  a_cells:
  - llmlingua family=kev
  - llmlingua family=usgs
  b_cells:
  - raw family=kev
  - raw family=usgs
  margin: 0.05
- a: embeddings(trigger=tool)
  b: raw
  a_cells:
  - embeddings(trigger=tool) family=kev
  - embeddings(trigger=tool) family=usgs
  b_cells:
  - raw family=kev
  - raw family=usgs
  margin: 0.05
- a: summary
  b: raw
  a_cells:
  - summary family=kev
  - summary family=usgs
  b_cells:
  - raw family=kev
  - raw family=usgs
  margin: 0.05
- a: mask
  b: raw
  a_cells:
  - mask family=kev
  - mask family=usgs
  b_cells:
  - raw family=kev
  - raw family=usgs
  margin: 0.05
- a: bm25(trigger=tool)
  b: raw
  a_cells:
  - bm25(trigger=tool) family=kev
  - bm25(trigger=tool) family=usgs
  b_cells:
  - raw family=kev
  - raw family=usgs
  margin: 0.05
- a: truncate
  b: raw
  a_cells:
  - truncate family=kev
  - truncate family=usgs
  b_cells:
  - raw family=kev
  - raw family=usgs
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
