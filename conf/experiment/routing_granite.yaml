# @package _global_
# The routing experiment with Granite in place of Qwen, for where Qwen cannot be downloaded.
defaults:
  - routing
  - _self_

hydra:
  sweeper:
    params:
      model: smollm2_135m,smollm2_360m,granite_4_350m
