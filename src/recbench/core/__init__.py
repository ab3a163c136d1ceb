"""The types that every layer shares. Nothing here reads or writes a file."""

AXES = ("model", "system", "family", "prompt", "budget", "seed")
