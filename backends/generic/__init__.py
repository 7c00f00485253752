"""Any other fsspec store, with only the capabilities that it can honour."""

from .backend import GenericBackend

__all__ = ["GenericBackend"]
