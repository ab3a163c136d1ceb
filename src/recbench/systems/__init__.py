"""What stands between an item and a model: one file a kind, behind `base.System`."""
