"""Runs a study: pins and freezes it, advances its cells, records calls, and assembles the result."""
