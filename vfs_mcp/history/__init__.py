"""The store of changes. docs/history.md describes its format."""
