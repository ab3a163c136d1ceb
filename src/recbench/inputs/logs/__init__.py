"""Splits a log or table into records, and keeps each one's text beside its fields."""
