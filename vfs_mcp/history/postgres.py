"""A database that servers on several machines share.

A process has one **session**, which holds all its locks and makes all its transactions. So a change that has lost its
locks cannot record anything either. The session is not made again until every change that had a lock in it has ended.
"""

import json
import os
import re
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from .. import host_files, limits
from ..errors import InvalidArgument, Unavailable
from ..settings import DatabaseUrl
from .database import FORMAT_VERSION, SCHEMA, SharedDatabase, Transaction, check_version, lock_key
from .sqlite import STALE_SECONDS, remove_staged

Connection = psycopg.Connection[Any]

# Each side gives the other up after 15 s of silence, so a machine that vanishes loses its locks in time.
_CLIENT = {"keepalives_idle": 6, "keepalives_interval": 3, "keepalives_count": 3, "tcp_user_timeout": 15_000}
_SERVER = {
    "tcp_keepalives_idle": 6,
    "tcp_keepalives_interval": 3,
    "tcp_keepalives_count": 3,
    "tcp_user_timeout": 15_000,
    "search_path": "vfs_mcp",
    # A server that is paused in a transaction would keep all other writers waiting.
    "idle_in_transaction_session_timeout": int(limits.DATABASE_SECONDS * 1000),
    "lock_timeout": int(limits.DATABASE_SECONDS * 2000),
}
_OWN_TABLES = (
    "CREATE TABLE format (version BIGINT NOT NULL)",
    "CREATE TABLE large_blobs (log TEXT, sha256 TEXT, file TEXT NOT NULL, PRIMARY KEY (log, sha256))",
    "CREATE TABLE parts (file TEXT, start BIGINT, data BYTEA NOT NULL, PRIMARY KEY (file, start))",
)
# A row whose key has no slash is no log. It says which store a root's id stands for, so that its work can be found.
_NAME_THE_ROOT = "INSERT INTO logs (log, last, size, changes, mounts) VALUES (?, 0, 0, 0, ?) ON CONFLICT DO NOTHING"
_PART_BYTES = limits.MIB
_FILE = "(SELECT file FROM large_blobs WHERE log = ? AND sha256 = ?)"


class _Batch:
    """A transaction whose statements wait until one of them needs an answer, which saves most round trips."""

    def __init__(self, connection: Connection, root_id: str) -> None:
        self.connection = connection
        self._waiting = [f"SELECT pg_advisory_xact_lock({lock_key('writer', root_id)})"]
        self._size = 0
        self._has_begun = False

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> list[Any]:
        self._waiting.append(statement := with_values(self.connection, sql, parameters))
        self._size += len(statement)
        has_answer = sql.startswith("SELECT") or "RETURNING" in sql
        return self.send() if has_answer or self._size > _PART_BYTES else []

    def executemany(self, sql: str, parameters: Iterable[Sequence[Any]], /) -> None:
        for values in parameters:
            self.execute(sql, values)

    def send(self, *last: str) -> list[Any]:
        statements, self._waiting, self._size = [*self._waiting, *last], [], 0
        return self._run(statements)

    def commit(self) -> None:
        try:
            self.send("COMMIT")
        except psycopg.Error:
            if not self.connection.closed:
                raise
            raise Unavailable(
                "The connection to the history's database was lost as this was recorded, so it may or may not be done. "
                "Read the files before you retry."
            ) from None

    def add_part(self, file: str, start: int, data: bytes) -> None:
        """It goes ahead of the waiting statements, so other servers' writers do not wait for a long upload."""
        if not self._has_begun:
            self._run([])
        psycopg.Cursor(self.connection).execute("INSERT INTO parts VALUES (%s, %s, %b)", (file, start, data))

    def _run(self, statements: list[str]) -> list[Any]:
        begin = [] if self._has_begun else ["BEGIN ISOLATION LEVEL READ COMMITTED"]
        self._has_begun = True
        return rows_of(self.connection, ";".join([*begin, *statements]))


class PostgresDatabase(SharedDatabase):
    def __init__(self, url: DatabaseUrl, root_id: str, identity: str, staging: Path) -> None:
        self.root_id, self.place = root_id, str(url)
        self._url, self._identity, self._staging = url, identity, staging
        self._has_tables = False
        self._writing = threading.RLock()
        self._session: Connection | None = None
        self._holders: set[object] = set()  # Those that have locks in the session.
        self._reading = threading.Semaphore(limits.DATABASE_READERS)
        self._readers: list[Connection] = []

    def open(self) -> None:
        if self._has_tables:
            return
        with self._writing, faults():
            session = self._live_session()
            remove_staged(self._staging, STALE_SECONDS)
            if _version(session) < FORMAT_VERSION:
                _make_tables(session)
            self._has_tables = True

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._reader() as reader:
            self._has_tables = self._has_tables or _version(reader) == FORMAT_VERSION
            return rows_of(reader, with_values(reader, sql, parameters)) if self._has_tables else []

    @contextmanager
    def transaction(self, durable: bool = True) -> Iterator[Transaction]:
        """All are durable, since the database can crash while the machine that would believe the notes runs on."""
        self.open()
        with self._writing, faults():
            batch = _Batch(session := self._live_session(), self.root_id)
            try:
                batch.execute(_NAME_THE_ROOT, (self.root_id, json.dumps({"": self._identity})))
                yield batch
                batch.commit()
            except BaseException:
                with suppress(psycopg.Error):
                    session.rollback()
                raise

    def run_locking(self, holder: object, sql: str) -> list[Any]:
        with self._writing, faults():
            session = self._live_session()
            self._holders.add(holder)
            try:
                return rows_of(session, sql)
            except BaseException:
                session.close()  # Nobody can tell which locks the statement took before it failed.
                raise

    def forget_holder(self, holder: object) -> None:
        self._holders.discard(holder)

    def require_locks(self) -> None:
        with self._writing, faults():
            if self._holders:
                rows_of(self._live_session(), "SELECT 1")

    def close(self) -> None:
        with self._writing:
            connections = [*self._readers, self._session]
            self._readers, self._session, self._has_tables = [], None, False
            for connection in filter(None, connections):
                connection.close()

    def staging_folder(self) -> Path:
        try:
            host_files.make_private_folder(self._staging)
        except OSError as error:
            raise Unavailable(
                f"Large files wait in the state folder on their way to the database, and it cannot be used "
                f"({error.strerror}). Tell the user to set XDG_STATE_HOME to a folder that can be written."
            ) from None
        return self._staging

    def keep_large(self, transaction: Transaction, log: str, files: dict[str, Path]) -> None:
        assert isinstance(transaction, _Batch)
        names = {sha256: os.urandom(16).hex() for sha256 in files}
        for sha256, path in files.items():
            with open(path, "rb") as file:
                while data := file.read(_PART_BYTES):
                    transaction.add_part(names[sha256], file.tell() - len(data), data)
        self.remove_large(transaction, log, files)
        transaction.executemany("INSERT INTO large_blobs VALUES (?, ?, ?)", [(log, *one) for one in names.items()])

    def read_large(self, log: str, sha256: str, start: int, end: int) -> Iterator[bytes]:
        for at in range(start - start % _PART_BYTES, end, _PART_BYTES):
            found = self.query(f"SELECT data FROM parts WHERE file = {_FILE} AND start = ?", (log, sha256, at))
            if not found:
                return
            yield found[0][0][max(start - at, 0) : end - at]

    def remove_large(self, transaction: Transaction, log: str, hashes: Collection[str]) -> None:
        keys = [(log, sha256) for sha256 in hashes]
        transaction.executemany(f"DELETE FROM parts WHERE file = {_FILE}", keys)
        transaction.executemany("DELETE FROM large_blobs WHERE log = ? AND sha256 = ?", keys)

    def scrub(self) -> None:
        """The database's own log and backups keep deleted bytes for as long as its operator has chosen."""
        remove_staged(self._staging, 0)
        with faults(), closing(self._connection()) as connection:
            for (table,) in rows_of(connection, "SELECT tablename FROM pg_tables WHERE schemaname = 'vfs_mcp'"):
                rows_of(connection, f'VACUUM "{table}"')

    def _live_session(self) -> Connection:
        if self._session is None or not is_open(self._session):
            if self._holders:
                raise Unavailable("The connection to the history's database was lost, and its locks with it. Retry.")
            self._session = self._connection()
        return self._session

    @contextmanager
    def _reader(self) -> Iterator[Connection]:
        with self._reading, faults():
            reader = None
            with suppress(IndexError):
                while reader is None:
                    reader = found if is_open(found := self._readers.pop()) else None
            reader = reader or self._connection()
            try:
                yield reader
            finally:
                self._readers.append(reader)

    def _connection(self) -> Connection:
        connection = _connect(self._url)
        try:
            if _pid(connection) != connection.info.backend_pid:  # Something stands between us and the server.
                _require_own_session(connection, self._url)
            rows_of(connection, ";".join(f"SET {name} = {value}" for name, value in _SERVER.items()))
            # The database may have been upgraded, or replaced by an empty one, while it was away.
            self._has_tables = _version(connection) == FORMAT_VERSION
        except BaseException:
            connection.close()
            raise
        return connection


def _version(connection: Connection) -> int:
    """It is 0 before the first use. A newer one is refused."""
    if not rows_of(connection, "SELECT 1 FROM pg_tables WHERE schemaname = 'vfs_mcp' AND tablename = 'format'"):
        return 0
    [(version,)] = rows_of(connection, "SELECT coalesce(max(version), 0) FROM vfs_mcp.format")
    check_version(version)
    return int(version)


def _make_tables(connection: Connection) -> None:
    """Servers that start at once take turns. An operator may have made the schema for a role that could not."""
    with connection.transaction():
        rows_of(connection, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        rows_of(connection, f"SELECT pg_advisory_xact_lock({lock_key('tables')})")
        if _version(connection) == FORMAT_VERSION:
            return
        if not rows_of(connection, "SELECT 1 FROM pg_namespace WHERE nspname = 'vfs_mcp'"):
            rows_of(connection, "CREATE SCHEMA vfs_mcp")
        rows_of(connection, ";".join([*SCHEMA, *_OWN_TABLES, f"INSERT INTO format VALUES ({FORMAT_VERSION})"]))


def is_open(connection: Connection) -> bool:
    """It sends nothing. A server that ends a connection says why and then hangs up, which takes two reads to see."""
    try:
        connection.pgconn.consume_input()
        connection.pgconn.consume_input()
    except psycopg.Error:
        connection.close()
    return not connection.closed


def with_values(connection: Connection, sql: str, parameters: Sequence[Any]) -> str:
    """The driver quotes the values, so that several statements can travel as one."""
    return psycopg.ClientCursor(connection).mogrify(sql.replace("%", "%%").replace("?", "%s"), tuple(parameters))


def rows_of(connection: Connection, statements: str) -> list[Any]:
    """Those of the last statement."""
    cursor = connection.execute(statements).set_result(-1)
    return [] if cursor.rownumber is None else cursor.fetchall()


@contextmanager
def faults() -> Iterator[None]:
    """Put failures in words that name the way out and never the password."""
    try:
        yield
    except psycopg.Error as error:
        why = " ".join((error.diag.message_primary or str(error).partition("\n")[0]).split())
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            what, advice = "gives this role too few rights", "The user must let it create, or own, the schema vfs_mcp."
        elif isinstance(error, psycopg.errors.LockNotAvailable):
            what, advice = "is kept busy by another program", "Retry."
        elif re.search("FATAL: .*(authentication failed|does not exist|pg_hba)|no password supplied", why):
            what, advice = "refuses this sign-in", "The user must correct --history, or the password."
        elif isinstance(error, psycopg.OperationalError):
            what, advice = "cannot be reached", "Retry, or tell the user. Reads outside a draft go on."
        else:
            what, advice = "cannot be used", "Tell the user. Reads outside a draft go on."
        raise Unavailable(f"The history's database {what} ({why}), so changes are refused. {advice}") from None


def _connect(url: DatabaseUrl) -> Connection:
    try:
        given = conninfo_to_dict(url.with_password)
    except (psycopg.Error, ValueError):  # The driver's words may quote the password.
        raise InvalidArgument(
            "The URL of --history is not valid. Write postgresql://USER@HOST:PORT/DATABASE, with libpq's parameters "
            "only, and give the password in PGPASSWORD or percent-encode it."
        ) from None
    options: dict[str, Any] = _CLIENT | {"fallback_application_name": "vfs-mcp"}
    if "PGCONNECT_TIMEOUT" not in os.environ:
        options["connect_timeout"] = limits.DATABASE_CONNECT_SECONDS
    options |= given | {"client_encoding": "UTF8"}
    return psycopg.connect(autocommit=True, prepare_threshold=None, **options)


def _require_own_session(connection: Connection, url: DatabaseUrl) -> None:
    """A pooler in transaction mode lends our server process to the next client, or gives us another."""
    ours = _pid(connection)
    with closing(_connect(url)) as other, other.transaction():
        is_own = _pid(other) != ours and _pid(connection) == ours
    if not is_own:
        raise Unavailable(
            "The history's database is behind a pooler in transaction mode, where locks do not hold, so changes are "
            "refused. The user must connect directly, or set the pooler to session mode."
        )


def _pid(connection: Connection) -> int:
    return int(rows_of(connection, "SELECT pg_backend_pid()")[0][0])
