# @package _global_
# Entroly's four recovery designs on development items. Three were rejected; this shows why.
defaults:
  - override /system: entroly

hydra:
  sweeper:
    params:
      system.strategy: object,span,windows,fields
