# @package _global_
# Nine families on three small models, bare and behind tools with measured routing.
phase: holdout

model:
  max_new_tokens: 48

system:
  tool_assisted:
    candidates: swept

hydra:
  sweeper:
    params:
      model: smollm2_135m,smollm2_360m,qwen2_5_0_5b
      system: raw,tool_assisted
      family: arithmetic,unit_conversion,logic,planning,memory,extraction,code_symbol,data_statistics,research

comparisons:
  - {a: tool_assisted, b: raw, pool_families: true}
