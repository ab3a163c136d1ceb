"""The independent verifier. It regenerates the items and does its own arithmetic."""
