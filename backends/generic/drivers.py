"""Stores that are reached through fsspec's public methods, and only the ones that never expand a glob."""

import shutil
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from typing import IO, Any
from urllib.parse import quote, unquote

from fsspec.asyn import sync

from vfs_mcp import limits
from vfs_mcp.errors import InvalidArgument, Unavailable, Unsupported
from vfs_mcp.fs.backend import Capabilities, changed_meanwhile
from vfs_mcp.fs.entry import Entry, Kind
from vfs_mcp.fs.paths import TEMP_SUFFIX, join, name_of, parent_of, show

from .checked import CheckedBackend, is_name
from .secrecy import address_and_identity, kind_of_failure

KEEPER = f".folder{TEMP_SUFFIX}"  # holds an empty folder open where a key cannot end in a slash
_LOCAL = {"data", "file", "git", "libarchive", "local", "memory", "tar", "zip"}
_READ_ONLY = {"data", "dvc", "gist", "git", "github", "http", "https", "libarchive", "reference", "wandb"}
_RENAMING = {"dbfs", "ftp", "hdfs", "smb", "webdav", "webhdfs"}  # elsewhere `mv` globs, copies and deletes
_KINDS: dict[str, Kind] = {"file": "file", "directory": "directory", "dir": "directory", "link": "link"}
_TAG_KEYS = ("generation", "ETag", "etag", "sha", "hex", "checksum")
_TIME_KEYS = ("mtime", "LastModified", "last_modified", "updated", "modified", "modify")


def protocol_of(fs: Any) -> str:
    return str(fs.protocol if isinstance(fs.protocol, str) else fs.protocol[0])


class DriverBackend(CheckedBackend):
    """A tree with real folders. With `rebuild`, the filesystem is ours, and is built again after a failure."""

    def __init__(self, fs: Any, root: str, protocol: str, rebuild: Callable[[], Any] | None) -> None:
        super().__init__(protocol, _is_remote(protocol, fs.storage_options))
        self._fs, self._rebuild, self._broken = fs, rebuild, False
        self._lock: AbstractContextManager[Any] = threading.RLock()  # few drivers say that they are thread-safe
        self._root = root.rstrip("/") or root
        self._scheme = protocol
        self.can_rename = protocol in _RENAMING
        self.capabilities = Capabilities(writable=protocol not in _READ_ONLY and _can_remove(fs))
        address, self.identity = address_and_identity(fs, root, protocol)
        self.title = f"the {protocol} store at {address}"
        self.spellings = (address,)

    def connect(self) -> Entry:
        # This does not go through `_driver`, so that a failure at start can show the driver's own words.
        self._fs.invalidate_cache()
        if self._root.strip("/"):
            return self._entry_from("", self._fs.info(self._root))
        self._fs.ls(self._root, detail=False)
        return Entry("", "directory")

    def _stat(self, path: str) -> Entry:
        if not path and not self._root.strip("/"):
            return Entry("", "directory")
        with self._driver(path) as fs:
            return self._entry_from(path, fs.info(self._full(path)))

    def _list(self, path: str) -> list[Entry]:
        with self._driver(path) as fs:
            infos = fs.ls(self._full(path), detail=True)
        children = filter(None, (self._child_of(path, info) for info in infos))
        return list({(child.path, child.kind): child for child in children}.values())

    def _child_of(self, folder: str, info: Mapping[str, Any]) -> Entry | None:
        """The entry for one line of a listing, or None if that line is the folder itself or its marker."""
        base, key = self._full(folder).strip("/"), str(info["name"]).lstrip("/")
        if base and not key.startswith(base + "/"):
            return None
        name = key[len(base) + 1 :] if base else key
        if name in ("", KEEPER) and info["type"] != "directory":
            return None
        if info["type"] == "directory" or not info.get("size"):
            name = name.removesuffix("/")
        path = join(folder, name or "/")
        if not is_name(name) or not self._is_literal(self._join(path)):
            return Entry(path, "unnamable")
        return Entry(path, "directory") if key.endswith("/") else self._entry_from(path, info)

    def _read_range(self, entry: Entry, start: int, end: int) -> bytes:
        with self._driver(entry.path) as fs:
            if start == 0 and end >= (entry.size or 0):
                return bytes(fs.cat_file(self._full(entry.path)))
            return bytes(fs.cat_file(self._full(entry.path), start=start, end=end))

    def _put(self, path: str, content: IO[bytes], attributes: Mapping[str, Any], replaces: Entry | None) -> None:
        with self._driver(path) as fs:
            head = content.read(limits.EDIT_BYTES)
            if len(head) < limits.EDIT_BYTES:
                fs.pipe_file(self._full(path), head)
                return
            file = fs.open(self._full(path), "wb")
            try:
                file.write(head)
                shutil.copyfileobj(content, file, limits.CHUNK_BYTES)
            except BaseException:
                with suppress(Exception):  # closing would publish the part that was sent
                    file.discard()
                    file.closed = True
                raise
            file.close()

    def _rename(self, old: str, new: str, overwrite: bool) -> None:
        with suppress(FileExistsError), self._driver(new) as fs:
            fs.mv(self._full(old), self._full(new))
        try:
            self._stat(old)  # WebHDFS refuses without a word
        except FileNotFoundError:
            return
        if not overwrite:
            raise changed_meanwhile(new)
        self._replace_in_steps(old, new)

    def _unlink(self, path: str) -> None:
        with self._driver(path) as fs:
            fs.rm_file(self._full(path))

    def _make_directory(self, path: str) -> None:
        with self._driver(path) as fs:
            fs.mkdir(self._full(path))

    def _remove_directory(self, path: str) -> None:
        with self._driver(path) as fs:
            fs.rmdir(self._full(path))

    def _disconnect(self) -> None:
        if self._rebuild:
            with suppress(Exception):
                self._fs.close()

    @contextmanager
    def _driver(self, path: str) -> Iterator[Any]:
        """Drivers raise anything, and their messages quote URLs. Only the kind of failure gets past here."""
        with self._lock:
            try:
                if self._broken and self._rebuild:
                    self._fs, self._broken = self._rebuild(), False
                self._fs.invalidate_cache()
                yield self._fs
            except Exception as error:
                fault = kind_of_failure(path, error)
                if isinstance(fault, Unavailable):
                    self._broken = not self._fs.async_impl  # an HTTP client mends its own pool
                raise fault from None

    def _join(self, path: str) -> str:
        if not path:
            return self._root
        return f"{self._root.rstrip('/')}/{path}" if self._root else self._fs.root_marker + path

    def _full(self, path: str) -> str:
        if path and not self._is_literal(self._join(path)):
            raise Unsupported(f"This store's driver would read '{show(path)}' as another name. Choose another.")
        return self._join(path)

    def _is_literal(self, full: str) -> bool:
        """Whether the driver takes this name as it is written."""
        if self._scheme == "smb" and "\\" in full:
            return False
        if self._scheme == "ftp" and ("\r" in full or "\n" in full):
            return False
        return bool(self._fs._strip_protocol(full).lstrip("/") == full.lstrip("/"))

    def _entry_from(self, path: str, info: Mapping[str, Any]) -> Entry:
        named = str(info.get("type"))
        is_link = info.get("islink") or "slink" in named or "symlink" in named  # as FTP's listings spell it
        kind = "link" if is_link else _KINDS.get(named, "other")
        size = None if info.get("size") is None else int(info["size"])
        mtime = _seconds(next((info[key] for key in _TIME_KEYS if info.get(key)), None))
        tag = next((str(info[key]).strip('"') for key in _TAG_KEYS if info.get(key)), None)
        if kind == "directory":
            return Entry(path, kind, mtime=mtime)
        return Entry(path, kind, size, tag or (size, mtime), mtime)


def _is_remote(protocol: str, options: Mapping[str, Any]) -> bool:
    inner = options.get("target_protocol")
    return protocol not in _LOCAL or bool(inner and _is_remote(inner, options.get("target_options") or {}))


def _can_remove(fs: Any) -> bool:
    """fsspec has no flag for read-only drivers, but none of them supplies a way to delete."""
    own = (kind for kind in type(fs).__mro__ if kind.__module__ not in ("fsspec.spec", "fsspec.asyn"))
    return any(name in vars(kind) for kind in own for name in ("rm_file", "_rm_file", "_rm"))


def _seconds(value: Any) -> float | None:
    if isinstance(value, str):
        try:
            is_ftp = value[:14].isdigit() and len(value) >= 14
            value = datetime.fromisoformat(f"{value[:8]}T{value[8:]}" if is_ftp else value)
        except ValueError:
            return None
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    return float(value) if isinstance(value, int | float) else None


class ObjectDriverBackend(DriverBackend):
    """An object store that has no backend of its own. Its writes are not conditional.

    It never calls `mkdir` or `rmdir`, which create and delete buckets.
    """

    may_hold_links = False
    has_timed_versions = False
    how_it_writes = "as whole objects"

    def __init__(self, fs: Any, root: str, protocol: str, rebuild: Callable[[], Any] | None) -> None:
        if not root.strip("/"):
            raise InvalidArgument(f"Name a bucket or container: {protocol}://NAME/PREFIX.")
        super().__init__(fs, root.strip("/"), protocol, rebuild)
        self.capabilities = Capabilities(writable=self.capabilities.writable, implicit_folders=True)
        if rebuild and fs.async_impl:
            fs.dircache.use_listings_cache = False
            self._lock = nullcontext()
        self._marker = "" if self._is_literal(self._root + "/folder/") else KEEPER

    def connect(self) -> Entry:
        self._fs.invalidate_cache()
        if "/" in self._root:
            with suppress(FileNotFoundError):
                return self._entry_from("", self._fs.info(self._root))
        self._fs.ls(self._root.partition("/")[0], detail=False)  # an empty prefix is an empty root
        return Entry("", "directory")

    def _stat(self, path: str) -> Entry:
        try:
            return super()._stat(path)
        except FileNotFoundError:
            if path:
                raise
            return Entry("", "directory")

    def _list(self, path: str) -> list[Entry]:
        try:
            return super()._list(path)
        except FileNotFoundError:
            if self._stat(path).kind != "directory":
                raise
            return []

    def _make_directory(self, path: str) -> None:
        with self._driver(path) as fs:
            fs.pipe_file(f"{self._full(path)}/{self._marker}", b"")

    def _remove_directory(self, path: str) -> None:
        with suppress(FileNotFoundError), self._driver(path) as fs:
            fs.rm_file(f"{self._full(path)}/{self._marker}")

    def _has_names_beneath(self, path: str) -> bool:
        return bool(self._list(path))

    def _is_literal(self, full: str) -> bool:
        if {".", ".."} & set(full.replace("\\", "/").split("/")):  # some stores fold these, backslashes too
            return False
        if hasattr(self._fs, "split_path"):  # it takes `?versionId=` off a key
            return "/".join(self._fs.split_path(full)[:2]) == full
        return super()._is_literal(full)


class FsspecMemoryBackend(DriverBackend):
    """A `MemoryFileSystem`. Other code may hold its files open and change them in place, so no version is relied on."""

    may_hold_links = False
    has_timed_versions = False
    how_it_writes = "whole"
    _shared_lock = threading.RLock()  # instances share a store unless told not to

    def __init__(self, fs: Any, root: str, protocol: str, rebuild: Callable[[], Any] | None) -> None:
        super().__init__(fs, root.rstrip("/"), protocol, rebuild)
        self._lock = self._shared_lock
        self.capabilities = Capabilities(ephemeral=True)
        self.identity = f"memory://{id(fs.store):x}{self._root}"
        self.title = "a tree in memory, which is lost when the server stops"

    def _stat(self, path: str) -> Entry:
        with self._driver(path) as fs:
            if self._full(path) in fs.store:  # `info` would scan every file first
                return self._entry_from(path, {"type": "file"})
            return super()._stat(path)

    def _unlink(self, path: str) -> None:
        self._keep_parent(path)
        super()._unlink(path)

    def _remove_directory(self, path: str) -> None:
        self._keep_parent(path)
        super()._remove_directory(path)

    def _keep_parent(self, path: str) -> None:
        """A folder that was never made would vanish with its last entry."""
        with suppress(FileExistsError):
            self._make_directory(parent_of(path))

    def _entry_from(self, path: str, info: Mapping[str, Any]) -> Entry:
        file = self._fs.store.get(self._join(path)) if info["type"] == "file" else None
        if file is None:
            return super()._entry_from(path, info)
        return Entry(path, "file", file.size, (id(file), file.created, file.size), file.modified.timestamp())


class WebBackend(DriverBackend):
    """A web server's index pages, as a read-only store. Only a parent's page tells a folder from a file."""

    may_hold_links = False

    def connect(self) -> Entry:
        info = self._fs.info(self._root)
        is_page = info.get("mimetype") == "text/html"
        return Entry("", "directory") if is_page else self._entry_from("", info)

    def _stat(self, path: str) -> Entry:
        if path and (path, "directory") in self._children(parent_of(path)):
            return Entry(path, "directory")
        with self._driver(path) as fs:
            info = fs.info(self._join(path))
        if not path and info.get("mimetype") == "text/html":
            return Entry("", "directory")
        return self._entry_from(path, info)

    def _list(self, path: str) -> list[Entry]:
        found = []
        for child, kind in self._children(path):
            if kind == "directory":
                found.append(Entry(child, kind))
                continue
            with suppress(FileNotFoundError), self._driver(child) as fs:
                found.append(self._entry_from(child, fs.info(self._join(child))))
        return found

    def _read_range(self, entry: Entry, start: int, end: int) -> bytes:
        data = super()._read_range(entry, start, end)
        return data[start:end] if len(data) == entry.size else data  # a server may ignore the range

    def has_reliable_version(self, entry: Entry) -> bool:
        return False

    def _disconnect(self) -> None:
        if self._rebuild:
            session = sync(self._fs.loop, self._fs.set_session)  # type: ignore[no-untyped-call]
            self._fs.close_session(self._fs.loop, session)

    def _children(self, path: str) -> set[tuple[str, Kind]]:
        base, found = self._join(path) + "/", set[tuple[str, Kind]]()
        with self._driver(path) as fs:
            links = fs.ls(base, detail=False)
        for link in links:
            rest = link.removeprefix(base).removeprefix("./")
            name = unquote(rest.removesuffix("/"))
            if link.startswith(base) and is_name(name) and "?" not in rest and "#" not in rest:
                found.add((join(path, name), "directory" if rest.endswith("/") else "file"))
        return found

    def _join(self, path: str) -> str:
        return super()._join(quote(path, errors="surrogateescape"))

    def _is_literal(self, full: str) -> bool:
        return "%5C" not in name_of(full)  # a Windows server takes it for a separator
