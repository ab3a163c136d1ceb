# Baseline: nothing but a placeholder, and a tool that searches the whole text.
kind: mask
