"""The base of the backends whose drivers check nothing themselves.

It makes sure that no link is followed, no folder is taken for a file, and no other version is overwritten. The checks
come just before each step, so another machine can still get in between.
"""

import errno
import hashlib
import tempfile
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import IO, Any

from vfs_mcp import limits
from vfs_mcp.errors import InvalidArgument, Unavailable, Unsupported
from vfs_mcp.fs import links
from vfs_mcp.fs.backend import Backend, Scan, changed_meanwhile, closed, wrong_length
from vfs_mcp.fs.entry import Entry, Kind
from vfs_mcp.fs.faults import unreadable_kind
from vfs_mcp.fs.paths import ancestors, is_temp, join, name_of, parent_of, show, temp_name
from vfs_mcp.metadata import BackendMetadata

_READ_ATTEMPTS = 3
_TICK_SECONDS = 3.0  # FAT keeps times to two seconds, SFTP and FTP to one
_SKEW_SECONDS = 86_400.0  # more than a wrong time zone
_REMEMBERED_TIMES = 10_000


def is_name(name: str) -> bool:
    return name not in ("", ".", "..") and "/" not in name and "\0" not in name


def remote_or_local(protocol: str, is_remote: bool) -> BackendMetadata:
    return BackendMetadata(
        open_world=is_remote, service_domains=("cloud_storage",) if is_remote else (), extras={"backend": protocol}
    )


class CheckedBackend(Backend):
    """A subclass supplies the unchecked steps that it needs from those at the end of this class."""

    may_hold_links = True
    link_homes: tuple[str, ...] = ()  # the root's absolute paths, by which a link may name it; the real one first
    can_rename = False  # without a rename, a write goes straight to the final name
    has_timed_versions = True  # a version is a size and a time, which two different files can share
    how_it_writes = "in place, so a reader may see part of one"  # unless it can rename

    def __init__(self, protocol: str, remote: bool) -> None:
        super().__init__()
        self.metadata = remote_or_local(protocol, remote)
        self._closed = False
        self._first_seen: dict[float, float] = {}  # when each file time was first met, by our own clock
        self._changing = threading.RLock()  # keeps our other threads from coming between a check and its change

    def connect(self) -> Entry:
        """Reach the store at start, and describe the root. The root is a file where it holds an archive."""
        return self._stat("")

    def has_reliable_version(self, entry: Entry) -> bool:
        """Whether any later write is sure to give this entry another version."""
        if not self.has_timed_versions:
            return isinstance(entry.version, str)  # Only a tag that the store gives, such as an ETag, is a string.
        # A file changed within the store's current timestamp tick may change again and keep its time.
        if entry.mtime is None:
            return False
        age = time.time() - entry.mtime
        if age > _SKEW_SECONDS:
            return True
        if len(self._first_seen) > _REMEMBERED_TIMES:
            self._first_seen.clear()
        # The store's clock may lag ours, so age alone proves nothing. Having seen the time a while ago does.
        now = time.monotonic()
        known_for = now - self._first_seen.setdefault(entry.mtime, now)
        return min(age, known_for) > _TICK_SECONDS

    def entry(self, path: str) -> Entry:
        self._require_open()
        if path and not all(map(is_name, path.split("/"))):
            raise InvalidArgument(f"No path can spell the key '{show(path)}'. Rename it with the store's own tools.")
        if self.may_hold_links:
            for folder in reversed(list(ancestors(path))):
                if not self._is_folder(self._stat(folder)):
                    raise NotADirectoryError(path)
        return self._stat(path)

    def folder(self, path: str) -> Entry:
        entry = self.entry(path)
        if entry.kind != "directory" and self._is_folder(entry):
            return Entry(path, "directory")
        return entry

    def entries(self, path: str) -> list[Entry]:
        if not self._is_folder(self.entry(path)):
            raise NotADirectoryError(path)
        return self._list(path)

    def resolve(self, path: str, follow: bool) -> str:
        self._require_open()
        if not self.may_hold_links:
            return path

        def target_of(here: str) -> str | None:
            return self._link_target(here) if self._stat(here).kind == "link" else None

        return links.resolve(path, follow, target_of, self.link_homes)

    def readlink(self, path: str) -> str:
        if self.entry(path).kind != "link":
            raise changed_meanwhile(path)
        return self._link_target(path)

    def read(self, path: str, start: int = 0, end: int | None = None) -> tuple[bytes, Entry]:
        entry = self.entry(path)
        for _ in range(_READ_ATTEMPTS):
            if entry.kind != "file":
                raise unreadable_kind(path, entry.kind)
            if (size := entry.size) is None:
                raise Unsupported(f"This store does not give the size of '{show(path)}', so it cannot be read.")
            # A read that reaches the stated end asks for more, to see that the file really ends there.
            stop = end if end is not None and end < size else size + 1
            is_reliable = self.has_reliable_version(entry)
            data = self._read_range(entry, start, stop) if start < min(stop, size or 1) else b""
            now = self._stat(path)
            is_unchanged = _version_of(now) == _version_of(entry)
            if is_unchanged and len(data) == max(min(stop, size) - start, 0):
                if self.capabilities.writable and not is_reliable and len(data) == size:
                    # A second write so soon might not change the version, so a change will check this hash too.
                    entry = entry._replace(native=hashlib.sha256(data).digest())
                return data, entry
            entry = now
        raise wrong_length(path) if is_unchanged else changed_meanwhile(path)

    def write(
        self, path: str, chunks: Iterable[bytes], *, replaces: Entry | None, attributes: Mapping[str, Any], tag: str
    ) -> None:
        self._require_writable()
        kept = self.attributes(replaces) if replaces and replaces.kind == "file" else {}
        # The chunks are gathered first, since they may come over the same connection, and may fail halfway.
        with tempfile.SpooledTemporaryFile(limits.EDIT_BYTES) as content:
            for chunk in chunks:
                content.write(chunk)
            size = content.tell()
            content.seek(0)

            def put(name: str) -> None:
                self._put(name, content, {**kept, **attributes}, replaces)
                if self._stat(name).size != size:
                    raise Unavailable(f"The store did not keep all of '{show(name)}'. Check it, then retry.")

            if self.can_rename:
                self._create_then_rename(path, put, replaces, tag)
                return
            with self._changing:
                self._expect_target(path, replaces)
                if replaces and replaces.kind != "file":  # the write would go through a link
                    self._unlink(path)
                put(path)

    def move_entry(self, source: Entry, path: str, *, replaces: Entry | None, tag: str) -> None:
        self._require_writable()
        with self._changing:
            self._expect(source.path, source)
            if self.can_rename:
                self._expect_target(path, replaces)
                try:
                    self._rename(source.path, path, overwrite=replaces is not None)
                    return
                except OSError as error:
                    if error.errno != errno.EXDEV or source.kind != "file":
                        raise
            super().move_entry(source, path, replaces=replaces, tag=tag)

    def remove_file(self, entry: Entry) -> None:
        self._require_writable()
        with self._changing:
            self._expect(entry.path, entry)
            if entry.kind == "directory":
                raise IsADirectoryError(entry.path)
            self._unlink(entry.path)

    def make_folder(self, path: str) -> None:
        self._require_writable()
        with self._changing:
            self._require_parent(path)
            found = self._entry_or_none(path)
            if found and not (found.kind == "directory" and self.capabilities.implicit_folders):
                raise FileExistsError(path)
            if path:
                self._make_directory(path)

    def remove_folder(self, path: str) -> None:
        self._require_writable()
        with self._changing:
            try:
                if self.entries(path) or not path:  # some drivers' `rmdir` takes the contents too
                    raise OSError(errno.ENOTEMPTY, path)
            except FileNotFoundError:
                if not self.capabilities.implicit_folders:  # an implicit folder goes with its last key
                    raise
            self._remove_directory(path)

    def scan(self, deep: bool) -> Scan:
        return CautiousScan(self)

    def tidy(self, paths: Sequence[str], tag: str) -> None:
        if not self.can_rename:
            return
        for folder in sorted({parent_of(path) for path in paths}):
            with suppress(FileNotFoundError, NotADirectoryError):
                for entry in self.entries(folder):
                    if entry.kind in ("file", "link") and is_temp(name_of(entry.path), tag):
                        self._unlink(entry.path)

    def diagnose(self, may_write: bool) -> dict[str, str]:
        if not self.capabilities.writable:
            return {"writes": "none: the store is read-only"}
        findings = {
            "writes": "to a temporary name, then renamed" if self.can_rename else self.how_it_writes,
            "preconditions": "checked just before each change, with a small window, not atomically",
        }
        if self.may_hold_links:
            findings["confinement"] = "by path checks, which a race can beat"
        return findings

    def replica_warning(self) -> str | None:
        if self.capabilities.writable and not self.capabilities.ephemeral:
            return "it has no conditional writes, so servers on two machines may lose each other's updates"
        return None

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._disconnect()

    # The checks.

    def _require_open(self) -> None:
        if self._closed:
            raise closed()

    def _require_writable(self) -> None:
        if not self.capabilities.writable:
            raise Unsupported("This store is read-only.")
        self._require_open()

    def _is_folder(self, entry: Entry) -> bool:
        return entry.kind == "directory" or (entry.kind == "file" and self._has_names_beneath(entry.path))

    def _entry_or_none(self, path: str) -> Entry | None:
        try:
            return self.entry(path)
        except FileNotFoundError:
            return None

    def _require_parent(self, path: str) -> None:
        """Where folders are implicit, it is enough that the nearest name above that exists is a folder."""
        nearest = next(filter(None, map(self._entry_or_none, ancestors(path))), Entry("", "directory"))
        if not self._is_folder(nearest):
            raise NotADirectoryError(path)
        if nearest.path != parent_of(path) and not self.capabilities.implicit_folders:
            raise FileNotFoundError(path)

    def _expect(self, path: str, entry: Entry | None) -> None:
        """The path must hold this version, or nothing."""
        if _version_of(self._entry_or_none(path)) != _version_of(entry):
            raise changed_meanwhile(path)
        if entry and isinstance(entry.native, bytes):
            data = self._read_range(entry, 0, entry.size) if entry.size else b""
            if hashlib.sha256(data).digest() != entry.native:
                raise changed_meanwhile(path)

    def _expect_target(self, path: str, replaces: Entry | None) -> None:
        self._require_parent(path)
        if replaces and replaces.kind == "directory":
            raise IsADirectoryError(path)
        self._expect(path, replaces)

    def _create_then_rename(self, path: str, create: Callable[[str], None], replaces: Entry | None, tag: str) -> None:
        # The hash takes a download, so it is checked only once, just before the rename.
        self._expect_target(path, replaces._replace(native=None) if replaces else None)
        temp = join(parent_of(path), temp_name(tag))
        try:
            try:
                create(temp)
            except Unavailable as error:
                raise Unavailable(str(error).replace(show(temp), show(path))) from None
            with self._changing:
                self._expect(path, replaces)
                self._rename(temp, path, overwrite=replaces is not None)
        except BaseException:
            with suppress(OSError):
                self._unlink(self.entry(temp).path)
            raise

    def _replace_in_steps(self, old: str, new: str) -> None:
        """For a store whose rename never overwrites. The old file is set aside under a name that `tidy` spares."""
        aside = join(parent_of(new), temp_name("replaced"))
        self._rename(new, aside, overwrite=False)
        try:
            self._rename(old, new, overwrite=False)
        except OSError:
            self._rename(aside, new, overwrite=False)
            raise
        with suppress(OSError):
            self._unlink(aside)

    # The unchecked steps. A read-only store needs only the first three.

    def _stat(self, path: str) -> Entry:
        raise NotImplementedError

    def _list(self, path: str) -> list[Entry]:
        raise NotImplementedError

    def _read_range(self, entry: Entry, start: int, end: int) -> bytes:
        """The range is not empty, and may reach past the file's end."""
        raise NotImplementedError

    def _put(self, path: str, content: IO[bytes], attributes: Mapping[str, Any], replaces: Entry | None) -> None:
        raise NotImplementedError

    def _rename(self, old: str, new: str, overwrite: bool) -> None:
        """A name that is taken, and may not be overwritten, is a lost race."""
        raise NotImplementedError

    def _unlink(self, path: str) -> None:
        raise NotImplementedError

    def _make_directory(self, path: str) -> None:
        raise NotImplementedError

    def _remove_directory(self, path: str) -> None:
        raise NotImplementedError

    def _link_target(self, path: str) -> str:
        raise Unsupported(f"'{show(path)}' is a link, and this store does not say where it leads. Name its target.")

    def _has_names_beneath(self, path: str) -> bool:
        """Whether a file's name is also a folder's, as it can be in a bucket or an archive."""
        return False

    def _disconnect(self) -> None:
        pass


def _version_of(entry: Entry | None) -> tuple[Kind, Hashable] | None:
    return entry and (entry.kind, entry.version)


class CautiousScan(Scan):
    """It gives the search cache only versions that any later write would change."""

    backend: CheckedBackend

    def __init__(self, backend: CheckedBackend) -> None:
        super().__init__(backend)
        self._folder_times: dict[str, float | None] = {}

    def versions(self, entries: Sequence[Entry]) -> list[Hashable | None]:
        return [self._version(entry) for entry in entries]

    def read_many(self, entries: Sequence[Entry], limit: int) -> Iterator[tuple[bytes, Hashable | None] | OSError]:
        # Versions are judged before the reads. If one becomes reliable only later, the file may change in between.
        versions = self.versions(entries)
        for entry, version, read in zip(entries, versions, super().read_many(entries, limit), strict=True):
            if isinstance(read, OSError):
                yield read
            else:
                data, version_read = read
                yield data, version if version_read == entry.version else None

    def _version(self, entry: Entry) -> Hashable | None:
        is_reliable = self.backend.has_reliable_version(entry)
        if not self.backend.has_timed_versions:
            return entry.version if is_reliable else None
        # A rename can put another file of the same size and time here. Only a folder's time shows that.
        times = tuple(self._folder_time(folder) for folder in (*ancestors(entry.path), ""))
        return (entry.version, times) if is_reliable and None not in times else None

    def _folder_time(self, folder: str) -> float | None:
        if folder not in self._folder_times:
            try:
                entry = self.backend.entry(folder)
                self._folder_times[folder] = entry.mtime if self.backend.has_reliable_version(entry) else None
            except OSError:
                self._folder_times[folder] = None
        return self._folder_times[folder]
