# @package _global_
# Every system on development articles of XQuAD, each compressed for one of its questions and asked others.
defaults:
  - override /family: xquad
  - override /budget: "200"

model:
  max_new_tokens: 200  # a summary may fill the budget
  # The published result is in float32, and bfloat16 changes some replies.
  granite_4_350m:
    dtype: ${oc.select:model.dtype,float32}

family:
  questions: 4

system:
  trigger: tool
  entroly: {version: 1.0.87}
  entroly_compress: {version: 1.0.87}
  headroom: {version: 0.42.0, profile: null}

hydra:
  sweeper:
    params:
      system: raw,entroly,entroly_compress,headroom,llmlingua,embeddings,summary,mask,bm25,truncate

policy:
  margin: 0.05
