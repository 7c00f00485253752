"""The layer that shows an archive as a folder when a slash follows its name."""

import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from ... import limits
from ...content.compressed import ARCHIVE_NAME, ZIP_ENDINGS
from ...errors import Unsupported
from ...fs.backend import Backend, Capabilities, Scan
from ...fs.entry import Entry
from ...fs.paths import show
from ...fs.streaming import stream_copy
from ..forwarding import ForwardingBackend, JoinedScan
from .source import LatestIndex


class Archives(ForwardingBackend):
    """Where a real folder has an archive's name, the folder is meant."""

    def __init__(self, inner: Backend) -> None:
        super().__init__(inner)
        self._index_at = lru_cache(limits.ARCHIVES_OPEN)(partial(_new_index, indexing=threading.Lock()))
        self._known: set[str] = set()  # the paths that held an archive when they were last looked at
        self._members = Backend(f"the archives in {inner.identity}")
        self._members.metadata = inner.metadata
        # A member's version holds its archive's, which may mean nothing to another process, so no cache may keep it.
        self._members.capabilities = Capabilities(writable=False, links=True, ephemeral=True)

    def store_at(self, path: str) -> Backend:
        return self._members if self._known and self._known_archive_above(path) else super().store_at(path)

    # Reading.

    def entry(self, path: str) -> Entry:
        return self._holder(path).entry(path)

    def folder(self, path: str) -> Entry:
        return self._holder(path).folder(path)

    def as_folder(self, file: Entry) -> Entry:
        return Entry(file.path, "directory", mtime=file.mtime) if self.archive_above(file.path + "/") else file

    def entries(self, path: str) -> list[Entry]:
        return list(self._holder(path + "/").entries(path))

    def read(self, path: str, start: int = 0, end: int | None = None) -> tuple[bytes, Entry]:
        return self._holder(path).read(path, start, end)

    def chunks(self, entry: Entry, end: int | None = None) -> Iterator[bytes]:
        return (self._archive_of(entry) or self.inner).chunks(entry, end)

    def resolve(self, path: str, follow: bool) -> str:
        """A link in an archive is followed only within that archive."""
        path = self.inner.resolve(path, follow)
        archive = self.archive_above(path)
        return archive.resolve(path, follow) if archive else path

    def readlink(self, path: str) -> str:
        return self._holder(path).readlink(path)

    def attributes(self, entry: Entry) -> dict[str, Any]:
        return {} if self._archive_of(entry) else self.inner.attributes(entry)

    def download_url(self, path: str, seconds: int) -> str | None:
        return None if self._file_above(path) else self.inner.download_url(path, seconds)

    def scan(self, deep: bool) -> Scan:
        return _ArchivesScan(self, deep)

    # Unpacking.

    def check_copy(self, entries: Sequence[Entry]) -> None:
        (self._archive_of(entries[-1]) or self.inner).check_copy(entries)

    def copy_file(self, source: Entry, path: str, *, replaces: Entry | None, tag: str) -> str | None:
        self.check_change(path)
        if self._archive_of(source) is None:
            return self.inner.copy_file(source, path, replaces=replaces, tag=tag)
        return stream_copy(self, source, path, replaces, tag)

    # Nothing in an archive changes.

    def check_change(self, path: str) -> None:
        if file := self._file_above(path):
            raise Unsupported(
                f"'{show(path)}' is inside an archive, which is read-only. Unpack it with copy_items from "
                f"'{show(file.path)}/', or leave the slash out to mean the archive file itself."
            )

    def write(
        self, path: str, chunks: Iterable[bytes], *, replaces: Entry | None, attributes: Mapping[str, Any], tag: str
    ) -> None:
        self.check_change(path)
        return self.inner.write(path, chunks, replaces=replaces, attributes=attributes, tag=tag)

    def make_folder(self, path: str) -> None:
        self.check_change(path)
        return self.inner.make_folder(path)

    def move_entry(self, source: Entry, path: str, *, replaces: Entry | None, tag: str) -> str | None:
        self.check_change(source.path)
        self.check_change(path)
        return self.inner.move_entry(source, path, replaces=replaces, tag=tag)

    def close(self) -> None:
        self._index_at.cache_clear()  # An archive's temporary file goes with it.
        self.inner.close()

    # Finding the archive that a path goes through.

    def _holder(self, path: str) -> Backend:
        return self.archive_above(path) or self.inner

    def _file_above(self, path: str) -> Entry | None:
        for ending in ARCHIVE_NAME.finditer(path):
            name = path[: ending.end()]
            entry = None
            with suppress(FileNotFoundError, NotADirectoryError):
                entry = self.inner.folder(name)
            if entry and entry.kind == "file":
                self._known.add(name)
                return entry
            self._known.discard(name)
            if entry is None or entry.kind != "directory":
                break
        return None

    def _known_archive_above(self, path: str) -> str | None:
        """It does no I/O. A path is always looked up before it is used, so the answer is a recent one."""
        names = (path[: ending.end()] for ending in ARCHIVE_NAME.finditer(path))
        return next((name for name in names if name in self._known), None)

    def archive_above(self, path: str) -> Backend | None:
        if not ARCHIVE_NAME.search(path) or (file := self._file_above(path)) is None:
            return None
        archive = self._index_at(file.path).of_stored(self.inner, file, show(file.path))
        for ending in ARCHIVE_NAME.finditer(path, len(file.path)):
            inner = path[: ending.end()]
            with suppress(FileNotFoundError, NotADirectoryError):
                if archive.folder(inner).kind == "file":
                    raise Unsupported(f"'{show(inner)}' is an archive within an archive. Copy it out, then open it.")
        return archive

    def _archive_of(self, entry: Entry) -> Backend | None:
        """An entry names its version, so an archive that is open serves it with no further look at the store."""
        name, version = self._known and self._known_archive_above(entry.path), entry.version
        held = (
            self._index_at(name).with_version(version[0]) if name and version and isinstance(version, tuple) else None
        )
        return held or self.archive_above(entry.path)


def _new_index(path: str, indexing: threading.Lock) -> LatestIndex:
    return LatestIndex("zip" if re.search(rf"\.(?:{ZIP_ENDINGS})$", path, re.IGNORECASE) else "tar", "", path, indexing)


class _ArchivesScan(JoinedScan):
    """The store's own scan, except in an archive. A walk from above sees a file there, so it never enters one."""

    backend: Archives

    def only_beneath(self, folder: str) -> Scan:
        return self if ARCHIVE_NAME.search(folder + "/") else self.scan_at("")

    def scan_at(self, path: str) -> Scan:
        """One walk looks each such name up once, and so sees one version of an archive."""
        endings = [ending.end() for ending in ARCHIVE_NAME.finditer(path)] if "." in path else None
        name = path[: endings[-1]] if endings else ""
        if name not in self.begun:
            if name:
                archive = self.backend.archive_above(name + "/")
                self.begun[name] = archive.scan(self.deep) if archive else self.scan_at("")
            else:
                self.begun[name] = self.backend.inner.scan(self.deep)
                self.begun[name].expected = self.expected
        return self.begun[name]

    def one_scan_for(self, entries: Sequence[Entry]) -> Scan | None:
        return None if ARCHIVE_NAME.search("\0".join([entry.path for entry in entries])) else self.scan_at("")
