"""One log: the changes of a root, or of one of its drafts, kept within its size."""

import json
import os
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from .. import limits
from ..timestamps import timestamp
from . import records
from .blobs import DRAFT, Blobs
from .database import Database, Transaction, in_groups
from .mounted import MountedStores
from .records import Damaged, Header, Intent, Record, Stage
from .rows import Row

_FEW_CHANGES = 100  # Up to here, making room is cheap enough to do at every change.
_DAY = 86_400
_PAGE = 50
# The rows of a small change come with its header. Those of a large one are fetched if they are asked for.
_COLUMNS = "number, id, time, header, status, intent, length(plans), CASE WHEN length(plans) < 4096 THEN plans END"
_PUT = (
    "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (log, number) DO UPDATE SET "
    "status = excluded.status, header = excluded.header, intent = excluded.intent, plans = excluded.plans"
)

Origins = dict[str, str | None]


class History:
    """Reading needs no lock."""

    def __init__(self, database: Database, capacity: int, mounts: MountedStores, draft: str = "") -> None:
        self.database, self.capacity, self.mounts = database, capacity, mounts
        self.log = f"{database.root_id}/{draft}"
        self.blobs = Blobs(database, self.log)

    def of_draft(self, name: str) -> "History":
        return History(self.database, self.capacity, MountedStores(), name)

    def query(self, sql: str, *parameters: Any) -> list[Any]:
        """The query's first parameter is the log."""
        return self.database.query(sql, (self.log, *parameters))

    def newest_first(self) -> Iterator[Record | Damaged]:
        """The finished changes, and the traces of those that were dropped from between them."""
        sql = f"SELECT {_COLUMNS} FROM changes WHERE log = ? AND number < ? ORDER BY number DESC LIMIT {_PAGE}"
        below = 2**62
        while page := self.query(sql, below):
            yield from (self._record(*columns) for columns in page if columns[4] != "pending")
            below = page[-1][0]

    def pending(self) -> list[Record | Damaged]:
        """The changes in progress and those that await recovery, newest first."""
        sql = f"SELECT {_COLUMNS} FROM changes WHERE log = ? AND status = 'pending' ORDER BY number DESC"
        return [self._record(*columns) for columns in self.query(sql)]

    def stages(self, number: int) -> list[Stage]:
        found = self.query("SELECT data FROM stages WHERE log = ? AND number = ? ORDER BY stage", number)
        return [records.unpacked(data, number, records.stage_from) for (data,) in found]

    def size(self) -> int:
        """It may count bytes twice that two changes share."""
        return sum(size for (size,) in self.query("SELECT size FROM logs WHERE log = ?"))

    def spare_what_is_kept(self) -> None:
        """Make the capacity count from what is already there."""
        self.capacity += self.size()

    def origins(self, paths: Collection[str]) -> dict[str, Origins]:
        """For those of these files whose bytes were copied or moved there, where they came from."""
        found = {}
        for marks, names in in_groups([json.dumps(path) for path in paths]):
            for name, data in self.query(f"SELECT name, data FROM origins WHERE log = ? AND name IN ({marks})", *names):
                found[json.loads(name)] = json.loads(data)
        return found

    def transfers(self) -> Iterator[tuple[int, list[str]]]:
        """For each change that copied or moved files, its number and the paths that they went to."""
        for number, data in self.query("SELECT number, data FROM transfers WHERE log = ?"):
            yield number, records.unpacked(data, number, list)

    def record(self, number: int) -> Record | Damaged | None:
        found = self.query(f"SELECT {_COLUMNS} FROM changes WHERE log = ? AND number = ?", number)
        return self._record(*found[0]) if found else None

    # These write, within the caller's transaction.

    def execute(self, transaction: Transaction, sql: str, *parameters: Any) -> list[Any]:
        """The statement's first parameter is the log."""
        return list(transaction.execute(sql, (self.log, *parameters)))

    def delete(self, transaction: Transaction, numbers: Collection[int], *tables: str) -> None:
        """What these tables hold of these changes."""
        keys = [(self.log, number) for number in numbers]
        for table in tables:
            transaction.executemany(f"DELETE FROM {table} WHERE log = ? AND number = ?", keys)

    def count(self, transaction: Transaction, *, last: int = 0, size: int = 0, changes: int = 0) -> None:
        """Add to the log's counts. It makes the log if that is new."""
        transaction.execute(
            "INSERT INTO logs (log, last, size, changes) VALUES (?, ?, ?, ?) ON CONFLICT (log) DO UPDATE SET "
            "last = logs.last + excluded.last, size = logs.size + excluded.size, "
            "changes = logs.changes + excluded.changes",
            (self.log, last, size, changes),
        )

    def put_pending(self, transaction: Transaction, record: Record, intent: Intent) -> None:
        data = records.packed_header(record.header), records.packed_intent(intent)
        self.execute(transaction, _PUT, record.number, record.id, "pending", record.time, *data, None)

    def put_stage(self, transaction: Transaction, record: Record, number: int, stage: Stage) -> None:
        data = records.packed([records.plain_rows(stage.rows), *stage[1:]])
        sql = "INSERT INTO stages VALUES (?, ?, ?, ?) ON CONFLICT (log, number, stage) DO UPDATE SET"
        self.execute(transaction, f"{sql} data = excluded.data", record.number, number, data)

    def put(
        self, transaction: Transaction, record: Record, header: Header, plans: list[list[Row]], is_new: bool = True
    ) -> None:
        """Store a finished change, in place of its pending record if it has one."""
        head, data = records.packed_header(header), records.packed(list(map(records.plain_rows, plans)))
        self.execute(transaction, _PUT, record.number, record.id, "done", record.time, head, None, data)
        self.count(transaction, size=len(head) + len(data) + limits.RECORD_BYTES, changes=1)
        if arrivals := [row.path for rows in plans for row in rows if _brings_bytes(row)]:
            self.execute(transaction, "INSERT INTO transfers VALUES (?, ?, ?)", record.number, records.packed(arrivals))
        if is_new:
            self._note_origins(transaction, plans)

    def new_record(self, transaction: Transaction, header: Header) -> Record:
        """The random part of the id keeps one from a history that was wiped from naming another change."""
        self.count(transaction, last=1)
        [(number,)] = self.execute(transaction, "SELECT last FROM logs WHERE log = ?")
        return Record(number, f"{number}-{os.urandom(2).hex()}", timestamp(), header)

    def _note_origins(self, transaction: Transaction, plans: list[list[Row]]) -> None:
        """They are kept apart from the records, so that they outlast the change that made the copy."""
        now: dict[str, Any] = {}
        for rows in plans:
            now |= {row.old: None for row in rows if row.old and row.before and row.before.origins}
            now |= {row.new: row.after.origins for row in rows if row.new and row.after and row.after.origins}
        named = [(self.log, json.dumps(path), origins) for path, origins in now.items()]
        transaction.executemany("DELETE FROM origins WHERE log = ? AND name = ?", [one[:2] for one in named])
        kept = [(log, name, json.dumps(origins)) for log, name, origins in named if origins]
        transaction.executemany("INSERT INTO origins VALUES (?, ?, ?)", kept)

    def _record(
        self, number: int, id: str, time: str, header: bytes, status: Any, intent: bytes, size: int, plans: bytes | None
    ) -> Record | Damaged:
        try:
            parsed = records.unpacked(header, number, records.header_from)
            plain = None if plans is None else records.unpacked(plans, number, list)  # This shows damage at once.
        except Damaged as error:
            return error
        return Record(number, id, time, parsed, status, partial(self._plans, number, status, plain), intent, size)

    def _plans(self, number: int, status: str, plain: list[Any] | None) -> list[list[Row]]:
        if status == "pending":
            return [stage.rows for stage in self.stages(number)]
        sql = "SELECT plans FROM changes WHERE log = ? AND number = ? AND plans IS NOT NULL"
        for (found,) in [(plain,)] if plain else self.query(sql, number):
            return records.unpacked(found, number, lambda plans: list(map(records.rows_from, plans)))
        return []


def hashes_of(rows: Iterable[Row]) -> tuple[set[str], set[str]]:
    """Those of the bytes without which the rows cannot be undone, and those that serve only diffs and merges."""
    needed: set[str] = set()
    spare: set[str] = set()
    for row in rows:
        if row.before and row.before.kind == "file":
            needed |= row.before.hashes
        if row.after and row.after.kind == "file" and row.edits:
            spare |= row.after.hashes | {state.sha256 for state in (row.before, row.after) if state and state.sha256}
    return needed, spare


def _brings_bytes(row: Row) -> bool:
    had = row.before.origins if row.before and not row.is_move else {}
    return row.after is not None and not row.after.origins.keys() <= had.keys()


class _Kept(NamedTuple):
    number: int
    time: str
    user: str | None
    size: int  # Of its record.
    hashes: list[str]  # Of the bytes that it needs.


def make_room_after(history: History, record: Record) -> int:
    """Give the number of changes dropped. An undo must not drop the change that the next undo is for."""
    counts = [] if record.header.takes_back else history.query("SELECT size, changes FROM logs WHERE log = ?")
    is_over = any(size > history.capacity or changes > limits.HISTORY_CHANGES for size, changes in counts)
    return make_room(history, record.number) if is_over else 0


def make_room(history: History, newest: int) -> int:
    """Bring the log within its size, and give the number of changes dropped.

    In a long history it frees a tenth more than it must, so that it runs rarely.
    """
    with history.database.transaction() as transaction:
        sizes = dict(history.execute(transaction, "SELECT sha256, size FROM blobs WHERE log = ?"))
        uses = history.execute(transaction, "SELECT number, sha256, needed FROM uses WHERE log = ?")
        uses = [(number, sha256, needed) for number, sha256, needed in uses if number != DRAFT and sha256 in sizes]
        changes = _finished_changes(transaction, history, uses)
        room = history.capacity if len(changes) <= _FEW_CHANGES else history.capacity * 9 // 10
        users = Counter(sha256 for _, sha256, needed in uses if needed)
        size = sum(change.size for change in changes.values()) + sum(map(sizes.__getitem__, users))
        too_many = len(changes) - limits.HISTORY_CHANGES * 9 // 10 if len(changes) > limits.HISTORY_CHANGES else 0
        dropped: set[int] = set()
        for change in _in_order_of_going([one for one in changes.values() if one.number < newest], sizes, too_many):
            if size <= room and len(dropped) >= too_many:
                break
            dropped.add(change.number)
            users.subtract(change.hashes)
            size -= change.size + sum(sizes[sha256] for sha256 in change.hashes if not users[sha256])
        # New bytes serve only diffs and merges, so they get what room is left, newest first.
        for number, sha256, _ in sorted(uses, reverse=True):
            if number not in dropped and not users[sha256] and size + sizes[sha256] <= room:
                users[sha256], size = 1, size + sizes[sha256]
        history.blobs.release(transaction, [(number, sha256) for number, sha256, _ in uses if not users[sha256]])
        _drop(transaction, history, dropped, oldest_kept=min(changes.keys() - dropped, default=newest))
        sql = "UPDATE logs SET size = ?, changes = ? WHERE log = ?"
        transaction.execute(sql, (size, len(changes) - len(dropped), history.log))
    history.blobs.remove_unused()
    return len(dropped)


def _finished_changes(transaction: Transaction, history: History, uses: list[tuple[int, str, int]]) -> dict[int, _Kept]:
    sql = "SELECT number, time, header, length(plans) FROM changes WHERE log = ? AND status = 'done' ORDER BY number"
    changes = {}
    for number, when, header, length in history.execute(transaction, sql):
        user = None
        with suppress(Damaged):
            user = records.unpacked(header, number, lambda fields: fields["author"][1])
        changes[number] = _Kept(number, when, user, len(header) + (length or 0) + limits.RECORD_BYTES, [])
    for number, sha256, needed in uses:
        if needed and number in changes:
            changes[number].hashes.append(sha256)
    return changes


def _in_order_of_going(oldest_first: list[_Kept], sizes: dict[str, int], too_many: int) -> Iterator[_Kept]:
    """First what is too many or over a day old. Then the largest change of the user who holds most, again and again."""
    yesterday = timestamp(time.time() - _DAY)
    by_user: dict[str | None, list[tuple[int, _Kept]]] = {}
    for at, change in enumerate(oldest_first):
        if at < too_many or change.time < yesterday:
            yield change
        else:
            size = change.size + sum(map(sizes.__getitem__, change.hashes))
            by_user.setdefault(change.user, []).append((size, change))
    held = Counter({user: sum(size for size, _ in own) for user, own in by_user.items()})
    for own in by_user.values():
        own.sort(key=lambda one: (one[0].bit_length(), -one[1].number))  # Of about one size, the oldest goes first.
    while by_user:
        user = max(by_user, key=held.__getitem__)
        size, change = by_user[user].pop()
        held[user] -= size
        if not by_user[user]:
            del by_user[user]
        yield change


def _drop(transaction: Transaction, history: History, numbers: set[int], oldest_kept: int) -> None:
    """A change that goes from between others leaves its header, so that no undo passes over it in silence."""
    keys = [(history.log, number) for number in numbers]
    transaction.executemany("UPDATE changes SET status = 'dropped', plans = NULL WHERE log = ? AND number = ?", keys)
    history.delete(transaction, numbers, "uses", "transfers")
    history.execute(transaction, "DELETE FROM changes WHERE log = ? AND status = 'dropped' AND number < ?", oldest_kept)
