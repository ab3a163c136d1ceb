# @package _global_
# The routing experiment with Granite in place of Qwen, for where Qwen cannot be downloaded.
defaults:
  - routing
  - _self_

# The gate, window and versions of its frozen protocol.
gates: {no_errors: true}
model: {context_tokens: 8192}
family:
  arithmetic: {items_version: "1", checker_version: "1"}
  unit_conversion: {items_version: "1", checker_version: "1"}
  logic: {items_version: "1", checker_version: "1"}
  planning: {items_version: "1", checker_version: "1"}
  memory: {items_version: "1", checker_version: "1"}
  extraction: {items_version: "1", checker_version: "1"}
  code_symbol: {items_version: "1", checker_version: "1"}
  data_statistics: {items_version: "1", checker_version: "1"}
  research: {items_version: "1", checker_version: "1"}

hydra:
  sweeper:
    params:
      model: smollm2_135m,smollm2_360m,granite_4_350m
