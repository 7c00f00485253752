"""Replace a file whole: write a temporary file beside it, sync it, rename it."""

import errno
import os
import sys
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from vfs_mcp import limits
from vfs_mcp.fs.backend import changed_meanwhile
from vfs_mcp.fs.entry import Entry
from vfs_mcp.fs.paths import TEMP_SUFFIX, temp_name

from .descent import BINARY, LIST_FOLDER, NOFOLLOW
from .status import READ_FILE, expect


def beside(name: str, other: str) -> str:
    """`name` is a whole host path where the OS has no `dir_fd`."""
    return os.path.join(os.path.dirname(name), other)


def write_file(
    folder: int | None,
    name: str,
    path: str,
    chunks: Iterable[bytes],
    replaces: Entry | None,
    attributes: Mapping[str, Any],
    tag: str,
) -> None:
    over_file = replaces is not None and replaces.kind == "file"
    if over_file and not os.access(name, os.W_OK, dir_fd=folder):
        expect(folder, name, path, replaces)
        raise PermissionError(errno.EACCES, path)  # a rename would get round the file's mode
    temp = beside(name, temp_name(tag))
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | BINARY
    descriptor = os.open(temp, flags, 0o600 if "mode" in attributes else 0o666, dir_fd=folder)
    try:
        with open(descriptor, "wb") as file:
            file.writelines(chunks)
            file.flush()
            _set_attributes(descriptor, attributes)
            if over_file:
                _copy_extended_attributes(folder, name, descriptor)
            os.fsync(descriptor)
        expect(folder, name, path, replaces)
        if replaces:
            _replace(folder, temp, name, tag)
        else:
            _create(folder, temp, name, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temp, dir_fd=folder)
    sync_folder(folder)


def sync_folder(folder: int | None) -> None:
    if folder is not None:
        with suppress(OSError):  # not every filesystem syncs folders
            descriptor = os.open(".", LIST_FOLDER, dir_fd=folder)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def finish_in_place(folder: int | None, name: str, tag: str) -> None:
    """Complete an in-place write that a kill cut short, so that recovery finds the change's whole result."""
    with suppress(FileNotFoundError):
        _copy_in_place(folder, _staged(name, tag), name)


def _create(folder: int | None, temp: str, name: str, path: str) -> None:
    try:
        os.link(temp, name, src_dir_fd=folder, dst_dir_fd=folder)  # unlike a rename, it never overwrites
    except FileExistsError:
        raise changed_meanwhile(path) from None
    except OSError:  # a filesystem without hard links
        os.rename(temp, name, src_dir_fd=folder, dst_dir_fd=folder)


def _replace(folder: int | None, temp: str, name: str, tag: str) -> None:
    try:
        os.replace(temp, name, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.EXDEV):  # how the kernel refuses a rename over a bind mount
            raise
        staged = _staged(name, tag)
        os.replace(temp, staged, src_dir_fd=folder, dst_dir_fd=folder)
        try:
            sync_folder(folder)
            _copy_in_place(folder, staged, name)
        finally:
            os.unlink(staged, dir_fd=folder)


def _staged(name: str, tag: str) -> str:
    return beside(name, f".{tag}.whole-{zlib.crc32(os.fsencode(name)):x}{TEMP_SUFFIX}")


def _copy_in_place(folder: int | None, source: str, name: str) -> None:
    with (
        open(os.open(source, READ_FILE, dir_fd=folder), "rb") as new,
        open(os.open(name, os.O_WRONLY | NOFOLLOW | BINARY, dir_fd=folder), "wb") as file,
    ):
        old_size, size = os.fstat(file.fileno()).st_size, os.fstat(new.fileno()).st_size
        if size > old_size and sys.platform == "linux":
            try:
                os.posix_fallocate(file.fileno(), 0, size)  # a full disk must fail before the first byte changes
            except OSError:
                file.truncate(old_size)
                raise
        file.writelines(iter(lambda: new.read(limits.CHUNK_BYTES), b""))
        file.truncate()
        os.fsync(file.fileno())


def _set_attributes(descriptor: int, attributes: Mapping[str, Any]) -> None:
    if "uid" in attributes and hasattr(os, "fchown"):
        for uid in (attributes["uid"], -1):  # only root gives files away, but the group may still be ours
            with suppress(OSError):
                os.fchown(descriptor, uid, attributes["gid"])
                break
    if "mode" in attributes and hasattr(os, "fchmod"):
        with suppress(PermissionError):  # FAT and some network mounts have one mode for all files
            os.fchmod(descriptor, attributes["mode"])


def _copy_extended_attributes(folder: int | None, name: str, descriptor: int) -> None:
    if sys.platform == "linux":
        with suppress(OSError), open(os.open(name, READ_FILE, dir_fd=folder), "rb", buffering=0) as old:
            for key in os.listxattr(old.fileno()):
                if key != "security.capability":  # the kernel too drops this one on a write
                    with suppress(OSError):
                        os.setxattr(descriptor, key, os.getxattr(old.fileno(), key))
