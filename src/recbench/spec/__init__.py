"""Typed config, stored formats and hashing: what the runner and the verifier may share."""

AXES = ("model", "system", "family", "budget", "seed")
