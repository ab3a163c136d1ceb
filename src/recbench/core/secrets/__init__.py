"""Keeps credentials out of everything that is stored or printed. docs/credentials.md has the rule."""
