"""Everything that recbench accepts and plain Hydra does not. docs/configuration.md lists it.

`files` gives Hydra the user's files through its plugin interfaces, and `values` and `arguments` rewrite the command
line as plain overrides. After that, composition is Hydra's alone.
"""
