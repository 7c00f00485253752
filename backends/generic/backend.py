"""The checks that drivers do not make: no link is followed, no kind is mistaken, no other version is overwritten."""

import errno
import hashlib
import tempfile
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self, cast

from vfs_mcp import limits
from vfs_mcp.errors import InvalidArgument, Unavailable, Unsupported
from vfs_mcp.fs import links
from vfs_mcp.fs.backend import Backend, Scan, changed_meanwhile
from vfs_mcp.fs.entry import Entry
from vfs_mcp.fs.faults import not_a_file
from vfs_mcp.fs.paths import ancestors, is_temp, join, name_of, parent_of, show, temp_name
from vfs_mcp.metadata import BackendMetadata

from .opening import locate, open_store
from .scan import GenericScan
from .store import Store, is_name

_READ_ATTEMPTS = 3


class _Digest(NamedTuple):
    """Of a file that was read while another write could still have kept its version."""

    sha256: bytes


class GenericBackend(Backend):
    """Serves a URL, or a ready `filesystem`. One that only wraps a local folder yields the disk backend instead."""

    def __new__(cls, url: str = "", filesystem: Any = None, **options: Any) -> Self:
        location = locate(url, filesystem, options)
        if not location.is_disk:
            return super().__new__(cls)
        from ..local import LocalBackend

        # It confines by descriptor, and shares its lock and history with every other spelling of the folder.
        return cast(Self, LocalBackend(location.path, **location.options))

    def __init__(self, url: str = "", filesystem: Any = None, **options: Any) -> None:
        store = open_store(locate(url, filesystem, options), url, options)
        super().__init__(store.identity)
        self._held: Store | None = store
        self._changing = threading.RLock()  # so that no thread of ours comes between a check and its change
        self.capabilities, self.title, self.spellings = store.capabilities, store.title, store.spellings
        self.metadata = BackendMetadata(
            open_world=store.remote,
            service_domains=("cloud_storage",) if store.remote else (),
            extras={"backend": store.protocol},
        )

    def __repr__(self) -> str:
        return f"<GenericBackend: {self.title}>"

    def entry(self, path: str) -> Entry:
        if path and not all(map(is_name, path.split("/"))):
            raise InvalidArgument(f"No path can spell the key '{show(path)}'. Rename it with the store's own tools.")
        if self._store.may_hold_links:
            for folder in reversed(list(ancestors(path))):
                if not self._is_folder(self._store.info(folder)):
                    raise NotADirectoryError(path)
        return self._store.info(path)

    def folder(self, path: str) -> Entry:
        entry = self.entry(path)
        return Entry(path, "directory") if entry.kind != "directory" and self._is_folder(entry) else entry

    def entries(self, path: str) -> list[Entry]:
        if not self._is_folder(self.entry(path)):
            raise NotADirectoryError(path)
        return self._store.listing(path)

    def resolve(self, path: str, follow: bool) -> str:
        store = self._store

        def target_of(here: str) -> str | None:
            return store.readlink(here) if store.info(here).kind == "link" else None

        return links.resolve(path, follow, target_of, store.homes) if store.may_hold_links else path

    def read(self, path: str, start: int = 0, end: int | None = None) -> tuple[bytes, Entry]:
        store, entry = self._store, self.entry(path)
        for _ in range(_READ_ATTEMPTS):
            if entry.kind == "link":
                raise OSError(errno.ELOOP, path)
            if entry.kind != "file":
                raise IsADirectoryError(path) if entry.kind == "directory" else not_a_file(path, entry.kind)
            if entry.size is None:
                raise Unsupported(f"This store does not give the size of '{show(path)}', so it cannot be read.")
            stop = entry.size if end is None else min(end, entry.size)
            settled = store.is_settled(entry)
            data = store.read(entry, start, stop) if start < stop else b""
            now = store.info(path)
            if (now.kind, now.version) == (entry.kind, entry.version) and len(data) == max(stop - start, 0):
                if store.capabilities.writable and not settled and len(data) == entry.size:
                    entry = entry._replace(native=_Digest(hashlib.sha256(data).digest()))
                return data, entry
            entry = now
        raise changed_meanwhile(path)

    def write(
        self, path: str, chunks: Iterable[bytes], *, replaces: Entry | None, attributes: Mapping[str, Any], tag: str
    ) -> None:
        store = self._writable
        kept = self.attributes(replaces) if replaces and replaces.kind == "file" else {}
        # Gathered first: the chunks may come over the same connection, and may fail halfway.
        with tempfile.SpooledTemporaryFile(limits.EDIT_BYTES) as content:
            for chunk in chunks:
                content.write(chunk)
            content.seek(0)
            if store.renames:
                self._place(
                    path, lambda temp: store.put(temp, content, {**kept, **attributes}, replaces), replaces, tag
                )
                return
            with self._changing:
                self._expect_target(path, replaces)
                if replaces and replaces.kind != "file":  # the write would go through it
                    store.remove(path)
                store.put(path, content, attributes, replaces)

    def move_entry(self, source: Entry, path: str, *, replaces: Entry | None, tag: str) -> None:
        with self._changing:
            self._expect(source.path, source)
            if self._writable.renames:
                self._expect_target(path, replaces)
                try:
                    self._rename(source.path, path, replaces)
                    return
                except OSError as error:
                    if error.errno != errno.EXDEV or source.kind != "file":
                        raise
            super().move_entry(source, path, replaces=replaces, tag=tag)

    def remove_file(self, entry: Entry) -> None:
        with self._changing:
            self._expect(entry.path, entry)
            if entry.kind == "directory":
                raise IsADirectoryError(entry.path)
            self._writable.remove(entry.path)

    def make_folder(self, path: str) -> None:
        store = self._writable
        with self._changing:
            self._require_parent(path)
            found = self._find(path)
            if found and not (found.kind == "directory" and self.capabilities.implicit_folders):
                raise FileExistsError(path)
            if path:
                store.make_folder(path)

    def remove_folder(self, path: str) -> None:
        store = self._writable
        with self._changing:
            try:
                if self.entries(path) or not path:  # some drivers' `rmdir` takes the contents too
                    raise OSError(errno.ENOTEMPTY, path)
            except FileNotFoundError:
                if not self.capabilities.implicit_folders:  # else it went with its last key
                    raise
            store.remove_folder(path)

    def readlink(self, path: str) -> str:
        if self.entry(path).kind != "link":
            raise changed_meanwhile(path)
        return self._store.readlink(path)

    def symlink(self, path: str, target: str, *, replaces: Entry | None, tag: str) -> None:
        store = self._writable
        self._place(path, lambda temp: store.symlink(temp, target), replaces, tag)

    def chmod(self, path: str, mode: int) -> None:
        self._writable.chmod(self._unlinked(path), mode)

    def chown(self, path: str, uid: int, gid: int) -> None:
        self._writable.chown(self._unlinked(path), uid, gid)

    def scan(self, deep: bool) -> Scan:
        return GenericScan(self, self._store)

    def tidy(self, paths: Sequence[str], tag: str) -> None:
        if self._store.renames:
            for folder in sorted({parent_of(path) for path in paths}):
                with suppress(FileNotFoundError, NotADirectoryError):
                    for entry in self.entries(folder):
                        if entry.kind in ("file", "link") and is_temp(name_of(entry.path), tag):
                            self._store.remove(entry.path)

    def diagnose(self, may_write: bool) -> dict[str, str]:
        if not self.capabilities.writable:
            return {"writes": "none: the store is read-only"}
        findings = {
            "writes": self._store.writes,
            "preconditions": "checked just before each change, with a small window, not atomically",
        }
        if self._store.may_hold_links:
            findings["confinement"] = "by path checks, which a race can beat"
        return findings

    def close(self) -> None:
        store, self._held = self._held, None
        if store:
            store.close()

    @property
    def _store(self) -> Store:
        if self._held is None:
            raise Unavailable("This root is closed. Open it again.")
        return self._held

    @property
    def _writable(self) -> Store:
        if not self.capabilities.writable:
            raise Unsupported("This store is read-only.")
        return self._store

    def _is_folder(self, entry: Entry) -> bool:
        return entry.kind == "directory" or (entry.kind == "file" and self._store.is_also_folder(entry.path))

    def _find(self, path: str) -> Entry | None:
        try:
            return self.entry(path)
        except FileNotFoundError:
            return None

    def _unlinked(self, path: str) -> str:
        if self.entry(path).kind == "link":
            raise OSError(errno.ELOOP, path)
        return path

    def _require_parent(self, path: str) -> None:
        for folder in ancestors(path):
            if found := self._find(folder):
                if not self._is_folder(found):
                    raise NotADirectoryError(path)
                if folder == parent_of(path) or self.capabilities.implicit_folders:
                    return
                raise FileNotFoundError(path)
        if parent_of(path) and not self.capabilities.implicit_folders:
            raise FileNotFoundError(path)

    def _expect(self, path: str, entry: Entry | None) -> None:
        found = self._find(path)
        if (found and (found.kind, found.version)) != (entry and (entry.kind, entry.version)):
            raise changed_meanwhile(path)
        if entry and isinstance(entry.native, _Digest):
            data = self._store.read(entry, 0, entry.size) if entry.size else b""
            if hashlib.sha256(data).digest() != entry.native.sha256:
                raise changed_meanwhile(path)

    def _expect_target(self, path: str, replaces: Entry | None) -> None:
        self._require_parent(path)
        if replaces and replaces.kind == "directory":
            raise IsADirectoryError(path)
        self._expect(path, replaces)

    def _place(self, path: str, create: Callable[[str], None], replaces: Entry | None, tag: str) -> None:
        # The store may open what is replaced, so that must be a file still. The digest can wait for the second look.
        self._expect_target(path, replaces and replaces._replace(native=None))
        temp = join(parent_of(path), temp_name(tag))
        try:
            try:
                create(temp)
            except Unavailable as error:
                raise Unavailable(str(error).replace(show(temp), show(path))) from None
            with self._changing:
                self._expect(path, replaces)
                self._rename(temp, path, replaces)
        except BaseException:
            with suppress(OSError):
                self._store.remove(self.entry(temp).path)
            raise

    def _rename(self, old: str, new: str, replaces: Entry | None) -> None:
        try:
            self._store.rename(old, new, overwrite=replaces is not None)
        except FileExistsError:
            raise changed_meanwhile(new) from None
