"""Scripted jobs on Django's source that count calls and characters. docs/costs.md has the method."""
