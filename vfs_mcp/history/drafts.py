"""A draft as it is stored: one change set that has not been committed, beside a log of the changes that made it."""

import json
import os
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from ..errors import Unavailable
from ..timestamps import timestamp
from . import records
from .blobs import DRAFT
from .database import Database, Transaction
from .records import Damaged, DraftUpdate
from .rows import ChangeSet, Row, folder_of
from .store import History


class Revision(ChangeSet):
    """The draft's rows at one moment, with the indexes that spare a listing from looking through them."""

    @cached_property
    def arriving(self) -> dict[str, set[str]]:
        """By a folder's key, those of the rows that end in it, and of the folders in it that lead to such rows."""
        return _by_folder([*self.by_new, *self.filled_folders])

    @cached_property
    def departing(self) -> dict[str, set[str]]:
        """By the key of a folder of the root, those of its entries that have a row."""
        return _by_folder(self.by_old)

    @cached_property
    def has_links(self) -> bool:
        return any(state and state.kind == "link" for row in self.rows for state in (row.before, row.after))


def _by_folder(keys: Iterable[str]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for key in keys:
        found.setdefault(folder_of(key), set()).add(key)
    return found


class StoredDraft(NamedTuple):
    changes: Revision
    revision: str | None = None  # It is new after every update.
    changed: str | None = None
    mounts: dict[str, str] = {}  # noqa: RUF012 (By the name of each mount that it has changed, the store's identity.)


def names(database: Database, with_changes: bool = False) -> list[str]:
    prefix = f"{database.root_id}/"
    logs = database.query(f"SELECT DISTINCT log FROM {'draft_rows' if with_changes else 'logs'}")
    return sorted(log.removeprefix(prefix) for (log,) in logs if log.startswith(prefix) and log != prefix)


def load(history: History, known: StoredDraft | None = None) -> StoredDraft:
    """The draft as it is now. That is `known` itself if nothing has changed since it was loaded."""
    while True:
        found = history.query("SELECT revision, changed, mounts FROM logs WHERE log = ?")
        revision, changed, mounts = found[0] if found else (None, None, None)
        if known and known.revision == revision:
            return known
        stored = history.query("SELECT data FROM draft_rows WHERE log = ?")
        try:
            rows = [row for (data,) in stored for row in records.unpacked(data, DRAFT, records.rows_from)]
        except Damaged:
            name = history.log.partition("/")[2]
            raise Unavailable(
                f"The record of the draft '{name}' is damaged. The owner can start again with "
                f"`vfs-mcp draft drop --draft {name}`."
            ) from None
        known = StoredDraft(Revision(rows), revision, changed, json.loads(mounts or "{}"))  # The loop checks it.


def update(transaction: Transaction, history: History, update: DraftUpdate, by_owner: bool = True) -> str:
    """Give the new revision. A draft that its owner empties has nothing left to undo, so its changes go too."""
    log, revision = history.log, os.urandom(8).hex()
    history.count(transaction)
    transaction.execute("UPDATE logs SET revision = ?, changed = ? WHERE log = ?", (revision, timestamp(), log))
    gone = [(log, _name_of(row)) for row in update.removed]
    transaction.executemany("DELETE FROM draft_rows WHERE log = ? AND name = ?", gone)
    added = [(log, _name_of(row), records.packed(records.plain_rows([row]))) for row in update.added]
    transaction.executemany("INSERT INTO draft_rows VALUES (?, ?, ?)", added)
    history.blobs.use(transaction, DRAFT, hashes_of(update.added))
    if by_owner and not history.execute(transaction, "SELECT 1 FROM draft_rows WHERE log = ? LIMIT 1"):
        clear(transaction, history)
    return revision


def clear(transaction: Transaction, history: History) -> None:
    """It reads nothing, so a damaged draft can be dropped. `Blobs.remove_unused` then frees the bytes."""
    for table in ("draft_rows", "changes", "uses", "origins", "transfers", "runs"):
        history.execute(transaction, f"DELETE FROM {table} WHERE log = ?")
    # The messages that are waiting stay, since they may say why the draft was dropped.
    history.execute(transaction, "DELETE FROM reviews WHERE log = ? AND waiting = 0")
    sql = "UPDATE logs SET last = 0, size = 0, changes = 0, revision = ?, mounts = NULL WHERE log = ?"
    transaction.execute(sql, (os.urandom(8).hex(), history.log))


def set_mounts(transaction: Transaction, history: History, mounts: dict[str, str]) -> None:
    transaction.execute("UPDATE logs SET mounts = ? WHERE log = ?", (json.dumps(mounts), history.log))


def hashes_of(rows: Iterable[Row]) -> set[str]:
    """Those of the draft's own bytes, and of the root's that its edits began from, which a merge needs."""
    edits = (row for row in rows if row.after and row.edits)
    return {sha256 for row in edits for state in (row.before, row.after) if state for sha256 in state.hashes}


def _name_of(row: Row) -> str:
    return json.dumps([row.old, row.new])
