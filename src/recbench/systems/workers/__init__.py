"""Scripts that run in a compressor's own interpreter. They import nothing from recbench."""
