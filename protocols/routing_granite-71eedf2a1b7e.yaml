# Frozen by recbench; never edit. SHA-256 of the content: 71eedf2a1b7e0bbdd0bb9ca80388e74626ff115dbf26cbb6dcccf85d5b2ec15c
format: recbench.protocol.v1
name: routing_granite
phase: holdout
supersedes: null
tokenizer:
  name: o200k_base
  sha256: 446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d
models:
  smollm2_135m:
    settings:
      kind: transformers
      name: HuggingFaceTB/SmolLM2-135M-Instruct
      temperature: 0.0
      seed: 0
      max_new_tokens: 48
      context_tokens: 8192
      timeout_s: 180.0
      price_input: 0.0
      price_output: 0.0
      revision: main
    code_sha256: null
    digest: 0cc4c8d447e29bb2c7415be3684ad4f6b0db8a85f51a144bc4635528a64dede7
    details:
      parameters: 135M
  smollm2_360m:
    settings:
      kind: transformers
      name: HuggingFaceTB/SmolLM2-360M-Instruct
      temperature: 0.0
      seed: 0
      max_new_tokens: 48
      context_tokens: 8192
      timeout_s: 180.0
      price_input: 0.0
      price_output: 0.0
      revision: main
    code_sha256: null
    digest: 9ef753e348066be7d127cf8cdbe89eaca8d461beb1d72f44337d12864232c4ab
    details:
      parameters: 362M
  granite_4_350m:
    settings:
      kind: transformers
      name: ibm-granite/granite-4.0-350m
      temperature: 0.0
      seed: 0
      max_new_tokens: 48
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
  tool_assisted:
    settings:
      kind: tool_assisted
      candidates: swept
    code_sha256: null
    name: tool_assisted
    version: '1'
    behaviour:
      mode: route
      trigger: never
      takes: nothing
      stores_source: false
families:
  arithmetic:
    settings:
      kind: arithmetic
      n: 8
      calibration: 4
      prompt: |-
        {context}

        {question}
        Reply with the answer only.
    code_sha256: null
    version: '1'
    n: 8
    source_sha256: null
    checker_sha256: null
    limitations:
    - The constructed families are this project's own and are not a standard benchmark.
  unit_conversion:
    settings:
      kind: unit_conversion
      n: 8
      calibration: 4
      prompt: |-
        {context}

        {question}
        Reply with the answer only.
    code_sha256: null
    version: '1'
    n: 8
    source_sha256: null
    checker_sha256: null
    limitations:
    - The constructed families are this project's own and are not a standard benchmark.
  logic:
    settings:
      kind: logic
      n: 8
      calibration: 4
      prompt: |-
        {context}

        {question}
        Reply with the answer only.
    code_sha256: null
    version: '1'
    n: 8
    source_sha256: null
    checker_sha256: null
    limitations:
    - The constructed families are this project's own and are not a standard benchmark.
  planning:
    settings:
      kind: planning
      n: 8
      calibration: 4
      prompt: |-
        {context}

        {question}
        Reply with the answer only.
    code_sha256: null
    version: '1'
    n: 8
    source_sha256: null
    checker_sha256: null
    limitations:
    - The constructed families are this project's own and are not a standard benchmark.
  memory:
    settings:
      kind: memory
      n: 8
      calibration: 4
      prompt: |-
        {context}

        {question}
        Reply with the answer only.
    code_sha256: null
    version: '1'
    n: 8
    source_sha256: null
    checker_sha256: null
    limitations:
    - The constructed families are this project's own and are not a standard benchmark.
  extraction:
    settings:
      kind: extraction
      n: 8
      calibration: 4
      prompt: |-
        {context}

        {question}
        Reply with the answer only.
    code_sha256: null
    version: '1'
    n: 8
    source_sha256: null
    checker_sha256: null
    limitations:
    - The constructed families are this project's own and are not a standard benchmark.
  code_symbol:
    settings:
      kind: code_symbol
      n: 8
      calibration: 4
      prompt: |-
        {context}

        {question}
        Reply with the answer only.
    code_sha256: null
    version: '1'
    n: 8
    source_sha256: a89ab2676dfc29de69691e15a45941e72e085fc76dd649773b0a59b7442080fd
    checker_sha256: null
    limitations:
    - A model may have seen the code of code_symbol in training.
  data_statistics:
    settings:
      kind: data_statistics
      n: 8
      calibration: 4
      prompt: |-
        {context}

        {question}
        Reply with the answer only.
    code_sha256: null
    version: '1'
    n: 8
    source_sha256: 38e0c9b58970896bc66cfa4d1fd9c24e6ed88026954ea40556f476253997c0df
    checker_sha256: null
    limitations:
    - The questions of data_statistics share rows of one table, so they are not fully independent.
  research:
    settings:
      kind: research
      n: 8
      calibration: 4
      prompt: |-
        {context}

        {question}
        Reply with the answer only.
    code_sha256: null
    version: '1'
    n: 8
    source_sha256: 9c32e44948f81398754976addc56181e3e53d49e06cc334d7663d9d198e0986d
    checker_sha256: null
    limitations: []
budgets:
  v7:
    active_tokens: 600
    evidence_tokens: 600
    ratio: 0.25
cells:
- name: raw model=smollm2_135m family=arithmetic
  model: smollm2_135m
  system: raw
  family: arithmetic
  budget: v7
  seed: 1
  candidates:
  - smollm2_135m
- name: raw model=smollm2_135m family=unit_conversion
  model: smollm2_135m
  system: raw
  family: unit_conversion
  budget: v7
  seed: 1
  candidates:
  - smollm2_135m
- name: raw model=smollm2_135m family=logic
  model: smollm2_135m
  system: raw
  family: logic
  budget: v7
  seed: 1
  candidates:
  - smollm2_135m
- name: raw model=smollm2_135m family=planning
  model: smollm2_135m
  system: raw
  family: planning
  budget: v7
  seed: 1
  candidates:
  - smollm2_135m
- name: raw model=smollm2_135m family=memory
  model: smollm2_135m
  system: raw
  family: memory
  budget: v7
  seed: 1
  candidates:
  - smollm2_135m
- name: raw model=smollm2_135m family=extraction
  model: smollm2_135m
  system: raw
  family: extraction
  budget: v7
  seed: 1
  candidates:
  - smollm2_135m
- name: raw model=smollm2_135m family=code_symbol
  model: smollm2_135m
  system: raw
  family: code_symbol
  budget: v7
  seed: 1
  candidates:
  - smollm2_135m
- name: raw model=smollm2_135m family=data_statistics
  model: smollm2_135m
  system: raw
  family: data_statistics
  budget: v7
  seed: 1
  candidates:
  - smollm2_135m
- name: raw model=smollm2_135m family=research
  model: smollm2_135m
  system: raw
  family: research
  budget: v7
  seed: 1
  candidates:
  - smollm2_135m
- name: raw model=smollm2_360m family=arithmetic
  model: smollm2_360m
  system: raw
  family: arithmetic
  budget: v7
  seed: 1
  candidates:
  - smollm2_360m
- name: raw model=smollm2_360m family=unit_conversion
  model: smollm2_360m
  system: raw
  family: unit_conversion
  budget: v7
  seed: 1
  candidates:
  - smollm2_360m
- name: raw model=smollm2_360m family=logic
  model: smollm2_360m
  system: raw
  family: logic
  budget: v7
  seed: 1
  candidates:
  - smollm2_360m
- name: raw model=smollm2_360m family=planning
  model: smollm2_360m
  system: raw
  family: planning
  budget: v7
  seed: 1
  candidates:
  - smollm2_360m
- name: raw model=smollm2_360m family=memory
  model: smollm2_360m
  system: raw
  family: memory
  budget: v7
  seed: 1
  candidates:
  - smollm2_360m
- name: raw model=smollm2_360m family=extraction
  model: smollm2_360m
  system: raw
  family: extraction
  budget: v7
  seed: 1
  candidates:
  - smollm2_360m
- name: raw model=smollm2_360m family=code_symbol
  model: smollm2_360m
  system: raw
  family: code_symbol
  budget: v7
  seed: 1
  candidates:
  - smollm2_360m
- name: raw model=smollm2_360m family=data_statistics
  model: smollm2_360m
  system: raw
  family: data_statistics
  budget: v7
  seed: 1
  candidates:
  - smollm2_360m
- name: raw model=smollm2_360m family=research
  model: smollm2_360m
  system: raw
  family: research
  budget: v7
  seed: 1
  candidates:
  - smollm2_360m
- name: raw model=granite_4_350m family=arithmetic
  model: granite_4_350m
  system: raw
  family: arithmetic
  budget: v7
  seed: 1
  candidates:
  - granite_4_350m
- name: raw model=granite_4_350m family=unit_conversion
  model: granite_4_350m
  system: raw
  family: unit_conversion
  budget: v7
  seed: 1
  candidates:
  - granite_4_350m
- name: raw model=granite_4_350m family=logic
  model: granite_4_350m
  system: raw
  family: logic
  budget: v7
  seed: 1
  candidates:
  - granite_4_350m
- name: raw model=granite_4_350m family=planning
  model: granite_4_350m
  system: raw
  family: planning
  budget: v7
  seed: 1
  candidates:
  - granite_4_350m
- name: raw model=granite_4_350m family=memory
  model: granite_4_350m
  system: raw
  family: memory
  budget: v7
  seed: 1
  candidates:
  - granite_4_350m
- name: raw model=granite_4_350m family=extraction
  model: granite_4_350m
  system: raw
  family: extraction
  budget: v7
  seed: 1
  candidates:
  - granite_4_350m
- name: raw model=granite_4_350m family=code_symbol
  model: granite_4_350m
  system: raw
  family: code_symbol
  budget: v7
  seed: 1
  candidates:
  - granite_4_350m
- name: raw model=granite_4_350m family=data_statistics
  model: granite_4_350m
  system: raw
  family: data_statistics
  budget: v7
  seed: 1
  candidates:
  - granite_4_350m
- name: raw model=granite_4_350m family=research
  model: granite_4_350m
  system: raw
  family: research
  budget: v7
  seed: 1
  candidates:
  - granite_4_350m
- name: tool_assisted model=routed family=arithmetic
  model: routed
  system: tool_assisted
  family: arithmetic
  budget: v7
  seed: 1
  candidates:
  - smollm2_135m
  - smollm2_360m
  - granite_4_350m
- name: tool_assisted model=routed family=unit_conversion
  model: routed
  system: tool_assisted
  family: unit_conversion
  budget: v7
  seed: 1
  candidates:
  - smollm2_135m
  - smollm2_360m
  - granite_4_350m
- name: tool_assisted model=routed family=logic
  model: routed
  system: tool_assisted
  family: logic
  budget: v7
  seed: 1
  candidates:
  - smollm2_135m
  - smollm2_360m
  - granite_4_350m
- name: tool_assisted model=routed family=planning
  model: routed
  system: tool_assisted
  family: planning
  budget: v7
  seed: 1
  candidates:
  - smollm2_135m
  - smollm2_360m
  - granite_4_350m
- name: tool_assisted model=routed family=memory
  model: routed
  system: tool_assisted
  family: memory
  budget: v7
  seed: 1
  candidates:
  - smollm2_135m
  - smollm2_360m
  - granite_4_350m
- name: tool_assisted model=routed family=extraction
  model: routed
  system: tool_assisted
  family: extraction
  budget: v7
  seed: 1
  candidates:
  - smollm2_135m
  - smollm2_360m
  - granite_4_350m
- name: tool_assisted model=routed family=code_symbol
  model: routed
  system: tool_assisted
  family: code_symbol
  budget: v7
  seed: 1
  candidates:
  - smollm2_135m
  - smollm2_360m
  - granite_4_350m
- name: tool_assisted model=routed family=data_statistics
  model: routed
  system: tool_assisted
  family: data_statistics
  budget: v7
  seed: 1
  candidates:
  - smollm2_135m
  - smollm2_360m
  - granite_4_350m
- name: tool_assisted model=routed family=research
  model: routed
  system: tool_assisted
  family: research
  budget: v7
  seed: 1
  candidates:
  - smollm2_135m
  - smollm2_360m
  - granite_4_350m
comparisons:
- a: tool_assisted model=routed
  b: raw model=smollm2_135m
  a_cells:
  - tool_assisted model=routed family=arithmetic
  - tool_assisted model=routed family=unit_conversion
  - tool_assisted model=routed family=logic
  - tool_assisted model=routed family=planning
  - tool_assisted model=routed family=memory
  - tool_assisted model=routed family=extraction
  - tool_assisted model=routed family=code_symbol
  - tool_assisted model=routed family=data_statistics
  - tool_assisted model=routed family=research
  b_cells:
  - raw model=smollm2_135m family=arithmetic
  - raw model=smollm2_135m family=unit_conversion
  - raw model=smollm2_135m family=logic
  - raw model=smollm2_135m family=planning
  - raw model=smollm2_135m family=memory
  - raw model=smollm2_135m family=extraction
  - raw model=smollm2_135m family=code_symbol
  - raw model=smollm2_135m family=data_statistics
  - raw model=smollm2_135m family=research
- a: tool_assisted model=routed
  b: raw model=smollm2_360m
  a_cells:
  - tool_assisted model=routed family=arithmetic
  - tool_assisted model=routed family=unit_conversion
  - tool_assisted model=routed family=logic
  - tool_assisted model=routed family=planning
  - tool_assisted model=routed family=memory
  - tool_assisted model=routed family=extraction
  - tool_assisted model=routed family=code_symbol
  - tool_assisted model=routed family=data_statistics
  - tool_assisted model=routed family=research
  b_cells:
  - raw model=smollm2_360m family=arithmetic
  - raw model=smollm2_360m family=unit_conversion
  - raw model=smollm2_360m family=logic
  - raw model=smollm2_360m family=planning
  - raw model=smollm2_360m family=memory
  - raw model=smollm2_360m family=extraction
  - raw model=smollm2_360m family=code_symbol
  - raw model=smollm2_360m family=data_statistics
  - raw model=smollm2_360m family=research
- a: tool_assisted model=routed
  b: raw model=granite_4_350m
  a_cells:
  - tool_assisted model=routed family=arithmetic
  - tool_assisted model=routed family=unit_conversion
  - tool_assisted model=routed family=logic
  - tool_assisted model=routed family=planning
  - tool_assisted model=routed family=memory
  - tool_assisted model=routed family=extraction
  - tool_assisted model=routed family=code_symbol
  - tool_assisted model=routed family=data_statistics
  - tool_assisted model=routed family=research
  b_cells:
  - raw model=granite_4_350m family=arithmetic
  - raw model=granite_4_350m family=unit_conversion
  - raw model=granite_4_350m family=logic
  - raw model=granite_4_350m family=planning
  - raw model=granite_4_350m family=memory
  - raw model=granite_4_350m family=extraction
  - raw model=granite_4_350m family=code_symbol
  - raw model=granite_4_350m family=data_statistics
  - raw model=granite_4_350m family=research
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
