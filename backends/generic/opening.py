"""From a URL, or a ready filesystem, to the store that serves it."""

import os
import re
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, NamedTuple

import fsspec
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from fsspec.implementations.cached import CachingFileSystem
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.registry import known_implementations

from vfs_mcp import limits
from vfs_mcp.errors import Denied, InvalidArgument, NotADirectory, NotFound, Unavailable, Unsupported, VfsError
from vfs_mcp.fs.entry import Entry

from .archives import ArchiveStore
from .containers import Container, LocalFile, OpenFile, StoredFile
from .drivers import DriverStore, protocol_of
from .in_memory import MemoryStore
from .objects import ObjectStore
from .secrecy import explain, public
from .store import Store, outage
from .web import WebStore

_DISK = {"file", "local", "asynclocal"}
_WRAPPERS = {"async_wrapper", "asyncwrapper", "blockcache", "cached", "dir", "filecache", "simplecache"}
_OBJECTS = {"abfs", "abfss", "az", "cos", "gcs", "gs", "lakefs", "oci", "ocilake", "oss", "s3", "s3a", "tos", "tosfs"}
_WRAPPER_OPTIONS = {
    "cache_check", "cache_storage", "check_files", "compression", "expiry_time", "mode", "same_names",
    "skip_instance_cache",
}  # fmt: skip
_PACKAGES = {
    "adl": "adlfs", "arrow_hdfs": "pyarrow", "dask": "dask[distributed]", "dbfs": "requests", "gist": "requests",
    "git": "pygit2", "github": "requests", "hdfs": "pyarrow", "http": "aiohttp", "https": "aiohttp", "jlab": "requests",
    "jupyter": "requests", "libarchive": "libarchive-c", "root": "fsspec-xrootd", "sftp": "paramiko",
    "smb": "smbprotocol", "ssh": "paramiko", "webhdfs": "requests",
}  # fmt: skip


class Location(NamedTuple):
    """A root, with every layer that only caches or adds a prefix taken off. Nothing has been reached yet."""

    protocol: str
    path: str
    options: Mapping[str, Any] = {}
    fs: Any = None  # a caller's filesystem, or an archive's open file
    inside: "Location | None" = None  # an archive's file

    @property
    def is_disk(self) -> bool:
        return self.protocol in _DISK


def locate(url: str, filesystem: Any, options: Mapping[str, Any]) -> Location:
    if filesystem is not None:
        if options:
            raise InvalidArgument(f"A ready filesystem takes no storage options. Remove: {', '.join(options)}.")
        return _of_filesystem(filesystem, "")
    for bit in url.split("::"):
        _check_authority(bit)
    try:
        return _of_chain(url.split("::"), dict(options))
    except VfsError:
        raise
    except Exception as error:
        raise InvalidArgument(f"{public(url)} is not a valid root: {explain(error, url, options)}.") from None


def open_store(location: Location, url: str, options: Mapping[str, Any]) -> Store:
    name = public(url) or f"{location.protocol}://{public(location.path).lstrip('/')}"
    try:
        store, root = _reach(location)
    except Exception as error:
        if isinstance(error, VfsError):
            raise error from None
        if isinstance(error, FileNotFoundError) and not outage(error):
            what = "the root, or a file that an option names," if error.filename and options else "it"
            raise NotFound(f"Cannot open {name}: {what} does not exist. Create it, or name another.") from None
        if isinstance(error, ImportError):
            raise _no_driver(location.protocol) from None
        why = explain(error, url, {"given": options, "held": getattr(location.fs, "storage_options", None)})
        if isinstance(error, PermissionError) or "Authentication" in type(error).__name__:
            raise Denied(f"Cannot open {name}: access was refused ({why}). Check the credentials.") from None
        if isinstance(error, TypeError):
            raise InvalidArgument(f"Cannot open {name}: {why}. Check the storage options.") from None
        raise Unavailable(f"Cannot open {name}: {why}. Check the address and the storage options.") from None
    if root.kind != "directory":
        store.close()
        raise NotADirectory(f"The root {name} is not a folder. Name the folder that holds it.")
    return store


def _check_authority(bit: str) -> None:
    """A password with a delimiter in it would be taken for a host or a path, and then be shown."""
    if found := re.match(r"[\w+.-]+://([^/?#]*)(.*)", bit, re.S):
        user, _, host = found[1].rpartition("@")
        odd_port = ":" in host and not re.fullmatch(r"[^:]*:\d*|\[.*\](:\d+)?", host)
        if (odd_port or (":" in user and "@" in found[2])) and not bit.startswith(("file:", "git", "zip:", "tar:")):
            raise InvalidArgument(
                "This URL's host, port and password cannot be told apart. Give the password as -o password=..."
            )


def _of_chain(bits: list[str], options: dict[str, Any]) -> Location:
    """As fsspec reads a chain, but options that name no layer go to the store, as no other layer takes any."""
    first, rest = bits[0], bits[1:]
    if rest and re.fullmatch(r"[a-z_0-9]+", first):
        first += "://"
    protocol, named, path = first.partition("://")
    if not named:
        protocol, path = "file", first
    own = options.pop(protocol) if isinstance(options.get(protocol), Mapping) else {}
    if protocol in _DISK:
        return Location("file", path, options | own)
    if protocol in _WRAPPERS or protocol in ("zip", "tar"):
        options = {key: value for key, value in (options | own).items() if key not in _WRAPPER_OPTIONS}
        options |= options.pop("target_options", None) or {}
        if not rest:
            inner, scheme = options.pop("fo", None), options.pop("target_protocol", None)
            if inner is None and protocol in _WRAPPERS and (path or scheme):
                inner, path = path, ""
            if inner is None:
                raise InvalidArgument(f"Say what {protocol}:// holds, as in {protocol}://::FILE.")
            rest = (f"{scheme}://{inner}" if scheme and "://" not in str(inner) else str(inner)).split("::")
        inside = _of_chain(rest, options)
        if protocol in _WRAPPERS:
            return inside._replace(path=_beneath(inside.path, path))
        return Location(protocol, path, inside=inside)
    driver = _driver(protocol)
    if not rest:
        return Location(protocol, driver._strip_protocol(first), driver._get_kwargs_from_urls(first) | options | own)
    inside = _of_chain(rest, {key: options.pop(key) for key in list(options) if key in known_implementations})
    if inside.inside:
        raise Unsupported(f"{protocol}:// cannot be served from inside an archive. Unpack the archive first.")
    target = {
        "fo": os.path.realpath(os.path.expanduser(inside.path)) if inside.is_disk else inside.path,
        "target_protocol": inside.protocol,
        "target_options": {**inside.options, "skip_instance_cache": True},
    }
    return Location(protocol, driver._strip_protocol(first), target | options | own)


def _of_filesystem(fs: Any, path: str) -> Location:
    if not isinstance(fs, fsspec.AbstractFileSystem):
        raise InvalidArgument(f"`filesystem` must be an fsspec filesystem, not {type(fs).__name__}.")
    held: Any = fs
    if isinstance(fs, DirFileSystem):
        return _of_filesystem(fs.fs, _beneath(fs.path, path))
    if isinstance(fs, CachingFileSystem):
        return _of_filesystem(fs.fs, path)
    if isinstance(fs, AsyncFileSystemWrapper):
        return _of_filesystem(fs.sync_fs, path)
    protocol = protocol_of(fs)
    if protocol in _DISK:
        if not path:
            raise InvalidArgument("A local filesystem has no root folder. Pass the folder's path instead.")
        return Location("file", path)
    if protocol in ("zip", "tar"):
        if getattr(fs, "mode", "r") != "r":
            raise InvalidArgument("This archive is open for writing. Close it, then open it for reading.")
        file = getattr(fs, "of", None)
        if file is not None and hasattr(file, "fs") and hasattr(file, "path"):
            return Location(protocol, path, inside=_of_filesystem(file.fs, file.path))
        return Location(protocol, path, fs=held.fo)
    if protocol in ("sftp", "ssh") and hasattr(fs, "ssh_kwargs"):  # on a connection of our own
        options = {"host": held.host, "host_key_policy": held.host_key_policy, **held.ssh_kwargs}
        return Location(protocol, path or "/", options, fs)
    return Location(protocol, path or held.root_marker, fs=fs)


def _beneath(folder: str, path: str) -> str:
    return f"{folder.rstrip('/')}/{path.strip('/')}" if folder and path.strip("/") else folder or path


def _driver(protocol: str) -> Any:
    try:
        return fsspec.get_filesystem_class(protocol)  # type: ignore[no-untyped-call]
    except ImportError:
        raise _no_driver(protocol) from None
    except ValueError:
        raise InvalidArgument(
            f"Unknown protocol '{protocol}'. Check its spelling, or install the package that adds it to fsspec."
        ) from None


def _no_driver(protocol: str) -> Unsupported:
    module = known_implementations.get(protocol, {}).get("class", protocol).partition(".")[0]
    package = _PACKAGES.get(protocol, module.replace("_", "-"))
    return Unsupported(f"{protocol}:// needs a driver that is not installed. Install it: pip install '{package}'")


def _reach(location: Location) -> tuple[Store, Entry]:
    if location.protocol in ("zip", "tar"):  # indexing a large archive takes as long as it takes
        return _reached(lambda: ArchiveStore(_container(location), location.path, location.protocol))
    result: Future[tuple[Store, Entry]] = Future()

    def run() -> None:
        try:
            result.set_result(_reached(partial(_build, location)))
        except BaseException as error:
            result.set_exception(error)

    # Drivers have no common timeout. A daemon thread does not keep the process from ending.
    threading.Thread(target=run, daemon=True, name="vfs-mcp-reach").start()
    if not wait([result], limits.START_SECONDS).done:
        result.add_done_callback(_close_late)
        raise TimeoutError(f"no answer within {limits.START_SECONDS:g} s")
    return result.result()


def _close_late(result: Future[tuple[Store, Entry]]) -> None:
    if result.exception() is None:
        result.result()[0].close()


def _reached(build: Callable[[], Store]) -> tuple[Store, Entry]:
    store = build()
    try:
        return store, store.reach()
    except BaseException:
        store.close()
        raise


def _container(archive: Location) -> Container:
    if archive.inside is None:
        return StoredFile(OpenFile(archive.fs), "(an open file)")
    if not archive.inside.is_disk:
        return StoredFile(_reach(archive.inside)[0], public(archive.inside.path).rpartition("/")[2])
    if archive.inside.options:
        raise InvalidArgument(f"A local archive takes no storage options. Remove: {', '.join(archive.inside.options)}.")
    return LocalFile(archive.inside.path)


def _build(location: Location) -> Store:
    protocol, path, options, fs, _ = location
    if protocol in ("sftp", "ssh") and options:
        from .sftp import SftpStore

        return SftpStore(options, path, protocol)
    rebuild = None
    if fs is None:
        rebuild = partial(_driver(protocol), **{**options, "skip_instance_cache": True})
        fs = rebuild()
    if isinstance(fs, MemoryFileSystem):
        return MemoryStore(fs, path, protocol, rebuild)
    kind = ObjectStore if protocol in _OBJECTS else WebStore if protocol in ("http", "https") else DriverStore
    return kind(fs, path, protocol, rebuild)
