"""The file that holds an archive, read by ranges, and its index, kept for as long as that file stays the same."""

import threading
from collections.abc import Callable, Hashable
from typing import IO, NamedTuple

from ...errors import TooLarge, Unsupported, VfsError
from ...fs.backend import Backend, changed_meanwhile
from ...fs.entry import Entry

ReadRange = Callable[[int, int], bytes]


class ArchiveFile(NamedTuple):
    """One version of the file. `read` raises `LostRace` once the file is another, and many threads may call it."""

    name: str
    size: int
    version: Hashable
    read: ReadRange
    is_settled: bool = True  # any later write is sure to change the version

    def replaces(self, indexed: "ArchiveFile") -> bool:
        """Whether an index that was made from that file must be made again. It is, once, when the version settles."""
        return self.version != indexed.version or (self.is_settled and not indexed.is_settled)


def ranges_of(file: IO[bytes]) -> ReadRange:
    lock = threading.Lock()

    def read(start: int, end: int) -> bytes:
        with lock:
            file.seek(start)
            return file.read(end - start)

    return read


class LatestIndex:
    """Its arguments are `Archive`'s. Those that share `indexing` take turns, which bounds memory."""

    def __init__(self, kind: str, top: str, at: str, indexing: threading.Lock) -> None:
        self._arguments, self._indexing = (kind, top, at), indexing
        # A failure is remembered too, since it may have taken seconds of unpacking to find.
        self._held: tuple[ArchiveFile, Backend | VfsError] | None = None

    def with_version(self, version: Hashable) -> Backend | None:
        held = self._held
        return held[1] if held and held[0].version == version and isinstance(held[1], Backend) else None

    def of_stored(self, store: Backend, entry: Entry, name: str) -> Backend:
        def read(start: int, end: int) -> bytes:
            data, now = store.read(entry.path, start, end)
            if now.version != entry.version:
                raise changed_meanwhile(name)
            return data

        held = self._held
        if held and held[0].version == entry.version and held[0].is_settled:
            return self.of(held[0])
        return self.of(ArchiveFile(name, entry.size or 0, entry.version, read, _is_settled(store, entry)))

    def of(self, file: ArchiveFile) -> Backend:
        held = self._held
        if held is None or file.replaces(held[0]):
            with self._indexing:
                held = self._held  # Another call of the same batch may have done the work.
                if held is None or file.replaces(held[0]):
                    held = self._held = file, self._index(file)
        if isinstance(held[1], VfsError):
            raise type(held[1])(str(held[1]))
        return held[1]

    def _index(self, file: ArchiveFile) -> Backend | VfsError:
        from .archive import Archive

        try:
            return Archive(file, *self._arguments)
        except (Unsupported, TooLarge) as error:
            return type(error)(str(error))


def _is_settled(store: Backend, entry: Entry) -> bool:
    """A scan gives no version for a file that was written within its store's current timestamp tick."""
    if store.store_at(entry.path).capabilities.content_versions:
        return True
    with store.scan(deep=False) as scan:
        (read,) = scan.read_many([entry], 1)
    return not isinstance(read, OSError) and read[1] is not None
