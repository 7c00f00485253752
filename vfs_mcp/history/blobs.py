"""The bytes that a log keeps, once for each distinct content, and what each is kept for."""

import hashlib
import os
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from .. import host_files, limits
from .database import Database, Transaction, in_groups
from .records import Damaged
from .sqlite import file_range, unusable

DRAFT = 0  # In the table `uses`, this number stands for the rows of the draft itself.


class _Staged(NamedTuple):
    size: int
    data: bytes | Path


class Blobs:
    def __init__(self, database: Database, log: str) -> None:
        self._database, self._log = database, log

    def chunks(self, sha256: str) -> Iterator[bytes]:
        """It raises at the end if they are not what was stored, which stops a write from landing."""
        return verified(self.range(sha256), sha256)

    def range(self, sha256: str, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        """Nothing checks these. They stop early if the blob is missing."""
        found = self._database.query("SELECT size, data FROM blobs WHERE log = ? AND sha256 = ?", (self._log, sha256))
        for size, data in found:
            if data is None:
                yield from self._database.read_large(self._log, sha256, start, size if end is None else min(end, size))
            else:
                yield bytes(data)[start:end]

    def sizes(self, hashes: Collection[str]) -> dict[str, int]:
        """Of those that are there."""
        sql = "SELECT sha256, size FROM blobs WHERE log = ? AND sha256 IN ({})"
        groups = (self._database.query(sql.format(marks), (self._log, *some)) for marks, some in in_groups(hashes))
        return dict(chain.from_iterable(groups))

    def use(self, transaction: Transaction, number: int, needed: set[str], spare: Collection[str] = ()) -> None:
        """Undo cannot do without the `needed` bytes. The `spare` ones serve only diffs and merges."""
        transaction.executemany(
            "INSERT INTO uses VALUES (?, ?, ?, ?) ON CONFLICT (log, number, sha256) DO UPDATE SET needed = 1 "
            "WHERE excluded.needed = 1",
            [(self._log, number, sha256, int(sha256 in needed)) for sha256 in needed.union(spare)],
        )

    def release(self, transaction: Transaction, uses: Iterable[tuple[int, str]]) -> None:
        """End these uses, each given by a number and a hash."""
        sql = "DELETE FROM uses WHERE log = ? AND number = ? AND sha256 = ?"
        transaction.executemany(sql, [(self._log, *use) for use in uses])

    def remove_unused(self, among: Collection[str] | None = None) -> None:
        """It takes a transaction of its own, after the one that ended the uses, since files cannot be rolled back."""
        sql = (
            "SELECT sha256, data IS NULL FROM blobs WHERE log = ? AND NOT EXISTS "
            "(SELECT 1 FROM uses WHERE uses.log = blobs.log AND uses.sha256 = blobs.sha256)"
        )
        queries = [(f"{sql} AND sha256 IN ({marks})", some) for marks, some in in_groups(among or ())]
        with self._database.transaction(durable=False) as transaction:
            for one, values in [(sql, [])] if among is None else queries:
                unused = list(transaction.execute(one, (self._log, *values)))
                doomed = [(self._log, sha256) for sha256, _ in unused]
                transaction.executemany("DELETE FROM blobs WHERE log = ? AND sha256 = ?", doomed)
                self._database.remove_large(transaction, self._log, [sha256 for sha256, large in unused if large])


class Staging:
    """Bytes on their way into a log: small ones in memory, the others in files. Several threads may add to it."""

    def __init__(self, database: Database, log: str) -> None:
        self._database, self._log = database, log
        self.staged: dict[str, _Staged] = {}
        self._in_memory = 0
        self._mutex = threading.Lock()

    def add(self, chunks: Iterable[bytes]) -> tuple[str, int]:
        """Give their hash and their number. An error that `chunks` raises passes through as it is."""
        stream, head, size = iter(chunks), [], 0
        room = min(limits.INLINE_BYTES, limits.STAGED_BYTES - self._in_memory)
        for chunk in stream:
            head.append(chunk)
            size += len(chunk)
            if size > room and (folder := self._database.staging_folder()):
                sha256, staged = _written(folder / os.urandom(8).hex(), chain(head, stream))
                break
        else:
            data = b"".join(head)
            sha256, staged = hashlib.sha256(data).hexdigest(), _Staged(size, data)
        with self._mutex:
            if self.staged.setdefault(sha256, staged) is not staged:
                _discard(staged.data)
            elif isinstance(staged.data, bytes):
                self._in_memory += staged.size
        return sha256, staged.size

    def range(self, sha256: str, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        size, data = self.staged[sha256]
        end = size if end is None else end
        return iter([data[start:end]]) if isinstance(data, bytes) else file_range(data, start, end)

    def store(self, transaction: Transaction, wanted: Collection[str]) -> int:
        """Put those that are wanted into the log, and give their size. Bytes that are there may be damaged, so go."""
        chosen = {sha256: one for sha256, one in self.staged.items() if sha256 in wanted}
        if files := {sha256: one.data for sha256, one in chosen.items() if isinstance(one.data, Path)}:
            self._database.keep_large(transaction, self._log, files)
        transaction.executemany(
            "INSERT INTO blobs VALUES (?, ?, ?, ?) ON CONFLICT (log, sha256) DO UPDATE SET data = excluded.data",
            [(self._log, sha256, one.size, None if sha256 in files else one.data) for sha256, one in chosen.items()],
        )
        return sum(one.size for one in chosen.values())

    def clear(self) -> None:
        staged, self.staged, self._in_memory = self.staged, {}, 0
        for one in staged.values():
            _discard(one.data)


def verified(chunks: Iterable[bytes], sha256: str) -> Iterator[bytes]:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
        yield chunk
    if digest.hexdigest() != sha256:
        raise Damaged("The stored copy of a file is damaged or missing.")


def _written(file: Path, chunks: Iterable[bytes]) -> tuple[str, _Staged]:
    digest, size, is_reading = hashlib.sha256(), 0, False
    try:
        with open(file, "xb", opener=host_files.open_private) as opened:
            is_reading = True
            for chunk in chunks:
                is_reading = False
                digest.update(chunk)
                size += opened.write(chunk)
                is_reading = True
            is_reading = False
            opened.flush()
            os.fsync(opened.fileno())
    except BaseException as error:
        _discard(file)
        if isinstance(error, OSError) and not is_reading:
            raise unusable(error) from None
        raise
    return digest.hexdigest(), _Staged(size, file)


def _discard(data: bytes | Path) -> None:
    if isinstance(data, Path):
        with suppress(OSError):
            data.unlink()
