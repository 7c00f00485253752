"""Measurements beside peers. Run them with scripts/bench; docs/performance.md has the figures."""
