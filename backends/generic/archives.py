"""A zip or tar, or one folder of it, as a read-only root. `vfs_mcp.layers.archives` does the reading."""

import os
import stat
import threading
import time
from typing import IO

from vfs_mcp.errors import NotAFile, Unavailable, VfsError
from vfs_mcp.fs.backend import Backend, changed_meanwhile, closed
from vfs_mcp.fs.entry import Entry
from vfs_mcp.fs.paths import show
from vfs_mcp.layers.archives.archive import Archive
from vfs_mcp.layers.archives.source import ArchiveFile, LatestIndex, ranges_of
from vfs_mcp.layers.forwarding import forwarded

from ..local.status import cacheable_version, version_of
from .checked import remote_or_local
from .secrecy import unavailable

_RECHECK_SECONDS = 1.0  # between looks at a remote archive, each of which is a request


class ArchiveBackend(Backend):
    """It hands each call to the archive's current version, so a replaced archive is noticed."""

    capabilities = Archive.capabilities

    entry = forwarded("entry")
    folder = forwarded("folder")
    entries = forwarded("entries")
    read = forwarded("read")
    chunks = forwarded("chunks")
    resolve = forwarded("resolve")
    readlink = forwarded("readlink")
    scan = forwarded("scan")
    check_copy = forwarded("check_copy")

    def __init__(self, source: str | Backend | IO[bytes], name: str, top: str, protocol: str) -> None:
        """The source is a real path, a store whose root is the archive, or an open file that its owner closes."""
        top = "/".join(name for name in top.split("/") if name not in ("", "."))
        self._source: str | Backend | ArchiveFile
        if isinstance(source, str | Backend):
            self._source, place = source, source if isinstance(source, str) else source.identity
        else:
            self._source = ArchiveFile(name, source.seek(0, os.SEEK_END), 0, ranges_of(source))
            place = f"{os.getpid()}:{id(source):x}"
        super().__init__(f"{protocol}://{top}::{place}")
        part = f"the folder '{show(top)}' in " if top else ""
        self.title = f"{part}the {protocol} archive '{show(name)}'"
        self.metadata = remote_or_local(protocol, isinstance(source, Backend) and source.metadata.open_world)
        self._name = name
        self._index: LatestIndex | None = LatestIndex(protocol, top, "", threading.Lock())
        self._last_look: tuple[float, Backend] | None = None

    @property
    def inner(self) -> Backend:
        """An archive that is missing or damaged says nothing about its members, so that is never `NotFound`."""
        last = self._last_look
        if last and self.metadata.open_world and time.monotonic() - last[0] < _RECHECK_SECONDS:
            return last[1]
        try:
            archive = self._look()
        except VfsError as error:
            raise Unavailable(str(error)) from None
        except Exception as error:
            raise unavailable(self._name, error) from None
        self._last_look = time.monotonic(), archive
        return archive

    def connect(self) -> Entry:
        """Index the archive at start, and describe the root."""
        return self._look().entry("")

    def diagnose(self, may_write: bool) -> dict[str, str]:
        return {"writes": "none: the store is read-only"}

    def close(self) -> None:
        self._index = self._last_look = None
        if isinstance(self._source, Backend):
            self._source.close()

    def _look(self) -> Backend:
        index, source = self._index, self._source
        if index is None:
            raise closed()
        if not isinstance(source, Backend):
            return index.of(_local_file(source, self._name) if isinstance(source, str) else source)
        entry = source.entry("")
        if entry.kind != "file" or entry.size is None:
            raise _not_a_file(self._name)
        return index.of_stored(source, entry, self._name)


def _local_file(path: str, name: str) -> ArchiveFile:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise _not_a_file(name)

    def read(start: int, end: int) -> bytes:
        with open(path, "rb") as file:
            data = ranges_of(file)(start, end)
        if version_of(os.stat(path)) != version_of(status):
            raise changed_meanwhile(name)
        return data

    return ArchiveFile(name, status.st_size, version_of(status), read, cacheable_version(status) is not None)


def _not_a_file(name: str) -> NotAFile:
    return NotAFile(f"'{name}' is not a regular file, so it cannot be read as an archive. Name the archive itself.")
