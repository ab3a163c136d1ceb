"""Item families: one file a kind, behind `base.Family`. The runner and the verifier both use them."""
