"""What is particular to compression with recovery: its trigger, its figures, and the vendors' formats."""
