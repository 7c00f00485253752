"""Versions that the search cache may trust."""

from collections.abc import Hashable, Iterator, Sequence

from vfs_mcp.fs.backend import Backend, Scan
from vfs_mcp.fs.entry import Entry
from vfs_mcp.fs.paths import ancestors

from .store import Store


class GenericScan(Scan):
    def __init__(self, backend: Backend, store: Store) -> None:
        super().__init__(backend)
        self._store = store
        self._folder_times: dict[str, float | None] = {}

    def versions(self, entries: Sequence[Entry]) -> list[Hashable | None]:
        return [self._version(entry) for entry in entries]

    def read_many(self, entries: Sequence[Entry], limit: int) -> Iterator[tuple[bytes, Hashable | None] | OSError]:
        versions = self.versions(entries)  # first: bytes read while a version was young may be out of date under it
        for entry, version, read in zip(entries, versions, super().read_many(entries, limit), strict=True):
            yield read if isinstance(read, OSError) else (read[0], version if read[1] == entry.version else None)

    def _version(self, entry: Entry) -> Hashable | None:
        settled = self._store.is_settled(entry)
        if not self._store.timed_versions:
            return entry.version if settled else None
        # A rename can put another file of the same size and time here. Only a folder's time shows that.
        times = tuple(self._folder_time(folder) for folder in (*ancestors(entry.path), ""))
        return (entry.version, times) if settled and None not in times else None

    def _folder_time(self, folder: str) -> float | None:
        if folder not in self._folder_times:
            try:
                entry = self.backend.entry(folder)
                self._folder_times[folder] = entry.mtime if self._store.is_settled(entry) else None
            except OSError:
                self._folder_times[folder] = None
        return self._folder_times[folder]
