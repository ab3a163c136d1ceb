# Frozen by recbench; never edit. SHA-256 of the content: d64d2f12e51dd726381d8ffff1d7422273a5bbb884d259bdfbe89dbe35793a31
format: recbench.protocol.v5
name: real_documents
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
      max_new_tokens: 200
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
      chunk_tokens: 100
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
  bm25(trigger=tool):
    settings:
      kind: bm25
      trigger: tool
      chunk_tokens: 100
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
  xquad:
    settings:
      kind: articles
      n: 36
      calibration: 4
      prompt: |-
        {context}

        Question: {question}

        Answer with the shortest phrase from the text. Do not write a sentence.
      sha256: e4c57d1c9143aaa1c5d265ba5987a65f4e69528d2a98f29d6e75019b10344f29
      questions: 4
      holdout_share: 0.85
      checker: short_answer
    code_sha256: null
    version: '1'
    n: 36
    source_sha256: 61790bfa83651c8b318b375714d28a7ab718d7f1145ac70340ab5ae286ed8a91
    checker_sha256: null
    limitations:
    - If the articles are public, the model may have been trained on them and may answer without reading.
budgets:
  '200':
    active_tokens: 200
    evidence_tokens: 200
    ratio: null
cells:
- name: raw
  model: granite_4_350m
  system: raw
  family: xquad
  budget: '200'
  seed: 1
  candidates:
  - granite_4_350m
- name: entroly(trigger=tool)
  model: granite_4_350m
  system: entroly(trigger=tool)
  family: xquad
  budget: '200'
  seed: 1
  candidates:
  - granite_4_350m
- name: entroly_compress
  model: granite_4_350m
  system: entroly_compress
  family: xquad
  budget: '200'
  seed: 1
  candidates:
  - granite_4_350m
- name: headroom(trigger=tool)
  model: granite_4_350m
  system: headroom(trigger=tool)
  family: xquad
  budget: '200'
  seed: 1
  candidates:
  - granite_4_350m
- name: llmlingua
  model: granite_4_350m
  system: llmlingua
  family: xquad
  budget: '200'
  seed: 1
  candidates:
  - granite_4_350m
- name: embeddings(trigger=tool)
  model: granite_4_350m
  system: embeddings(trigger=tool)
  family: xquad
  budget: '200'
  seed: 1
  candidates:
  - granite_4_350m
- name: summary
  model: granite_4_350m
  system: summary
  family: xquad
  budget: '200'
  seed: 1
  candidates:
  - granite_4_350m
- name: mask
  model: granite_4_350m
  system: mask
  family: xquad
  budget: '200'
  seed: 1
  candidates:
  - granite_4_350m
- name: bm25(trigger=tool)
  model: granite_4_350m
  system: bm25(trigger=tool)
  family: xquad
  budget: '200'
  seed: 1
  candidates:
  - granite_4_350m
- name: truncate
  model: granite_4_350m
  system: truncate
  family: xquad
  budget: '200'
  seed: 1
  candidates:
  - granite_4_350m
comparisons:
- a: entroly(trigger=tool)
  b: raw
  a_cells:
  - entroly(trigger=tool)
  b_cells:
  - raw
  margin: 0.05
- a: entroly_compress
  b: raw
  a_cells:
  - entroly_compress
  b_cells:
  - raw
  margin: 0.05
- a: headroom(trigger=tool)
  b: raw
  a_cells:
  - headroom(trigger=tool)
  b_cells:
  - raw
  margin: 0.05
- a: llmlingua
  b: raw
  a_cells:
  - llmlingua
  b_cells:
  - raw
  margin: 0.05
- a: embeddings(trigger=tool)
  b: raw
  a_cells:
  - embeddings(trigger=tool)
  b_cells:
  - raw
  margin: 0.05
- a: summary
  b: raw
  a_cells:
  - summary
  b_cells:
  - raw
  margin: 0.05
- a: mask
  b: raw
  a_cells:
  - mask
  b_cells:
  - raw
  margin: 0.05
- a: bm25(trigger=tool)
  b: raw
  a_cells:
  - bm25(trigger=tool)
  b_cells:
  - raw
  margin: 0.05
- a: truncate
  b: raw
  a_cells:
  - truncate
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
