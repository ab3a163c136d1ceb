# @package _global_
# Every system on development records of CISA's catalogue and a USGS response, with recovery by tool calls.
defaults:
  - override /budget: "400"

model:
  max_new_tokens: 400  # a summary may fill the budget
  # The published result is in float32, and bfloat16 changes some replies.
  granite_4_350m:
    dtype: ${oc.select:model.dtype,float32}

family:
  tokens: 1000
  questions: 3
  n: 18

system:
  trigger: tool
  entroly: {version: 1.0.87}
  entroly_compress: {version: 1.0.87}
  headroom: {version: 0.42.0, profile: null}
  # A chunk must hold a whole record.
  bm25: {chunk_tokens: 400}
  embeddings: {chunk_tokens: 400}
  mask: {chunk_tokens: 400}

hydra:
  sweeper:
    params:
      system: raw,entroly,entroly_compress,headroom,llmlingua,embeddings,summary,mask,bm25,truncate
      family: kev,usgs

comparisons:
  - {a: {}, b: raw, pool_families: true, margin: 0.05}
