"""Encodings, lines, patterns, edits, diffs and documents. Nothing here touches a store."""
