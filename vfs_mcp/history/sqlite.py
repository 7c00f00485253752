"""The default database: one SQLite file for each root, with large blobs as files beside it."""

import os
import re
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from .. import host_files, limits
from ..errors import Conflict, Unavailable, VfsError
from ..fs.faults import reason
from .database import FORMAT_VERSION, SCHEMA, Database, Transaction, check_version

FILE_NAME = "history.db"
_SIGNS_OF_USE = (FILE_NAME, "format.json", "drafts")  # A state folder with none of these holds no history.
_WAYS_OUT = "or start the server with --history DIR or --no-history. Reads go on."
# SQLite's write-ahead log needs memory that all users of the file share, which machines on a network cannot do.
_NETWORK_FILESYSTEMS = ("nfs", "cifs", "smb", "9p", "afs", "ceph", "lustre", "gpfs", "fuse.", "virtiofs", "vboxsf")
STALE_SECONDS = 3_600
# The first column of each is the log.
_TABLES = [found[1] for statement in SCHEMA if (found := re.match(r"CREATE TABLE (\w+)", statement))]
_LARGE_BLOBS = "SELECT log, sha256 FROM blobs WHERE data IS NULL"


class SqliteDatabase(Database):
    """With no folder it lies in memory.

    `opening` is called in place of `connect`, so that it can shut out older releases before that, and bring their
    records in afterwards.
    """

    def __init__(self, folder: Path | None, opening: Callable[["SqliteDatabase"], None] | None = None) -> None:
        self.folder = folder
        self.root_id = folder.name if folder else "memory"
        self.place = str(folder or "memory")
        self._file = str(folder / FILE_NAME) if folder else ":memory:"
        self._opening = opening
        self._writing = threading.RLock()
        self._preparing = threading.RLock()
        self._writer: sqlite3.Connection | None = None
        self._reader: sqlite3.Connection | None = None
        self._reading = threading.RLock() if folder else self._writing  # In memory there is one connection.
        self._inode: int | None = None  # Of the file that the connections have open.
        self._is_ready = False
        self._is_durable = True
        self._has_log = False

    def open(self) -> None:
        if self._is_current():
            return
        with self._preparing, _faults():
            if self._is_current() or (self._writer and not self._is_ready):  # The second is `opening` calling back.
                return
            self.close()
            try:
                if self._opening:
                    self._opening(self)
                else:
                    self.connect()
            except BaseException:
                self.close()
                raise
            self._is_ready = True

    def connect(self) -> None:
        """Open the file, and make it and its tables if need be."""
        if self.folder:
            host_files.make_private_folder(self.folder)
            if not os.path.exists(self._file):  # To close any descriptor of the file would end this process's locks.
                os.close(os.open(self._file, os.O_RDONLY | os.O_CREAT, 0o600))
            self._inode = os.stat(self._file).st_ino
            remove_staged(self.folder / "staged", STALE_SECONDS)
        self._writer = writer = self._connection()
        self._reader = None if self.folder else writer
        check_version(version := writer.execute("PRAGMA user_version").fetchone()[0])
        if not version:
            writer.execute("PRAGMA auto_vacuum = FULL")
            if self.folder and not _is_on_a_network(self.folder):
                _retried(lambda: writer.execute("PRAGMA journal_mode = WAL"))
        self._has_log = writer.execute("PRAGMA journal_mode").fetchone()[0] == "wal"
        writer.execute(f"PRAGMA journal_size_limit = {limits.CHUNK_BYTES}")
        writer.execute("PRAGMA synchronous = FULL")
        self._is_durable = True
        if not version:
            with self.transaction():
                if not writer.execute("PRAGMA user_version").fetchone()[0]:
                    for statement in (*SCHEMA, f"PRAGMA user_version = {FORMAT_VERSION}"):
                        writer.execute(statement)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        if not self._is_current():
            if self.folder and not any(os.path.exists(self.folder / name) for name in _SIGNS_OF_USE):
                return []
            self.open()
        with self._reading, _faults():
            self._reader = self._reader or self._connection()
            return self._reader.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self, durable: bool = True) -> Iterator[Transaction]:
        self.open()
        with self._writing, _faults():
            writer = self._writer
            assert writer
            if self._has_log and durable != self._is_durable:  # Without the log, only full syncs keep the file whole.
                writer.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                self._is_durable = durable
            writer.execute("BEGIN IMMEDIATE")
            try:
                yield writer
                self.commit(writer)
            finally:
                if writer.in_transaction:
                    writer.rollback()

    def commit(self, writer: sqlite3.Connection) -> None:
        writer.commit()

    def close(self) -> None:
        with self._writing, self._reading:
            self._is_ready = False
            for connection in filter(None, (self._reader, self._writer)):
                with suppress(sqlite3.Error):
                    connection.close()
            self._reader = self._writer = None

    def staging_folder(self) -> Path | None:
        if self.folder is None:
            return None
        with _faults():
            host_files.make_private_folder(self.folder / "staged")
        return self.folder / "staged"

    def keep_large(self, transaction: Transaction, log: str, files: dict[str, Path]) -> None:
        """Bytes that are there already are replaced, since they may be damaged."""
        folder = self.blob_folder(log)
        is_new = not folder.is_dir()
        host_files.make_private_folder(folder)
        for sha256, file in files.items():
            host_files.replace(file, folder / sha256)
        for one in (folder, *(folder.parents[:3] if is_new else ())):
            host_files.sync_folder(one)

    def read_large(self, log: str, sha256: str, start: int, end: int) -> Iterator[bytes]:
        with _faults(), suppress(FileNotFoundError):
            yield from file_range(self.blob_folder(log) / sha256, start, end)

    def remove_large(self, transaction: Transaction, log: str, hashes: Collection[str]) -> None:
        for sha256 in hashes:
            host_files.remove(self.blob_folder(log) / sha256)

    def scrub(self) -> None:
        if self.folder is None:
            return
        with self.transaction() as transaction:
            remove_staged(self.folder / "staged", 0)
            kept = {self.blob_folder(log) / name for log, name in transaction.execute(_LARGE_BLOBS)}
            for file in {*self.folder.glob("blobs/*"), *self.folder.glob("drafts/*/blobs/*")} - kept:
                host_files.remove(file)
        with self._writing, _faults():
            assert self._writer
            self._writer.execute("VACUUM")
            if self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise sqlite3.OperationalError("database is locked")

    def blob_folder(self, log: str) -> Path:
        assert self.folder
        draft = log.partition("/")[2]
        return self.folder / "drafts" / draft / "blobs" if draft else self.folder / "blobs"

    def _is_current(self) -> bool:
        """To delete the folder erases the history. A connection that stayed open would go on writing to nowhere."""
        if not self._is_ready or self.folder is None:
            return self._is_ready
        try:
            return os.stat(self._file).st_ino == self._inode
        except OSError:
            return False

    def _connection(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._file, limits.DATABASE_SECONDS, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA fullfsync = ON")  # On macOS a plain sync does not outlast a power cut.
        return connection


def file_range(path: Path, start: int, end: int) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        file.seek(start)
        while start < end and (chunk := file.read(min(end - start, limits.CHUNK_BYTES))):
            start += len(chunk)
            yield chunk


def remove_staged(folder: Path, older_than: float) -> None:
    for file in folder.glob("*"):
        with suppress(OSError):
            if time.time() - file.stat().st_mtime >= older_than:
                file.unlink()


def holds_changes(folder: Path) -> bool:
    """It migrates nothing, since the folder is another root's."""
    if not (folder / FILE_NAME).exists():
        return (folder / "changes").exists()
    with closing(SqliteDatabase(folder)) as database:
        return bool(database.query("SELECT 1 FROM changes LIMIT 1"))


def _retried(statement: Callable[[], object]) -> None:
    """SQLite does not wait for another process while it changes the kind of its journal."""
    deadline = time.monotonic() + limits.DATABASE_SECONDS
    while time.monotonic() < deadline:
        with suppress(sqlite3.OperationalError):
            statement()
            return
        time.sleep(0.01)
    statement()


def _is_on_a_network(folder: Path) -> bool:
    try:
        mounts = [line.split()[1:3] for line in Path("/proc/self/mounts").read_text("utf-8", "replace").splitlines()]
    except OSError:
        return str(folder).startswith("\\\\")
    holding = [(len(point), kind) for point, kind in mounts if folder.is_relative_to(point.replace("\\040", " "))]
    return bool(holding) and max(holding)[1].startswith(_NETWORK_FILESYSTEMS)


@contextmanager
def _faults() -> Iterator[None]:
    try:
        yield
    except VfsError:
        raise
    except (OSError, sqlite3.Error) as error:
        raise unusable(error) from None


def unusable(error: OSError | sqlite3.Error) -> Unavailable:
    why = reason(error) if isinstance(error, OSError) else str(error)
    if "locked" in why:
        return Unavailable(
            f"Another program has locked the history's database, {FILE_NAME} in the state folder, so changes are "
            f"refused. Retry. The user can close that program, {_WAYS_OUT}"
        )
    if type(error) is sqlite3.DatabaseError or "no such" in why:
        return Unavailable(
            f"The history's database is damaged ({why}), so changes are refused. The user can move {FILE_NAME} out of "
            f"the root's state folder (`vfs-mcp check` names it), which begins a new history with no drafts, "
            f"{_WAYS_OUT}"
        )
    return Unavailable(
        f"The undo history's state folder cannot be used ({why}), so changes are refused. The user can repair it or "
        f"free space, {_WAYS_OUT}"
    )


def copy_history(source: SqliteDatabase, target: Database) -> int:
    """Copy a root's history and drafts into a shared database, all or nothing. Give the number of its changes."""
    pattern = (f"{target.root_id}/%",)

    def renamed(log: str) -> str:
        return f"{target.root_id}/{log.partition('/')[2]}"

    with source.transaction() as old, target.transaction() as new:
        for table in _TABLES:
            if table != "logs" and list(new.execute(f"SELECT 1 FROM {table} WHERE log LIKE ? LIMIT 1", pattern)):
                raise Conflict(
                    "The database already has changes or drafts of this root, so nothing was copied. Use another "
                    "database, or drop its drafts and run `vfs-mcp forget --all` on it first."
                )
        new.execute("DELETE FROM logs WHERE log LIKE ?", pattern)
        for table in _TABLES:
            for log, *values in old.execute(f"SELECT * FROM {table}"):
                new.execute(f"INSERT INTO {table} VALUES (?{', ?' * len(values)})", (renamed(log), *values))
        for log, sha256 in old.execute("SELECT log, sha256 FROM blobs WHERE data IS NULL"):
            if (file := source.blob_folder(log) / sha256).exists():  # One that is missing here is missing there.
                target.keep_large(new, renamed(log), {sha256: file})
        return sum(count for (count,) in old.execute("SELECT changes FROM logs WHERE log LIKE '%/'"))
