"""Reads the files that people save: every value as text, every problem with its place and its fix."""
