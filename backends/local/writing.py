"""Write a file. It is replaced whole: a temporary file beside it is written, synced and renamed.

Only its end is changed in place, so that a program which holds the file open loses nothing.
"""

import errno
import os
import stat
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from vfs_mcp import limits
from vfs_mcp.errors import Denied, Unsupported
from vfs_mcp.fs.backend import changed_meanwhile
from vfs_mcp.fs.entry import Entry
from vfs_mcp.fs.paths import TEMP_SUFFIX, show, temp_name
from vfs_mcp.host_files import BINARY

from .descent import LIST_FOLDER, NOFOLLOW, SET_ID, Address, is_private_to_group
from .status import content_version, expect, require_file, version_of
from .system import system


def beside(name: str, other: str) -> str:
    """The name `other` in the same folder as `name`, which is a whole host path where the OS has no `dir_fd`."""
    return os.path.join(os.path.dirname(name), other)


def write_file(
    folder: int | None,
    name: str,
    path: str,
    chunks: Iterable[bytes],
    replaces: Entry | None,
    attributes: Mapping[str, Any],
    tag: str,
    like: Address | None,
) -> None:
    """`like` is the file whose extended attributes and access list the new one takes."""
    temp = beside(name, temp_name(tag))

    def put_in_place() -> None:
        expect(folder, name, path, replaces)
        if not replaces:
            _create(folder, temp, name, path)
        elif like == (folder, name) and _would_lose_group(folder, temp, name, attributes):
            _overwrite(folder, temp, name, tag)
        else:
            _replace(folder, temp, name, tag)

    try:
        with system.new_file(folder, temp, attributes, like) as file:
            file.writelines(chunks)
        system.when_free(path, put_in_place)
    finally:
        with suppress(FileNotFoundError):
            system.when_free(path, lambda: system.unlink(temp, dir_fd=folder))
    sync_folder(folder)


def require_writable(folder: int | None, name: str, old: Entry) -> None:
    """Refuse a read-only file. The system would not, since a write replaces it by a rename."""
    if not os.access(name, os.W_OK, dir_fd=folder):
        expect(folder, name, old.path, old)
        raise Denied(
            f"'{show(old.path)}' is read-only (permission denied): its mode is {old.mode or 0:o}, or its filesystem "
            "takes no writes. Ask the user whether it may be changed."
        )


def sync_folder(folder: int | None) -> None:
    if folder is not None:
        with suppress(OSError):  # not every filesystem syncs folders
            descriptor = os.open(".", LIST_FOLDER, dir_fd=folder)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


@cache
def umask() -> int:
    """Linux shows the mask. Elsewhere it can be read only by setting it, so it is set to the strictest for a moment."""
    try:
        return int(Path("/proc/self/status").read_text().partition("Umask:")[2].split()[0], 8)
    except (OSError, IndexError, ValueError):
        mask = os.umask(0o077)
        os.umask(mask)
        return mask


def finish_in_place(folder: int | None, name: str, tag: str) -> None:
    """Complete an in-place write that a kill cut short, so that recovery finds the change's whole result."""
    with suppress(FileNotFoundError):
        _copy_in_place(folder, _staged(name, tag), name)


def _create(folder: int | None, temp: str, name: str, path: str) -> None:
    try:
        system.rename_without_replacing(folder, temp, name)
    except FileExistsError:
        raise changed_meanwhile(path) from None


def _replace(folder: int | None, temp: str, name: str, tag: str) -> None:
    try:
        system.replace(temp, name, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.EXDEV):  # how the kernel refuses a rename over a bind mount
            raise
        _overwrite(folder, temp, name, tag)


def _would_lose_group(folder: int | None, temp: str, name: str, attributes: Mapping[str, Any]) -> bool:
    """Whether a group that alone may read the file, and that we are not in, can stay only by a write in place."""
    if not is_private_to_group(attributes.get("mode", 0)):
        return False
    old, new = (os.stat(one, dir_fd=folder, follow_symlinks=False) for one in (name, temp))
    is_as_wanted = (stat.S_IMODE(old.st_mode), old.st_gid) == (attributes["mode"], attributes.get("gid"))
    return is_as_wanted and old.st_gid != new.st_gid and old.st_nlink == 1 and os.access(name, os.W_OK, dir_fd=folder)


def _overwrite(folder: int | None, temp: str, name: str, tag: str) -> None:
    staged = _staged(name, tag)
    os.replace(temp, staged, src_dir_fd=folder, dst_dir_fd=folder)
    try:
        sync_folder(folder)
        _copy_in_place(folder, staged, name)
    finally:
        os.unlink(staged, dir_fd=folder)


def _staged(name: str, tag: str) -> str:
    """Where the complete new content waits during an in-place write. Recovery can work this name out again."""
    return beside(name, f".{tag}.whole-{zlib.crc32(os.fsencode(name)):x}{TEMP_SUFFIX}")


def _copy_in_place(folder: int | None, source: str, name: str) -> None:
    with (
        open(system.open_to_read(folder, source, source), "rb") as new,
        open(os.open(name, os.O_WRONLY | NOFOLLOW | BINARY, dir_fd=folder), "wb") as file,
    ):
        old_size, size = os.fstat(file.fileno()).st_size, os.fstat(new.fileno()).st_size
        if size > old_size and sys.platform == "linux":
            try:
                os.posix_fallocate(file.fileno(), 0, size)  # a full disk must fail before the first byte changes
            except OSError:
                file.truncate(old_size)
                raise
        if (mode := os.fstat(file.fileno()).st_mode) & ~os.fstat(new.fileno()).st_mode & SET_ID:
            with suppress(PermissionError):  # then the kernel drops them itself
                os.fchmod(file.fileno(), stat.S_IMODE(mode) & ~SET_ID)
        file.writelines(iter(lambda: new.read(limits.CHUNK_BYTES), b""))
        file.truncate()
        os.fsync(file.fileno())


def append(folder: int | None, name: str, entry: Entry, chunks: Iterable[bytes], may_have_grown: bool) -> None:
    with _opened(folder, name, entry, may_have_grown) as file:
        start, written = None, 0
        try:
            for chunk in chunks:
                rest = memoryview(chunk)
                while rest:
                    count = os.write(file, rest)
                    if start is None:
                        start = os.lseek(file, 0, os.SEEK_CUR) - count
                    rest, written = rest[count:], written + count
            os.fsync(file)
        except BaseException:
            with suppress(OSError):
                if start is not None and os.fstat(file).st_size == start + written:  # No one has written after us.
                    os.ftruncate(file, start)
            raise


def truncate(folder: int | None, name: str, entry: Entry, size: int) -> None:
    with _opened(folder, name, entry, may_have_grown=False) as file:
        os.ftruncate(file, size)
        with suppress(OSError):  # The bytes are gone either way, so to report a failure would be wrong.
            os.fsync(file)


@contextmanager
def _opened(folder: int | None, name: str, entry: Entry, may_have_grown: bool) -> Iterator[int]:
    status = os.stat(name, dir_fd=folder, follow_symlinks=False)
    require_file(entry.path, status)  # Opening a device can act on it.
    require_writable(folder, name, entry)
    file = system.open_to_append(folder, name, entry.path)
    try:
        status = os.fstat(file)
        inode, size, mtime = version_of(status)[:3]
        has_grown = inode == content_version(entry)[0] and size > (entry.size or 0)
        if (inode, size, mtime) != content_version(entry) and not (may_have_grown and has_grown):
            raise changed_meanwhile(entry.path)
        # Another hard link may lie outside the root, and new bytes must not run with the old ones' privileges.
        if status.st_nlink > 1 or status.st_mode & SET_ID:
            raise Unsupported("This file must be replaced, not changed in place.")
        yield file
    finally:
        os.close(file)
