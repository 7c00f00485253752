"""Searched text, kept for as long as the store reports the same version. It never feeds a read or an edit."""

import threading
from collections import defaultdict
from collections.abc import Hashable

from .. import limits

_OVERHEAD = 600  # bytes of Python objects for each file


class ContentCache:
    """When it is full, a file gets in only in place of a larger one.

    Evicting the oldest would hit 0% under a walk larger than the cache, and a small file costs the most to fetch for
    its size. To follow the work to another part of a big tree, it starts afresh once it has turned away several times
    its size.
    """

    def __init__(self, capacity: int = limits.CACHE_BYTES) -> None:
        self.held: dict[str, tuple[Hashable, bytes | None, bool]] = {}  # None if binary; True once decoded
        self.ignore_files: dict[str, tuple[Hashable, bytes]] = {}
        self._by_rank: defaultdict[int, dict[str, int]] = defaultdict(dict)  # costs, by their power of two
        self._capacity = self._free = capacity
        self._refused = 0
        self._lock = threading.Lock()

    def keep(self, path: str, version: Hashable | None, text: bytes | None, ready: bool) -> None:
        cost = len(text or b"") + _OVERHEAD
        with self._lock:
            if old := self.held.pop(path, None):
                self._free += self._by_rank[(len(old[1] or b"") + _OVERHEAD).bit_length()].pop(path)
            if version is not None and (cost <= self._free or self._make_room(cost)):
                self.held[path] = version, text, ready
                self._by_rank[cost.bit_length()][path] = cost
                self._free -= cost

    def _make_room(self, cost: int) -> bool:
        largest = max((rank for rank, costs in self._by_rank.items() if costs), default=0)
        if largest > cost.bit_length():
            path, freed = self._by_rank[largest].popitem()
            del self.held[path]
            self._free += freed
            return True
        self._refused += cost
        if self._refused > 8 * self._capacity:
            self.held.clear()
            self._by_rank.clear()
            self._free, self._refused = self._capacity, 0
        return False
