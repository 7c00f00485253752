"""The fast walk of a disk: no `stat` for a plain listing, and listings kept while their folder is unchanged."""

import os
import time
from collections.abc import Hashable, Iterator, Sequence

from vfs_mcp import limits
from vfs_mcp.fs import windows_paths
from vfs_mcp.fs.backend import Backend, Scan
from vfs_mcp.fs.entry import Entry, Kind, order
from vfs_mcp.fs.paths import join

from .descent import Descent, PathDescent, is_link
from .status import Version, cacheable_version, entry_of, is_settled, read_file, version_of
from .system import system

# Building an entry as a tuple takes half the time of `Entry(path, kind)`, which counts in a large listing.
_make = tuple.__new__
_UNKNOWN = Entry("", "file")[2:]  # the fields after the path and the kind
# How many entries make a folder large. A smaller one is listed again quickly, and a larger one would take over 300 MB.
_LARGE_FOLDER = range(2_000, 1_000_001)
_READ_AHEAD_BYTES = limits.MIB


class Listings:
    """A cache of each folder's names and kinds.

    When it is full it takes no more. If it dropped old listings instead, a walk of a large tree would drop each one
    before the next walk could use it. It also keeps the last large folder that did not fit, so that paging through
    that folder lists it only once.
    """

    def __init__(self) -> None:
        self.held: dict[str, tuple[Version, list[Entry]]] = {}
        self._size = 0  # Threads may miscount by a little, which only moves the bound.
        self._last_large_folder: str | None = None

    def keep(self, folder: str, version: Version | None, entries: list[Entry]) -> None:
        old = self.held.pop(folder, None)
        if folder == self._last_large_folder:
            self._last_large_folder = None
        elif old:
            self._size -= len(old[1]) + 1
        if not version:
            return
        if self._size + len(entries) < limits.CACHED_ENTRIES:
            self.held[folder] = version, entries
            self._size += len(entries) + 1
        elif len(entries) in _LARGE_FOLDER:
            if self._last_large_folder is not None:
                self.held.pop(self._last_large_folder, None)
            self._last_large_folder, self.held[folder] = folder, (version, entries)


class LocalScan(Scan):
    """A walk that reads only through a `Descent`.

    It checks versions with a faster `stat` by whole path, which may pass through a link. That is safe, because the
    result only decides whether something that was read earlier is still current.
    """

    def __init__(self, backend: Backend, root: int, listings: Listings) -> None:
        super().__init__(backend)
        self._root = root
        self._descent = Descent(root)
        self._listings = listings

    def listing(self, folder: str) -> list[Entry]:
        held = self._listings.held.get(folder)
        if held and held[0] == self._version(folder or "."):
            return held[1]
        descriptor = self._descent.open_to_list(folder)
        version = cacheable_version(os.fstat(descriptor))
        prefix = folder + "/" if folder else ""
        with os.scandir(descriptor) as children:
            entries = [_make(Entry, (prefix + child.name, _kind(child)) + _UNKNOWN) for child in children]  # noqa: RUF005
        if len(entries) > 1:
            entries.sort(key=order)
        self._listings.keep(folder, version, entries)
        return entries

    def describe(self, entry: Entry) -> Entry:
        folder, name = self._descent.at(entry.path)
        return entry_of(entry.path, os.stat(name, dir_fd=folder, follow_symlinks=False))

    def versions(self, entries: Sequence[Entry]) -> list[Hashable | None]:
        stat, root = os.stat, self._root
        try:  # the inner loop of a repeated search, so `version_of` is spelled out
            found = (stat(entry.path, dir_fd=root, follow_symlinks=False) for entry in entries)
            return [(one.st_ino, one.st_size, one.st_mtime_ns, one.st_ctime_ns) for one in found]
        except OSError:
            return [self._version(entry.path) for entry in entries]

    def read_many(self, entries: Sequence[Entry], limit: int) -> Iterator[tuple[bytes, Hashable | None] | OSError]:
        """It reads some way ahead, since the caller's code runs far slower between system calls than on its own."""
        began, waiting = time.time_ns(), iter(entries)
        while reads := self._read_some(waiting, limit):
            for read in reads:
                yield read if isinstance(read, OSError) else (read[0], cacheable_version(read[1], began))

    def close(self) -> None:
        self._descent.close()

    def _read_some(self, entries: Iterator[Entry], limit: int) -> list[tuple[bytes, os.stat_result] | OSError]:
        reads: list[tuple[bytes, os.stat_result] | OSError] = []
        at, room = self._descent.at, _READ_AHEAD_BYTES
        for entry in entries:
            try:
                folder, name = at(entry.path)
                read = read_file(folder, name, entry.path, 0, limit)
            except OSError as error:
                reads.append(error)
                continue
            reads.append(read)
            room -= len(read[0])
            if room < 0:
                break
        return reads

    def _version(self, path: str) -> Version | None:
        try:
            return version_of(os.stat(path, dir_fd=self._root, follow_symlinks=False))
        except OSError:
            return None


class PathScan(Scan):
    """A walk where there is no `dir_fd`. It adds to each version the time of the file's last change of any kind."""

    def __init__(self, backend: Backend, descent: PathDescent) -> None:
        super().__init__(backend)
        self._descent = descent

    def listing(self, folder: str) -> list[Entry]:
        with os.scandir(self._descent.checked_folder(folder)) as children:
            return sorted((Entry(join(folder, child.name), self._kind(child)) for child in children), key=order)

    def describe(self, entry: Entry) -> Entry:
        return entry_of(entry.path, os.lstat(self._descent.at(entry.path)[1]))

    def _kind(self, child: os.DirEntry[str]) -> Kind:
        if self.backend.capabilities.windows_names and not windows_paths.can_exist(child.name):
            return "unnamable"
        # Python takes a junction for a folder. On Windows this `stat` comes with the listing, and costs nothing.
        return "link" if is_link(child.stat(follow_symlinks=False)) else _kind(child)

    def versions(self, entries: Sequence[Entry]) -> list[Hashable | None]:
        return [self._version(entry) for entry in entries]

    def read_many(self, entries: Sequence[Entry], limit: int) -> Iterator[tuple[bytes, Hashable | None] | OSError]:
        began = time.time_ns()
        for entry in entries:
            try:
                data, now = self.backend.read(entry.path, 0, limit)
                changed = system.changed_ns(self._descent.at(entry.path)[1])
            except OSError as error:
                yield error
            else:
                yield data, (now.version, changed) if is_settled(changed, began) else None

    def _version(self, entry: Entry) -> Hashable | None:
        try:
            name = self._descent.at(entry.path)[1]
            return version_of(os.lstat(name)), system.changed_ns(name)
        except OSError:
            return None


def _kind(child: os.DirEntry[str]) -> Kind:
    if child.is_file(follow_symlinks=False):
        return "file"
    if child.is_dir(follow_symlinks=False):
        return "directory"
    return "link" if child.is_symlink() else "other"
