"""Searched text, kept for as long as the store reports the same version. It never feeds a read or an edit."""

import threading
from collections.abc import Hashable

from .. import limits

_OVERHEAD = 400  # bytes of Python objects for each file


class ContentCache:
    """When full it admits nothing: evicting the oldest would hit 0% under a walk larger than the cache.

    So that it can follow the work to another part of a big tree, it starts afresh once it has turned away several
    times its size.
    """

    def __init__(self, capacity: int = limits.CACHE_BYTES) -> None:
        self.held: dict[str, tuple[Hashable, bytes | None, bool]] = {}  # None if binary; True once decoded
        self.ignore_files: dict[str, tuple[Hashable, bytes]] = {}
        self._capacity = capacity
        self._size = self._refused = 0
        self._lock = threading.Lock()

    def keep(self, path: str, version: Hashable | None, text: bytes | None, ready: bool) -> None:
        cost = len(text or b"") + _OVERHEAD
        with self._lock:
            if old := self.held.pop(path, None):
                self._size -= len(old[1] or b"") + _OVERHEAD
            if version is None:
                return
            if self._size + cost <= self._capacity:
                self.held[path] = version, text, ready
                self._size += cost
            elif (refused := self._refused + cost) > 8 * self._capacity:
                self.held.clear()
                self._size = self._refused = 0
            else:
                self._refused = refused
