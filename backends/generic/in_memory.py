"""fsspec's `MemoryFileSystem` as a store."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from vfs_mcp.fs.backend import Capabilities
from vfs_mcp.fs.entry import Entry
from vfs_mcp.fs.paths import parent_of

from .drivers import DriverStore


class MemoryStore(DriverStore):
    """fsspec's own, whose files other code may hold open and change in place."""

    may_hold_links = False
    timed_versions = False
    writes = "whole"
    _shared_lock = threading.RLock()  # instances share a store unless told not to

    def __init__(self, fs: Any, root: str, protocol: str, rebuild: Callable[[], Any] | None) -> None:
        super().__init__(fs, root.rstrip("/"), protocol, rebuild)
        self._lock = self._shared_lock
        self.remote = False
        self.capabilities = Capabilities(ephemeral=True)
        self.identity = f"memory://{id(fs.store):x}{self._root}"
        self.title = "a tree in memory, which is lost when the server stops"

    def info(self, path: str) -> Entry:
        with self._driver(path) as fs:
            if self._full(path) in fs.store:  # `info` would scan every file first
                return self._entry(path, {"type": "file"})
            return super().info(path)

    def remove(self, path: str) -> None:
        with self._lock:
            self._keep_parent(path)
            super().remove(path)

    def remove_folder(self, path: str) -> None:
        with self._lock:
            self._keep_parent(path)
            super().remove_folder(path)

    def is_settled(self, entry: Entry) -> bool:
        return False

    def _keep_parent(self, path: str) -> None:
        with suppress(FileExistsError):
            self.make_folder(parent_of(path))

    def _entry(self, path: str, info: Mapping[str, Any]) -> Entry:
        file = self._fs.store.get(self._join(path)) if info["type"] == "file" else None
        if file is None:
            return super()._entry(path, info)
        return Entry(path, "file", file.size, (id(file), file.created, file.size), file.modified.timestamp())
