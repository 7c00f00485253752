"""Any other fsspec store, with only the capabilities that it can honour.

This module chooses the backend for a location, opens it within a bounded time, and explains why it could not.
"""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

from fsspec.implementations.memory import MemoryFileSystem

from vfs_mcp import limits
from vfs_mcp.errors import Denied, InvalidArgument, NotADirectory, NotFound, Unavailable, VfsError
from vfs_mcp.fs.backend import Backend
from vfs_mcp.fs.entry import Entry

from ..local import LocalBackend
from .archives import ArchiveBackend
from .checked import CheckedBackend
from .drivers import DriverBackend, FsspecMemoryBackend, ObjectDriverBackend, WebBackend
from .locations import ARCHIVES, AZURE, GOOGLE, Location, driver_for, locate, missing_driver
from .secrecy import address_and_identity, explain, outage, public

# Azure and Google have backends of their own. They come this way only as the place where an archive lies.
_OBJECTS = {"abfs", "abfss", "az", "cos", "gcs", "gs", "lakefs", "oci", "ocilake", "oss", "s3", "s3a", "tos", "tosfs"}
T = TypeVar("T")


class GenericBackend:
    """The entry point for any URL or ready `filesystem`. Calling it gives the backend that suits the store."""

    def __new__(cls, url: str = "", filesystem: Any = None, **options: Any) -> Backend:  # type: ignore[misc]
        location = locate(url, filesystem, options)
        if location.is_disk:
            # It confines by descriptor, and shares its lock and history with every other spelling of the folder.
            return LocalBackend(location.path, **location.options)
        if location.protocol in AZURE:
            from ..azure import AzureBackend

            return AzureBackend(url, filesystem, **options)
        if location.protocol in GOOGLE:
            from ..gcs import GcsBackend

            return GcsBackend(url, filesystem, **options)
        with _explaining_failure(location, url, options):
            backend, root = _open(location)
        if root.kind != "directory":
            backend.close()
            raise NotADirectory(
                f"The root {_shown_name(location, url)} is not a folder. Name the folder that holds it."
            )
        return _bucket_on_s3(backend, location) if location.protocol in ("s3", "s3a") else backend


def _open(location: Location) -> tuple[Backend, Entry]:
    """The connected backend, and the entry of its root."""
    if location.protocol in ARCHIVES:  # indexing a large archive has no time limit
        return _connect(_archive(location))
    return _within_start_time(lambda: _connect(_build(location)), discard=lambda opened: opened[0].close())


def _connect(backend: CheckedBackend | ArchiveBackend) -> tuple[Backend, Entry]:
    try:
        return backend, backend.connect()
    except BaseException:
        backend.close()
        raise


def _archive(location: Location) -> ArchiveBackend:
    inside, view = location.inside, (location.path, location.protocol)
    if inside is None:
        return ArchiveBackend(location.fs, "(an open file)", *view)
    if not inside.is_disk:
        return ArchiveBackend(_open(inside)[0], public(inside.path).rpartition("/")[2], *view)
    if inside.options:
        raise InvalidArgument(f"A local archive takes no storage options. Remove: {', '.join(inside.options)}.")
    return ArchiveBackend(os.path.realpath(os.path.expanduser(inside.path)), os.path.basename(inside.path), *view)


def _bucket_on_s3(driven: Backend, location: Location) -> Backend:
    """s3fs writes with no condition, and drops an object's headers. Our own backend needs only its options."""
    from ..s3 import S3Backend

    if location.fs is not None and location.fs.storage_args:
        return driven
    options = location.options if location.fs is None else location.fs.storage_options
    try:
        backend = S3Backend(f"s3://{location.path.strip('/')}", **options)
    except InvalidArgument:  # Only s3fs can use some options, such as a ready session.
        return driven
    backend.identity = driven.identity  # The root's history is stored under it.
    driven.close()
    return backend


def _build(location: Location) -> CheckedBackend:
    protocol, path, options, fs, _ = location
    if protocol in ("sftp", "ssh") and options:
        from .sftp import SftpBackend

        return SftpBackend(options, path, protocol)
    rebuild = None
    if fs is None:
        rebuild = partial(driver_for(protocol), **{**options, "skip_instance_cache": True})
        fs = rebuild()
    if isinstance(fs, MemoryFileSystem):
        return FsspecMemoryBackend(fs, path, protocol, rebuild)
    if protocol in _OBJECTS:
        return ObjectDriverBackend(fs, path, protocol, rebuild)
    if protocol in ("http", "https"):
        return WebBackend(fs, path, protocol, rebuild)
    return DriverBackend(fs, path, protocol, rebuild)


class DriverRoot(NamedTuple):
    fs: Any
    is_ours: bool  # false for a filesystem that the caller made, and will close
    protocol: str
    bucket: str
    prefix: str
    address: str
    identity: str


def driver_root(url: str, filesystem: Any, options: Mapping[str, Any]) -> DriverRoot:
    """Open a root whose address, options and credentials are read by its fsspec driver, as on Azure and Google."""
    location = locate(url, filesystem, options)
    protocol, path = location.protocol, location.path.strip("/")
    if {"", ".", ".."} & set(path.replace("\\", "/").split("/")):
        raise InvalidArgument(
            f"Name a bucket or container, as {protocol}://NAME/PREFIX, with no '..' or doubled slashes in it."
        )
    fs = location.fs
    if fs is None:
        driver, arguments = driver_for(protocol), {**location.options, "skip_instance_cache": True}
        with _explaining_failure(location, url, options):  # the driver looks for credentials as it is built
            fs = _within_start_time(lambda: driver(**arguments), lambda late: None, limits.CREDENTIAL_SECONDS)
    bucket, _, prefix = path.partition("/")
    return DriverRoot(fs, location.fs is None, protocol, bucket, prefix, *address_and_identity(fs, path, protocol))


def _within_start_time(work: Callable[[], T], discard: Callable[[T], None], seconds: float | None = None) -> T:
    """Drivers have no common timeout, so the work runs on a thread. A result that comes too late is discarded."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    def discard_late(late: Future[T]) -> None:
        if late.exception() is None:
            discard(late.result())

    threading.Thread(target=run, daemon=True, name="vfs-mcp-start").start()  # a daemon cannot keep the process alive
    seconds = seconds or limits.START_SECONDS
    if not wait([result], seconds).done:
        result.add_done_callback(discard_late)
        raise TimeoutError(f"no answer within {seconds:g} s")
    return result.result()


def _shown_name(location: Location, url: str) -> str:
    return public(url) or f"{location.protocol}://{public(location.path).lstrip('/')}"


@contextmanager
def _explaining_failure(location: Location, url: str, options: Mapping[str, Any]) -> Iterator[None]:
    name = _shown_name(location, url)
    try:
        yield
    except VfsError as error:
        raise error from None
    except ImportError:
        raise missing_driver(location.protocol) from None
    except Exception as error:
        if isinstance(error, FileNotFoundError) and not outage(error):
            what = "the root, or a file that an option names," if error.filename and options else "it"
            raise NotFound(f"Cannot open {name}: {what} does not exist. Create it, or name another.") from None
        why = explain(error, url, {"given": options, "held": getattr(location.fs, "storage_options", None)})
        if isinstance(error, PermissionError) or "Authentication" in type(error).__name__:
            raise Denied(f"Cannot open {name}: access was refused ({why}). Check the credentials.") from None
        if isinstance(error, TypeError):
            raise InvalidArgument(f"Cannot open {name}: {why}. Check the storage options.") from None
        raise Unavailable(f"Cannot open {name}: {why}. Check the address and the storage options.") from None
