"""A change inside a draft. Its plans are composed into the draft's change set, which is stored in one transaction.

The store beneath is only read. So there is nothing to roll back, and nothing to recover after a kill.
"""

from contextlib import suppress
from typing import TypeVar

from ...changes.attempt import Attempt
from ...changes.commit import Changes, Proposal
from ...changes.locks import AdvisoryLock, Lock, Locks, OuterLock, StoreLock
from ...changes.plan import Plan
from ...changes.recovery import Recovered, Rollback, as_taken
from ...changes.tree import Stored
from ...errors import Unavailable, VfsError
from ...fs.backend import Backend
from ...fs.rooted import RootedFileSystem
from ...history import drafts
from ...history.blobs import DRAFT
from ...history.database import SharedDatabase
from ...history.drafts import StoredDraft
from ...history.journal import Journal
from ...history.records import DraftUpdate, Header, Record
from ...history.rows import ChangeSet, Row
from ...history.store import History, hashes_of, make_room_after
from ...progress import CallProgress
from ..archives.layer import Archives
from ..mounts.mount import Unreachable
from .revising import Reviser
from .store import DraftStore
from .view import DraftView

T = TypeVar("T")


class DraftChanges(Changes):
    """A draft has a lock and a log of its own, so its changes never wait for the root's. They take turns."""

    def __init__(self, store: DraftStore, keeps_history: bool) -> None:
        locks = Locks([("", lock) for lock in _locks_of(store)], by_path=False)
        self._view = DraftView(store, store.root.rules)
        fs = RootedFileSystem(self._view, store.root.rules)
        super().__init__(fs, store.history if keeps_history else None, locks)
        self.store = store

    @property
    def stored(self) -> Stored:
        return self.store.own_or_lent

    def begin(
        self, view: RootedFileSystem, history: History | None, proposal: Proposal[T], progress: CallProgress, lock: Lock
    ) -> Attempt:
        if is_being_applied(self.store):
            raise Unavailable(
                f"An apply of the draft '{self.store.name}' was cut short, so the draft cannot be changed yet. Ask the "
                "owner to run `vfs-mcp draft list`, which clears that up."
            )
        self.store.create()
        drafted = view.backend.inner if isinstance(view.backend, Archives) else view.backend
        assert isinstance(drafted, DraftView)
        return DraftAttempt(drafted, view, proposal.header, progress, keeps_history=history is not None)

    def recover_journal(self, journal: Journal) -> Recovered | None:
        """Only a draft that came from format 1 can hold half a change. It is rolled back unless it is whole."""
        assert journal.record
        stages, record = journal.stages, journal.record
        last = stages[-1]
        if last.plans_to_come == 0 and as_taken(self._fs, self.stored, last.rows) == last.rows:
            journal.close([stage.rows for stage in stages])
            return Recovered(record.id, stands=True)
        header = Header("recovery", journal.header.author, recovers=record.id)
        attempt = DraftAttempt(self._view, self._fs, header, CallProgress(), keeps_history=True)

        class IntoDraft(Rollback):
            def carry_out(self, plan: Plan) -> bool:
                return bool(plan.rows) and not attempt.carry_out(plan, 0)

        rollback = IntoDraft(self._fs, self.stored, record.id)
        for stage in reversed([stage for stage in stages if not stage.rolled_back]):
            rollback.take_back(list(filter(None, as_taken(self._fs, self.stored, stage.rows))))
        recovery_id, _ = attempt.close()
        journal.close([rollback.left] if rollback.left else [], is_whole=False)
        return Recovered(record.id, False, recovery_id, left=rollback.left)


def _locks_of(store: DraftStore) -> list[OuterLock]:
    if isinstance(database := store.history.database, SharedDatabase):
        return [AdvisoryLock(database, store.history.log)]
    return [StoreLock(Backend(str(store.folder)), store.folder)] if store.folder else []


def is_being_applied(store: DraftStore) -> bool:
    """Ask it under the draft's lock, which a live apply would hold."""
    root = store.history.of_draft("")
    updates = (record.intent.applies for record in root.pending() if isinstance(record, Record))
    return any(update and update.draft == store.name for update in updates)


class DraftAttempt(Attempt):
    """The caller holds the whole draft's lock."""

    def __init__(
        self, view: DraftView, fs: RootedFileSystem, header: Header, progress: CallProgress, keeps_history: bool
    ):
        self._view, self._store, self._fs, self._root = view, view.store, fs, view.store.root
        self._header, self._progress, self._keeps_history = header, progress, keeps_history
        self._first = self._changes = self._store.changes()
        self._plans: list[list[Row]] = []

    def new_plan(self) -> Plan:
        plan = Plan(self._fs)
        plan.settle = self._settle_removal
        return plan

    def carry_out(self, plan: Plan, plans_to_come: int) -> list[Row]:
        rows, changes = Reviser(self._view, self._fs, self._header, self._changes).after(plan)
        self._check_room(changes)
        self._progress.check()
        self._progress.committed = True
        self._plans.append(rows)
        self._changes = self._store.working = changes
        return rows

    def close(self) -> tuple[str | None, int]:
        try:
            return self._save() if self._changes is not self._first or self._header.undoes else (None, 0)
        finally:
            self._end()

    def abandon(self, error: VfsError) -> VfsError:
        self._end()
        return error

    def _end(self) -> None:
        self._store.working = None
        self._store.staging.clear()

    def _save(self) -> tuple[str | None, int]:
        store, history, record = self._store, self._store.history, None
        had, has = ({id(row): row for row in changes.rows} for changes in (self._first, self._changes))
        removed = [row for at, row in had.items() if at not in has]
        update = DraftUpdate(store.name, removed, [row for at, row in has.items() if at not in had])
        released = drafts.hashes_of(update.removed) - drafts.hashes_of(self._changes.rows)
        is_recorded = self._keeps_history and (self._plans or self._header.undoes)
        needed, spare = hashes_of(row for rows in self._plans for row in rows) if is_recorded else (set(), set())
        mounts = store.stored().mounts | self._mounts(update.added)
        with history.database.transaction() as transaction:
            revision = drafts.update(transaction, history, update, by_owner=False)
            size = store.staging.store(transaction, drafts.hashes_of(update.added) | needed | spare)
            history.blobs.release(transaction, [(DRAFT, sha256) for sha256 in released])
            drafts.set_mounts(transaction, history, mounts)
            if is_recorded:
                record = history.new_record(transaction, self._header._replace(permanent=False))
                history.count(transaction, size=size)
                history.blobs.use(transaction, record.number, needed, spare)
                history.put(transaction, record, record.header, self._plans or [[]], is_new=False)
        store.known = StoredDraft(self._changes, revision, None, mounts)
        dropped = 0
        with suppress(VfsError):  # The change stands, and the next one makes room.
            dropped = make_room_after(history, record) if record else 0
            if released - needed:
                history.blobs.remove_unused(released)
        return record.id if record else None, dropped

    def _mounts(self, rows: list[Row]) -> dict[str, str]:
        root = self._root.backend
        stores = {path.partition("/")[0]: root.store_at(path) for row in rows for path in row.paths}
        mounts = {name: one for name, one in stores.items() if one is not root and not isinstance(one, Unreachable)}
        return {name: one.identity for name, one in mounts.items()}

    def _settle_removal(self, path: str) -> bool:
        """It says whether deleting this path again has settled a clash."""
        if changes := Reviser(self._view, self._fs, self._header, self._changes).after_removal(path):
            self._changes = self._store.working = changes
        return changes is not None

    def _check_room(self, changes: ChangeSet) -> None:
        most = self._store.capacity
        at_most = sum(state.size or 0 for row in changes.rows if row.new for state in (row.before, row.after) if state)
        if at_most > most and self._size_of(changes) > max(most, self._size_of(self._changes)):
            raise self._store.too_large()

    def _size_of(self, changes: ChangeSet) -> int:
        hashes, staged = drafts.hashes_of(changes.rows), self._store.staging.staged
        stored = self._store.history.blobs.sizes(hashes - staged.keys())
        return sum(stored.values()) + sum(staged[sha256].size for sha256 in hashes & staged.keys())
