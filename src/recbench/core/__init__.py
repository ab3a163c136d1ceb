"""The types that every layer shares. Nothing here reads or writes a file."""

AXES = ("model", "system", "family", "prompt", "budget", "seed")
JUDGE = "judge"
"""The name of the checker that asks a model, of that model's keys, and of the model itself in a protocol."""
