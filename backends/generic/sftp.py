"""A folder on an SFTP server. fsspec's driver follows links, takes a FIFO for a file and never reconnects."""

import errno
import getpass
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, Any

from paramiko import SFTPAttributes, sftp  # type: ignore[import-untyped]

from vfs_mcp import limits
from vfs_mcp.errors import InvalidArgument, Unsupported
from vfs_mcp.fs.backend import Capabilities
from vfs_mcp.fs.entry import Entry, Kind
from vfs_mcp.fs.paths import join, show

from .ssh import Connection, Refused
from .store import Store, is_name

_PACKET = 32 * limits.KIB  # the most that every server takes
_WINDOW = 64 * _PACKET  # in flight at once, as in OpenSSH's own client
_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}


class SftpStore(Store):
    capabilities = Capabilities(links=True, modes=True, owners=True, folder_moves=True)
    remote = True
    renames = True
    writes = "to a temporary name, then renamed"

    def __init__(self, options: Mapping[str, Any], root: str, protocol: str) -> None:
        super().__init__()
        if not options.get("host"):
            raise InvalidArgument(f"Name a server: {protocol}://USER@HOST/PATH.")
        self.protocol, self._root = protocol, root
        self._user = options.get("username") or getpass.getuser()
        self._host, self._port = options["host"], int(options.get("port") or 22)
        self._connection = Connection(options)

    def reach(self) -> Entry:
        self._connection.connect()
        given = self._root
        answer = self._connection.ask("", sftp.CMD_REALPATH, _encode(given or "."))
        answer.get_int()
        self._root = _decode(answer.get_string())
        self.homes = (self._root, given) if given.startswith("/") and ".." not in given.split("/") else (self._root,)
        server = self._host if self._port == 22 else f"{self._host}:{self._port}"
        self.identity = f"sftp://{self._user}@{self._host.lower()}:{self._port}{self._root}"
        self.title = f"the folder '{show(self._root.rpartition('/')[2] or '/')}' on the SFTP server {server}"
        starts = ("", f"{self.protocol}://{server}", f"{self.protocol}://{self._user}@{server}")
        self.spellings = tuple(dict.fromkeys(start + home for start in starts for home in self.homes))
        return self.info("")

    def info(self, path: str) -> Entry:
        return _entry(path, self._connection.ask(path, sftp.CMD_LSTAT, self._full(path)))

    def listing(self, path: str) -> list[Entry]:
        found = []
        with self._handle(path, sftp.CMD_OPENDIR) as handle:
            while (answer := self._connection.ask(path, sftp.CMD_READDIR, handle)) is not None:
                for _ in range(answer.get_int()):
                    name, _ = _decode(answer.get_string()), answer.get_string()
                    entry = _entry(join(path, name), answer)
                    if name not in (".", ".."):
                        found.append(entry if is_name(name) else Entry(entry.path, "unnamable"))
        return found

    def read(self, entry: Entry, start: int, end: int) -> bytes:
        pieces: list[bytes] = []
        with self._handle(entry.path, sftp.CMD_OPEN, sftp.SFTP_FLAG_READ, SFTPAttributes()) as handle:
            while start < end:
                offsets = range(start, min(end, start + _WINDOW), _PACKET)
                requests = [(sftp.CMD_READ, handle, sftp.int64(at), min(_PACKET, end - at)) for at in offsets]
                for answer in self._connection.ask_all(entry.path, requests):
                    if answer is None or not (piece := answer.get_string()):
                        return b"".join(pieces)
                    pieces.append(piece)
                    start += len(piece)
                    if len(piece) < _PACKET:  # a short read leaves a gap before the next answer
                        break
        return b"".join(pieces)

    def put(self, path: str, content: IO[bytes], attributes: Mapping[str, Any], replaces: Entry | None) -> None:
        ask = self._connection.ask
        if replaces and replaces.kind == "file":  # a rename would get round the file's mode
            with suppress(FileNotFoundError, Refused):
                self._open_for_writing(replaces.path)
        flags = sftp.SFTP_FLAG_WRITE | sftp.SFTP_FLAG_CREATE | sftp.SFTP_FLAG_EXCL
        first = _attributes(st_mode=0o600 if "mode" in attributes else None)
        with self._handle(path, sftp.CMD_OPEN, flags, first) as handle:
            size = 0
            while data := content.read(_WINDOW):
                starts = range(0, len(data), _PACKET)
                writes = [(sftp.CMD_WRITE, handle, sftp.int64(size + at), data[at : at + _PACKET]) for at in starts]
                self._connection.ask_all(path, writes)
                size += len(data)
            wanted = []
            if "uid" in attributes and "gid" in attributes:
                wanted.append(_attributes(st_uid=attributes["uid"], st_gid=attributes["gid"]))
            if "mode" in attributes:
                wanted.append(_attributes(st_mode=attributes["mode"]))
            if replaces and replaces.size == size and replaces.mtime is not None:
                # Within one second the two files would share a version, so this one is dated a second later.
                mtime = _entry(path, ask(path, sftp.CMD_FSTAT, handle)).mtime
                if mtime is not None and 0 <= replaces.mtime - mtime < 60:
                    wanted.append(_attributes(st_atime=mtime, st_mtime=replaces.mtime + 1))
            for one in wanted:
                with suppress(PermissionError, Unsupported, Refused):  # only root gives files away
                    ask(path, sftp.CMD_FSETSTAT, handle, one)
            with suppress(Unsupported, PermissionError):
                ask(path, sftp.CMD_EXTENDED, "fsync@openssh.com", handle)

    def rename(self, old: str, new: str, overwrite: bool) -> None:
        names = self._full(old), self._full(new)
        if overwrite:
            try:
                self._connection.ask(new, sftp.CMD_EXTENDED, "posix-rename@openssh.com", *names)
            except Unsupported:
                self.replace_in_steps(old, new)
            return
        try:
            self._connection.ask(new, sftp.CMD_RENAME, *names)
        except Refused:
            with suppress(FileNotFoundError):
                self.info(new)
                raise FileExistsError(new) from None
            raise OSError(errno.EXDEV, new) from None  # the one cause that is left, short of a failing disk

    def remove(self, path: str) -> None:
        self._connection.ask(path, sftp.CMD_REMOVE, self._full(path))

    def make_folder(self, path: str) -> None:
        self._connection.ask(path, sftp.CMD_MKDIR, self._full(path), _attributes(st_mode=0o777))

    def remove_folder(self, path: str) -> None:
        self._connection.ask(path, sftp.CMD_RMDIR, self._full(path))

    def readlink(self, path: str) -> str:
        answer = self._connection.ask(path, sftp.CMD_READLINK, self._full(path))
        answer.get_int()
        return _decode(answer.get_string())

    def symlink(self, path: str, target: str) -> None:
        with self._connection.held(path):
            # OpenSSH swapped the two arguments, and other servers may or may not: a wrong guess writes at the target.
            if not self._connection.is_openssh:
                raise Unsupported("Links can be made only on OpenSSH servers.")
            self._connection.ask(path, sftp.CMD_SYMLINK, _encode(target), self._full(path))

    def chmod(self, path: str, mode: int) -> None:
        self._connection.ask(path, sftp.CMD_SETSTAT, self._full(path), _attributes(st_mode=mode))

    def chown(self, path: str, uid: int, gid: int) -> None:
        self._connection.ask(path, sftp.CMD_SETSTAT, self._full(path), _attributes(st_uid=uid, st_gid=gid))

    def close(self) -> None:
        self._connection.close()

    def _open_for_writing(self, path: str) -> None:
        with self._handle(path, sftp.CMD_OPEN, sftp.SFTP_FLAG_WRITE, SFTPAttributes()):
            pass

    @contextmanager
    def _handle(self, path: str, command: int, *arguments: Any) -> Iterator[bytes]:
        with self._connection.held(path):
            handle = self._connection.ask(path, command, self._full(path), *arguments).get_binary()
            try:
                yield handle
            except BaseException:
                with suppress(OSError):
                    self._connection.ask(path, sftp.CMD_CLOSE, handle)
                raise
            self._connection.ask(path, sftp.CMD_CLOSE, handle)

    def _full(self, path: str) -> bytes:
        if "\\" in path and self._root[2:3] == ":":  # /C:/Users, where a backslash is a separator
            raise Unsupported(f"A Windows server would read '{show(path)}' as another name. Choose another.")
        return _encode(f"{self._root.rstrip('/')}/{path}" if path else self._root)


def _entry(path: str, answer: Any) -> Entry:
    found = SFTPAttributes._from_msg(answer)
    kind = _KINDS.get(stat.S_IFMT(found.st_mode or 0), "other")
    return Entry(
        path,
        kind,
        found.st_size,
        None if kind == "directory" else (found.st_size, found.st_mtime),
        found.st_mtime,
        found.st_atime,
        mode=None if found.st_mode is None else stat.S_IMODE(found.st_mode),
        uid=found.st_uid,
        gid=found.st_gid,
    )


def _attributes(**values: float | None) -> Any:
    attributes = SFTPAttributes()
    vars(attributes).update(values)
    return attributes


def _encode(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def _decode(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")
