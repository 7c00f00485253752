"""The one seam through which a root changes: lock, recover, plan, carry out, tell the listeners."""

import logging
import random
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from .. import limits
from ..errors import Aborted, Cancelled, LostRace, Unavailable, VfsError
from ..fs.rooted import RootedFileSystem
from ..history.database import SharedDatabase
from ..history.journal import Journal, close_damaged
from ..history.records import Damaged, DraftUpdate, Goals, Header, Intent, Record
from ..history.rows import Row
from ..history.store import History
from ..progress import CallProgress
from .apply import CannotRename, failure_of
from .attempt import Attempt, StoreAttempt
from .locks import Busy, Claim, Lock, Locks
from .plan import Plan
from .recovery import Recovered, recover
from .tree import Stored

T = TypeVar("T")
log = logging.getLogger(__name__)
_OUTAGE_ITEMS = 3  # After so many failures in a row, each further item would only wait out its retries.


@dataclass
class Proposal(Generic[T]):
    """A change to be made. Each planner sees the work of those before it, and its plan runs whole or not at all."""

    header: Header
    planners: Sequence[Callable[[Plan], T]]
    together: bool = False  # Then one failure rolls back all, and is raised.
    goals: Goals = field(default_factory=list)  # With these, recovery can see that a person has finished a batch.
    applies: DraftUpdate | None = None  # What becomes of a draft if the change stands.


@dataclass
class Outcome(Generic[T]):
    """For each planner, its result or its error, and the rows that it made."""

    results: list[T | VfsError] = field(default_factory=list)
    rows: list[list[Row]] = field(default_factory=list)
    change_id: str | None = None
    dropped: int = 0  # How many older changes were dropped for room.
    recovered: list[Recovered] = field(default_factory=list)  # Interrupted changes that had to be dealt with first.


class _ReachesFurther(Exception):
    """The first plan touches paths that are not locked, so it was made from what another change may be doing."""


class Changes:
    def __init__(self, fs: RootedFileSystem, history: History | None, locks: Locks) -> None:
        self.history, self.locks = history, locks
        # The listeners are called on the thread that made the change, after it has released its lock.
        self.listeners: list[Callable[[list[Row]], None]] = []
        self._fs = fs
        self._first_recovery: threading.Thread | None = None
        self._recovered_at_start: list[Recovered] = []
        self._is_shared = bool(history and isinstance(history.database, SharedDatabase))
        self._watcher: threading.Thread | None = None
        self._closing = threading.Event()
        self._last_warning = ""

    @property
    def stored(self) -> Stored:
        """It gives the old bytes that the history keeps."""
        assert self.history
        return self.history.blobs.chunks

    def commit(
        self,
        view: RootedFileSystem,
        propose: Proposal[T] | Callable[[list[Recovered]], Proposal[T] | None],
        progress: CallProgress,
        paths: Collection[str] = ("",),
    ) -> Outcome[T]:
        """Make one change. `paths` are locked for it, with all beneath them, and so is whatever else its plans reach.

        If `propose` is a function, it is called under the lock, with whatever had to be recovered first. Plans are made
        on `view` and checked against its rules. Recovery uses the root's own view.
        """
        outcome: Outcome[T] = Outcome()
        is_permanent = isinstance(propose, Proposal) and propose.header.permanent
        history, wanted = self._usable_history(is_permanent), set(paths)
        while True:
            with self.locks.held(wanted, limits.LOCK_SECONDS) as lock:
                if unlocked := self._recover(lock, outcome.recovered) if history else None:
                    wanted |= unlocked
                    continue
                proposal = propose if isinstance(propose, Proposal) else propose(outcome.recovered)
                try:
                    if proposal:
                        _carry_out(
                            self.begin(view, history, proposal, progress, lock), proposal, progress, lock, outcome
                        )
                    break
                except _ReachesFurther as further:
                    wanted.update(further.args)
                    outcome = Outcome(recovered=outcome.recovered)
        if rows := [row for some in (*(one.rows for one in outcome.recovered), *outcome.rows) for row in some]:
            for listener in list(self.listeners):
                listener(rows)
        return outcome

    def recover(self) -> list[Recovered]:
        """Deal with every change that a kill cut short. It raises what the next change would, if it cannot."""
        return self.commit(self._fs, lambda _: None, CallProgress()).recovered

    def check_history(self) -> None:
        """Raise what the next change would, if the history cannot be written."""
        if self.history:
            self.recover()
            with self.history.database.transaction() as transaction:
                self.history.count(transaction)

    def recover_at_start(self) -> None:
        """Begin to recover on a thread of its own, so that a client's handshake need not wait."""
        if self.history and not self._fs.capabilities.ephemeral:
            self._first_recovery = threading.Thread(
                target=self._recover_or_warn, args=[self._recovered_at_start], name="vfs-mcp", daemon=True
            )
            self._first_recovery.start()

    def watch_other_servers(self) -> None:
        """Where the history is shared, go on recovering the changes of servers that die, until `close`."""

        def watch() -> None:
            while not self._closing.wait(limits.RECOVERY_SECONDS):
                self._recover_or_warn([])

        if self._is_shared and self._watcher is None:
            self._watcher = threading.Thread(target=watch, name="vfs-mcp", daemon=True)
            self._watcher.start()

    def close(self) -> None:
        self._closing.set()
        if self._watcher:
            self._watcher.join()
        self.wait_until_idle()

    def wait_for_recovery(self) -> list[Recovered]:
        """Return once `recover_at_start` has ended. The first caller is told what it did."""
        if (thread := self._first_recovery) is None:
            return []
        thread.join()
        recovered, self._recovered_at_start, self._first_recovery = self._recovered_at_start, [], None
        return recovered

    def wait_until_idle(self) -> None:
        self.wait_for_recovery()
        self.locks.wait()

    def begin(
        self, view: RootedFileSystem, history: History | None, proposal: Proposal[T], progress: CallProgress, lock: Lock
    ) -> Attempt:
        header, intent = proposal.header, Intent(sorted(lock.claim.own), proposal.goals, proposal.applies)
        journal = Journal(history, header._replace(permanent=False), intent) if history else None
        return StoreAttempt(view, journal, progress, proposal.together, header.permanent)

    def recover_journal(self, journal: Journal) -> Recovered | None:
        return recover(self._fs, journal)

    def _usable_history(self, is_permanent: bool) -> History | None:
        """A state folder that cannot be used must not stop the delete that would make room."""
        try:
            if self.history:
                self.history.database.open()
        except Unavailable:
            if not is_permanent:
                raise
            return None
        return self.history

    def _recover_or_warn(self, recovered: list[Recovered]) -> None:
        """A broken history must not stop reads. Each change will try again, and fail with the same words."""
        try:
            if self.history and self.history.pending():
                with suppress(Busy), self.locks.held([], 0.5) as lock:  # If it is busy, the change is a live one.
                    self._recover(lock, recovered)
            self._last_warning = ""
        except VfsError as error:
            if str(error) != self._last_warning:
                log.warning("%s", error)
            self._last_warning = str(error)

    def _recover(self, lock: Lock, recovered: list[Recovered]) -> set[str]:
        """A pending change whose paths can be locked has lost its server. Give the paths that must be locked first.

        One that is in the way of this lock must be recovered. Any other is, if that can be done at once. Among
        many servers most are live, so there a change leaves those to the watcher, whose lock is empty.
        """
        assert self.history
        for record in self.history.pending():
            locked = record.locked if isinstance(record, Record) else [""]
            if all(map(lock.claim.covers, locked)):
                self._recover_one(record, recovered)
            elif lock.claim.clashes_with(Claim.of(locked)):
                return set(locked)
            elif not (self._is_shared and lock.claim.own):
                with suppress(Unavailable), self.locks.held(locked, 0):
                    self._recover_one(record, recovered)
        return set()

    def _recover_one(self, record: Record | Damaged, recovered: list[Recovered]) -> None:
        assert self.history
        try:
            if isinstance(record, Damaged):
                raise record
            if (journal := Journal.resume(self.history, record)) is None:
                return
        except Damaged as error:
            log.warning("Change %s was cut short and its record is damaged. Check its files.", error.number)
            close_damaged(self.history, error.number or 0)
            return
        if self._is_shared and not recovered:
            time.sleep(limits.LAST_REQUEST_SECONDS)
        recovered += filter(None, [self.recover_journal(journal)])


def _carry_out(
    attempt: Attempt, proposal: Proposal[T], progress: CallProgress, lock: Lock, outcome: Outcome[T]
) -> None:
    try:
        for number, planner in enumerate(proposal.planners, 1):
            result: T | VfsError
            try:
                failures = sum(isinstance(one, Unavailable | Aborted) for one in outcome.results[-_OUTAGE_ITEMS:])
                if attempt.is_stuck or failures == _OUTAGE_ITEMS:
                    raise Aborted("This was not tried, because the store failed on an earlier item. Retry.")
                result, rows = _run(attempt, planner, len(proposal.planners) - number, progress, lock)
            except VfsError as error:
                if proposal.together or attempt.is_void:
                    raise attempt.abandon(error) from None
                result, rows = error, []
            outcome.results.append(result)
            outcome.rows.append(rows)
        outcome.change_id, outcome.dropped = attempt.close()
    except (Cancelled, _ReachesFurther):  # They come only before the first plan is applied.
        attempt.abandon(Aborted())
        raise


def _run(
    attempt: Attempt, planner: Callable[[Plan], T], plans_to_come: int, progress: CallProgress, lock: Lock
) -> tuple[T, list[Row]]:
    """Plan and apply, again after each lost race."""
    deadline, pause, renames = time.monotonic() + limits.RACE_SECONDS, 0.002, True
    lost_moves = 0
    while True:
        try:
            progress.check()
            plan = attempt.new_plan()
            plan.renames = renames
            result = planner(plan)
            if not (unlocked := _not_covered(plan, lock.claim)):
                return result, attempt.carry_out(plan, plans_to_come) if plan.rows else []
            if not progress.committed:
                raise _ReachesFurther(*unlocked)
            # What has been applied must not show half done, so the lock is kept. Two changes may be waiting for each
            # other here, so the wait is short.
            lock.extend(unlocked, limits.FURTHER_LOCK_SECONDS)
            attempt.note_locked(sorted(lock.claim.own))
        except CannotRename:
            renames = False
        except LostRace:
            lost_moves += any(row.is_move and not plan.fs.same_store(*row.paths) for row in plan.rows)
            if time.monotonic() > deadline or lost_moves == limits.MOVE_RACES:
                raise
            time.sleep(random.uniform(0, pause))
            pause = min(pause * 2, 0.05)
        except (VfsError, Cancelled, _ReachesFurther):
            raise
        except Exception as error:
            raise failure_of(error, "") from None


def _not_covered(plan: Plan, claim: Claim) -> set[str]:
    """A folder above a locked path can be made under a shared lock. Whoever loses that race plans again."""
    if "" in claim.own:
        return set()
    rows = (row for row in plan.rows if not (row.old is None and row.on_folder and claim.shares(row.path)))
    return {path for row in rows for path in (*row.paths, row.copy_of) if path and not claim.covers(path)}
