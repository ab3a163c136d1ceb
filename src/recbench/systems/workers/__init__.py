"""Scripts that run in a system's own interpreter. They import nothing from recbench."""
