# Frozen by recbench; never edit. SHA-256 of the content: 9c7697fcb2be510b64978461a4af77f4c5750cd37866ee36e60c19df353f3460
format: recbench.protocol.v1
name: plugins
phase: development
supersedes: null
tokenizer:
  name: o200k_base
  sha256: 446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d
models:
  reader(polite=False):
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
  reader(polite=True):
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
      polite: true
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
families:
  doubling:
    settings:
      kind: plugin
      n: 3
      calibration: 4
      prompt: |-
        {context}

        {question}
        Reply with the answer only.
      version: '1.10'
    code_sha256: 199a42ed66632067b445551308bc6a595bdfd80826bb93c73e45123468c4ceaa
    version: '3'
    n: 3
    source_sha256: null
    checker_sha256: d2856efe70c5522dc4704870ecbd71d01db34b28b594b80c296e6be7ec4f339c
    limitations: []
budgets:
  v7:
    active_tokens: 600
    evidence_tokens: 600
    ratio: 0.25
cells:
- name: raw model=reader(polite=False)
  model: reader(polite=False)
  system: raw
  family: doubling
  budget: v7
  seed: 1
  candidates:
  - reader(polite=False)
- name: raw model=reader(polite=True)
  model: reader(polite=True)
  system: raw
  family: doubling
  budget: v7
  seed: 1
  candidates:
  - reader(polite=True)
comparisons:
- a: raw model=reader(polite=False)
  b: raw model=reader(polite=True)
  a_cells:
  - raw model=reader(polite=False)
  b_cells:
  - raw model=reader(polite=True)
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
