"""Model backends: one file a kind, behind `base.Model`."""
