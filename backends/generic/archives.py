"""Zip and tar archives, read-only.

The index is ours: fsspec's scans every member for each listing, follows a tar's links to any member, takes a FIFO
for a file and never notices that the archive was replaced.
"""

import calendar
import stat
import tarfile
import tempfile
import threading
import time
import zipfile
import zlib
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from fsspec.compression import compr

from vfs_mcp import limits
from vfs_mcp.errors import TooLarge, Unavailable, Unsupported, VfsError
from vfs_mcp.fs.backend import Capabilities, changed_meanwhile
from vfs_mcp.fs.entry import Entry, Kind
from vfs_mcp.fs.paths import join, parent_of, show

from .containers import Container
from .store import Store, faults, is_name, unavailable

_UNPACKED_BYTES = 1024 * limits.MIB  # of a compressed tar, in a temporary file
_RECHECK_SECONDS = 1.0  # between looks at a remote archive, each of which is a request
_MAGIC = {b"\x1f\x8b": "gzip", b"BZh9": "bz2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zstd"}
_MAGIC |= {b"BZh%d" % level: "bz2" for level in range(1, 9)}


class ArchiveStore(Store):
    capabilities = Capabilities(writable=False, links=True)
    timed_versions = False

    def __init__(self, container: Container, root: str, protocol: str) -> None:
        super().__init__()
        self._container, self._root = container, "/".join(name for name in root.split("/") if name not in ("", "."))
        self.protocol, self.remote = protocol, container.remote
        self.identity = f"{protocol}://{self._root}::{container.identity}"
        part = f"the folder '{show(self._root)}' in " if self._root else ""
        self.title = f"{part}the {protocol} archive '{show(container.name)}'"
        self._lock = threading.RLock()
        self._index: _Index | None = None
        self._checked = 0.0

    def reach(self) -> Entry:
        self._refresh()
        return self.info("")

    def info(self, path: str) -> Entry:
        with self._current(path) as index:
            full = self._full(path)
            if full in index.files and (path or full not in index.folders):
                return index.files[full]._replace(path=path)
            if full in index.folders:
                return Entry(path, "directory")
        raise FileNotFoundError(path)

    def listing(self, path: str) -> list[Entry]:
        cut = len(self._root) + bool(self._root)
        with self._current(path) as index:
            children = index.folders.get(self._full(path))
        if children is None:
            raise FileNotFoundError(path)
        return [entry._replace(path=entry.path[cut:]) for entry in children.values()]

    def read(self, entry: Entry, start: int, end: int) -> bytes:
        with self._current(entry.path) as index:
            member = index.files.get(self._full(entry.path))
            if member is None or member.version != entry.version:
                raise changed_meanwhile(entry.path)
            try:
                return index.read(member.native, start, end)
            except (RuntimeError, zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError):
                raise Unsupported(
                    f"'{show(entry.path)}' cannot be unpacked: it is damaged, encrypted or packed by an unknown method."
                ) from None

    def readlink(self, path: str) -> str:
        entry = self.info(path)
        if isinstance(entry.native, tarfile.TarInfo):
            return entry.native.linkname
        return self.read(entry, 0, limits.PATH_BYTES).decode("utf-8", "surrogateescape")

    def is_also_folder(self, path: str) -> bool:
        with self._current(path) as index:
            return self._full(path) in index.folders

    def is_settled(self, entry: Entry) -> bool:
        index = self._index
        return index is not None and index.settled

    def close(self) -> None:
        with self._lock:
            self._forget()
            self._container.close()

    def _full(self, path: str) -> str:
        return join(self._root, path) if path else self._root

    @contextmanager
    def _current(self, path: str) -> Iterator["_Index"]:
        with self._lock, faults(path):
            try:
                index = self._refresh()
            except VfsError as error:
                raise Unavailable(str(error)) from None
            except Exception as error:  # a missing archive says nothing about its members
                raise unavailable(path, error) from None
            yield index

    def _refresh(self) -> "_Index":
        if self._index and self.remote and time.monotonic() - self._checked < _RECHECK_SECONDS:
            return self._index
        version, settled = self._container.state()
        self._checked = time.monotonic()
        if self._index is None or self._index.version != version or settled > self._index.settled:
            self._forget()
            self._index = _Index(self._container, self.protocol, version, settled)
        return self._index

    def _forget(self) -> None:
        index, self._index = self._index, None
        if index:
            index.close()


class _Index:
    """One version of an archive. Its paths start at the archive's top."""

    def __init__(self, container: Container, protocol: str, version: Hashable, settled: bool) -> None:
        self.version, self.settled = version, settled
        self.files: dict[str, Entry] = {}
        self.folders: dict[str, dict[tuple[str, bool], Entry]] = {"": {}}
        self._reading: tuple[Any, IO[bytes]] | None = None
        self._open: Callable[[Any], Any]
        with ExitStack() as stack:
            file = stack.enter_context(container.open())
            try:
                for entry in self._zip(file, stack) if protocol == "zip" else self._tar(file, stack):
                    self._add(entry)
            except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError):
                raise Unsupported(f"'{container.name}' is damaged, or is not a {protocol} archive.") from None
            self._stack = stack.pop_all()
        for path in [path for path, entry in self.files.items() if entry.kind == "link" and path in self.folders]:
            del self.files[path]  # members lie beneath it, so the name is a folder's
            self.folders[parent_of(path)][path, False] = Entry(path, "unnamable")

    def read(self, member: Any, start: int, end: int) -> bytes:
        # The member stays open, or each piece of a large one would unpack all that lies before it.
        last, self._reading = self._reading, None
        if last and last[0] is not member:
            last[1].close()
        file = last[1] if last and last[0] is member else self._open(member)
        file.seek(start)
        data: bytes = file.read(end - start)
        self._reading = member, file
        return data

    def close(self) -> None:
        if self._reading:
            self._reading[1].close()
        self._stack.close()

    def _add(self, entry: Entry) -> None:
        path = _plain(entry.path)
        names = path.split("/")
        if entry.kind == "directory" and entry.path in ("", ".", "./", "/"):
            return
        good = next((at for at, name in enumerate(names) if not is_name(name)), len(names))
        if len(names) > limits.PATH_LEVELS:
            good = 0
        folder = ""
        for name in names[: good - (good == len(names) and entry.kind != "directory")]:
            parent, folder = folder, join(folder, name)
            if folder not in self.folders:
                self.folders[folder] = {}
                self.folders[parent][folder, True] = Entry(folder, "directory")
        if good < len(names):
            self.folders[folder][path, False] = Entry(path or entry.path, "unnamable")
        elif entry.kind != "directory":
            entry = entry._replace(path=path, version=(self.version, entry.version))
            self.files[path] = self.folders[folder][path, False] = entry

    def _zip(self, file: IO[bytes], stack: ExitStack) -> Iterator[Entry]:
        archive = stack.enter_context(zipfile.ZipFile(file))
        self._open = archive.open
        for one in archive.infolist():
            mode = one.external_attr >> 16 if one.create_system == 3 else 0  # 3 is Unix
            kind: Kind = "directory" if one.filename.endswith("/") else "link" if stat.S_ISLNK(mode) else "file"
            mtime = calendar.timegm(one.date_time) if 1 <= one.date_time[1] <= 12 else None
            yield Entry(one.filename, kind, one.file_size, one.CRC, mtime, mode=stat.S_IMODE(mode) or None, native=one)

    def _tar(self, file: IO[bytes], stack: ExitStack) -> Iterator[Entry]:
        archive = stack.enter_context(tarfile.TarFile(fileobj=_unpacked(file, stack), encoding="utf-8"))
        self._open = archive.extractfile
        for one in archive:
            if one.islnk() and (first := self.files.get(_plain(one.linkname))):
                yield first._replace(path=one.name)
                continue
            kind: Kind = "file" if one.isreg() else "directory" if one.isdir() else "link" if one.issym() else "other"
            mtime = one.mtime if 0 <= one.mtime < 2**35 else None
            owner: dict[str, Any] = {"mode": stat.S_IMODE(one.mode), "uid": one.uid, "gid": one.gid}
            yield Entry(one.name, kind, one.size, one.offset, mtime, native=one, **owner)


def _plain(name: str) -> str:
    while name.startswith("./"):
        name = name[2:]
    return name.removesuffix("/")


def _unpacked(file: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """A compressed stream can only seek back by starting again, which would make a search quadratic."""
    head = file.read(512)
    file.seek(0)
    method = next((method for magic, method in _MAGIC.items() if head.startswith(magic)), None)
    if method is None or head[257:262] == b"ustar":
        return file
    if method not in compr:
        raise Unsupported(f"This Python cannot unpack {method}. Install backports.zstd, or unpack the archive.")
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    unpack: Any = compr[method]
    with unpack(file, mode="rb") as stream:
        while data := stream.read(limits.CHUNK_BYTES):
            if copy.tell() + len(data) > _UNPACKED_BYTES:
                raise TooLarge(f"This tar unpacks to over {limits.in_words(_UNPACKED_BYTES)}. Decompress it first.")
            copy.write(data)
    copy.seek(0)
    return copy
