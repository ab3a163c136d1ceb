# @package _global_
# Entroly's four recovery designs on development items. Its authors rejected all but `object`.
defaults:
  - override /system: entroly

model:
  # The published result is in float32, and bfloat16 changes some replies.
  granite_4_350m:
    dtype: ${oc.select:model.dtype,float32}

hydra:
  sweeper:
    params:
      system.strategy: object,span,windows,fields
