"""A tree in one SQLite file: `vfs-mcp sqlite://tree.db`."""

import errno
import os
import sqlite3
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from vfs_mcp import Backend, BackendMetadata, Entry, LostRace, Unavailable

_TABLE = """CREATE TABLE IF NOT EXISTS items (path TEXT PRIMARY KEY, parent TEXT, kind TEXT, version, mtime, data BLOB);
CREATE INDEX IF NOT EXISTS by_parent ON items (parent)"""
_ENTRY = "path, kind, length(data), version, mtime"


class SqliteBackend(Backend):
    title = "a tree in a SQLite file"

    def __init__(self, url: str) -> None:
        self._file = os.path.abspath(url.removeprefix("sqlite://"))
        super().__init__(f"sqlite://{self._file}")  # the same for every server of this root
        self.metadata = BackendMetadata(open_world=False, extras={"backend": "sqlite"})
        with self._database() as database:
            database.executescript(_TABLE)

    def entry(self, path: str) -> Entry:
        return self._select(path, "NULL")[1]

    def entries(self, path: str) -> list[Entry]:
        with self._database() as database:
            return [Entry(*row) for row in database.execute(f"SELECT {_ENTRY} FROM items WHERE parent = ?", [path])]

    def read(self, path: str, start: int = 0, end: int | None = None) -> tuple[bytes, Entry]:
        data, entry = self._select(path, "data")
        if entry.kind == "directory":
            raise IsADirectoryError(path)
        return data[start:end], entry

    def write(
        self, path: str, chunks: Iterable[bytes], *, replaces: Entry | None, attributes: Mapping[str, Any], tag: str
    ) -> None:
        new = [uuid.uuid4().hex, time.time(), b"".join(chunks)]
        if replaces:
            update = "UPDATE items SET version = ?, mtime = ?, data = ? WHERE path = ? AND version = ?"
            self._change(path, update, [*new, path, replaces.version])
        else:
            self._insert(path, "file", new)

    def remove_file(self, entry: Entry) -> None:
        self._change(entry.path, "DELETE FROM items WHERE path = ? AND version = ?", [entry.path, entry.version])

    def make_folder(self, path: str) -> None:
        self._insert(path, "directory", [None, time.time(), None])

    def remove_folder(self, path: str) -> None:
        if self.entries(path):
            raise OSError(errno.ENOTEMPTY, path)
        self._change(path, "DELETE FROM items WHERE path = ?", [path])

    def _select(self, path: str, column: str) -> tuple[bytes, Entry]:
        if not path:
            return b"", Entry("", "directory")
        with self._database() as database:
            row = database.execute(f"SELECT {column}, {_ENTRY} FROM items WHERE path = ?", [path]).fetchone()
        if row is None:
            raise FileNotFoundError(path)
        return row[0], Entry(*row[1:])

    def _insert(self, path: str, kind: str, rest: list[Any]) -> None:
        row = [path, path.rpartition("/")[0], kind, *rest]
        self._change(path, "INSERT OR IGNORE INTO items VALUES (?, ?, ?, ?, ?, ?)", row)

    def _change(self, path: str, statement: str, values: list[Any]) -> None:
        """The statement holds the precondition, so it changes one row or has lost a race."""
        with self._database() as database:
            if database.execute(statement, values).rowcount != 1:
                raise LostRace(f"'{path}' was changed by another program. Read it again, then retry.")

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        """A connection for each operation, since they come from many threads."""
        try:
            with closing(sqlite3.connect(self._file, timeout=30)) as database, database:
                yield database
        except sqlite3.Error as error:
            raise Unavailable(f"The SQLite file cannot be used ({error}). Check it, then retry.") from None
