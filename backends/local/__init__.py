"""A folder on disk."""

from .backend import LocalBackend

__all__ = ["LocalBackend"]
