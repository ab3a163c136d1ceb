# @package _global_
# Every system on development articles of XQuAD, each compressed for one of its questions and asked others.
defaults:
  - override /family: xquad
  - override /budget: "200"

# The limits and the gate of the published results.
model: {max_new_tokens: 200, context_tokens: 8192}
gates: {no_errors: true}

family:
  items_version: "1"
  checker_version: "1"
  questions: 4

system:
  trigger: tool
  conversation_version: 1  # as in the published results
  entroly: {version: 1.0.87}
  entroly_compress: {version: 1.0.87}
  headroom: {version: 0.42.0, profile: null}

hydra:
  sweeper:
    params:
      system: raw,entroly,entroly_compress,headroom,llmlingua,embeddings,summary,mask,bm25,truncate

policy:
  margin: 0.25
