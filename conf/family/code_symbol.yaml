# A top-level name in real Python code.
kind: code_symbol
