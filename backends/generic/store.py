"""What the generic backend asks of one kind of driver."""

import errno
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, Any

from vfs_mcp.errors import Unavailable, Unsupported, VfsError
from vfs_mcp.fs.backend import Capabilities
from vfs_mcp.fs.entry import Entry
from vfs_mcp.fs.faults import reason
from vfs_mcp.fs.paths import join, parent_of, show, temp_name

_GRAIN_SECONDS = 3.0  # FAT keeps times to two seconds, SFTP and FTP to one
_SKEW_SECONDS = 86_400.0  # more than a wrong time zone
_SEEN_TIMES = 10_000
_ANSWERS = (FileNotFoundError, NotADirectoryError, IsADirectoryError, FileExistsError, PermissionError)
_ANSWER_CODES = (errno.ELOOP, errno.ENOTEMPTY, errno.EROFS, errno.ENAMETOOLONG, errno.ENOSPC, errno.EDQUOT)


class Store:
    """Bare operations on paths relative to the root. The backend has checked for links, kinds and versions."""

    capabilities = Capabilities(writable=False)
    protocol: str
    remote: bool
    identity: str
    title: str
    spellings: tuple[str, ...] = ()
    homes: tuple[str, ...] = ()  # the root's absolute paths, by which a link may name it; the real one first
    may_hold_links = True
    renames = False  # else `put` goes straight to the final name
    timed_versions = True  # a version is a size and a time, which two different files can share
    writes = "in place, so a reader may see part of one"

    def __init__(self) -> None:
        self._seen: dict[float, float] = {}

    def reach(self) -> Entry:
        """Connect, and describe the root."""
        return self.info("")

    def info(self, path: str) -> Entry:
        raise NotImplementedError

    def listing(self, path: str) -> list[Entry]:
        raise NotImplementedError

    def read(self, entry: Entry, start: int, end: int) -> bytes:
        """A range that is not empty and lies within the file."""
        raise NotImplementedError

    def put(self, path: str, content: IO[bytes], attributes: Mapping[str, Any], replaces: Entry | None) -> None:
        raise NotImplementedError

    def rename(self, old: str, new: str, overwrite: bool) -> None:
        raise NotImplementedError

    def remove(self, path: str) -> None:
        raise NotImplementedError

    def make_folder(self, path: str) -> None:
        raise NotImplementedError

    def remove_folder(self, path: str) -> None:
        raise NotImplementedError

    def readlink(self, path: str) -> str:
        raise Unsupported(f"'{show(path)}' is a link, and this store does not say where it leads. Name its target.")

    def symlink(self, path: str, target: str) -> None:
        raise Unsupported("This store cannot hold links.")

    def chmod(self, path: str, mode: int) -> None:
        raise Unsupported("This store cannot set modes.")

    def chown(self, path: str, uid: int, gid: int) -> None:
        raise Unsupported("This store cannot set owners.")

    def is_also_folder(self, path: str) -> bool:
        """Whether a file's name has others beneath it."""
        return False

    def close(self) -> None:
        pass

    def is_settled(self, entry: Entry) -> bool:
        """Whether any later write would give this entry another version."""
        if not self.timed_versions:
            return entry.version is not None
        if entry.mtime is None:
            return False
        age = time.time() - entry.mtime
        if age > _SKEW_SECONDS:
            return True
        if len(self._seen) > _SEEN_TIMES:
            self._seen.clear()
        # The store's clock may lag ours, so age alone proves nothing. Having seen the time a while ago does.
        now = time.monotonic()
        return min(age, now - self._seen.setdefault(entry.mtime, now)) > _GRAIN_SECONDS

    def replace_in_steps(self, old: str, new: str) -> None:
        """For a store whose rename never overwrites. Recovery's tags do not match the name that holds the old bytes."""
        aside = join(parent_of(new), temp_name("replaced"))
        self.rename(new, aside, False)
        try:
            self.rename(old, new, False)
        except OSError:
            self.rename(aside, new, False)
            raise
        with suppress(OSError):
            self.remove(aside)


@contextmanager
def faults(path: str) -> Iterator[None]:
    """Drivers raise anything, and their messages quote URLs. Only the kind of failure gets past here."""
    try:
        yield
    except VfsError:
        raise
    except Exception as error:
        cause = outage(error)
        if cause is None:
            for kind in _ANSWERS:
                if isinstance(error, kind):
                    raise kind(path) from None
            if isinstance(error, OSError) and error.errno in _ANSWER_CODES:
                raise OSError(error.errno, path) from None
            if isinstance(error, NotImplementedError):
                raise Unsupported(f"This store's driver cannot do that to '{show(path)}'.") from None
        raise unavailable(path, cause or error) from None


def unavailable(path: str, error: BaseException) -> Unavailable:
    why = reason(error) if isinstance(error, OSError) else type(error).__name__
    return Unavailable(f"The store failed on '{show(path)}' ({why}). Retry; if it lasts, tell the user.")


def outage(error: BaseException | None) -> BaseException | None:
    """The lost connection behind an error. Several drivers report one as a missing file."""
    while error:
        status = getattr(error, "status", None)
        if (
            isinstance(error, ConnectionError | TimeoutError | EOFError | socket.gaierror)
            or "Connect" in type(error).__name__
            or "Disconnected" in type(error).__name__
            or (isinstance(status, int) and (status >= 500 or status == 429))
        ):
            return error
        error = error.__cause__
    return None


def is_name(name: str) -> bool:
    return name not in ("", ".", "..") and "/" not in name and "\0" not in name
